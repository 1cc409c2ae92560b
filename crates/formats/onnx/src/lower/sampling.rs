//! Reading images at the places of a grid, and making such grids.

use litesmith_compose::Channels;
use litesmith_compose::grid::{Outside, Reading, sample_grid};
use litesmith_compose::resampling::Filter;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("AffineGrid", affine_grid),
    Lowering::single("GridSample", grid_sample),
    Lowering::single("com.microsoft.GridSample", grid_sample),
];

fn grid_sample(cx: &Context) -> Result<Value> {
    let [x, grid] = cx.operands()?;
    let (linear, cubic) = (Some(Filter::Triangle), Some(Filter::Cubic(-0.75)));
    let filters = [
        ("linear", linear),
        ("bilinear", linear),
        ("nearest", None),
        ("cubic", cubic),
        ("bicubic", cubic),
    ];
    let reading = Reading {
        filter: cx.choice("mode", &filters)?,
        outside: cx.choice(
            "padding_mode",
            &[
                ("zeros", Outside::Zeros),
                ("border", Outside::Edge),
                ("reflection", Outside::Mirrored),
            ],
        )?,
        aligns_corners: cx.flag("align_corners", false)?,
    };
    ensure!(
        cx.rank(x) > 2 && cx.rank(x) == cx.rank(grid),
        "the grid {} does not fit {}",
        cx.ty(grid),
        cx.ty(x)
    );
    let real = |value| cx.cast(value, DType::F32);
    let sampled = Channels::First.as_last(cx, real(x)?, &|image| {
        sample_grid(cx, image, real(grid)?, reading)
    })?;
    cx.cast(sampled, cx.dtype(x))
}

/// The image of each pixel's center, from -1 to 1 and last axis first, under each matrix.
fn affine_grid(cx: &Context) -> Result<Value> {
    let [matrices, size] = cx.operands()?;
    let (sizes, dtype) = (cx.sizes_in(size)?, cx.dtype(matrices));
    let axes = sizes.len().saturating_sub(2);
    let [_, rows, columns] = cx.dims(matrices)?;
    ensure!(
        !rows.differs_from(&axes.into()) && !columns.differs_from(&(axes + 1).into()),
        "{} does not fit {axes} axes",
        cx.ty(matrices)
    );
    let aligns_corners = cx.flag("align_corners", false)?;
    let column =
        |position| cx.expand_dims(cx.at(matrices, 2, position)?, &Vec::from_iter(1..=axes));
    let mut grid = column(axes)?;
    for (position, size) in sizes.iter().rev().take(axes).enumerate() {
        let (pixels, count) = (
            cx.cast(cx.iota(size, &[])?, dtype)?,
            cx.dim_as(dtype, size, &[])?,
        );
        let shares = match aligns_corners {
            true => cx.div(pixels, cx.maximum(cx.sub(count, 1.0)?, 1.0)?)?,
            false => cx.div(cx.add(pixels, 0.5)?, count)?,
        };
        let places = cx.append_axes(cx.sub(cx.mul(shares, 2.0)?, 1.0)?, position + 1)?;
        grid = cx.add(grid, cx.mul(places, column(position)?)?)?;
    }
    Ok(grid)
}

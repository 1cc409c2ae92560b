//! The operators of object detectors.

use litesmith_compose::grid::{Taps, weighted_pixels};
use litesmith_compose::{Channels, Suppression, Ties, just_above};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("NonMaxSuppression", suppress),
    Lowering::single("RoiAlign", align_regions),
];

/// Gives a row of image, class and box for each box that stays.
fn suppress(cx: &Context) -> Result<Value> {
    let (mut boxes, scores) = (cx.operand(0)?, cx.operand(1)?);
    let [_, _, count] = cx.dims(scores)?;
    if cx.flag("center_point_box", false)? {
        let halves = cx.split(boxes, 2, &[2, 2])?;
        let (center, reach) = (halves[0], cx.mul(halves[1], 0.5)?);
        boxes = cx.concatenate(&[cx.sub(center, reach)?, cx.add(center, reach)?], 2)?;
    }
    let number = |position, default| match cx.given(position)? {
        Some(value) => cx.reshape(value, &[]),
        None => cx.scalar(DType::F32, default),
    };
    let most = cx
        .given(2)?
        .map_or_else(|| Ok(vec![cx.int(0)]), |most| cx.scalars(most))?;
    let [most] = cx.sizes(cx.maximum(cx.pack(&most, 0)?, 0.0)?)?;
    let suppression = Suppression {
        limit: most.minimum(&count),
        overlap: just_above(cx, number(3, 0.0)?)?,
        score: number(4, f64::NEG_INFINITY)?,
        ties: Ties::First,
    };
    let selected = suppression.apply_to_each(cx, cx.expand_dims(boxes, &[1])?, scores)?;
    let is_filled = cx.less(
        cx.iota(&suppression.limit, &[scores])?,
        cx.append_axes(selected.count, 1)?,
    )?;
    // All candidates are listed first, since LiteRT cannot slice a list that turns out empty.
    let dims = cx.shape(selected.indices);
    let counting = |axis: usize| {
        let numbers = cx.append_axes(cx.iota(&dims[axis], &[scores])?, 2 - axis)?;
        cx.broadcast_to(numbers, &dims, &[selected.indices])
    };
    let rows = cx.merge_leading(
        cx.pack(&[counting(0)?, counting(1)?, selected.indices], 3)?,
        3,
    )?;
    let kept = compose::true_positions(cx, is_filled)?;
    cx.cast(cx.gather(rows, kept, 0)?, DType::I64)
}

/// How regions are cut into bins, and those sampled.
struct Alignment {
    scale: f64,
    /// Whether a pixel's center lies half a pixel from its coordinate.
    is_half_pixel: bool,
    /// The samples along each axis of a bin; 0 for about one in each pixel.
    samples: usize,
    is_average: bool,
}

impl Alignment {
    /// The taps `[regions, bins, taps]` along an axis of `size`, for regions between two edges.
    fn taps(&self, cx: &Context, edges: [Value; 2], bins: usize, size: Value) -> Result<Taps> {
        let shift = if self.is_half_pixel { 0.5 } else { 0.0 };
        let place = |edge| cx.sub(cx.mul(cx.append_axes(edge, 2)?, self.scale)?, shift);
        let start = place(edges[0])?;
        let mut extent = cx.sub(place(edges[1])?, start)?;
        if !self.is_half_pixel {
            extent = cx.maximum(extent, 1.0)?;
        }
        let bin = cx.div(extent, bins as f64)?;
        let (own, most) = match self.samples {
            0 => (
                cx.ceil(bin)?,
                cx.reduce_max(cx.ceil(bin)?, &[0, 1, 2], false)?,
            ),
            fixed => (cx.scalar(DType::F32, fixed as f64)?, cx.int(fixed as i64)),
        };
        let counting = |count| cx.cast(cx.count_to(cx.cast(count, DType::I32)?)?, DType::F32);
        let (numbers, divisor) = (counting(cx.maximum(most, 1.0)?)?, cx.maximum(own, 1.0)?);
        // A region with fewer samples than the most repeats its last.
        let within = cx.div(
            cx.mul(
                cx.add(cx.minimum(numbers, cx.sub(divisor, 1.0)?)?, 0.5)?,
                bin,
            )?,
            divisor,
        )?;
        let corners = cx.add(
            start,
            cx.mul(cx.append_axes(counting(cx.int(bins as i64))?, 1)?, bin)?,
        )?;
        let places = cx.add(corners, within)?;

        let end = cx.cast(size, DType::F32)?;
        let mut share = cx.cast(cx.within(places, -1.0, end)?, DType::F32)?;
        share = match self.is_average {
            true => cx.mul(
                share,
                cx.div(cx.cast(cx.less(numbers, own)?, DType::F32)?, divisor)?,
            )?,
            false => cx.mul(share, cx.cast(cx.greater(own, 0.0)?, DType::F32)?)?,
        };
        let inside = cx.clamp(places, 0.0, cx.sub(end, 1.0)?)?;
        let before = cx.floor(inside)?;
        let after = cx.minimum(cx.add(before, 1.0)?, cx.sub(end, 1.0)?)?;
        let far = cx.mul(cx.sub(inside, before)?, share)?;
        Ok(Taps {
            positions: cx.cast(cx.concatenate(&[before, after], 2)?, DType::I32)?,
            weights: cx.concatenate(&[cx.sub(share, far)?, far], 2)?,
        })
    }
}

fn align_regions(cx: &Context) -> Result<Value> {
    let [x, regions, images] = cx.operands()?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let alignment = Alignment {
        scale: cx.real("spatial_scale", 1.0)?,
        is_half_pixel: cx.choice("coordinate_transformation_mode", &modes)? && cx.version() >= 16,
        samples: cx
            .attribute_or("sampling_ratio", 0_i64)?
            .clamp(0, i32::MAX.into()) as usize,
        is_average: cx.choice("mode", &[("avg", true), ("max", false)])?,
    };
    let ([_, _, height, width], [_, _]) = (cx.dims(x)?, cx.dims(regions)?);
    let [left, top, right, bottom] = cx.components(regions)?;
    let along = |edges, attribute, size: &Dim, other_axis| {
        let taps = alignment.taps(
            cx,
            edges,
            cx.attribute_or(attribute, 1)?,
            cx.dim_value(size, &[x])?,
        )?;
        let spread = |value| cx.expand_dims(value, &[other_axis]);
        Ok::<_, litesmith_ir::Fault>(Taps {
            positions: spread(taps.positions)?,
            weights: spread(taps.weights)?,
        })
    };
    let taps = [
        along([top, bottom], "output_height", &height, 2)?,
        along([left, right], "output_width", &width, 1)?,
    ];
    let images = cx.append_axes(cx.cast(images, DType::I32)?, 3)?;
    Channels::First.as_last(cx, x, &|batch| {
        let terms = weighted_pixels(cx, batch, images, &taps)?;
        // The maximum is that of the weighted pixels, as in ONNX Runtime.
        if alignment.is_average {
            cx.sum(terms, &[3], false)
        } else {
            cx.reduce_max(terms, &[3], false)
        }
    })
}

//! Reading channels-last images of any rank at arbitrary places, as weighted sums of pixels.

use litesmith_ir::ops::Mirror;
use litesmith_ir::{Builder, Dim, Result, Value, ensure};
use litesmith_tensor::DType;

use crate::resampling::Filter;

/// The pixels along one axis that make up each place, along a last axis.
#[derive(Debug, Clone, Copy)]
pub struct Taps {
    /// As int32, inside the image.
    pub positions: Value,
    /// As float32.
    pub weights: Value,
}

/// Each combination of one tap along each axis, times its weight: `[places..., taps, channels]`.
/// `images` says which of the batch each place reads, and has the rank of the taps.
pub fn weighted_pixels(b: &Builder, batch: Value, images: Value, axes: &[Taps]) -> Result<Value> {
    let last = b.rank(images) - 1;
    let crossed = |so_far, next, combine: &dyn Fn(Value, Value) -> Result<Value>| {
        let pairs = combine(b.append_axes(so_far, 1)?, b.expand_dims(next, &[last])?)?;
        let (places, [first, second]) = b.split_dims(pairs)?;
        b.reshape(pairs, &[places, vec![first * second]].concat())
    };
    let (mut rows, mut weights) = (images, None);
    for (axis, taps) in (1..).zip(axes) {
        let size = b.dim_value(&b.dim(batch, axis)?, &[batch])?;
        rows = crossed(b.mul(rows, size)?, taps.positions, &|x, y| b.add(x, y))?;
        weights = Some(weights.map_or(Ok(taps.weights), |so_far| {
            crossed(so_far, taps.weights, &|x, y| b.mul(x, y))
        })?);
    }
    let pixels = b.gather(b.merge_leading(batch, axes.len() + 1)?, rows, 0)?;
    weights.map_or(Ok(pixels), |weights| {
        b.mul(pixels, b.append_axes(weights, 1)?)
    })
}

/// Where int32 positions fall in an axis of `size` that is continued by its mirror images.
pub fn reflected(b: &Builder, positions: Value, size: Value, mirror: Mirror) -> Result<Value> {
    let repeated = f64::from(u8::from(mirror == Mirror::Symmetric));
    let period = b.maximum(b.mul(b.add(size, repeated - 1.0)?, 2.0)?, 1.0)?;
    let phase = b.floor_mod(positions, period)?;
    b.minimum(phase, b.sub(b.sub(period, repeated)?, phase)?)
}

/// What lies outside an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outside {
    /// Nothing.
    Zeros,
    /// The nearest pixel.
    Edge,
    /// Mirror images.
    Mirrored,
}

/// How a grid reads an image.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// Without one, the nearest pixel is read.
    pub filter: Option<Filter>,
    /// What lies outside the image.
    pub outside: Outside,
    /// Whether -1 and 1 are the centers of the outermost pixels, rather than their outer edges.
    pub aligns_corners: bool,
}

impl Reading {
    /// The taps for coordinates, which have a last axis of size 1, along an axis of `size`.
    fn taps(self, b: &Builder, coordinates: Value, size: Value) -> Result<Taps> {
        /// Far outside any image, and well inside int32.
        const FAR: f64 = 1e9;
        let (length, shares) = (b.cast(size, DType::F32)?, b.add(coordinates, 1.0)?);
        let places = match self.aligns_corners {
            true => b.mul(b.mul(shares, 0.5)?, b.sub(length, 1.0)?)?,
            false => b.mul(b.sub(b.mul(shares, length)?, 1.0)?, 0.5)?,
        };
        let places = b.clamp(places, -FAR, FAR)?;
        let (sources, mut weights) = match self.filter {
            None => (b.round(places)?, b.add(b.mul(places, 0.0)?, 1.0)?),
            Some(filter) => {
                let (whole, reach) = (b.floor(places)?, filter.radius().ceil() as i32);
                let offsets = b.vector(
                    DType::F32,
                    &Vec::from_iter((1 - reach..=reach).map(f64::from)),
                )?;
                (
                    b.add(whole, offsets)?,
                    filter.weights(b, b.sub(offsets, b.sub(places, whole)?)?)?,
                )
            }
        };
        let (sources, last) = (b.cast(sources, DType::I32)?, b.sub(size, 1.0)?);
        if self.outside == Outside::Zeros {
            weights = b.select(b.within(sources, 0.0, last)?, weights, 0.0)?;
        }
        let positions = match self.outside {
            Outside::Mirrored if self.aligns_corners => {
                reflected(b, sources, size, Mirror::Reflect)?
            }
            Outside::Mirrored => reflected(b, sources, size, Mirror::Symmetric)?,
            Outside::Zeros | Outside::Edge => b.clamp(sources, 0.0, last)?,
        };
        Ok(Taps { positions, weights })
    }
}

/// Reads float32 images at the places `[batch, places..., axes]` of a grid. Coordinates run from
/// -1 to 1, and name the last spatial axis first.
pub fn sample_grid(b: &Builder, batch: Value, grid: Value, reading: Reading) -> Result<Value> {
    let (shape, (places, [count])) = (b.shape(batch), b.split_dims(grid)?);
    let axes = shape.len().saturating_sub(2);
    ensure!(
        axes > 0 && !places.is_empty() && !count.differs_from(&axes.into()),
        "the grid must have a coordinate for each spatial axis"
    );
    let listed = b.reshape(
        grid,
        &[
            places[0].clone(),
            places[1..].iter().product(),
            Dim::from(axes),
        ],
    )?;
    let taps = (1..=axes).map(|axis| {
        reading.taps(
            b,
            b.slice(listed, 2, axes - axis, 1)?,
            b.dim_value(&shape[axis], &[batch])?,
        )
    });
    let images = b.append_axes(b.iota(&shape[0], &[batch])?, 2)?;
    let terms = weighted_pixels(b, batch, images, &taps.collect::<Result<Vec<_>>>()?)?;
    b.reshape(
        b.sum(terms, &[2], false)?,
        &[places, vec![shape[axes + 1].clone()]].concat(),
    )
}

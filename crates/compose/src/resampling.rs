//! Resizing one axis of a float32 image, with filters that LiteRT lacks.
//!
//! Each result is a weighted sum of a few adjacent slices. Places and weights are computed by
//! operators, which fold to constants when the sizes are fixed.

use std::f64::consts::PI;

use litesmith_ir::{Builder, Dim, Result, Value};
use litesmith_tensor::DType;

use crate::elementary::polynomial;

/// How the weight of a sample falls with its distance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Filter {
    /// Constant over one pixel.
    Box,
    /// Linear.
    Triangle,
    /// Keys's cubic, with this slope at distance 1.
    Cubic(f64),
    /// Mitchell and Netravali's cubic.
    Mitchell,
    /// A normal distribution with a deviation of 1/2, cut at three deviations.
    Gaussian,
    /// A windowed sinc with this radius.
    Lanczos(f64),
}

impl Filter {
    pub(crate) fn radius(self) -> f64 {
        match self {
            Self::Box | Self::Triangle => 1.0,
            Self::Cubic(_) | Self::Mitchell => 2.0,
            Self::Gaussian => 1.5,
            Self::Lanczos(radius) => radius,
        }
    }

    pub(crate) fn weights(self, b: &Builder, offsets: Value) -> Result<Value> {
        let x = b.abs(offsets)?;
        let pieces = |near: &[f64], far: &[f64]| {
            b.select(
                b.less(x, 1.0)?,
                polynomial(b, x, near)?,
                polynomial(b, x, far)?,
            )
        };
        let weights = match self {
            Self::Box => b.mul(b.add(b.sign(b.sub(0.5, x)?)?, 1.0)?, 0.5),
            Self::Triangle => b.sub(1.0, x),
            Self::Cubic(a) => pieces(
                &[a + 2.0, -a - 3.0, 0.0, 1.0],
                &[a, -5.0 * a, 8.0 * a, -4.0 * a],
            ),
            Self::Mitchell => pieces(
                &[7.0 / 6.0, -2.0, 0.0, 8.0 / 9.0],
                &[-7.0 / 18.0, 2.0, -10.0 / 3.0, 16.0 / 9.0],
            ),
            Self::Gaussian => b.exp(b.mul(b.square(x)?, -2.0)?),
            Self::Lanczos(radius) => {
                let angle = b.mul(b.maximum(x, 1e-4)?, PI)?;
                let sines = b.mul(b.sin(angle)?, b.sin(b.div(angle, radius)?)?)?;
                b.div(b.mul(sines, radius)?, b.square(angle)?)
            }
        };
        b.select(b.less(x, self.radius())?, weights?, 0.0)
    }
}

/// Where the result's pixels lie over the input's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// The first pixels coincide, and the sizes give the scale.
    Origin,
    /// The first pixels coincide, and so do the last.
    Corners,
    /// The outer edges coincide.
    Edges,
}

/// One axis of an image, and the size that it is to have.
pub struct Resampling<'a, 'g> {
    b: &'a Builder<'g>,
    image: Value,
    axis: usize,
    /// The input's size, as a float.
    size: Value,
    /// The result's size, as a float.
    new_size: Value,
    /// The numbers of the result's pixels, as a column of floats.
    targets: Value,
}

impl<'a, 'g> Resampling<'a, 'g> {
    /// Prepares to give `axis` of `image` a new size.
    pub fn new(b: &'a Builder<'g>, image: Value, axis: usize, new_size: &Dim) -> Result<Self> {
        let real = |dim| b.dim_as(DType::F32, dim, &[image]);
        let targets = b.append_axes(b.cast(b.iota(new_size, &[image])?, DType::F32)?, 1)?;
        let (size, new_size) = (real(&b.dim(image, axis)?)?, real(new_size)?);
        Ok(Self {
            b,
            image,
            axis,
            size,
            new_size,
            targets,
        })
    }

    /// Filters an image that is magnified by `scale` and then moved by `shift`. With `antialias`
    /// the filter widens as the image shrinks. What lies outside the image is 0.
    pub fn filtered(
        &self,
        filter: Filter,
        scale: Value,
        shift: Value,
        antialias: bool,
    ) -> Result<Value> {
        let b = self.b;
        let step = b.div(1.0, scale)?;
        let width = if antialias {
            b.maximum(step, 1.0)?
        } else {
            b.scalar(DType::F32, 1.0)?
        };
        let reach = b.mul(width, filter.radius())?;
        let centers = b.sub(b.mul(b.add(self.targets, 0.5)?, step)?, b.mul(step, shift)?)?;
        let first = b.maximum(b.ceil(b.sub(b.sub(centers, reach)?, 0.5)?)?, 0.0)?;
        let count = b.minimum(b.add(b.floor(b.mul(reach, 2.0)?)?, 1.0)?, self.size)?;
        let sources = self.run(first, count)?;
        let offsets = b.mul(b.sub(b.add(sources, 0.5)?, centers)?, b.div(1.0, width)?)?;
        let counts = b.and(
            b.less(sources, self.size)?,
            b.within(centers, 0.0, self.size)?,
        )?;
        let weights = b.select(counts, filter.weights(b, offsets)?, 0.0)?;
        self.weighted(sources, normalized(b, weights)?)
    }

    /// Filters the image at a vector of `places`, with the filter stretched to `width`. Outside
    /// the image its outermost pixels repeat, unless it `excludes_outside`.
    pub fn at(
        &self,
        filter: Filter,
        places: Value,
        width: Value,
        excludes_outside: bool,
    ) -> Result<Value> {
        let b = self.b;
        let (places, reach) = (
            b.append_axes(places, 1)?,
            b.ceil(b.mul(width, filter.radius())?)?,
        );
        let first = b.sub(b.add(b.floor(places)?, 1.0)?, reach)?;
        let sources = self.run(first, b.mul(reach, 2.0)?)?;
        let mut weights = filter.weights(b, b.div(b.sub(sources, places)?, width)?)?;
        if excludes_outside {
            weights = b.select(
                b.within(sources, 0.0, b.sub(self.size, 1.0)?)?,
                weights,
                0.0,
            )?;
        }
        self.weighted(sources, normalized(b, weights)?)
    }

    /// TensorFlow's bicubic interpolation, which rounds each place to a 1024th of a pixel. Placed
    /// by the edges it has Keys's filter and stops there; otherwise it repeats the outermost pixels.
    pub fn bicubic(&self, placement: Placement) -> Result<Value> {
        let (b, step) = (self.b, self.step(placement)?);
        let places = match placement {
            Placement::Edges => b.sub(b.mul(b.add(self.targets, 0.5)?, step)?, 0.5)?,
            _ => b.mul(self.targets, step)?,
        };
        let whole = b.floor(places)?;
        let fraction = b.div(b.round(b.mul(b.sub(places, whole)?, 1024.0)?)?, 1024.0)?;
        let neighbours = b.vector(DType::F32, &[-1.0, 0.0, 1.0, 2.0])?;
        let (sources, offsets) = (b.add(whole, neighbours)?, b.sub(neighbours, fraction)?);
        if placement != Placement::Edges {
            return self.weighted(sources, Filter::Cubic(-0.75).weights(b, offsets)?);
        }
        let is_inside = b.within(sources, 0.0, b.sub(self.size, 1.0)?)?;
        let weights = b.select(is_inside, Filter::Cubic(-0.5).weights(b, offsets)?, 0.0)?;
        self.weighted(sources, normalized(b, weights)?)
    }

    /// The mean over the stretch that each new pixel covers.
    pub fn area(&self, placement: Placement) -> Result<Value> {
        let (b, step) = (self.b, self.step(placement)?);
        // Aligned corners of a single pixel are no distance apart. Any stretch has that pixel alone.
        let step = match placement {
            Placement::Corners => b.select(b.equal(step, 0.0)?, 1.0, step)?,
            _ => step,
        };
        let (start, end) = (
            b.mul(self.targets, step)?,
            b.mul(b.add(self.targets, 1.0)?, step)?,
        );
        let sources = self.run(b.floor(start)?, b.add(b.ceil(step)?, 1.0)?)?;
        let overlap = b.sub(
            b.minimum(b.add(sources, 1.0)?, end)?,
            b.maximum(sources, start)?,
        )?;
        self.weighted(sources, b.div(b.relu(overlap)?, step)?)
    }

    /// The distance between the result's pixels, in the input's.
    fn step(&self, placement: Placement) -> Result<Value> {
        let b = self.b;
        let ratio = b.div(self.size, self.new_size)?;
        if placement != Placement::Corners {
            return Ok(ratio);
        }
        let gaps = b.div(b.sub(self.size, 1.0)?, b.sub(self.new_size, 1.0)?)?;
        b.select(b.greater(self.new_size, 1.0)?, gaps, ratio)
    }

    /// `count` adjacent places from each of `first`.
    fn run(&self, first: Value, count: Value) -> Result<Value> {
        let b = self.b;
        b.add(
            first,
            b.cast(b.count_to(b.cast(count, DType::I32)?)?, DType::F32)?,
        )
    }

    /// Sums the slices at each row of `sources`, moved inside the image, by their weights.
    fn weighted(&self, sources: Value, weights: Value) -> Result<Value> {
        let (b, axis) = (self.b, self.axis);
        let inside = b.cast(b.clamp(sources, 0.0, b.sub(self.size, 1.0)?)?, DType::I32)?;
        let weights = b.append_axes(weights, b.rank(self.image) - axis - 1)?;
        b.sum(
            b.mul(b.gather(self.image, inside, axis)?, weights)?,
            &[axis + 1],
            false,
        )
    }
}

/// Rows that sum to 1, but for those that sum to nothing.
fn normalized(b: &Builder, weights: Value) -> Result<Value> {
    let totals = b.sum(weights, &[1], true)?;
    b.div(
        weights,
        b.select(b.less(b.abs(totals)?, 1e-35)?, 1.0, totals)?,
    )
}

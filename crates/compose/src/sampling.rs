//! Reading channels-last images at arbitrary places: crops and projective warps.

use litesmith_ir::{Builder, Dim, Result, Value};
use litesmith_tensor::DType;

use crate::elementary::{round_half_away, truncate};

/// How a place between pixels gets its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interpolation {
    /// From the nearest pixel.
    Nearest,
    /// From the four around it.
    Bilinear,
}

/// What lies outside an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Surround {
    /// One value.
    Constant,
    /// The nearest pixel.
    Nearest,
    /// Mirror images.
    Reflect,
    /// Copies.
    Wrap,
}

/// A batch of images, from which single pixels are read.
struct Pixels<'a, 'g> {
    b: &'a Builder<'g>,
    /// A row for each pixel.
    rows: Value,
    /// The height and the width, as int32.
    sizes: [Value; 2],
    /// The places of the last row and the last column, as floats.
    last: [Value; 2],
    /// Which image each place is read from, with two more axes of size 1.
    images: Value,
    /// What is read outside the image. Without it, the nearest pixel is.
    filler: Option<Value>,
}

impl<'a, 'g> Pixels<'a, 'g> {
    fn new(b: &'a Builder<'g>, batch: Value, images: Value, filler: Option<Value>) -> Result<Self> {
        let [_, height, width, _] = b.dims(batch)?;
        let last = |size: &Dim| b.dim_as(DType::F32, &(size - 1), &[batch]);
        Ok(Self {
            b,
            rows: b.merge_leading(batch, 3)?,
            sizes: [
                b.dim_value(&height, &[batch])?,
                b.dim_value(&width, &[batch])?,
            ],
            last: [last(&height)?, last(&width)?],
            images: b.append_axes(images, 2)?,
            filler,
        })
    }

    /// Whether places are within the outermost pixels, with an axis for the channels.
    fn contain(&self, y: Value, x: Value) -> Result<Value> {
        let b = self.b;
        b.append_axes(
            b.and(
                b.within(y, 0.0, self.last[0])?,
                b.within(x, 0.0, self.last[1])?,
            )?,
            1,
        )
    }

    /// The pixels at places that are whole numbers.
    fn read(&self, y: Value, x: Value) -> Result<Value> {
        let b = self.b;
        // A place that is not a number becomes any integer, so the clamp follows the cast.
        let index = |place, size| b.clamp(b.cast(place, DType::I32)?, 0.0, b.sub(size, 1.0)?);
        let [height, width] = self.sizes;
        let row = b.add(b.mul(self.images, height)?, index(y, height)?)?;
        let pixels = b.gather(self.rows, b.add(b.mul(row, width)?, index(x, width)?)?, 0)?;
        match self.filler {
            Some(filler) => b.select(self.contain(y, x)?, pixels, filler),
            None => Ok(pixels),
        }
    }

    fn sample(&self, y: Value, x: Value, interpolation: Interpolation) -> Result<Value> {
        let b = self.b;
        if interpolation == Interpolation::Nearest {
            return self.read(round_half_away(b, y)?, round_half_away(b, x)?);
        }
        let between = |place, at: &dyn Fn(Value) -> Result<Value>| {
            let before = b.floor(place)?;
            let (near, far) = (at(before)?, at(b.add(before, 1.0)?)?);
            let share = b.append_axes(b.sub(place, before)?, 1)?;
            b.add(near, b.mul(b.sub(far, near)?, share)?)
        };
        between(y, &|y| {
            between(x, &|x| b.cast(self.read(y, x)?, DType::F32))
        })
    }
}

/// Samples float32 tiles of `size` from boxes `[top, left, bottom, right]`, given as shares of the
/// image that `images` names for each. Places outside it give `filler`.
pub fn crop_and_resize(
    b: &Builder,
    [batch, boxes, images]: [Value; 3],
    size: &[Dim; 2],
    interpolation: Interpolation,
    filler: f64,
) -> Result<Value> {
    let pixels = Pixels::new(b, batch, images, None)?;
    let [top, left, bottom, right] = b.components(b.expand_dims(boxes, &[1])?)?;
    let places = |start, end, count: &Dim, last| {
        let steps = b.cast(b.iota(count, &[])?, DType::F32)?;
        let gaps = b.dim_as(DType::F32, &(count - 1), &[])?;
        // TensorFlow's order of operations, whose rounding decides whether an edge is inside.
        let step = b.div(b.mul(b.sub(end, start)?, last)?, gaps)?;
        let spread = b.add(b.mul(start, last)?, b.mul(steps, step)?)?;
        let middle = b.mul(b.mul(b.add(start, end)?, 0.5)?, last)?;
        b.select(b.greater(gaps, 0.0)?, spread, middle)
    };
    let y = b.expand_dims(places(top, bottom, &size[0], pixels.last[0])?, &[2])?;
    let x = b.expand_dims(places(left, right, &size[1], pixels.last[1])?, &[1])?;
    let tiles = b.cast(pixels.sample(y, x, interpolation)?, DType::F32)?;
    b.select(pixels.contain(y, x)?, tiles, filler)
}

/// A projective warp of images.
#[derive(Debug, Clone)]
pub struct Warp {
    /// A row for each image, or one for all: the first 8 entries of the matrix that takes each
    /// `(x, y, 1)` of the result to the input.
    pub transforms: Value,
    /// The result's height and width.
    pub size: [Dim; 2],
    /// How the input is read between pixels.
    pub interpolation: Interpolation,
    /// What lies outside the input.
    pub surround: Surround,
    /// The value of [`Surround::Constant`], and of places at infinity.
    pub filler: Value,
}

impl Warp {
    /// The warped images, in their own type.
    pub fn apply(&self, b: &Builder, batch: Value) -> Result<Value> {
        let (dtype, images) = (b.dtype(batch), b.iota(&b.dim(batch, 0)?, &[batch])?);
        let filler = b.cast(self.filler, dtype)?;
        let outside = (self.surround == Surround::Constant).then_some(filler);
        let pixels = Pixels::new(b, batch, images, outside)?;

        let [_, _] = b.dims(self.transforms)?;
        let entries = b.components::<8>(b.expand_dims(self.transforms, &[1, 2])?)?;
        let [rows, columns] = crate::diagonals::grid(b, &self.size, batch)?;
        let (rows, columns) = (b.cast(rows, DType::F32)?, b.cast(columns, DType::F32)?);
        let linear = |at: usize| b.add(b.mul(entries[at], columns)?, b.mul(entries[at + 1], rows)?);
        let depth = b.add(linear(6)?, 1.0)?;
        let place = |at: usize, last| {
            self.brought_inside(b, b.div(b.add(linear(at)?, entries[at + 2])?, depth)?, last)
        };
        let (y, x) = (place(3, pixels.last[0])?, place(0, pixels.last[1])?);
        let warped = b.cast(pixels.sample(y, x, self.interpolation)?, dtype)?;
        b.select(b.append_axes(b.equal(depth, 0.0)?, 1)?, filler, warped)
    }

    fn brought_inside(&self, b: &Builder, place: Value, last: Value) -> Result<Value> {
        let size = b.add(last, 1.0)?;
        let moved = match self.surround {
            Surround::Constant => return Ok(place),
            Surround::Nearest => place,
            Surround::Reflect => {
                let period = b.mul(size, 2.0)?;
                let phase = crate::elementary::remainder(b, place, period)?;
                let phase = b.select(b.less(phase, b.neg(size)?)?, b.add(phase, period)?, phase)?;
                let beyond = b.select(
                    b.less(phase, size)?,
                    phase,
                    b.sub(b.sub(period, phase)?, 1.0)?,
                )?;
                b.select(b.less(phase, 0.0)?, b.sub(-1.0, phase)?, beyond)?
            }
            // TensorFlow counts the copies by the last place, but moves by the size.
            Surround::Wrap => {
                let copies = truncate(b, b.div(place, b.maximum(last, 1.0)?)?)?;
                let forward = b.select(b.greater(place, last)?, copies, 0.0)?;
                let copies = b.select(b.less(place, 0.0)?, b.sub(copies, 1.0)?, forward)?;
                b.sub(place, b.mul(copies, size)?)?
            }
        };
        b.clamp(moved, 0.0, last)
    }
}

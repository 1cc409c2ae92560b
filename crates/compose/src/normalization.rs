//! Batch normalization, and other arithmetic with a vector along the channels.

use litesmith_ir::{Builder, Dim, Result, Value, ensure};

/// What a batch normalization has learned: vectors along the channels.
#[derive(Debug, Clone, Copy)]
pub struct BatchNorm {
    /// The factor after normalizing, often called gamma.
    pub scale: Value,
    /// What is added last, often called beta.
    pub offset: Value,
    /// Each channel's mean.
    pub mean: Value,
    /// Each channel's variance.
    pub variance: Value,
    /// Added to the variance.
    pub epsilon: f32,
}

impl BatchNorm {
    /// One product and one sum on `input`, whose channels lie along `axis`. Their other operands
    /// are constants if the vectors are.
    pub fn apply(&self, b: &Builder, input: Value, axis: usize) -> Result<Value> {
        let inverse_deviation = b.rsqrt(b.add(self.variance, f64::from(self.epsilon))?)?;
        let factor = b.mul(self.scale, inverse_deviation)?;
        let shift = b.sub(self.offset, b.mul(self.mean, factor)?)?;
        let scaled = b.mul(
            b.cast(input, b.dtype(factor))?,
            along_axis(b, factor, input, axis)?,
        )?;
        b.cast(
            b.add(scaled, along_axis(b, shift, input, axis)?)?,
            b.dtype(input),
        )
    }
}

/// `vector`, shaped so that it broadcasts along `axis` of `input`.
pub fn along_axis(b: &Builder, vector: Value, input: Value, axis: usize) -> Result<Value> {
    let (mut dims, shape) = (b.shape(vector).to_vec(), b.shape(input));
    let fits = dims.len() == 1
        && shape
            .get(axis)
            .is_some_and(|size| !size.differs_from(&dims[0]));
    ensure!(
        fits,
        "{} does not fit axis {axis} of {}",
        b.ty(vector),
        b.ty(input)
    );
    dims.resize(shape.len() - axis, Dim::new(1));
    b.reshape(vector, &dims)
}

/// The mean and the variance over some axes, which stay with size 1 if it `keeps` them.
pub fn moments(b: &Builder, x: Value, axes: &[usize], keeps: bool) -> Result<[Value; 2]> {
    let squares = b.squared_difference(x, b.mean(x, axes, true)?)?;
    Ok([b.mean(x, axes, keeps)?, b.mean(squares, axes, keeps)?])
}

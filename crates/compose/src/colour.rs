//! Hue, saturation and value of pixels whose last axis is red, green and blue.

use litesmith_ir::{Builder, Result, Value};

/// Colours by hue, saturation and value. Each keeps a last axis of size 1.
#[derive(Debug, Clone, Copy)]
pub struct Hsv {
    /// The share of a turn from red, through green and blue.
    pub hue: Value,
    /// The chroma's share of the value.
    pub saturation: Value,
    /// The largest channel.
    pub value: Value,
}

impl Hsv {
    /// Colours from their three channels.
    pub fn from_rgb(b: &Builder, pixels: Value) -> Result<Self> {
        let (hue, chroma, value) = hue_chroma_value(b, pixels)?;
        let saturation = b.select(b.greater(value, 0.0)?, b.div(chroma, value)?, 0.0)?;
        Ok(Self {
            hue,
            saturation,
            value,
        })
    }

    /// Colours whose hue, saturation and value lie along the last axis.
    pub fn split(b: &Builder, pixels: Value) -> Result<Self> {
        let [hue, saturation, value] = channels(b, pixels)?;
        Ok(Self {
            hue,
            saturation,
            value,
        })
    }

    /// The hue, saturation and value, along the last axis.
    pub fn join(self, b: &Builder) -> Result<Value> {
        b.concatenate(
            &[self.hue, self.saturation, self.value],
            b.rank(self.hue) - 1,
        )
    }

    /// The three channels.
    pub fn to_rgb(self, b: &Builder) -> Result<Value> {
        rgb(b, self.hue, b.mul(self.saturation, self.value)?, self.value)
    }
}

/// Turns each hue by a share of a turn, and keeps the largest and the smallest channel.
pub fn rotate_hue(b: &Builder, pixels: Value, turn: Value) -> Result<Value> {
    let (hue, chroma, value) = hue_chroma_value(b, pixels)?;
    let hue = b.add(hue, turn)?;
    rgb(b, b.sub(hue, b.floor(hue)?)?, chroma, value)
}

fn channels(b: &Builder, pixels: Value) -> Result<[Value; 3]> {
    let (leading, [_]) = b.split_dims(pixels)?;
    b.components(b.expand_dims(pixels, &[leading.len()])?)
}

fn hue_chroma_value(b: &Builder, pixels: Value) -> Result<(Value, Value, Value)> {
    let [red, green, blue] = channels(b, pixels)?;
    let value = b.maximum(b.maximum(red, green)?, blue)?;
    let chroma = b.sub(value, b.minimum(b.minimum(red, green)?, blue)?)?;
    let circle = b.mul(b.select(b.greater(chroma, 0.0)?, chroma, 1.0)?, 6.0)?;
    let near =
        |primary: f64, next, previous| b.add(b.div(b.sub(next, previous)?, circle)?, primary);
    let cool = b.select(
        b.equal(green, value)?,
        near(1.0 / 3.0, blue, red)?,
        near(2.0 / 3.0, red, green)?,
    )?;
    let hue = b.select(b.equal(red, value)?, near(0.0, green, blue)?, cool)?;
    Ok((b.sub(hue, b.floor(hue)?)?, chroma, value))
}

/// Each channel falls short of the value by a share of the chroma, which is a trapezoid in the hue.
fn rgb(b: &Builder, hue: Value, chroma: Value, value: Value) -> Result<Value> {
    let each = |numbers: [f64; 3]| b.vector(b.dtype(hue), &numbers);
    let distance = b.abs(b.sub(b.mul(hue, 6.0)?, each([3.0, 2.0, 4.0])?)?)?;
    let shortfall = b.add(
        b.mul(distance, each([-1.0, 1.0, 1.0])?)?,
        each([2.0, -1.0, -1.0])?,
    )?;
    b.sub(value, b.mul(chroma, b.clamp(shortfall, 0.0, 1.0)?)?)
}

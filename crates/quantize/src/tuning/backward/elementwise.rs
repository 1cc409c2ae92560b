//! Gradients of functions of single elements, and of reductions.

use std::borrow::Cow;

use litesmith_ir::ops::{Binary, Reduction, Unary};
use litesmith_ir::resolve_axis;

use super::{Gradients, Site};
use crate::Result;

pub(super) fn unary(site: Site, op: &Unary, gradient: &[f32]) -> Result<Option<Gradients>> {
    let (inputs, results) = (site.floats(site.operand(0))?, site.floats(site.result())?);
    macro_rules! slope {
        (|$x:pat_param, $y:pat_param| $slope:expr) => {
            (inputs.iter().zip(results.iter()).zip(gradient))
                .map(|((&$x, &$y), g)| g * $slope)
                .collect()
        };
    }
    let gradient = match op {
        Unary::Abs(_) => slope!(|x, _| x.signum()),
        Unary::Neg(_) => slope!(|_, _| -1.0),
        Unary::Square(_) => slope!(|x, _| 2.0 * x),
        Unary::Sqrt(_) => slope!(|_, y| finite(0.5 / y)),
        Unary::Rsqrt(_) => slope!(|x, y| finite(-0.5 * y / x)),
        Unary::Exp(_) => slope!(|_, y| y),
        Unary::Log(_) => slope!(|x, _| finite(1.0 / x)),
        Unary::Relu(_) | Unary::Relu6(_) | Unary::ReluN1To1(_) | Unary::Relu0To1(_) => {
            slope!(|x, y| f32::from(x == y))
        }
        Unary::LeakyRelu(op) => slope!(|x, _| if x > 0.0 { 1.0 } else { op.alpha }),
        Unary::Elu(_) => slope!(|_, y| (y + 1.0).min(1.0)),
        Unary::Logistic(_) => slope!(|_, y| y * (1.0 - y)),
        Unary::Tanh(_) => slope!(|_, y| 1.0 - y * y),
        Unary::HardSwish(_) => slope!(|x, _| if x.abs() < 3.0 {
            x / 3.0 + 0.5
        } else {
            f32::from(x > 0.0)
        }),
        Unary::Gelu(_) => slope!(|x, y| {
            // y = x Φ(x), and Φ(x) (1 - Φ(x)) is near enough to 0.6 φ(x).
            let gate = if x == 0.0 { 0.5 } else { y / x };
            gate + 1.7 * x * gate * (1.0 - gate)
        }),
        _ => return Ok(None),
    };
    Ok(Some(vec![(site.operand(0), gradient)]))
}

fn finite(slope: f32) -> f32 {
    if slope.is_finite() { slope } else { 0.0 }
}

pub(super) fn binary(site: Site, op: &Binary, gradient: &[f32]) -> Result<Option<Gradients>> {
    let shape = site.tensor(site.result())?.shape();
    let stretch = |side| {
        Ok::<_, crate::Error>(Stretch::new(
            site.tensor(site.operand(side))?.shape(),
            shape,
        ))
    };
    let mut gradients = Gradients::new();
    for side in (0..2).filter(|&side| site.is_variable(site.operand(side))) {
        let by = |slope: fn(f32, f32) -> f32| -> Result<Vec<f32>> {
            let (own, other) = (
                site.floats(site.operand(side))?,
                site.floats(site.operand(1 - side))?,
            );
            let (own, other) = (
                stretch(side)?.spread(&own),
                stretch(1 - side)?.spread(&other),
            );
            Ok((own.iter().zip(other.iter()).zip(gradient))
                .map(|((&own, &other), g)| g * slope(own, other))
                .collect())
        };
        let wide = match (op, side) {
            (Binary::Add(_), _) | (Binary::Sub(_), 0) => gradient.to_vec(),
            (Binary::Sub(_), _) => gradient.iter().map(|g| -g).collect(),
            (Binary::Mul(_), _) => by(|_, other| other)?,
            (Binary::Div(_), 0) => by(|_, divisor| finite(1.0 / divisor))?,
            (Binary::Div(_), _) => by(|divisor, dividend| finite(-dividend / (divisor * divisor)))?,
            (Binary::Maximum(_), _) => by(|own, other| f32::from(own >= other))?,
            (Binary::Minimum(_), _) => by(|own, other| f32::from(own <= other))?,
            (Binary::SquaredDifference(_), _) => by(|own, other| 2.0 * (own - other))?,
            (Binary::Prelu(_), 0) => by(|x, alpha| if x > 0.0 { 1.0 } else { alpha })?,
            _ => return Ok(None),
        };
        gradients.push((site.operand(side), stretch(side)?.gather(wide)));
    }
    Ok(Some(gradients))
}

pub(super) fn softmax(site: Site, beta: f32, gradient: &[f32]) -> Result<Option<Gradients>> {
    let width = site
        .tensor(site.result())?
        .shape()
        .last()
        .copied()
        .unwrap_or(1);
    let mut inner = Vec::with_capacity(gradient.len());
    for (weights, slopes) in site
        .floats(site.result())?
        .chunks(width)
        .zip(gradient.chunks(width))
    {
        let pairs = weights.iter().zip(slopes);
        let mean: f32 = pairs.clone().map(|(weight, slope)| weight * slope).sum();
        inner.extend(pairs.map(|(weight, slope)| beta * weight * (slope - mean)));
    }
    Ok(Some(vec![(site.operand(0), inner)]))
}

pub(super) fn reduction(site: Site, op: &Reduction, gradient: &[f32]) -> Result<Option<Gradients>> {
    let input = site.tensor(site.operand(0))?;
    let mut kept = input.shape().to_vec();
    for axis in site.tensor(site.operand(1))?.to_i64s()? {
        kept[resolve_axis(axis, input.shape().len())?] = 1;
    }
    let stretch = Stretch::new(&kept, input.shape());
    let mut inner = stretch.spread(gradient).into_owned();
    match op {
        Reduction::Mean(_) => {
            let share = gradient.len() as f32 / input.len() as f32;
            inner.iter_mut().for_each(|slope| *slope *= share);
        }
        Reduction::ReduceMax(_) => {
            let (inputs, largest) = (input.values::<f32>()?, site.floats(site.result())?);
            let largest = stretch.spread(&largest);
            let is_largest = inputs
                .iter()
                .zip(largest.iter())
                .map(|(x, y)| f32::from(x == y));
            inner
                .iter_mut()
                .zip(is_largest)
                .for_each(|(slope, share)| *slope *= share);
        }
        _ => {}
    }
    Ok(Some(vec![(site.operand(0), inner)]))
}

/// The broadcast of one shape to another.
pub(super) struct Stretch {
    narrow: usize,
    /// The source of each element of the wide tensor. Empty where the two are the same.
    sources: Vec<u32>,
}

impl Stretch {
    pub fn new(narrow: &[usize], wide: &[usize]) -> Self {
        let count = narrow.iter().product();
        let mut sources = Vec::new();
        if count != wide.iter().product::<usize>() {
            sources.push(0);
            let (mut sizes, mut stride) = (narrow.iter().rev(), 1);
            for &size in wide.iter().rev() {
                let (own, inner) = (sizes.next().map_or(1, |&own| own as u32), sources.len());
                for position in 1..size as u32 {
                    let (start, offset) =
                        (sources.len(), if own == 1 { 0 } else { position * stride });
                    sources.extend_from_within(..inner);
                    sources[start..]
                        .iter_mut()
                        .for_each(|source| *source += offset);
                }
                stride *= own;
            }
        }
        Self {
            narrow: count,
            sources,
        }
    }

    pub fn source(&self, position: usize) -> usize {
        self.sources
            .get(position)
            .map_or(position, |&source| source as usize)
    }

    fn spread<'a>(&self, values: &'a [f32]) -> Cow<'a, [f32]> {
        match self.sources.is_empty() {
            true => values.into(),
            false => self
                .sources
                .iter()
                .map(|&source| values[source as usize])
                .collect(),
        }
    }

    /// The sum of the elements that each source became.
    fn gather(&self, values: Vec<f32>) -> Vec<f32> {
        if self.sources.is_empty() {
            return values;
        }
        let mut sums = vec![0.0; self.narrow];
        self.sources
            .iter()
            .zip(values)
            .for_each(|(&source, value)| sums[source as usize] += value);
        sums
    }
}

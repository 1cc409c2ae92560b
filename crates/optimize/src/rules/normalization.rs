//! Recognizes layer normalization, as each framework spells it.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Value};

use crate::matcher::{Matcher, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "center-before-scaling",
        rewrite: center_before_scaling,
        #[cfg(test)]
        matches: &[
            |e| {
                let (x, mean, scale) = (e.input(&[2, 4]), e.input(&[2, 1]), e.input(&[2, 4]));
                e.add(
                    e.mul(x, scale)?,
                    e.sub(e.weights(&[4]), e.mul(mean, scale)?)?,
                )
            },
            |e| {
                let (x, mean, scale) = (e.input(&[2, 4]), e.input(&[2, 1]), e.input(&[2, 4]));
                e.add(e.mul(x, scale)?, e.mul(e.neg(mean)?, scale)?)
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            let (x, mean, scale) = (e.input(&[2, 4]), e.input(&[2, 1]), e.input(&[2, 4]));
            e.add(
                e.mul(x, scale)?,
                e.sub(e.weights(&[4]), e.mul(mean, e.input(&[4]))?)?,
            )
        }],
    },
    Rule {
        name: "norm-by-flat-moments",
        rewrite: norm_by_flat_moments,
        #[cfg(test)]
        matches: &[|e| examples::by_flat_moments(e, [[0, 2], [0, 2]], &[1, 4, 1])],
        #[cfg(test)]
        leaves: &[
            |e| examples::by_flat_moments(e, [[0, 2], [0, 1]], &[1, 4, 1]),
            |e| examples::by_flat_moments(e, [[0, 2], [0, 2]], &[1, 1, 4]),
        ],
    },
    Rule {
        name: "layer-norm",
        rewrite: layer_norm,
        #[cfg(test)]
        matches: &[
            |e| {
                examples::normalized(e, [2, 2], |e, centered, axis| {
                    e.mean(e.square(centered)?, &[axis], true)
                })
            },
            |e| {
                examples::normalized(e, [1, 1], |e, centered, axis| {
                    let error = e.square(e.mean(centered, &[axis], true)?)?;
                    e.relu(e.sub(e.mean(e.square(centered)?, &[axis], true)?, error)?)
                })
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                examples::normalized(e, [2, 1], |e, centered, axis| {
                    e.mean(e.square(centered)?, &[axis], true)
                })
            },
            |e| {
                examples::normalized(e, [2, 2], |e, centered, axis| {
                    e.sum(e.square(centered)?, &[axis], true)
                })
            },
        ],
    },
];

/// `x * s + (offset - mean * s)` is `(x - mean) * s + offset`: one product less, and the form
/// that `layer-norm` knows.
fn center_before_scaling(g: Matcher, node: Node) -> Option<Patch> {
    let (x, scale, mean, offset) = either(g.bare::<Add, 2>(node)?, |scaled, rest| {
        either(g.sole_of::<Mul, 2>(scaled)?, |x, scale| {
            let other_factor = |product| {
                either(g.sole_of::<Mul, 2>(product)?, |a, b| {
                    (b == scale).then_some(a)
                })
            };
            let (mean, offset) = match g.sole_of::<Sub, 2>(rest) {
                Some([offset, product]) => (other_factor(product)?, Some(offset)),
                None => (g.of::<Neg, 1>(other_factor(rest)?)?[0], None),
            };
            Some((x, scale, mean, offset))
        })
    })?;
    require!(g.dtype(x).is_float() && g.tolerates_rounding(g.output(node)));
    Patch::new(move |b| {
        let scaled = b.mul(b.sub(x, mean)?, scale)?;
        offset.map_or(Ok(scaled), |offset| b.add(scaled, offset))
    })
}

/// `x * s + (0 - s * mean)` with `s = rsqrt(variance + epsilon)`, on moments that have dropped their
/// axes and are reshaped for each use. litert-torch writes a layer norm so, as a batch norm.
fn norm_by_flat_moments(g: Matcher, node: Node) -> Option<Patch> {
    let (x, norm) = either(g.bare::<Add, 2>(node)?, |scaled, shift| {
        either(g.sole_of::<Mul, 2>(scaled)?, |x, scale| {
            let averaged = |value| {
                g.reduce(g.source(value)?)
                    .filter(|reduce| matches!(reduce.op, Reduction::Mean(_)))
            };
            let inverse = g.reshape(g.source(scale)?)?.source;
            let [sum] = g.of::<Rsqrt, 1>(inverse)?;
            let (squares, epsilon) = either(g.of::<Add, 2>(sum)?, |variance, epsilon| {
                Some((averaged(variance)?, g.number(epsilon, variance)? as f32))
            })?;
            let mut kept = g.shape(x).to_vec();
            for &axis in &squares.axes {
                *kept.get_mut(axis)? = 1.into();
            }
            let flat = |value| {
                g.reshape(g.source(value)?)
                    .filter(|view| *view.to == *kept)
                    .map(|view| view.source)
            };
            let mean = either(
                g.of::<SquaredDifference, 2>(squares.input)?,
                |same, mean| flat(mean).filter(|_| same == x),
            )?;
            require!(
                averaged(mean)
                    .is_some_and(|reduce| reduce.input == x && reduce.axes == squares.axes)
            );
            let [zero, product] = g.of::<Sub, 2>(flat(shift)?)?;
            let factors = g.of::<Mul, 2>(product)?;
            require!(
                g.number(zero, product)? == 0.0
                    && [[inverse, mean], [mean, inverse]].contains(&factors)
            );
            require!(flat(scale).is_some() && g.same_shape(inverse, mean));
            let long = squares.axes.iter().filter(|&&axis| g.shape(x)[axis] != 1);
            let axes: Vec<_> = long.map(|&axis| axis as i32).collect();
            (!axes.is_empty()).then_some((x, LayerNorm { axes, epsilon }))
        })
    })?;
    Patch::new(move |b| b.op(norm, [x]))
}

/// `x - mean(x)` along some axes.
struct Centered {
    x: Value,
    mean: Value,
    value: Value,
    axes: Vec<usize>,
}

impl Centered {
    fn of(g: Matcher, value: Value) -> Option<Self> {
        let [x, mean] = g.of::<Sub, 2>(value)?;
        let axes = g.reduce(g.source(mean)?)?.axes;
        let centered = Self {
            x,
            mean,
            value,
            axes,
        };
        (centered.averaged(g, mean)? == x).then_some(centered)
    }

    /// What `value` is the mean of, along the same axes.
    fn averaged(&self, g: Matcher, value: Value) -> Option<Value> {
        let reduce = g.reduce(g.source(value)?)?;
        let same =
            matches!(reduce.op, Reduction::Mean(_)) && reduce.keep_dims && reduce.axes == self.axes;
        same.then_some(reduce.input)
    }

    fn is_variance(&self, g: Matcher, value: Value) -> bool {
        let squared = |value| g.of::<Square, 1>(value).map(|[base]| base);
        let is_plain = |value| {
            self.averaged(g, value).is_some_and(|squares| {
                let difference = g.of::<SquaredDifference, 2>(squares);
                squared(squares) == Some(self.value)
                    || difference.is_some_and(|pair| {
                        pair == [self.x, self.mean] || pair == [self.mean, self.x]
                    })
            })
        };
        let value = g.of::<Relu, 1>(value).map_or(value, |[inner]| inner);
        let Some([moment, correction]) = g.of::<Sub, 2>(value) else {
            return is_plain(value);
        };
        // Keras 3 subtracts the square of the mean of `x - mean`, which is 0 but for rounding.
        let corrected =
            || squared(correction).and_then(|mean| self.averaged(g, mean)) == Some(self.value);
        let raw = self.averaged(g, moment).and_then(squared) == Some(self.x);
        (is_plain(moment) && corrected()) || (raw && squared(correction) == Some(self.mean))
    }

    /// The operator that divides this by the root of `sum`, if that is its variance plus a number.
    fn norm(&self, g: Matcher, sum: Value) -> Option<LayerNorm> {
        let epsilon = either(g.of::<Add, 2>(sum)?, |variance, epsilon| {
            g.number(epsilon, variance)
                .filter(|_| self.is_variance(g, variance))
        })?;
        Some(LayerNorm {
            axes: self.axes.iter().map(|&axis| axis as i32).collect(),
            epsilon: epsilon as f32,
        })
    }
}

/// `(x - mean) * rsqrt(variance + epsilon)`, among any other factors; or the same by division.
fn layer_norm(g: Matcher, node: Node) -> Option<Patch> {
    if let Some([centered, deviation]) = g.bare::<Div, 2>(node)
        && let Some([sum]) = g.of::<Sqrt, 1>(deviation)
    {
        let centered = Centered::of(g, centered)?;
        let norm = centered.norm(g, sum)?;
        return Patch::new(move |b| b.op(norm, [centered.x]));
    }
    let (coefficient, mut factors) = g.factors(node)?;
    let centered = factors.iter().find_map(|&factor| Centered::of(g, factor))?;
    let (inverse, norm) = factors.iter().find_map(|&factor| {
        let [sum] = g.of::<Rsqrt, 1>(factor)?;
        Some((factor, centered.norm(g, sum)?))
    })?;
    for used in [centered.value, inverse] {
        factors.remove(factors.iter().position(|&factor| factor == used)?);
    }
    Patch::new(move |b| {
        let normalized = b.mul(b.op(norm, [centered.x])?, coefficient)?;
        factors
            .into_iter()
            .try_fold(normalized, |product, factor| b.mul(product, factor))
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use crate::rule::example::Example;

    /// Takes the mean along some axes and the variance along others, and gives both `shape`.
    pub fn by_flat_moments(e: &Example, axes: [[usize; 2]; 2], shape: &[i64]) -> Result<Value> {
        let x = e.input(&[1, 4, 4]);
        let mean = e.mean(x, &axes[0], false)?;
        let variance = e.mean(
            e.squared_difference(x, e.view(mean, shape)?)?,
            &axes[1],
            false,
        )?;
        let inverse = e.rsqrt(e.add(variance, 0.01)?)?;
        let shift = e.sub(0.0, e.mul(inverse, mean)?)?;
        e.add(e.mul(x, e.view(inverse, shape)?)?, e.view(shift, shape)?)
    }

    /// Takes the mean along one axis, and the variance along another.
    pub fn normalized(
        e: &Example,
        axes: [usize; 2],
        variance: fn(&Example, Value, usize) -> Result<Value>,
    ) -> Result<Value> {
        let x = e.input(&[-1, 4, 4]);
        let centered = e.sub(x, e.mean(x, &axes[..1], true)?)?;
        let inverse = e.rsqrt(e.add(variance(e, centered, axes[1])?, 0.01)?)?;
        e.mul(centered, e.mul(inverse, e.weights(&[4]))?)
    }
}

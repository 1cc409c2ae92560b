//! Finding again the integers of weights that training rounded.
//!
//! The optimizer treats such weights as any floats: it transposes them, and folds batch norms into
//! them. Through all that, the weights of an output channel stay whole multiples of one step.

use std::sync::Arc;

use litesmith_ir::{Graph, Node, Notice, Value};
use litesmith_tensor::Tensor;

use crate::layer::Layer;
use crate::rounding::{Sharing, nearest};
use crate::{
    Activations, Choice, Granularity, Plan, Range, Result, Rounded, Scheme, Weights, weights,
};

/// The farthest that an 8-bit level lies from its zero point.
const FARTHEST: usize = 255;

/// How far from a level, in steps, float arithmetic can have moved a weight.
const DRIFT: f32 = 5e-4;

pub(super) struct Lattices<'a> {
    graph: &'a Graph,
    /// The steps that training used, ascending.
    trained: Vec<f32>,
}

/// The scale of some weights, and whether its levels hold them all.
struct Step {
    scale: f32,
    is_exact: bool,
}

impl<'a> Lattices<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let mut trained = graph.trained_steps().to_vec();
        trained.sort_by(f32::total_cmp);
        Self { graph, trained }
    }

    /// Gives the plan the integers of an operator's weights, and returns whether they have any.
    pub fn adopt(&self, plan: &mut Plan, node: Node) -> Result<bool> {
        let (graph, asked) = (self.graph, plan.choice(node));
        let mut choices = Vec::new();
        for weights in [Weights::Int4, Weights::Int8] {
            for granularity in [Granularity::Tensor, Granularity::Channel] {
                let is_allowed = (weights == Weights::Int8 || weights == asked.weights)
                    && (granularity == Granularity::Tensor
                        || asked.granularity != Granularity::Tensor);
                choices.extend(is_allowed.then_some(Choice {
                    weights,
                    granularity,
                    ..asked
                }));
            }
        }
        let mut tensor = None;
        for (number, &choice) in choices.iter().enumerate() {
            let Some((value, scheme)) = scheme(graph, node, choice) else {
                return Ok(false);
            };
            let tensor =
                tensor.get_or_insert_with(|| graph.constant(value).map(|weights| weights.tensor()));
            let Some((rounded, is_exact)) = tensor
                .as_ref()
                .and_then(|tensor| self.recover(tensor, scheme))
            else {
                continue;
            };
            if !is_exact && number + 1 < choices.len() {
                continue;
            }
            plan.notices.extend((!is_exact).then(|| Notice {
                message:
                    "some trained weights move to the nearest of int8's symmetric levels".into(),
                location: graph.location(node).clone(),
            }));
            plan.rounded.insert(value, Arc::new(rounded));
            plan.choices.insert(node, choice);
            return Ok(true);
        }
        Ok(false)
    }

    fn recover(&self, tensor: &Tensor, scheme: Scheme) -> Option<(Rounded, bool)> {
        let (shape, values) = (tensor.shape(), tensor.values::<f32>().ok()?);
        let Sharing { run, count } = scheme.sharing(shape);
        let step = |slot| {
            let runs: Vec<_> = values.chunks(run).skip(slot).step_by(count).collect();
            self.step(&runs.concat(), scheme)
        };
        let steps: Vec<_> = (0..count).map(step).collect::<Option<_>>()?;
        let scales = steps
            .iter()
            .map(|step| scheme.storable(step.scale))
            .collect();
        let is_exact = steps.iter().all(|step| step.is_exact);
        Some((
            Rounded::with_scales(shape, &values, scheme, scales),
            is_exact,
        ))
    }

    /// The scale for weights that share one, if they lie on the levels of any 8-bit range.
    fn step(&self, weights: &[f32], scheme: Scheme) -> Option<Step> {
        let (largest, top) = (Range::of(weights).magnitude(), scheme.top());
        if largest == 0.0 {
            return Some(Step {
                scale: 0.0,
                is_exact: true,
            });
        }
        let fits = |&level: &usize| {
            let density = level as f32 / largest;
            weights
                .iter()
                .all(|weight| (weight * density - nearest(weight * density)).abs() <= DRIFT)
        };
        let least = (1..=FARTHEST).find(fits)?;
        // Any whole fraction of the coarsest step holds the weights too. Unless training shows which
        // it was, the finest gives the bias the most precision.
        let scales = (least..=top as usize)
            .step_by(least)
            .map(|level| largest / level as f32);
        let trained = scales.clone().find_map(|scale| self.trained_near(scale));
        if let Some(scale) = trained.or(scales.last()) {
            return Some(Step {
                scale,
                is_exact: true,
            });
        }
        // Kernels take no zero point for weights, and no -128. Clipping a few loses less than
        // rounding all anew.
        let [clipping, covering] = [largest / least as f32, largest / top];
        let error = |scale| weights::squared_error(weights, scale, top);
        let scale = if error(clipping) < error(covering) {
            clipping
        } else {
            covering
        };
        Some(Step {
            scale,
            is_exact: false,
        })
    }

    fn trained_near(&self, scale: f32) -> Option<f32> {
        let slack = 4.0 * f32::EPSILON * scale;
        let first = self.trained.partition_point(|&step| step < scale - slack);
        self.trained
            .get(first)
            .copied()
            .filter(|&step| step <= scale + slack)
    }
}

/// An operator's weights, and the integers that they are to be.
fn scheme(graph: &Graph, node: Node, choice: Choice) -> Option<(Value, Scheme)> {
    let activations = Activations::Int8;
    match Layer::of(graph, node) {
        Some(layer) => Some((
            layer.weights,
            layer.integer_scheme(Choice {
                activations,
                ..choice
            }),
        )),
        None => weights::scheme(graph, node, choice),
    }
}

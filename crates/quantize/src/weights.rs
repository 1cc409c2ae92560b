//! Narrow weights for operators that compute in float.

mod balance;
mod form;
mod halves;
mod search;
mod tables;

use std::sync::Arc;

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Graph, Node, Notice, Region, Type, Use, Value};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::{Constant, DType};
use rustc_hash::FxHashMap;

pub(crate) use form::scheme;
use form::{Form, Reading};
pub(crate) use search::{scales, squared_error};

use crate::layer::Layer;
use crate::{Effort, Granularity, Plan, Result, Rounded, Scheme, Weights, recurrent};

/// Stores the constants of each float operator as its choice says.
pub(crate) fn narrow(graph: &mut Graph, plan: &Plan, notices: &mut Vec<Notice>) -> Result<()> {
    let nodes = graph.walk(graph.body());
    let mut narrower = Narrower {
        graph,
        plan,
        notices,
        stored: FxHashMap::default(),
        widened: FxHashMap::default(),
    };
    nodes.into_iter().try_for_each(|node| narrower.narrow(node))
}

/// Whether a target has layers that compute in float with integer weights. TFLite Micro has none,
/// and widening them there would cost scarce memory.
pub(crate) fn are_taken_by(target: &Target) -> bool {
    let (floats, weights) = (Element::plain(DType::F32), Element::quantized(DType::I8));
    let dense = FullyConnected::default().into();
    target
        .chain()
        .any(|target| target.takes(&dense, floats, Some(weights)))
}

/// How a constant is stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Storing {
    Halves(DType),
    Integers(Scheme),
}

struct Narrower<'a> {
    graph: &'a mut Graph,
    plan: &'a Plan,
    notices: &'a mut Vec<Notice>,
    /// The narrow form of each float constant, or why it has none.
    stored: FxHashMap<(Value, Storing), Result<Value, &'static str>>,
    /// The floats of each narrow constant, in each region that needs them.
    widened: FxHashMap<(Value, Region), Value>,
}

impl Narrower<'_> {
    fn narrow(&mut self, node: Node) -> Result<()> {
        let choice = self.plan.choice(node);
        match choice.weights {
            Weights::Float32 => Ok(()),
            Weights::Float16 => self.halve(node, DType::F16),
            Weights::Bfloat16 => self.halve(node, DType::BF16),
            Weights::Int8 | Weights::Int4 => {
                let forms = form::forms(self.graph, node, choice);
                if self.plan.needs_float_weights && !forms.is_empty() {
                    self.notify(
                        node,
                        "a float layer keeps float32 weights, since the target takes no others",
                    );
                    return Ok(());
                }
                let stored = forms.iter().map(|form| {
                    let position = form.position;
                    self.store(Use { node, position }, Storing::Integers(form.scheme))
                });
                // A kernel takes all of its weights as integers, or none.
                let stored: Option<Vec<_>> = stored.collect::<Result<_>>()?;
                let mut pairs = forms.iter().zip(stored.unwrap_or_default());
                pairs.try_for_each(|(form, stored)| self.connect(node, form, stored))
            }
        }
    }

    fn halve(&mut self, node: Node, dtype: DType) -> Result<()> {
        for position in halves::operands(self.graph, node) {
            let at = Use { node, position };
            if let Some(stored) = self.store(at, Storing::Halves(dtype))? {
                self.widen(at, stored)?;
                if dtype == DType::BF16 {
                    let loss = "bfloat16 weights are widened by a CAST at every call, and XNNPACK \
                        takes no convolution that reads them; float16 has neither cost";
                    self.notify(node, loss);
                }
            }
        }
        Ok(())
    }

    fn notify(&mut self, node: Node, message: &str) {
        self.notices.push(Notice {
            message: message.to_owned(),
            location: self.graph.location(node).clone(),
        });
    }

    /// The narrow form of an operand, unless it must stay as it is.
    fn store(&mut self, at: Use, storing: Storing) -> Result<Option<Value>> {
        let value = self.graph.operands(at.node)[at.position];
        let Some(constant) = self.graph.constant(value).cloned() else {
            return Ok(None);
        };
        if !self.stored.contains_key(&(value, storing)) {
            let stored = match storing {
                Storing::Halves(dtype) => {
                    let layer = Layer::of(self.graph, at.node).filter(|l| l.weights_use() == at);
                    let axis = layer
                        .filter(|_| self.plan.effort == Effort::Best)
                        .map(|l| l.axis());
                    halves::halved(&constant, dtype, axis)?
                        .map(|halves| self.graph.add_constant(halves))
                }
                Storing::Integers(scheme) => match self.plan.rounded.get(&value) {
                    Some(rounded) if rounded.scheme == scheme => Ok(rounded.add_to(self.graph)?),
                    _ => self.round(at.node, &constant, scheme)?,
                },
            };
            constant.release();
            self.stored.insert((value, storing), stored);
        }
        let stored = self.stored[&(value, storing)];
        Ok(stored.map_err(|reason| self.notify(at.node, reason)).ok())
    }

    /// Chooses scales now, and leaves the rounding until the weights are written.
    fn round(
        &mut self,
        node: Node,
        constant: &Constant,
        mut scheme: Scheme,
    ) -> Result<Result<Value, &'static str>> {
        let tensor = constant.tensor();
        let (shape, weights) = (tensor.shape(), tensor.values::<f32>()?);
        let (finite, largest) = (weights.iter()).fold((true, 0.0_f32), |(finite, largest), x| {
            (finite & x.is_finite(), largest.max(x.abs()))
        });
        if !finite {
            return Ok(Err("weights that hold an infinity or a NaN stay float32"));
        }
        // The scale of a block is a float16.
        if matches!(scheme.granularity, Granularity::Block(_)) && !(1e-4..1e5).contains(&largest) {
            scheme.granularity = Granularity::Channel;
        }
        let scales = scales(scheme, shape, &weights, self.plan.effort);
        let outline = Rounded {
            scheme,
            shape: shape.to_vec(),
            scales,
            levels: Vec::new(),
        };
        let quantization = Arc::new(outline.quantization()?);
        // The rows of a table are never summed, so their errors cannot cancel.
        let is_table = matches!(self.graph.op(node), Op::Indexing(_));
        let balanced = self.plan.effort == Effort::Best && !is_table;
        let key = (scheme, self.plan.effort == Effort::Best, balanced);
        let levels = constant.derived(scheme.dtype, shape, key, move |tensor| {
            let (weights, scales) = (tensor.values::<f32>()?, outline.scales.clone());
            let mut rounded = Rounded::with_scales(tensor.shape(), &weights, scheme, scales);
            if balanced {
                balance::balance(&mut rounded, &weights);
            }
            rounded.packed()
        });
        Ok(Ok(self.graph.add_quantized(levels, Some(quantization))))
    }

    /// Makes an operator read integer weights.
    fn connect(&mut self, node: Node, form: &Form, stored: Value) -> Result<()> {
        if let Some(caveat) = form.caveat {
            self.notify(node, caveat);
        }
        let position = form.position;
        match form.reading {
            Reading::Widened => self.widen(Use { node, position }, stored),
            Reading::Direct => {
                self.graph.set_operand(Use { node, position }, stored);
                if let Some(mut op) = recurrent::lstm(self.graph, node) {
                    op.asymmetric_quantize_inputs = true;
                    self.graph.set_op(node, op.into());
                }
                Ok(())
            }
            Reading::Dense => self.replace(node, |b| dense(b, node, stored)),
            Reading::Table => self.replace(node, |b| tables::look_up(b, node, stored)),
        }
    }

    /// Makes an operand the floats that a narrow constant stands for.
    fn widen(&mut self, at: Use, stored: Value) -> Result<()> {
        let key = (
            stored,
            self.graph.parent(at.node).unwrap_or(self.graph.body()),
        );
        if !self.widened.contains_key(&key) {
            let op: Op = match self.graph.dtype(stored) {
                DType::BF16 => Cast { to: DType::F32 }.into(),
                _ => Dequantize.into(),
            };
            let ty = self.graph.ty(stored).with_dtype(DType::F32);
            let b = Builder::before(self.graph, at.node, litesmith_engine::fold);
            self.widened.insert(key, declare(&b, op, &[stored], ty)?);
        }
        self.graph.set_operand(at, self.widened[&key]);
        Ok(())
    }

    fn replace(&mut self, node: Node, build: impl FnOnce(&Builder) -> Result<Value>) -> Result<()> {
        let new = build(&Builder::before(self.graph, node, litesmith_engine::fold))?;
        self.graph.replace(self.graph.results(node)[0], new);
        self.graph.erase(node);
        Ok(())
    }
}

fn declare(b: &Builder, op: impl Into<Op>, operands: &[Value], ty: Type) -> Result<Value> {
    Ok(b.declare(op, operands, &[], vec![ty])?[0])
}

/// A dense layer, or a pointwise convolution, as a dense layer that quantizes its own input.
fn dense(b: &Builder, node: Node, weights: Value) -> Result<Value> {
    let mut graph = b.graph_mut();
    let (mut operands, ty) = (
        graph.operands(node).to_vec(),
        graph.ty(graph.results(node)[0]).clone(),
    );
    let mut op = graph
        .get::<FullyConnected>(node)
        .cloned()
        .unwrap_or(FullyConnected {
            activation: graph.op(node).activation().unwrap_or_default(),
            keep_num_dims: true,
            ..Default::default()
        });
    op.asymmetric_quantize_inputs = true;
    operands[1] = tables::as_matrix(&mut graph, weights)?;
    // LiteRT's kernel for blocks ignores its fused activation.
    let activation = match tables::has_blocks(&graph, weights) {
        true => std::mem::take(&mut op.activation),
        false => Activation::None,
    };
    drop(graph);
    let sums = declare(b, op, &operands, ty)?;
    Ok(match activation {
        Activation::Relu => b.relu(sums)?,
        Activation::Relu6 => b.op(Relu6, [sums])?,
        Activation::ReluN1To1 => b.op(ReluN1To1, [sums])?,
        _ => sums,
    })
}

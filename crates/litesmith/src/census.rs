//! Counts a model's operators, tensors and arithmetic.

use std::collections::{BTreeMap, HashSet};

use litesmith_deploy::cost::Costs;
use litesmith_ir::{Graph, Model, Node, Quantization, Type};
use litesmith_tflite::INITIALIZER_CALL;
use serde::Serialize;

use crate::ElementType;

/// All the uses of one operator.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OperatorUse {
    /// LiteRT's name for it, or a custom operator's own.
    pub name: String,
    /// How often it occurs.
    pub count: usize,
    /// The bytes of the constants that it is the first to use.
    pub constant_bytes: u64,
    /// The multiply-adds of its convolutions or matrix products in the first signature, with a
    /// dynamic batch at 1 and each branch and loop body counted once. `None` where other dynamic
    /// sizes decide them.
    pub multiply_adds: Option<u64>,
}

/// All the tensors that are stored in the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TensorGroup {
    /// The type of their elements.
    pub element_type: ElementType,
    /// How they are quantized, if they are.
    pub granularity: Option<Granularity>,
    /// How many of them operators compute.
    pub computed: usize,
    /// How many of them are constants.
    pub constants: usize,
    /// The bytes of those constants.
    pub constant_bytes: u64,
}

/// How many scales a quantized tensor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Granularity {
    /// One.
    PerTensor,
    /// One for each slice along an axis.
    PerAxis,
    /// One for each run of elements.
    PerBlock,
}

pub(crate) fn nodes(model: &Model) -> impl Iterator<Item = (&Graph, Node)> {
    model.graphs().flat_map(|graph| {
        let nodes = graph.walk(graph.body()).into_iter();
        nodes.map(move |node| (graph, node))
    })
}

/// The operators by name, and the tensors by type. A constant that is shared counts once.
#[derive(Default)]
pub(crate) struct Census {
    pub operators: BTreeMap<String, OperatorUse>,
    pub tensors: BTreeMap<(&'static str, Option<Granularity>), TensorGroup>,
}

impl Census {
    pub(crate) fn of(model: &Model) -> Self {
        let (mut census, mut seen) = (Self::default(), HashSet::new());
        let first = model
            .graphs()
            .next()
            .map(|graph| (graph, Costs::new(graph)));
        for (graph, node) in nodes(model) {
            let mut constant_bytes = 0;
            for &value in graph.operands(node) {
                if let Some(constant) = graph.constant(value)
                    && seen.insert(constant.fingerprint())
                {
                    let group = census.group(graph.ty(value));
                    group.constants += 1;
                    group.constant_bytes += constant.byte_len() as u64;
                    constant_bytes += constant.byte_len() as u64;
                }
            }
            for &value in graph.results(node) {
                census.group(graph.ty(value)).computed += 1;
            }
            let usage = census.usage(graph.op(node).file_name().to_owned());
            usage.count += 1;
            usage.constant_bytes += constant_bytes;
            if let Some((_, costs)) = first
                .as_ref()
                .filter(|(first, _)| std::ptr::eq(*first, graph))
            {
                let both = usage.multiply_adds.zip(costs.multiply_adds(node));
                usage.multiply_adds = both.map(|(sum, more)| sum.saturating_add(more));
            }
        }
        if model.initializer.is_some() {
            census.usage(INITIALIZER_CALL.to_owned()).count += model.entries.len();
        }
        census
    }

    /// Takes the counts from the writer, which adds copies where LiteRT needs them.
    pub(crate) fn recount(&mut self, written: BTreeMap<String, usize>) {
        for (name, count) in written {
            self.usage(name).count = count;
        }
    }

    fn usage(&mut self, name: String) -> &mut OperatorUse {
        let entry = self.operators.entry(name);
        entry.or_insert_with_key(|name| OperatorUse {
            name: name.clone(),
            multiply_adds: Some(0),
            ..OperatorUse::default()
        })
    }

    fn group(&mut self, ty: &Type) -> &mut TensorGroup {
        let granularity = ty.quantization.as_deref().map(|how| match how {
            Quantization::PerTensor { .. } => Granularity::PerTensor,
            Quantization::PerAxis { .. } => Granularity::PerAxis,
            Quantization::PerBlock { .. } => Granularity::PerBlock,
        });
        let entry = self.tensors.entry((ty.dtype.name(), granularity));
        entry.or_insert(TensorGroup {
            element_type: ElementType(ty.dtype),
            granularity,
            computed: 0,
            constants: 0,
            constant_bytes: 0,
        })
    }
}

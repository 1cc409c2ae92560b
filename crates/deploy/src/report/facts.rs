//! What the report shows of each graph.

use std::collections::{HashMap, HashSet};

use litesmith_check::Layers;
use litesmith_ir::ops::Attribute;
use litesmith_ir::{Entry, Graph, Node, Quantization, Region, Value};
use litesmith_optimize::target::Placement;
use litesmith_tensor::Fingerprint;
use serde::Serialize;

use super::Subject;
use crate::cost::Costs;

/// Layers that are equal to the last bit have no finite figure.
const EXACT: f64 = 200.0;

/// A signature's graph, or one of its branches or loop parts.
#[derive(Serialize)]
pub(super) struct Sheet {
    title: String,
    /// The inputs, the operators in the order in which they run, and the outputs.
    boxes: Vec<Item>,
    /// Whether dynamic sizes leave some tensors out of the figures for memory.
    is_memory_partial: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Input,
    #[default]
    Operator,
    Output,
}

#[derive(Default, Serialize)]
struct Item {
    role: Role,
    operator: String,
    name: String,
    /// The positions of the boxes that it takes values from.
    sources: Vec<usize>,
    /// The type of its first result.
    result: String,
    /// Operands, results and attributes, each with its name.
    details: Vec<[String; 2]>,
    /// The bytes of the constants that it is the first to use.
    constant_bytes: u64,
    multiply_adds: Option<u64>,
    /// The bytes of the tensors that are alive while it runs.
    memory: u64,
    partition: Option<usize>,
    left_out: Option<String>,
    sqnr: Option<f64>,
}

pub(super) fn sheets(subject: &Subject) -> Vec<Sheet> {
    let (mut sheets, mut counted) = (Vec::new(), HashSet::new());
    for (position, entry) in subject.model.entries.iter().enumerate() {
        let graph = &entry.graph;
        let placement = subject.target.place(graph, subject.model.is_initialized());
        let layers = (subject.layers.iter()).find(|layers| std::ptr::eq(layers.graph, graph));
        let mut survey = Survey::new(
            entry,
            Costs::observed(subject.model, position),
            &placement,
            layers,
            &mut counted,
        );
        sheets.push(survey.sheet(entry.name.clone(), graph.body()));
        for node in graph.walk(graph.body()) {
            for (position, &region) in graph.regions(node).iter().enumerate() {
                let part = graph.op(node).spec().regions.get(position);
                let part = part.map_or("part", |(name, _)| name);
                let title = format!("{}: {part} of {}", entry.name, graph.location(node).name());
                sheets.push(survey.sheet(title, region));
            }
        }
    }
    sheets
}

struct Survey<'a> {
    entry: &'a Entry,
    graph: &'a Graph,
    costs: Costs<'a>,
    partitions: HashMap<Node, usize>,
    reasons: HashMap<Node, String>,
    layers: Option<&'a Layers<'a>>,
    counted: &'a mut HashSet<Fingerprint>,
}

impl<'a> Survey<'a> {
    fn new(
        entry: &'a Entry,
        costs: Costs<'a>,
        placement: &Placement,
        layers: Option<&'a Layers<'a>>,
        counted: &'a mut HashSet<Fingerprint>,
    ) -> Self {
        let numbered = (1..).zip(&placement.partitions);
        let partitions =
            numbered.flat_map(|(at, part)| part.nodes.iter().map(move |&node| (node, at)));
        let reasons = placement
            .left_out
            .iter()
            .map(|(node, why)| (*node, why.to_string()));
        Self {
            entry,
            graph: &entry.graph,
            costs,
            partitions: partitions.collect(),
            reasons: reasons.collect(),
            layers,
            counted,
        }
    }

    fn sheet(&mut self, title: String, region: Region) -> Sheet {
        let (graph, entry) = (self.graph, self.entry);
        let port = |role, names: &[String], position: usize, value: Value| Item {
            role,
            name: match region == graph.body() {
                true => names[position].clone(),
                false => format!("#{position}"),
            },
            result: graph.ty(value).to_string(),
            details: vec![["type".to_owned(), described(graph, value)]],
            ..Item::default()
        };
        // Each value, with the box that makes it and the last that uses it.
        let (mut boxes, mut spans) = (Vec::new(), HashMap::new());
        for (position, &value) in graph.parameters(region).iter().enumerate() {
            spans.insert(value, [position; 2]);
            boxes.push(port(Role::Input, &entry.inputs, position, value));
        }
        let mut add = |mut item: Item, operands: &[Value], results: &[Value]| {
            let here = boxes.len();
            for operand in operands {
                if let Some([first, last]) = spans.get_mut(operand) {
                    *last = here;
                    item.sources.push(*first);
                }
            }
            spans.extend(results.iter().map(|&result| (result, [here; 2])));
            boxes.push(item);
        };
        for node in graph.nodes(region) {
            add(
                self.operator(node),
                graph.operands(node),
                graph.results(node),
            );
        }
        for (position, &value) in graph.yields(region).iter().enumerate() {
            add(
                port(Role::Output, &entry.outputs, position, value),
                &[value],
                &[],
            );
        }

        let (mut changes, mut is_memory_partial) = (vec![0_i128; boxes.len() + 1], false);
        for (&value, &[first, last]) in &spans {
            let bytes = self.costs.bytes(value);
            is_memory_partial |= bytes.is_none();
            changes[first] += i128::from(bytes.unwrap_or(0));
            changes[last + 1] -= i128::from(bytes.unwrap_or(0));
        }
        let mut alive = 0;
        for (item, change) in boxes.iter_mut().zip(changes) {
            alive += change;
            item.memory = u64::try_from(alive).unwrap_or(u64::MAX);
        }
        Sheet {
            title,
            boxes,
            is_memory_partial,
        }
    }

    fn operator(&mut self, node: Node) -> Item {
        let (graph, op) = (self.graph, self.graph.op(node));
        let operands = graph.operands(node).iter().enumerate();
        let operands = operands.filter_map(|(position, value)| {
            let name = op
                .spec()
                .operand(position)
                .map_or("operand", |operand| operand.name);
            Some([name.to_owned(), described(graph, value.present()?)])
        });
        let results = graph.results(node).iter();
        let results = results.map(|&result| ["result".to_owned(), described(graph, result)]);
        let attributes = op.spec().attributes.iter().zip(op.attributes());
        let attributes = attributes.map(|(spec, value)| [spec.name.to_owned(), shown(&value)]);
        let constants = graph
            .operands(node)
            .iter()
            .filter_map(|&value| graph.constant(value));
        let constants = constants.filter(|constant| self.counted.insert(constant.fingerprint()));
        let constant_bytes = constants.map(|constant| constant.byte_len() as u64).sum();
        let first = graph.results(node).first();
        Item {
            operator: op.file_name().to_owned(),
            name: graph.location(node).name().to_owned(),
            result: first
                .map(|&value| graph.ty(value).to_string())
                .unwrap_or_default(),
            details: operands.chain(results).chain(attributes).collect(),
            constant_bytes,
            multiply_adds: self.costs.multiply_adds(node),
            partition: self.partitions.get(&node).copied(),
            left_out: self.reasons.get(&node).cloned(),
            sqnr: self
                .layers
                .and_then(|layers| Some(layers.fidelity(node)?.min(EXACT))),
            ..Item::default()
        }
    }
}

fn described(graph: &Graph, value: Value) -> String {
    let ty = graph.ty(value);
    let constant = if graph.constant(value).is_some() {
        "constant "
    } else {
        ""
    };
    let scales = match ty.quantization.as_deref() {
        None => String::new(),
        Some(Quantization::PerTensor { scale, zero_point }) => {
            format!(", scale {scale}, zero point {zero_point}")
        }
        Some(Quantization::PerAxis { axis, .. }) => format!(", scales along axis {axis}"),
        Some(Quantization::PerBlock { size, .. }) => format!(", scales by blocks of {size}"),
    };
    format!("{constant}{ty}{scales}")
}

fn shown(attribute: &Attribute) -> String {
    match attribute {
        Attribute::Bool(value) => value.to_string(),
        Attribute::I32(value) => value.to_string(),
        Attribute::I64(value) => value.to_string(),
        Attribute::F32(value) => value.to_string(),
        Attribute::Choice(_, name) => (*name).to_owned(),
        Attribute::DType(dtype) => dtype.to_string(),
        Attribute::Text(text) => text.clone(),
        Attribute::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Attribute::Bools(values) => format!("{values:?}"),
        Attribute::I32s(values) => format!("{values:?}"),
        Attribute::I64s(values) => format!("{values:?}"),
        Attribute::F32s(values) => format!("{values:?}"),
    }
}

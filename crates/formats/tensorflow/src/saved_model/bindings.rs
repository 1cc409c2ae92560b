//! Finds where in the checkpoint each variable's value lies.
//!
//! TensorFlow 2 says so in its object graph. TensorFlow 1 says so only through its saver's restore
//! operators. TensorFlow 2 writes those too, but where Keras 3 lists a variable twice they may
//! restore the copy that no signature reads.

use litesmith_lower::source::{Attribute, Draft, FromAttribute, Function, FunctionId, Operand};
use litesmith_tensor::{Constant, limits};
use rustc_hash::FxHashMap;

use crate::checkpoint::{Checkpoint, Key};
use crate::graph::Graph;
use crate::import::{Cut, Importer};
use crate::proto::{MetaGraphDef, SavedObjectGraph, TrackableObjectGraph, decode};
use crate::{Error, Flaw};

/// The key of each variable, by the name of its node.
pub(super) type Bindings = FxHashMap<String, Key>;

/// The tensor in which a checkpoint keeps its side of the object graph.
const OBJECT_GRAPH: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The main graph passes a function's captured variables as the last inputs of its call, and the
/// object graph lists the same variables as objects.
pub(super) fn from_object_graph(
    meta_graph: &MetaGraphDef,
    graph: &Graph,
    checkpoint: &Checkpoint,
) -> Result<Bindings, Error> {
    let mut bindings = Bindings::default();
    if meta_graph.object_graph_def.is_empty() || !checkpoint.has(OBJECT_GRAPH) {
        return Ok(bindings);
    }
    let stored = checkpoint.read(&Key::whole(OBJECT_GRAPH))?.tensor();
    let stored = stored
        .strings()
        .and_then(|strings| strings.first().cloned());
    let objects = decode::<TrackableObjectGraph>(&stored.unwrap_or_default())?.nodes;
    let functions = decode::<SavedObjectGraph>(&meta_graph.object_graph_def)?.concrete_functions;
    let captures = functions
        .into_iter()
        .filter_map(|entry| Some((entry.key, entry.value?)));
    let captures: FxHashMap<_, _> = captures.collect();

    let key = |object: i32| {
        let attributes = &objects.get(usize::try_from(object).ok()?)?.attributes;
        let value = attributes
            .iter()
            .find(|tensor| tensor.name == "VARIABLE_VALUE")?;
        Some(Key::whole(&value.checkpoint_key))
    };
    for call in &graph.nodes {
        let Some(function) = call.callee().and_then(|name| captures.get(&name)) else {
            continue;
        };
        let inputs = call.input.iter().filter(|input| !input.starts_with('^'));
        for (input, &object) in inputs.rev().zip(function.bound_inputs.iter().rev()) {
            bindings.extend(key(object).map(|key| (input.clone(), key)));
        }
    }
    Ok(bindings)
}

/// Follows the saver's restore operator, and notes what it would assign to each variable.
pub(super) fn from_saver(meta_graph: &MetaGraphDef, graph: &Graph) -> Result<Bindings, Flaw> {
    let saver = meta_graph.saver_def.as_ref();
    let Some(restore) = saver.and_then(|saver| graph.port(&saver.restore_op_name)) else {
        return Ok(Bindings::default());
    };
    let mut importer = Importer::new(graph);
    let targets = vec![restore.node];
    let draft = importer.draft(&Cut {
        targets,
        ..Cut::default()
    })?;
    let FunctionId(main) = importer.add(draft)?;
    let functions = importer.finish()?;
    let mut tracer = Tracer {
        functions: &functions,
        visited: vec![false; functions.len()],
        bindings: Bindings::default(),
    };
    tracer.trace(&functions[main], &[], 0);
    Ok(tracer.bindings)
}

/// What a value in the restoring code is, as far as that matters.
#[derive(Clone)]
enum Traced<'a> {
    Variable(&'a str),
    Constant(Constant),
    Restored(Key),
}

struct Tracer<'a> {
    functions: &'a [Function],
    visited: Vec<bool>,
    bindings: Bindings,
}

impl<'a> Tracer<'a> {
    fn trace(&mut self, function: &'a Draft, arguments: &[Option<Traced<'a>>], depth: usize) {
        let mut values: Vec<Vec<Traced>> = Vec::with_capacity(function.nodes.len());
        for node in &function.nodes {
            let value = |input: &Operand| match *input {
                Operand::Parameter(index) => arguments.get(index)?.clone(),
                Operand::Result { node, index } => values[node].get(index).cloned(),
            };
            let inputs: Vec<_> = node.inputs.iter().map(value).collect();
            let results = match (node.operator.as_str(), &inputs[..]) {
                (operator, _) if super::is_variable(operator) => vec![Traced::Variable(&node.name)],
                ("Identity", [Some(input)]) => vec![input.clone()],
                ("Const", _) => {
                    let value = node.attribute("value").and_then(Constant::from_attribute);
                    value.map(Traced::Constant).into_iter().collect()
                }
                (
                    "RestoreV2",
                    [
                        _,
                        Some(Traced::Constant(names)),
                        Some(Traced::Constant(slices)),
                    ],
                ) => {
                    let keys = texts(names).into_iter().zip(texts(slices));
                    keys.map(|(name, slice)| Traced::Restored(Key { name, slice }))
                        .collect()
                }
                (
                    "Assign" | "AssignVariableOp",
                    [Some(Traced::Variable(name)), Some(Traced::Restored(key))],
                ) => {
                    self.bindings.insert(name.to_string(), key.clone());
                    Vec::new()
                }
                _ => {
                    if let Some(&Attribute::Function(FunctionId(callee))) = node.attribute("f")
                        && depth < limits::NESTING
                        && !std::mem::replace(&mut self.visited[callee], true)
                    {
                        self.trace(&self.functions[callee], &inputs, depth + 1);
                    }
                    Vec::new()
                }
            };
            values.push(results);
        }
    }
}

fn texts(constant: &Constant) -> Vec<String> {
    if constant.len() > limits::RESULTS {
        return Vec::new();
    }
    let tensor = constant.tensor();
    let strings = tensor.strings().unwrap_or_default().iter();
    strings
        .map(|text| String::from_utf8_lossy(text).into_owned())
        .collect()
}

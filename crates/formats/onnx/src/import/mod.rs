//! Turns ONNX's graphs and local functions into functions of source nodes.
//!
//! A branch or a loop's body may use any value around it. Here it takes those as further
//! parameters, and its node has them as further inputs.

mod attributes;
mod scope;

use litesmith_compose::elementary::working_type;
use litesmith_lower::source::{Attribute, Function, FunctionId, Node, Operand};
use litesmith_tensor::limits;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use self::scope::Scope;
use crate::error::{Error, Result};
use crate::external::Files;
use crate::interface::{Interface, fed};
use crate::lower::{self, NEWEST_OPSET, reader};
use crate::proto;

/// A local function's domain, name and overload.
type Key<'a> = [&'a str; 3];

/// What the nodes of a graph or function are read against.
#[derive(Clone, Copy)]
struct Setting<'a, 's> {
    operator_sets: &'s [&'a [proto::OperatorSet]],
    /// The attributes of the call, by the names that the function's nodes refer to.
    arguments: &'s [(&'a str, &'a proto::Attribute)],
    /// The function's name; empty in the main graph.
    function: &'a str,
    depth: usize,
}

pub(crate) struct Importer<'a> {
    model: &'a proto::Model,
    files: &'a Files<'a>,
    local: FxHashMap<Key<'a>, &'a proto::Function>,
    /// Each local function is read once for each set of attributes, which are encoded here.
    instances: FxHashMap<(Key<'a>, Vec<u8>), FunctionId>,
    nodes: usize,
    pub functions: Vec<Function>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(model: &'a proto::Model, files: &'a Files<'a>) -> Self {
        let keyed = |function: &'a proto::Function| {
            (
                [&*function.domain, &*function.name, &*function.overload],
                function,
            )
        };
        Self {
            model,
            files,
            local: model.functions.iter().map(keyed).collect(),
            instances: FxHashMap::default(),
            nodes: 0,
            functions: Vec::new(),
        }
    }

    /// The main graph, between these inputs and outputs.
    pub(crate) fn main(&mut self, interface: &Interface) -> Result<FunctionId> {
        let setting = Setting {
            operator_sets: &[&self.model.operator_sets],
            arguments: &[],
            function: "",
            depth: 0,
        };
        let mut scope = Scope::new("", interface.inputs.len());
        for (position, input) in interface.inputs.iter().enumerate() {
            let mut operand = Operand::Parameter(position);
            if working_type(input.dtype) != input.dtype {
                operand = scope.add(reader::convert(
                    &input.name,
                    operand,
                    working_type(input.dtype),
                ));
            }
            scope.cut(&input.name, operand);
        }
        // An input that the interface leaves out feeds only nodes that are never lowered.
        let kept: FxHashSet<_> = interface.inputs.iter().map(|input| &input.name).collect();
        for input in fed(self.model.main()?).filter(|input| !kept.contains(&input.name)) {
            let absent = scope.find("");
            scope.cut(&input.name, absent);
        }
        self.graph(&mut scope, self.model.main()?, setting)?;
        for (name, dtype) in &interface.outputs {
            let mut operand = scope.find(name);
            if let Some(half) = dtype.filter(|&dtype| working_type(dtype) != dtype) {
                operand = scope.add(reader::convert(name, operand, half));
            }
            scope.draft.results.push(operand);
        }
        self.closed(scope)
    }

    /// Adds a function that has nothing around it.
    fn closed(&mut self, scope: Scope) -> Result<FunctionId> {
        match scope.captures.first() {
            Some(name) => Err(Error::Invalid(format!(
                "nothing computes the value {name:?}"
            ))),
            None => self.add(scope),
        }
    }

    fn add(&mut self, mut scope: Scope) -> Result<FunctionId> {
        scope.draft.parameters += scope.captures.len();
        self.functions.push(scope.draft.sorted()?);
        Ok(FunctionId(self.functions.len() - 1))
    }

    fn graph(
        &mut self,
        scope: &mut Scope,
        graph: &'a proto::Graph,
        setting: Setting<'a, '_>,
    ) -> Result<()> {
        for tensor in &graph.initializers {
            let value = attributes::tensor(crate::tensor::dense(tensor, self.files))?;
            scope.initialize(&tensor.name, value);
        }
        for tensor in &graph.sparse_initializers {
            let value = attributes::tensor(crate::tensor::sparse(tensor, self.files))?;
            scope.initialize(
                tensor.values.as_ref().map_or("", |values| &values.name),
                value,
            );
        }
        self.nodes(scope, &graph.nodes, setting)
    }

    /// Files need not list nodes in order, so all results are named before any is looked up.
    fn nodes(
        &mut self,
        scope: &mut Scope,
        nodes: &'a [proto::Node],
        setting: Setting<'a, '_>,
    ) -> Result<()> {
        self.nodes += nodes.len() + 1;
        if self.nodes > limits::OPERATORS || setting.depth > limits::NESTING {
            let (operators, depth) = (limits::OPERATORS, limits::NESTING);
            return Err(Error::Unsupported(format!(
                "a function calls itself, or the model has more than {operators} nodes or {depth} levels"
            )));
        }
        let first = scope.reserve(nodes)?;
        for (position, node) in (first..).zip(nodes) {
            scope.draft.nodes[position] = self.node(scope, node, setting)?;
        }
        Ok(())
    }

    fn node(
        &mut self,
        scope: &mut Scope,
        node: &'a proto::Node,
        setting: Setting<'a, '_>,
    ) -> Result<Node> {
        let name = [&node.name]
            .into_iter()
            .chain(&node.outputs)
            .find(|name| !name.is_empty());
        let name = name.unwrap_or(&node.operator).clone();
        let mut inputs: Vec<_> = node.inputs.iter().map(|input| scope.find(input)).collect();
        let given = attributes::resolved(node, setting.arguments);
        let key = [&*node.domain, &*node.operator, &*node.overload];
        if let Some(&function) = self.local.get(&key) {
            inputs.resize(inputs.len().max(function.inputs.len()), scope.find(""));
            let function = self.instance(key, function, given, setting)?;
            return Ok(reader::call(&name, inputs, function));
        }

        let mut attributes = Vec::new();
        for (attribute, value) in given {
            let value = match &value.graph {
                Some(graph) => {
                    let (function, captures) = self.inner(graph, setting)?;
                    let start = inputs.len();
                    inputs.extend(captures.iter().map(|name| scope.find(name)));
                    reader::body(function, start..inputs.len())
                }
                None => attributes::plain(value, self.files)?,
            };
            attributes.push((attribute.to_owned(), value));
        }
        if let Some(count) = lower::needs_result_count(node) {
            attributes.push((reader::RESULTS.into(), Attribute::Int(count as i64)));
        }
        Ok(Node {
            name,
            operator: lower::full_name(&node.domain, &node.operator),
            version: version(&node.domain, setting)?,
            inputs,
            attributes,
            ..Node::default()
        })
    }

    /// A branch or a loop's body, and the names of the values that it takes from around it.
    fn inner(
        &mut self,
        graph: &'a proto::Graph,
        setting: Setting<'a, '_>,
    ) -> Result<(FunctionId, Vec<String>)> {
        let mut scope = Scope::of(
            setting.function,
            graph.inputs.iter().map(|input| &input.name),
        );
        self.graph(
            &mut scope,
            graph,
            Setting {
                depth: setting.depth + 1,
                ..setting
            },
        )?;
        scope.draft.results = graph
            .outputs
            .iter()
            .map(|output| scope.find(&output.name))
            .collect();
        let captures = scope.captures.clone();
        Ok((self.add(scope)?, captures))
    }

    /// A local function, with its references to attributes filled in.
    fn instance(
        &mut self,
        key: Key<'a>,
        function: &'a proto::Function,
        mut arguments: Vec<(&'a str, &'a proto::Attribute)>,
        caller: Setting<'a, '_>,
    ) -> Result<FunctionId> {
        let encoded = arguments.iter().flat_map(|(name, value)| {
            [
                (*name).to_owned().encode_length_delimited_to_vec(),
                value.encode_length_delimited_to_vec(),
            ]
        });
        let key = (key, encoded.flatten().collect());
        if let Some(&known) = self.instances.get(&key) {
            return Ok(known);
        }
        arguments.extend(function.defaults.iter().map(|value| (&*value.name, value)));
        let setting = Setting {
            operator_sets: &[&function.operator_sets, &self.model.operator_sets],
            arguments: &arguments,
            function: &function.name,
            depth: caller.depth + 1,
        };
        let mut scope = Scope::of(&function.name, &function.inputs);
        self.nodes(&mut scope, &function.nodes, setting)?;
        scope.draft.results = function
            .outputs
            .iter()
            .map(|name| scope.find(name))
            .collect();
        let id = self.closed(scope)?;
        self.instances.insert(key, id);
        Ok(id)
    }
}

/// The version of the standard operators. Those of other domains have only one.
fn version(domain: &str, setting: Setting) -> Result<u32> {
    if !lower::is_standard(domain) {
        return Ok(1);
    }
    let mut sets = setting.operator_sets.iter().copied().flatten();
    match sets
        .find(|set| lower::is_standard(&set.domain))
        .map(|set| set.version)
    {
        Some(version @ 1..=NEWEST_OPSET) => Ok(version as u32),
        Some(version @ 1..) => Err(Error::Unsupported(format!(
            "it has opset {version}, and litesmith knows those up to {NEWEST_OPSET}; export it with an earlier one"
        ))),
        _ => Err(Error::Invalid(
            "it states no opset, so it may be truncated; copy or download it again".into(),
        )),
    }
}

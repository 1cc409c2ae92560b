//! Builds graphs and regions from subgraphs.

mod operators;
mod regions;
mod types;

use litesmith_ir::{Builder, Entry, Graph, Type, Value};

use super::decode::{File, Port, Subgraph};
use super::select::Interface;
use crate::Error;

type Result<T> = std::result::Result<T, Error>;

/// What the graphs of one file share while they are built.
pub struct Reader<'f> {
    file: &'f File<'f>,
    /// Whether the file tells scalars from tensors of unknown rank, and marks dynamic sizes.
    states_ranks: bool,
    /// Whether each subgraph has been read.
    visited: Vec<bool>,
    /// The subgraphs that are being read, outermost first.
    open: Vec<usize>,
    /// The subgraphs that entries run once.
    initializers: Vec<usize>,
    /// How many tensors and operators have been read again, for further calls of a subgraph.
    work: usize,
}

/// One reading of one subgraph.
struct Scope<'s, 'f, 'g> {
    reader: &'s mut Reader<'f>,
    builder: &'s Builder<'g>,
    subgraph: &'f Subgraph<'f>,
    /// The value that each tensor holds by now.
    values: Vec<Option<Value>>,
    /// The tensors at which the user cut the graph, which no operator may overwrite.
    given: Vec<bool>,
    /// False once a declared shape has turned out wrong. LiteRT computes its own.
    trusts_shapes: bool,
}

/// A builder that folds nothing, so that the graph has what the file has.
fn builder(graph: &mut Graph) -> Builder<'_> {
    Builder::new(graph, |_, _, _| None)
}

impl<'f> Reader<'f> {
    pub fn new(file: &'f File<'f>) -> Self {
        let mut tensors = file.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors);
        Self {
            file,
            states_ranks: tensors.any(|tensor| tensor.has_rank),
            visited: vec![false; file.subgraphs.len()],
            open: Vec::new(),
            initializers: Vec::new(),
            work: 0,
        }
    }

    pub fn unread_subgraphs(&self) -> usize {
        self.visited.iter().filter(|&&visited| !visited).count()
    }

    pub fn entry(&mut self, interface: &Interface) -> Result<Entry> {
        let mut graph = Graph::default();
        let builder = builder(&mut graph);
        let outputs = self.within(&builder, interface.subgraph, |scope| {
            for port in &interface.inputs {
                let ty = scope.input_type(port, interface.shapes.get(&port.tensor))?;
                scope.values[port.tensor] = Some(scope.builder.input(ty));
                scope.given[port.tensor] = interface.is_cut;
            }
            let operators = scope.subgraph.operators.iter().zip(&interface.kept);
            for (operator, _) in operators.filter(|(_, kept)| **kept) {
                scope.operator(operator)?;
            }
            interface
                .outputs
                .iter()
                .map(|port| scope.value(port.tensor))
                .collect()
        })?;
        builder.finish(&outputs);
        let tensors = &self.file.subgraphs[interface.subgraph].tensors;
        let ports = interface.inputs.iter().chain(&interface.outputs);
        graph.set_port_names(
            ports
                .map(|port| tensors[port.tensor].name.clone())
                .collect(),
        );
        graph.verify()?;
        let names = |ports: &[Port]| ports.iter().map(|port| port.name.clone()).collect();
        Ok(Entry {
            name: interface.name.clone(),
            aliases: interface.aliases.clone(),
            inputs: names(&interface.inputs),
            outputs: names(&interface.outputs),
            graph,
        })
    }

    /// All that the entries read so far run once.
    pub fn initializer(&mut self) -> Result<Option<Graph>> {
        if self.initializers.is_empty() {
            return Ok(None);
        }
        let mut graph = Graph::default();
        let builder = builder(&mut graph);
        let mut done = 0;
        while let Some(&subgraph) = self.initializers.get(done) {
            self.within(&builder, subgraph, |scope| scope.body(&[]))?;
            done += 1;
        }
        builder.finish(&[]);
        graph.verify()?;
        Ok(Some(graph))
    }

    /// Reads a subgraph with `read`, unless that would never end.
    fn within(
        &mut self,
        builder: &Builder,
        number: usize,
        read: impl FnOnce(&mut Scope) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        use litesmith_tensor::limits::{COPIED, NESTING};
        let subgraph = &self.file.subgraphs[number];
        if self.open.contains(&number) {
            return Err(Error::Invalid(format!("subgraph {number} runs itself")));
        }
        if self.open.len() >= NESTING {
            return Err(Error::Unsupported(format!(
                "nesting deeper than {NESTING} subgraphs"
            )));
        }
        if self.visited[number] {
            self.work += 1 + subgraph.tensors.len() + subgraph.operators.len();
        }
        if self.work > COPIED {
            let what = format!("a model that repeats more than {COPIED} tensors and operators");
            return Err(Error::Unsupported(what));
        }
        self.visited[number] = true;
        self.open.push(number);
        let outputs = read(&mut Scope {
            reader: self,
            builder,
            subgraph,
            values: vec![None; subgraph.tensors.len()],
            given: vec![false; subgraph.tensors.len()],
            trusts_shapes: true,
        });
        self.open.pop();
        outputs
    }
}

impl Scope<'_, '_, '_> {
    /// Reads every operator, and returns the outputs.
    fn body(&mut self, inputs: &[Value]) -> Result<Vec<Value>> {
        let subgraph = self.subgraph;
        if inputs.len() != subgraph.inputs.len() {
            let (name, taken, given) = (&subgraph.name, subgraph.inputs.len(), inputs.len());
            let reason = format!("subgraph {name:?} takes {taken} inputs, but is given {given}");
            return Err(Error::Invalid(reason));
        }
        for (&tensor, &value) in subgraph.inputs.iter().zip(inputs) {
            self.bind(tensor, value);
        }
        for operator in &subgraph.operators {
            self.operator(operator)?;
        }
        subgraph
            .outputs
            .iter()
            .map(|&tensor| self.value(tensor))
            .collect()
    }

    fn bind(&mut self, tensor: usize, value: Value) {
        let name = self.subgraph.tensors[tensor].name.as_str();
        if !name.is_empty() {
            self.builder.graph_mut().offer_name(value, name);
        }
        if !self.given[tensor] {
            self.values[tensor] = Some(value);
        }
    }

    /// What a tensor holds. One that no operator has written is a constant or a state.
    fn value(&mut self, number: usize) -> Result<Value> {
        if let Some(value) = self.values[number] {
            return Ok(value);
        }
        let tensor = &self.subgraph.tensors[number];
        let quantization = tensor.quantization(self.subgraph)?;
        let mut graph = self.builder.graph_mut();
        let value = match tensor.constant()? {
            // An accelerator's scratch memory has a place in the arena, and no writer.
            None if tensor.is_variable || tensor.arena_offset.is_some() => graph.add_state(Type {
                quantization,
                ..Type::fixed(tensor.dtype, &tensor.shape()?)
            }),
            None => return Err(tensor.invalid("it is read, but nothing has written it")),
            Some((constant, None)) if quantization.is_none() => graph.add_constant(constant),
            Some((constant, sparsity)) => {
                let value = graph.add_quantized(constant, quantization);
                sparsity
                    .into_iter()
                    .for_each(|sparsity| graph.set_sparsity(value, sparsity));
                value
            }
        };
        drop(graph);
        self.bind(number, value);
        Ok(value)
    }
}

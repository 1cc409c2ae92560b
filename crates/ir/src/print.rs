//! Prints models and graphs in MLIR's generic syntax.
//!
//! `{}` leaves out the elements of large constants, and `{:#}` leaves out nothing. Values are
//! numbered in the order in which they appear.

mod literal;
pub mod names;
mod sizes;
mod types;

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use self::literal::{Quoted, attribute, blob, float, sparsity, tensor};
use self::sizes::Symbols;
use self::types::tensor_type;
use crate::{Graph, Location, Model, Node, Op, Origin, Quantization, Region, Type, Value};

/// How much of the data is printed.
#[derive(Clone, Copy)]
enum Detail {
    Abridged,
    Whole,
}

impl Detail {
    /// The most elements in a list that is short enough to read.
    const SHORT: usize = 16;

    fn of(f: &Formatter<'_>) -> Self {
        match f.alternate() {
            true => Self::Whole,
            false => Self::Abridged,
        }
    }

    fn shows(self, count: usize) -> bool {
        matches!(self, Self::Whole) || count <= Self::SHORT
    }
}

impl Display for Model {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\"builtin.module\"() ({{")?;
        for entry in &self.entries {
            let mut ports = vec![
                format!("litesmith.inputs = {}", strings(&entry.inputs)),
                format!("litesmith.outputs = {}", strings(&entry.outputs)),
            ];
            if !entry.aliases.is_empty() {
                ports.push(format!("litesmith.aliases = {}", strings(&entry.aliases)));
            }
            Printer::new(&entry.graph, f, 1).function(&entry.name, ports)?;
        }
        if let Some(graph) = &self.initializer {
            let mark = vec!["litesmith.initializer".to_owned()];
            Printer::new(graph, f, 1).function("litesmith.initializer", mark)?;
        }

        let (detail, mut attributes) = (Detail::of(f), Vec::new());
        if let Some(archive) = &self.archive {
            attributes.push(format!("litesmith.archive = {}", blob(archive, detail)));
        }
        if !self.metadata.is_empty() {
            let entries = self.metadata.iter();
            let entries =
                entries.map(|(name, data)| format!("[{}, {}]", Quoted(name), blob(data, detail)));
            attributes.push(format!("litesmith.metadata = [{}]", joined(entries)));
        }
        writeln!(f, "}}){} : () -> ()", dictionary(attributes))
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self, f, 0).function("main", Vec::new())
    }
}

struct Printer<'a, 'f> {
    graph: &'a Graph,
    out: &'a mut Formatter<'f>,
    detail: Detail,
    depth: usize,
    names: FxHashMap<Value, String>,
    symbols: Symbols,
    parameters: usize,
    definitions: usize,
}

impl<'a, 'f> Printer<'a, 'f> {
    fn new(graph: &'a Graph, out: &'a mut Formatter<'f>, depth: usize) -> Self {
        Self {
            graph,
            detail: Detail::of(out),
            out,
            depth,
            names: FxHashMap::default(),
            symbols: Symbols::of(graph),
            parameters: 0,
            definitions: 0,
        }
    }

    fn function(mut self, name: &str, mut attributes: Vec<String>) -> fmt::Result {
        let (inputs, outputs) = (self.graph.inputs(), self.graph.outputs());
        attributes.extend(self.sizes("", inputs));
        if !self.graph.port_names().is_empty() {
            attributes.push(format!(
                "litesmith.tensor_names = {}",
                strings(self.graph.port_names())
            ));
        }
        if !self.graph.trained_steps().is_empty() {
            let steps = self
                .graph
                .trained_steps()
                .iter()
                .map(|&step| format!("{} : f32", float(step)));
            attributes.push(format!("litesmith.trained_steps = [{}]", joined(steps)));
        }
        let (name, ty) = (Quoted(name), self.function_type(inputs, outputs));
        self.indent()?;
        let properties = format!("<{{function_type = {ty}, sym_name = {name}}}>");
        write!(self.out, "\"func.func\"() {properties} (")?;
        self.region(self.graph.body())?;
        attributes.extend(self.symbols.default_sizes(self.graph));
        writeln!(self.out, "){} : () -> ()", dictionary(attributes))
    }

    fn region(&mut self, region: Region) -> fmt::Result {
        let graph = self.graph;
        writeln!(self.out, "{{")?;
        let mut parameters = Vec::new();
        for &value in graph.parameters(region) {
            let name = format!("%arg{}", self.parameters);
            parameters.push(format!("{name}: {}{}", self.ty(value), self.named(value)));
            self.names.insert(value, name);
            self.parameters += 1;
        }
        if !parameters.is_empty() {
            self.indent()?;
            writeln!(self.out, "^bb0({}):", parameters.join(", "))?;
        }
        self.depth += 1;
        for node in graph.nodes(region).chain([graph.terminator(region)]) {
            if region == graph.body() {
                self.define_leaves(node)?;
            }
            self.node(node)?;
        }
        self.depth -= 1;
        self.indent()?;
        write!(self.out, "}}")
    }

    /// Constants, state and absent operands belong to no region. Each is printed in the body,
    /// before the first operator that needs it, so that every later use can see it.
    fn define_leaves(&mut self, node: Node) -> fmt::Result {
        let graph = self.graph;
        for &value in graph.operands(node) {
            if !self.names.contains_key(&value) {
                self.define_leaf(value)?;
            }
        }
        for &region in graph.regions(node) {
            let mut inner = graph.nodes(region).chain([graph.terminator(region)]);
            inner.try_for_each(|node| self.define_leaves(node))?;
        }
        Ok(())
    }

    fn define_leaf(&mut self, value: Value) -> fmt::Result {
        let (declared, ty) = (self.graph.ty(value), self.ty(value));
        let operation = match self.graph.origin(value) {
            Origin::Parameter(..) | Origin::Result(..) => return Ok(()),
            Origin::Absent => "\"tfl.no_value\"() {value}".to_owned(),
            Origin::State => "\"litesmith.state\"()".to_owned(),
            Origin::Constant(constant) => {
                let mut attributes = vec![format!("value = {}", tensor(constant, self.detail))];
                let sparse = self.graph.sparsity(value);
                attributes.extend(
                    sparse.map(|form| {
                        format!("litesmith.sparsity = {}", sparsity(form, self.detail))
                    }),
                );
                if let Some(Quantization::PerBlock {
                    scales,
                    zero_points,
                    ..
                }) = declared.quantization.as_deref()
                {
                    // The type has their values, but not how they are stored.
                    for (name, stored) in [
                        ("scales", Some(scales)),
                        ("zero_points", zero_points.as_ref()),
                    ] {
                        let ty = stored.map(|stored| Type::fixed(stored.dtype(), stored.shape()));
                        attributes.extend(ty.map(|ty| {
                            format!("litesmith.{name} = {}", tensor_type(&ty, self.detail))
                        }));
                    }
                }
                attributes.extend(declared.is_quantized().then(|| format!("qtype = {ty}")));
                let name = if declared.is_quantized() {
                    "qconst"
                } else {
                    "const"
                };
                format!("\"tfl.pseudo_{name}\"(){}", dictionary(attributes))
            }
        };
        self.define(&[value])?;
        writeln!(self.out, "{operation} : () -> {ty}{}", self.named(value))
    }

    fn node(&mut self, node: Node) -> fmt::Result {
        let graph = self.graph;
        let (operands, results) = (graph.operands(node), graph.results(node));
        let name = match node == graph.terminator(graph.body()) {
            true => "func.return".to_owned(),
            false => names::operator(graph.op(node).spec()),
        };
        // A graph is printed when it is broken too, so an operand may have no definition.
        let known = |value| self.names.get(value).map_or("%undefined", String::as_str);
        let arguments = joined(operands.iter().map(known));
        let attributes = dictionary(self.attributes(node));
        self.define(results)?;
        write!(self.out, "\"{name}\"({arguments})")?;
        for (index, &region) in graph.regions(node).iter().enumerate() {
            self.out.write_str(if index == 0 { " (" } else { ", " })?;
            self.region(region)?;
        }
        let end = if graph.regions(node).is_empty() {
            ""
        } else {
            ")"
        };
        let (ty, place) = (
            self.function_type(operands, results),
            place(graph.location(node)),
        );
        writeln!(self.out, "{end}{attributes} : {ty}{place}")
    }

    fn attributes(&self, node: Node) -> Vec<String> {
        let (graph, op) = (self.graph, self.graph.op(node));
        let (spec, mut printed) = (op.spec(), Vec::new());
        let values = op
            .attributes()
            .into_iter()
            .zip((spec.default)().attributes());
        for (declared, (value, default)) in spec.attributes.iter().zip(values) {
            let name = names::attribute(spec, declared.name);
            if value != default || !name.starts_with(names::OURS) {
                printed.push(format!("{name} = {}", attribute(&value, self.detail)));
            }
        }
        if let Op::Opaque(opaque) = op {
            let inner = opaque.intermediates.iter();
            let inner = joined(inner.map(|ty| tensor_type(ty, self.detail)));
            let (updated, version) = (&opaque.updated, opaque.version);
            printed.push(format!(
                "litesmith.opaque = {{intermediates = [{inner}], updated = {updated:?}, version = {version}}}"
            ));
            if !opaque.offsets.is_empty() {
                let offsets = opaque
                    .offsets
                    .iter()
                    .map(|offset| offset.map_or(-1, i64::from));
                printed.push(format!("litesmith.offsets = [{}]", joined(offsets)));
            }
        }
        let names = graph.results(node).iter().map(|&value| graph.name(value));
        if names
            .clone()
            .any(|name| name.unwrap_or_default() != graph.location(node).name())
        {
            let names = strings(names.map(Option::unwrap_or_default));
            printed.push(format!("litesmith.names = {names}"));
        }
        let parameters = graph
            .regions(node)
            .iter()
            .flat_map(|&region| graph.parameters(region));
        printed.extend(self.sizes("parameter_", &Vec::from_iter(parameters.copied())));
        printed.extend(self.sizes("", graph.results(node)));
        printed
    }

    /// What each `?` in the types of these values stands for, and the shape that a file declares
    /// for each `*`.
    fn sizes(&self, prefix: &str, values: &[Value]) -> Vec<String> {
        let types = values.iter().map(|&value| self.graph.ty(value));
        let (ranked, unranked): (Vec<_>, Vec<_>) = types.partition(|ty| ty.ranked);
        let dynamic = ranked
            .iter()
            .flat_map(|ty| ty.shape.iter())
            .filter(|dim| dim.fixed().is_none());
        let sizes: Vec<_> = dynamic.map(|dim| self.symbols.expression(dim)).collect();
        let mut printed = Vec::new();
        if !sizes.is_empty() {
            printed.push(format!("litesmith.{prefix}sizes = {}", strings(sizes)));
        }
        if unranked.iter().any(|ty| ty.rank() > 0) {
            let shapes = joined(unranked.iter().map(|ty| &ty.shape));
            printed.push(format!("litesmith.{prefix}shapes = [{shapes}]"));
        }
        printed
    }

    /// Starts a line with the names of an operator's results.
    fn define(&mut self, results: &[Value]) -> fmt::Result {
        self.indent()?;
        let name = format!("%{}", self.definitions);
        match results {
            [] => return Ok(()),
            &[result] => {
                write!(self.out, "{name} = ")?;
                self.names.insert(result, name);
            }
            _ => {
                write!(self.out, "{name}:{} = ", results.len())?;
                let named = |(index, &result)| (result, format!("{name}#{index}"));
                self.names.extend(results.iter().enumerate().map(named));
            }
        }
        self.definitions += 1;
        Ok(())
    }

    fn indent(&mut self) -> fmt::Result {
        write!(self.out, "{:1$}", "", 2 * self.depth)
    }

    fn named(&self, value: Value) -> String {
        place(&Location::new(self.graph.name(value).unwrap_or(""), None))
    }

    fn ty(&self, value: Value) -> String {
        match value.present() {
            Some(value) => tensor_type(self.graph.ty(value), self.detail),
            None => "none".to_owned(),
        }
    }

    fn function_type(&self, inputs: &[Value], outputs: &[Value]) -> String {
        let types = |values: &[Value]| joined(values.iter().map(|&value| self.ty(value)));
        match outputs {
            [_] => format!("({}) -> {}", types(inputs), types(outputs)),
            _ => format!("({}) -> ({})", types(inputs), types(outputs)),
        }
    }
}

fn place(location: &Location) -> String {
    let name = Quoted(location.name());
    match location.function() {
        Some(function) => format!(" loc(callsite({name} at {}))", Quoted(function)),
        None if location.name().is_empty() => String::new(),
        None => format!(" loc({name})"),
    }
}

fn dictionary(mut entries: Vec<String>) -> String {
    entries.sort();
    match entries.is_empty() {
        true => String::new(),
        false => format!(" {{{}}}", entries.join(", ")),
    }
}

fn strings(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("[{}]", joined(items.into_iter().map(Quoted)))
}

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

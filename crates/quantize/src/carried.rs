//! Tensors that are carried in integers: around a loop, into and out of a branch, and in a variable
//! from one call to the next.
//!
//! Quantizing first leaves each of them in float, between conversions. Where all of those on one
//! side use the same levels, they can move to the other side without changing any answer, and there
//! they cancel.

use std::collections::BTreeMap;

use litesmith_ir::ops::{
    AssignVariable, Dequantize, Fill, If, Quantize, ReadVariable, VarHandle, While,
};
use litesmith_ir::{Graph, Model, Node, Notice, Op, Origin, Use, Value};
use litesmith_tensor::DType;

use crate::{Grid, Range, Result};

/// One place in which a graph carries float32 tensors.
#[derive(Debug, Clone, Default)]
pub(crate) struct Link {
    /// The operands that are put there.
    pub sources: Vec<Use>,
    /// The values that come from there.
    pub sinks: Vec<Value>,
}

/// A variable's container and name.
type Name = (String, String);

/// Every link of a graph. That of a variable is only this graph's part of it.
pub(crate) fn links(graph: &Graph) -> impl Iterator<Item = Link> {
    let nodes = graph.walk(graph.body()).into_iter();
    let variables = variables(graph).into_iter().flatten().map(|(_, link)| link);
    nodes.flat_map(|node| edges(graph, node)).chain(variables)
}

/// Whether an operator only reads or sets a variable.
pub(crate) fn is_access(op: &Op) -> bool {
    op.is::<ReadVariable>() || op.is::<AssignVariable>()
}

/// The links of a loop or a branch.
fn edges(graph: &Graph, node: Node) -> Vec<Link> {
    let (op, regions, results) = (graph.op(node), graph.regions(node), graph.results(node));
    let at = |node, position| Use { node, position };
    let parameters = |position: usize| {
        regions
            .iter()
            .map(move |&region| graph.parameters(region)[position])
    };
    let mut links = Vec::new();
    if op.is::<While>() {
        links.extend((0..results.len()).map(|position| Link {
            sources: vec![
                at(node, position),
                at(graph.terminator(regions[1]), position),
            ],
            sinks: parameters(position).chain([results[position]]).collect(),
        }));
    } else if op.is::<If>() {
        links.extend((1..graph.operands(node).len()).map(|position| Link {
            sources: vec![at(node, position)],
            sinks: parameters(position - 1).collect(),
        }));
        links.extend((0..results.len()).map(|position| {
            Link {
                sources: regions
                    .iter()
                    .map(|&region| at(graph.terminator(region), position))
                    .collect(),
                sinks: vec![results[position]],
            }
        }));
    }
    links.retain(|link| link.is_float(graph));
    links
}

/// The link of each float32 variable, unless a handle is passed on, so that its uses are unknown.
fn variables(graph: &Graph) -> Option<BTreeMap<Name, Link>> {
    let mut links = BTreeMap::<_, Link>::new();
    for node in graph.walk(graph.body()) {
        let Some(handle) = graph.get::<VarHandle>(node) else {
            continue;
        };
        let link = links
            .entry((handle.container.clone(), handle.shared_name.clone()))
            .or_default();
        for &Use { node, .. } in graph.uses(graph.results(node)[0]) {
            match is_access(graph.op(node)).then(|| graph.results(node))? {
                [] => link.sources.push(Use { node, position: 1 }),
                read => link.sinks.extend(read),
            }
        }
    }
    links.retain(|_, link| link.is_float(graph));
    Some(links)
}

/// Carries in integers whatever can be.
pub(crate) fn narrow(model: &mut Model) -> Result<()> {
    for graph in model.graphs_mut() {
        // A link may only show its levels once its neighbour has been narrowed.
        while narrow_edges(graph)? {}
    }
    let parts: Option<Vec<_>> = model.graphs().map(variables).collect();
    let parts = parts.unwrap_or_default();
    let mut names: Vec<_> = parts.iter().flat_map(BTreeMap::keys).collect();
    names.sort();
    names.dedup();
    for name in names {
        let sides = || {
            model
                .graphs()
                .zip(&parts)
                .filter_map(|(graph, links)| Some((graph, links.get(name)?)))
        };
        let read: Vec<_> = sides()
            .flat_map(|(graph, link)| link.taken(graph))
            .collect();
        let given: Vec<_> = sides()
            .flat_map(|(graph, link)| link.given(graph))
            .collect();
        let Some(grid) = exact(&read, &given).or_else(|| covering(&read)) else {
            let first = sides().find_map(|(graph, link)| {
                Some(
                    graph
                        .location(graph.producer(*link.sinks.first()?)?)
                        .clone(),
                )
            });
            let message = "a variable stays float32, since a float operator reads it".to_owned();
            let is_mixed = read.iter().any(Option::is_some);
            model.notices.extend(
                first
                    .filter(|_| is_mixed)
                    .map(|location| Notice { message, location }),
            );
            continue;
        };
        for (graph, links) in model.graphs_mut().zip(&parts) {
            links
                .get(name)
                .map_or(Ok(()), |link| link.narrow(graph, grid))?;
        }
    }
    Ok(())
}

/// Returns whether anything changed.
fn narrow_edges(graph: &mut Graph) -> Result<bool> {
    let mut changed = false;
    for node in graph.walk(graph.body()) {
        for link in edges(graph, node) {
            if let Some(grid) = exact(&link.taken(graph), &link.given(graph)) {
                link.narrow(graph, grid)?;
                changed = true;
            }
        }
    }
    Ok(changed)
}

/// The levels that all conversions on either side share. A side has `None` for each float.
fn exact(taken: &[Option<Grid>], given: &[Option<Grid>]) -> Option<Grid> {
    let shared = |grids: &[Option<Grid>]| {
        (*grids.first()?).filter(|_| grids.iter().all(|grid| *grid == grids[0]))
    };
    shared(taken).or_else(|| shared(given))
}

/// Levels that span those of every reader, as where several signatures share a variable.
fn covering(taken: &[Option<Grid>]) -> Option<Grid> {
    let grids: Vec<_> = taken.iter().copied().collect::<Option<_>>()?;
    let widest = grids
        .iter()
        .map(|grid| grid.dtype)
        .max_by_key(|dtype| dtype.bits())?;
    let range = grids
        .iter()
        .map(|grid| grid.range())
        .fold(Range::EMPTY, Range::union);
    Some(Grid::covering(range, widest))
}

impl Link {
    /// The tensors on both sides.
    pub fn values(&self, graph: &Graph) -> impl Iterator<Item = Value> {
        let sources = self
            .sources
            .iter()
            .map(|at| graph.operands(at.node)[at.position]);
        sources.chain(self.sinks.iter().copied())
    }

    fn is_float(&self, graph: &Graph) -> bool {
        self.values(graph)
            .all(|value| graph.dtype(value) == DType::F32 && graph.ty(value).ranked)
    }

    /// The levels at which each user takes what was carried, but for those that put it back.
    fn taken(&self, graph: &Graph) -> Vec<Option<Grid>> {
        let uses = self.sinks.iter().flat_map(|&sink| graph.uses(sink));
        let grid = |at: &Use| {
            graph
                .get::<Quantize>(at.node)
                .and_then(|_| Grid::of(graph.ty(graph.results(at.node)[0])))
        };
        uses.filter(|at| !self.sources.contains(at))
            .map(grid)
            .collect()
    }

    /// The levels that each tensor to be carried comes from. Zeros lie on any.
    fn given(&self, graph: &Graph) -> Vec<Option<Grid>> {
        let sources = self.values(graph).take(self.sources.len());
        let is_zeros = |value: Value| {
            let fill = graph
                .producer(value)
                .filter(|&node| graph.op(node).is::<Fill>());
            graph.uniform(fill.map_or(value, |node| graph.operands(node)[1])) == Some(0.0)
        };
        let sources = sources.filter(|&value| !self.sinks.contains(&value) && !is_zeros(value));
        let grid = |value| {
            let node = graph
                .producer(value)
                .filter(|&node| graph.op(node).is::<Dequantize>())?;
            Grid::of(graph.ty(graph.operands(node)[0]))
        };
        sources.map(grid).collect()
    }

    fn narrow(&self, graph: &mut Graph, grid: Grid) -> Result<()> {
        for &sink in &self.sinks {
            let (floats, uses) = (graph.ty(sink).clone(), graph.uses(sink).to_vec());
            graph.set_type(sink, grid.ty(&floats));
            let before = match *graph.origin(sink) {
                Origin::Parameter(region, _) => graph.first(region),
                _ => graph
                    .producer(sink)
                    .and_then(|node| graph.next(node))
                    .unwrap_or(graph.first(graph.body())),
            };
            if let Some(first) = uses.first() {
                let node = graph.insert(
                    before,
                    Dequantize.into(),
                    &[sink],
                    graph.location(first.node).clone(),
                );
                let widened = graph.add_result(node, floats);
                uses.into_iter()
                    .for_each(|at| graph.set_operand(at, widened));
            }
        }
        for &at in &self.sources {
            let value = graph.operands(at.node)[at.position];
            let stored = match graph.constant(value) {
                Some(constant) => {
                    let reals = constant.tensor();
                    grid.add_constant(graph, &reals)?
                }
                None => {
                    let node = graph.insert(
                        at.node,
                        Quantize.into(),
                        &[value],
                        graph.location(at.node).clone(),
                    );
                    graph.add_result(node, grid.ty(graph.ty(value)))
                }
            };
            graph.set_operand(at, stored);
        }
        Ok(())
    }
}

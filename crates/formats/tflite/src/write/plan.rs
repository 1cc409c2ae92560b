//! Turns a model's graphs and regions into a list of subgraphs.

use std::collections::VecDeque;
use std::rc::Rc;

use litesmith_ir::{Entry, Graph, Located, Model, Region, Value, fault};
use litesmith_tensor::Storage;
use rustc_hash::FxHashSet;

use super::layout::{File, Signature};
use super::sizes::Sizes;
use super::subgraph;
use crate::{Error, schema};

/// A region that waits to become a subgraph.
pub struct Job<'m> {
    pub name: String,
    pub graph: &'m Graph,
    pub region: Region,
    pub sizes: Rc<Sizes<'m>>,
    /// The signature whose body this is.
    pub entry: Option<&'m Entry>,
}

/// What the subgraphs share while they are made.
#[derive(Default)]
pub struct Planner<'m> {
    pub file: File<'m>,
    /// The subgraph that each entry runs first, once.
    pub initializer: Option<i32>,
    /// The state tensors that some subgraph holds, by the address of their graph.
    pub states: FxHashSet<(*const Graph, Value)>,
    jobs: VecDeque<Job<'m>>,
    numbered: i32,
}

impl<'m> Planner<'m> {
    /// Returns the index that the subgraph will have.
    pub fn queue(&mut self, job: Job<'m>) -> i32 {
        self.jobs.push_back(job);
        self.numbered += 1;
        self.numbered - 1
    }

    fn queue_body(&mut self, name: &str, graph: &'m Graph, entry: Option<&'m Entry>) -> i32 {
        self.queue(Job {
            name: name.to_owned(),
            graph,
            region: graph.body(),
            sizes: Sizes::choose(graph).into(),
            entry,
        })
    }
}

pub fn plan(model: &Model) -> Result<File<'_>, Error> {
    let refused: Vec<_> = model.graphs().flat_map(misfits).collect();
    if !refused.is_empty() {
        return Err(Error::Refused(refused));
    }
    let mut planner = Planner::default();
    for entry in &model.entries {
        let subgraph = planner.queue_body(&entry.name, &entry.graph, Some(entry)) as usize;
        planner
            .file
            .signatures
            .extend(entry.keys().map(|key| Signature {
                key,
                subgraph,
                inputs: &entry.inputs,
                outputs: &entry.outputs,
            }));
    }
    let initializer = model.initializer.as_ref();
    planner.initializer = initializer
        .filter(|_| model.is_initialized())
        .map(|graph| planner.queue_body("initializer", graph, None));
    while let Some(job) = planner.jobs.pop_front() {
        let subgraph = subgraph::make(&mut planner, job)?;
        planner.file.subgraphs.push(subgraph);
    }

    let mut file = planner.file;
    // Runtimes read this as a C string from a field of 16 bytes.
    let release = format!("{:\0<16}", file.release.to_string()).into_bytes();
    file.metadata
        .push((schema::MINIMUM_RUNTIME, release.into()));
    file.metadata
        .extend(memory_plan(&file).map(|plan| (schema::MEMORY_PLAN, plan)));
    for (name, data) in &model.metadata {
        file.metadata.push((name, data.clone()));
    }
    Ok(file)
}

/// Each tensor's place in TFLite Micro's arena, if any must have a certain one.
fn memory_plan(file: &File) -> Option<Storage> {
    let tensors = file.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors);
    let offsets: Vec<_> = tensors.map(|tensor| tensor.arena_offset).collect();
    offsets.iter().flatten().next()?;
    Some(schema::memory_plan(file.subgraphs.len(), &offsets))
}

fn misfits(graph: &Graph) -> impl Iterator<Item = Located> {
    graph.walk(graph.body()).into_iter().filter_map(|node| {
        let misfit = graph.misfit(node)?;
        Some(fault!("LiteRT's {} {misfit}", graph.op(node)).at(graph.location(node)))
    })
}

//! Lowers a whole program: its initializer, and then each entry.

use litesmith_ir::{Builder, Dim, Folder, Graph, Location, Model, Type, fault};
use litesmith_tensor::{element_count, limits};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::driver::Driver;
use crate::source::{Entry, Input, Node, Program};
use crate::{Context, Error, Item, Table};

/// Lowers `program` to core operators, or says everything that stands in the way.
pub fn lower(program: &Program, table: &Table, folder: Folder) -> Result<Model, Error> {
    let driver = Driver::new(program, table, folder);
    if let Some(initializer) = program.initializer {
        let mut scratch = Graph::default();
        if let Err(fault) = driver.inline(
            &Builder::new(&mut scratch, folder),
            initializer,
            &[],
            &|_| false,
        ) {
            return Err(Error::Selection(format!(
                "the model's initializer: {fault}"
            )));
        }
    }
    driver.state.borrow_mut().is_serving = true;

    let groups = equivalent_entries(program);
    // Each variable counts as frozen until a write is met, and then all is lowered again.
    let mut model = Model::default();
    loop {
        driver.findings.take();
        let written = driver.state.borrow().written_count();
        let entries = groups.iter().map(|group| lower_entry(&driver, group));
        model.entries = entries.collect::<Result<_, _>>()?;
        if driver.state.borrow().written_count() == written {
            break;
        }
    }
    match driver.state.take().initializer(folder) {
        Ok(initializer) => model.initializer = initializer,
        Err(fault) => driver.refuse(fault, &Location::default()),
    }
    if driver.findings.borrow().fatal.is_empty() {
        for fault in model.graphs().filter_map(|graph| graph.verify().err()) {
            driver.refuse(fault.fault, &fault.location);
        }
    }
    let mut findings = driver.findings.take();
    if !findings.fatal.is_empty() {
        return Err(Error::Nodes(driver.failures.take().report(&findings.fatal)));
    }
    let mut seen = FxHashSet::default();
    findings
        .notices
        .retain(|notice| seen.insert((notice.location.clone(), notice.message.clone())));
    model.notices = findings.notices;
    Ok(model)
}

/// The entries, in groups that can share one graph.
fn equivalent_entries(program: &Program) -> Vec<Vec<&Entry>> {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    for entry in &program.entries {
        match groups
            .iter_mut()
            .find(|group| program.are_equivalent(group[0], entry))
        {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    groups
}

fn lower_entry(driver: &Driver, group: &[&Entry]) -> Result<litesmith_ir::Entry, Error> {
    let entry = group[0];
    let mut graph = Graph::default();
    let builder = Builder::new(&mut graph, driver.folder);
    let mut arguments = Vec::new();
    let named = named_sizes(&builder, driver.program, entry);
    for input in &entry.inputs {
        let declared = input_type(&builder, input, &named)?;
        let wrapped = driver.program.wrapped_scalars.contains(&input.name);
        let value = builder.input(match wrapped {
            true => declared.with_shape([Dim::new(1)]),
            false => declared.clone(),
        });
        builder.graph_mut().offer_name(value, &*input.name);
        let argument = builder.reshape(value, &declared.shape);
        arguments.push(Item::Tensor(
            argument.map_err(|fault| Error::Selection(fault.to_string()))?,
        ));
    }
    let results = driver.inline(&builder, entry.function, &arguments, &|_| true);
    let results = results.map_err(|fault| Error::Selection(fault.to_string()))?;
    driver.require(&results);

    let (node, mut outputs) = (Node::default(), Vec::new());
    for (name, item) in entry.outputs.iter().zip(&results) {
        let location = Location::new(&**name, None);
        let context = Context::new(&builder, driver, &node, location.clone(), &|_| true);
        match item {
            Item::Failed(_) => {}
            Item::Tensor(_) | Item::Masked { .. } | Item::Reference(_) => {
                match context.tensor(item) {
                    Ok(value) => outputs.push(value),
                    Err(fault) => driver.refuse(fault, &location),
                }
            }
            _ => driver.refuse(
                fault!("an output must be a tensor, not {}", item.kind()),
                &location,
            ),
        }
    }
    builder.finish(&outputs);
    // What comes next then depends only on what a printed graph shows.
    graph.forget_unused_constants();
    Ok(litesmith_ir::Entry {
        name: entry.name.clone(),
        aliases: group[1..].iter().map(|other| other.name.clone()).collect(),
        inputs: entry
            .inputs
            .iter()
            .map(|input| input.name.clone())
            .collect(),
        outputs: entry.outputs.clone(),
        graph,
    })
}

/// Sizes by input and axis.
type Sizes<'a> = FxHashMap<(&'a str, usize), Dim>;

/// The size of each named axis. One that the user has fixed fixes the others of its name.
fn named_sizes<'a>(builder: &Builder, program: &'a Program, entry: &Entry) -> Sizes<'a> {
    let inputs: FxHashMap<_, _> = entry
        .inputs
        .iter()
        .map(|input| (&input.name, input))
        .collect();
    let fixed = program.named_sizes.iter().filter_map(|named| {
        let size = (*inputs
            .get(&named.input)?
            .shape
            .0
            .as_ref()?
            .get(named.axis)?)?;
        Some((&named.name, Dim::from(size)))
    });
    let mut by_name: FxHashMap<_, _> = fixed.collect();
    let sizes = program.named_sizes.iter().map(|named| {
        let size = by_name
            .entry(&named.name)
            .or_insert_with(|| builder.fresh_dim());
        ((&*named.input, named.axis), size.clone())
    });
    sizes.collect()
}

fn input_type(builder: &Builder, input: &Input, named: &Sizes) -> Result<Type, Error> {
    let Input { name, dtype, shape } = input;
    let sizes = shape
        .0
        .as_ref()
        .ok_or_else(|| Error::UnknownRank(name.clone()))?;
    let least: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
    if element_count(&least).is_err() {
        let (rank, elements) = (limits::RANK, limits::ELEMENTS);
        let limit = format!("at most {rank} axes and {elements} elements");
        return Err(Error::Selection(format!(
            "input {name:?} has shape {shape}, but may have {limit}"
        )));
    }
    let size = |(axis, size): (usize, &Option<usize>)| {
        let known = size
            .map(Dim::from)
            .or_else(|| named.get(&(&**name, axis)).cloned());
        known.unwrap_or_else(|| builder.fresh_dim())
    };
    Ok(Type::new(
        *dtype,
        Vec::from_iter(sizes.iter().enumerate().map(size)),
    ))
}

//! The forward walk over a function's nodes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use litesmith_ir::{Builder, Fault, Folder, Location, Notice, Result, ensure, fault};
use litesmith_tensor::limits;

use crate::demand::Demand;
use crate::failure::{Failures, Problem};
use crate::source::{Function, FunctionId, Node, Operand, Program};
use crate::state::State;
use crate::table::Tolerance;
use crate::{Context, FailureId, Item, Table};

pub(crate) struct Driver<'a> {
    pub(crate) program: &'a Program,
    pub(crate) folder: Folder,
    pub(crate) state: RefCell<State>,
    pub(crate) failures: RefCell<Failures>,
    pub(crate) findings: RefCell<Findings>,
    /// How many branches and loops enclose what is being lowered.
    pub(crate) regions: Cell<usize>,
    pub(crate) table: &'a Table,
    /// The place of every operator, while a definition is lowered for one node.
    pub(crate) place: Option<Location>,
    /// The functions that are being lowered, outermost first.
    calls: RefCell<Vec<FunctionId>>,
    /// How many more nodes may be visited.
    budget: Cell<usize>,
    /// How many nodes each function has once its calls are inlined.
    sizes: Vec<usize>,
}

/// What an attempt at lowering has to tell. It is dropped if the attempt is repeated.
#[derive(Default)]
pub(crate) struct Findings {
    /// The failures that the model needs.
    pub(crate) fatal: Vec<FailureId>,
    pub(crate) notices: Vec<Notice>,
}

/// What became of a node.
enum Outcome {
    Results(Vec<Item>),
    /// Every result is this item, and the node has not run.
    Skipped(Item),
}

/// A function as far as it has been lowered.
struct Frame<'a> {
    function: &'a Function,
    arguments: &'a [Item],
    outcomes: Vec<Outcome>,
}

impl Frame<'_> {
    fn item(&self, operand: Operand) -> Result<Item> {
        match operand {
            Operand::Parameter(index) => {
                let argument = self.arguments.get(index).cloned();
                argument.ok_or_else(|| fault!("an input comes from outside the loop"))
            }
            Operand::Result { node, index } => match &self.outcomes[node] {
                Outcome::Skipped(item) => Ok(item.clone()),
                Outcome::Results(items) => items.get(index).cloned().ok_or_else(|| {
                    let name = &self.function.nodes[node].name;
                    fault!("{name:?} has no result number {index}")
                }),
            },
        }
    }

    /// What stands for each of `nodes` that has not run.
    fn skipped(&self, nodes: &[usize]) -> impl Iterator<Item = &Item> {
        nodes.iter().filter_map(|&node| match &self.outcomes[node] {
            Outcome::Skipped(item) => Some(item),
            Outcome::Results(_) => None,
        })
    }
}

impl<'a> Driver<'a> {
    pub(crate) fn new(program: &'a Program, table: &'a Table, folder: Folder) -> Self {
        Self {
            program,
            folder,
            state: RefCell::default(),
            failures: RefCell::default(),
            findings: RefCell::default(),
            regions: Cell::new(0),
            table,
            place: None,
            calls: RefCell::default(),
            budget: Cell::new(limits::OPERATORS),
            sizes: program.inlined_sizes(),
        }
    }

    /// Lowers a function in place. Results that are not `wanted` are [`Item::Unused`].
    pub(crate) fn inline(
        &self,
        builder: &Builder,
        id: FunctionId,
        arguments: &[Item],
        wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Item>> {
        let function = &self.program.functions[id.0];
        self.enter(id, function, arguments.len())?;
        let name = (!function.name.is_empty()).then(|| Arc::from(&*function.name));
        let demand = Demand::new(function, wanted);
        let outcomes = Vec::with_capacity(function.nodes.len());
        let mut frame = Frame {
            function,
            arguments,
            outcomes,
        };
        let caller = builder.locate(Location::default());
        for (position, node) in function.nodes.iter().enumerate() {
            let outcome = if demand.nodes[position] {
                let location = Location::new(&*node.name, name.clone());
                builder.locate(self.place.as_ref().unwrap_or(&location).clone());
                let wanted = |index| {
                    demand.operands.contains(&Operand::Result {
                        node: position,
                        index,
                    })
                };
                self.visit(&frame, Context::new(builder, self, node, location, &wanted))
            } else {
                Outcome::Skipped(Item::Unused)
            };
            frame.outcomes.push(outcome);
        }
        builder.locate(caller);
        self.calls.borrow_mut().pop();
        self.require(frame.skipped(&function.effects));
        let result = |(index, &result)| match wanted(index) {
            true => frame.item(result),
            false => Ok(Item::Unused),
        };
        function.results.iter().enumerate().map(result).collect()
    }

    fn enter(&self, id: FunctionId, function: &Function, arguments: usize) -> Result<()> {
        let (name, parameters) = (&function.name, function.parameters);
        let mut calls = self.calls.borrow_mut();
        ensure!(
            arguments == parameters,
            "{name:?} takes {parameters} arguments, not {arguments}"
        );
        ensure!(
            !calls.contains(&id),
            "{name:?} calls itself, which LiteRT cannot run"
        );
        ensure!(
            calls.len() < limits::NESTING,
            "calls nest more than {} deep",
            limits::NESTING
        );
        let left = self
            .budget
            .get()
            .checked_sub(function.nodes.len() + parameters + 1);
        self.budget.set(left.unwrap_or(0));
        ensure!(
            left.is_some() && self.sizes[id.0] <= limits::OPERATORS,
            "inlining gives more than {} operators",
            limits::OPERATORS
        );
        calls.push(id);
        Ok(())
    }

    fn visit(&self, frame: &Frame, mut context: Context) -> Outcome {
        let node = context.node();
        let lowering = self.table.find(node);
        let tolerance = lowering.map_or(Tolerance::None, |lowering| lowering.tolerance);
        context.inputs = match node.inputs.iter().map(|&input| frame.item(input)).collect() {
            Ok(inputs) => inputs,
            Err(fault) => return Outcome::Skipped(context.failed(fault)),
        };
        let mut taken = context.inputs.iter().chain(frame.skipped(&node.after));
        if tolerance != Tolerance::Dead && taken.any(|item| *item == Item::Dead) {
            return Outcome::Skipped(Item::Dead);
        }
        self.require(frame.skipped(&node.after));

        let mut causes: Vec<_> = context.inputs.iter().filter_map(Item::failure).collect();
        let problem = match lowering {
            None if context.allowed().any() && causes.is_empty() => match context.keep(None) {
                Ok(results) => return Outcome::Results(results),
                Err(fault) => Some(context.problem(fault)),
            },
            // It might have been kept, had its inputs not failed.
            None if context.allowed().any() => None,
            None => {
                causes.extend(self.survey(&context, node));
                let operand = context.inputs.iter().find_map(Item::value);
                Some(Problem::Unsupported {
                    operator: node.operator.clone(),
                    location: context.location.clone(),
                    operand: operand.map(|value| context.ty(value)),
                })
            }
            Some(_) if tolerance == Tolerance::None && !causes.is_empty() => None,
            Some(lowering) => match context.apply_or_keep(lowering) {
                Ok(results) => return Outcome::Results(results),
                // It may have tripped over an input that had failed.
                Err(_) if !causes.is_empty() => None,
                Err(fault) => Some(context.problem(fault)),
            },
        };
        let failure = self.failures.borrow_mut().add(problem, causes);
        self.state.borrow_mut().spoil(&context.inputs, failure);
        Outcome::Skipped(Item::Failed(failure))
    }

    /// What else would fail in the functions that an unsupported node names.
    fn survey(&self, builder: &Builder, node: &Node) -> Vec<FailureId> {
        let survey = |id: FunctionId| {
            let unknown = Item::Failed(self.failures.borrow_mut().add(None, Vec::new()));
            let arguments = vec![unknown; self.program.functions[id.0].parameters];
            let outer = self.findings.take();
            let results = self.inline(builder, id, &arguments, &|_| true);
            self.require(results.iter().flatten());
            self.findings.replace(outer).fatal
        };
        node.functions().flat_map(survey).collect()
    }

    /// Notes that the model needs `items`, so that those that failed are errors.
    pub(crate) fn require<'i>(&self, items: impl IntoIterator<Item = &'i Item>) {
        let failures = items.into_iter().filter_map(Item::failure);
        self.findings.borrow_mut().fatal.extend(failures);
    }

    /// Notes a fault that the model cannot do without.
    pub(crate) fn refuse(&self, fault: Fault, location: &Location) {
        let problem = Problem::Fault(fault.at(location));
        let failure = self.failures.borrow_mut().add(Some(problem), Vec::new());
        self.findings.borrow_mut().fatal.push(failure);
    }
}

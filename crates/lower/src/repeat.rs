//! Lowers a loop.
//!
//! The body is lowered on the hope that nothing changes. What does change is then carried from one
//! iteration to the next, a size that changes becomes dynamic, and the body is lowered again until
//! the assumptions hold. So weights stay constants, and a batch keeps its symbol.

use litesmith_ir::ops::While;
use litesmith_ir::{Dim, Region, Result, Type, Value, ensure, fault};

use crate::demand::Demand;
use crate::item::Outside;
use crate::source::FunctionId;
use crate::{Context, Item};

/// Builds a loop's test or its body.
type Part<'a> = &'a dyn Fn(&[Item]) -> Result<Vec<Item>>;

/// What is assumed of one of a loop's variables.
struct Variable {
    initial: Item,
    /// `None` while it is the same in every iteration; else its sizes, where those are.
    carried: Option<Vec<Option<Dim>>>,
}

struct Loop<'a, 'g> {
    context: &'a Context<'a, 'g>,
    outside: Outside,
    variables: Vec<Variable>,
}

impl Context<'_, '_> {
    /// Runs `body` on its own results for as long as `condition` holds of them. `truth` turns what
    /// that gives into a boolean scalar.
    pub fn repeat(
        &self,
        [condition, body]: [FunctionId; 2],
        initial: &[Item],
        truth: fn(&Context, Value) -> Result<Value>,
    ) -> Result<Vec<Item>> {
        let count = self.function(body).results.len();
        ensure!(
            count == initial.len(),
            "the body gives {count} results for {} variables",
            initial.len()
        );
        let needed = self.needed_variables(condition, body);
        let kept =
            |(item, &needed): (&Item, &bool)| if needed { item.clone() } else { Item::Unused };
        let initial: Vec<_> = initial.iter().zip(&needed).map(kept).collect();
        let test = |arguments: &[Item]| match &self.call_for(condition, arguments, &|_| true)?[..] {
            [failed @ Item::Failed(_)] => Ok(vec![failed.clone()]),
            [result] => Ok(vec![truth(self, self.tensor(result)?)?.into()]),
            _ => Err(fault!("the condition must give one result")),
        };
        self.repeat_while(&initial, &test, &|arguments| {
            self.call_for(body, arguments, &|index| needed[index])
        })
    }

    /// Runs `body`, which gives an item for each that it takes, on its own results for as long as
    /// the one boolean scalar that `test` gives of them holds.
    pub fn repeat_while(&self, initial: &[Item], test: Part, body: Part) -> Result<Vec<Item>> {
        let count = initial.len();
        let variable = |item: &Item| Variable {
            initial: item.clone(),
            carried: None,
        };
        let mut state = Loop {
            context: self,
            outside: Outside::new(self),
            variables: initial.iter().map(variable).collect(),
        };
        let (body, updated) = state.settle(body)?;
        let test = state.region(test);
        let (test, holds) = test.inspect_err(|_| self.graph_mut().erase_region(body))?;
        if let Some(failed) = self.failed_with(holds.iter().chain(&updated)) {
            // The body may have effects, so the model needs the loop.
            self.driver.require([&failed]);
            for region in [test, body] {
                self.graph_mut().erase_region(region);
            }
            return Ok(vec![failed; count]);
        }

        let values = |items: &[Item]| {
            let pairs = items.iter().zip(&state.variables);
            let carried = pairs.filter(|(_, variable)| variable.carried.is_some());
            carried
                .filter_map(|(item, _)| item.value())
                .collect::<Vec<_>>()
        };
        let initial: Vec<_> = state.variables.iter().map(|v| v.initial.clone()).collect();
        self.graph_mut()
            .set_yields(test, holds[0].value().as_slice());
        self.graph_mut().set_yields(body, &values(&updated));
        let results = self.declare(While, &values(&initial), &[test, body], state.types())?;
        Ok(state.items(&results))
    }

    /// The variables that the wanted results, the condition or the body's effects depend on.
    fn needed_variables(&self, condition: FunctionId, body: FunctionId) -> Vec<bool> {
        let (condition, body) = (self.function(condition), self.function(body));
        let tested = Demand::new(condition, &|_| true);
        let positions = 0..body.results.len();
        let wanted = |index| self.is_wanted(index) || tested.has_parameter(index);
        let mut needed: Vec<_> = positions.clone().map(wanted).collect();
        loop {
            let demand = Demand::new(body, &|index| needed[index]);
            let more = positions
                .clone()
                .map(|index| needed[index] || demand.has_parameter(index));
            let more: Vec<_> = more.collect();
            if more == needed {
                return needed;
            }
            needed = more;
        }
    }
}

impl Loop<'_, '_> {
    /// Lowers the body until what it gives agrees with what it was given.
    fn settle(&mut self, body: Part) -> Result<(Region, Vec<Item>)> {
        let (context, driver) = (self.context, self.context.driver);
        loop {
            let findings = driver.findings.borrow();
            let (fatal, notices) = (findings.fatal.len(), findings.notices.len());
            drop(findings);
            let (region, updated) = self.region(body)?;
            let mut widened: Result<bool> = Ok(false);
            for (position, item) in updated.iter().enumerate() {
                widened = widened.and_then(|any| Ok(self.widen(position, item)? || any));
            }
            if widened == Ok(false) {
                return Ok((region, updated));
            }
            context.graph_mut().erase_region(region);
            widened?;
            let mut findings = driver.findings.borrow_mut();
            findings.fatal.truncate(fatal);
            findings.notices.truncate(notices);
        }
    }

    /// Weakens what is assumed of a variable so that it covers `updated`. Says whether it had to.
    fn widen(&mut self, position: usize, updated: &Item) -> Result<bool> {
        let (context, variable) = (self.context, &mut self.variables[position]);
        match (&variable.initial, updated) {
            (initial, _) if variable.carried.is_none() && initial == updated => return Ok(false),
            (Item::Reserved(list), Item::List(model)) => {
                let zeros = self
                    .outside
                    .zeros_like(context, list, &context.ty(*model))?;
                variable.initial = Item::List(zeros);
            }
            // It may have failed only because the first iteration's values were assumed.
            (Item::Tensor(_) | Item::List(_), Item::Failed(_)) => {}
            (Item::Failed(_), _) | (_, Item::Failed(_)) => {
                context.driver.require([&variable.initial]);
                return Ok(false);
            }
            (Item::Tensor(_), Item::Tensor(_)) | (Item::List(_), Item::List(_)) => {}
            (initial, _) => {
                let (initial, updated) = (initial.kind(), updated.kind());
                return Err(fault!(
                    "LiteRT cannot replace {initial} by {updated} within a loop"
                ));
            }
        }
        let before = context.ty(variable.initial.value().unwrap_or(Value::ABSENT));
        let mut widened = variable.carried.is_none();
        let fixed = || before.shape.iter().cloned().map(Some).collect();
        let sizes = variable.carried.get_or_insert_with(fixed);
        if let Some(after) = updated.value().map(|value| context.ty(value)) {
            ensure!(
                before.dtype == after.dtype && before.rank() == after.rank(),
                "a variable changes from {before} to {after}, but it needs one type and rank"
            );
            for (size, now) in sizes.iter_mut().zip(after.shape.iter()) {
                widened |= size.take_if(|size| size != now).is_some();
            }
        }
        Ok(widened)
    }

    /// The types of the carried variables, with symbols of their own for the sizes that change.
    fn types(&self) -> Vec<Type> {
        let ty = |variable: &Variable| {
            let shape = self.context.instantiate(variable.carried.as_ref()?);
            Some(self.context.ty(variable.initial.value()?).with_shape(shape))
        };
        self.variables.iter().filter_map(ty).collect()
    }

    /// All the variables, given the values of those that are carried.
    fn items(&self, carried: &[Value]) -> Vec<Item> {
        let mut carried = carried.iter();
        let item =
            |variable: &Variable| match variable.carried.as_ref().and_then(|_| carried.next()) {
                Some(&value) => variable.initial.held_in(value),
                None => variable.initial.clone(),
            };
        self.variables.iter().map(item).collect()
    }

    fn region(&self, lower: Part) -> Result<(Region, Vec<Item>)> {
        let mut body = |parameters: &[Value]| lower(&self.items(parameters));
        self.context.open_region(&self.types(), &mut body)
    }
}

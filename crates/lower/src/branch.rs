//! Lowers a choice between two computations.

use std::ops::Range;

use litesmith_ir::ops::If;
use litesmith_ir::{Builder, Region, Result, Type, Value, ensure, fault};
use litesmith_tensor::limits;

use crate::item::Outside;
use crate::{Context, Item};

/// Builds one side of a choice.
type Arm<'a> = &'a dyn Fn() -> Result<Vec<Item>>;

/// Builds the branch that has this number.
type Arms<'a> = &'a dyn Fn(usize) -> Result<Vec<Item>>;

impl Context<'_, '_> {
    /// Runs `then` if `condition`, a boolean scalar, holds, and else `otherwise`. With a constant
    /// condition, only that side is lowered.
    pub fn branch(&self, condition: &Item, then: Arm, otherwise: Arm) -> Result<Vec<Item>> {
        let known = condition
            .value()
            .and_then(|value| self.graph().uniform(value));
        if let Some(truth) = known {
            return if truth == 0.0 { otherwise() } else { then() };
        }
        let outside = Outside::new(self);
        let (first, ours) = self.open_region(&[], &mut |_| then())?;
        let second = self.open_region(&[], &mut |_| otherwise());
        let (second, theirs) = second.inspect_err(|_| self.graph_mut().erase_region(first))?;
        let mut join = Join {
            context: self,
            outside,
            regions: [first, second],
            yields: Default::default(),
            types: Vec::new(),
        };
        ensure!(
            ours.len() == theirs.len(),
            "the branches give different numbers of results"
        );
        let slots: Vec<_> = ours
            .into_iter()
            .zip(theirs)
            .map(|(a, b)| join.add([a, b]))
            .collect();
        let Item::Tensor(condition) = *condition else {
            // The branches may have effects, so the model needs the condition.
            self.driver.require([condition]);
            for region in join.regions {
                self.graph_mut().erase_region(region);
            }
            let failed = |slot: Slot| self.failed_with([condition, &slot.item]);
            let results: Option<_> = slots.into_iter().map(failed).collect();
            return results.ok_or_else(|| fault!("the condition is {}", condition.kind()));
        };
        for (region, yields) in join.regions.into_iter().zip(&join.yields) {
            self.graph_mut().set_yields(region, yields);
        }
        let results = self.declare(If, &[condition], &join.regions, join.types)?;
        let item =
            |Slot { item, result }| result.map_or(item.clone(), |i| item.held_in(results[i]));
        Ok(slots.into_iter().map(item).collect())
    }

    /// Runs one of `count` branches by an integer scalar. One that is out of range on either side
    /// picks the last.
    pub fn choose(&self, index: &Item, count: usize, arms: Arms) -> Result<Vec<Item>> {
        ensure!(
            (1..=limits::RESULTS).contains(&count),
            "it has {count} branches"
        );
        let index = match index {
            Item::Failed(_) => index.clone(),
            _ => {
                let index = self.tensor(index)?;
                self.select(self.less(index, 0.0)?, (count - 1) as f64, index)?
                    .into()
            }
        };
        self.bisect(&index, 0..count, arms)
    }

    fn bisect(&self, index: &Item, numbers: Range<usize>, arms: Arms) -> Result<Vec<Item>> {
        if numbers.len() == 1 {
            return arms(numbers.start);
        }
        let middle = numbers.start + numbers.len() / 2;
        let is_low = match index {
            Item::Tensor(index) => self.less(*index, middle as f64)?.into(),
            failed => failed.clone(),
        };
        let low = || self.bisect(index, numbers.start..middle, arms);
        self.branch(&is_low, &low, &|| {
            self.bisect(index, middle..numbers.end, arms)
        })
    }
}

/// One result of a choice.
struct Slot {
    item: Item,
    /// The result of the core operator that holds it, unless both sides give the same item.
    result: Option<usize>,
}

/// Collects what two regions must return.
struct Join<'a, 'g> {
    context: &'a Context<'a, 'g>,
    outside: Outside,
    regions: [Region; 2],
    yields: [Vec<Value>; 2],
    types: Vec<Type>,
}

impl Join<'_, '_> {
    fn add(&mut self, items: [Item; 2]) -> Slot {
        let same = (items[0] == items[1]).then(|| items[0].clone());
        let (item, result) = match same.or_else(|| self.context.failed_with(&items)) {
            Some(item) => (item, None),
            None => match self.pass(&items) {
                Ok(()) => (items[0].clone(), Some(self.types.len() - 1)),
                Err(fault) => (self.context.failed(fault), None),
            },
        };
        Slot { item, result }
    }

    /// Makes the regions return `items`.
    fn pass(&mut self, items: &[Item; 2]) -> Result<()> {
        let values = [self.value(items, 0)?, self.value(items, 1)?];
        let [ours, theirs] = values.map(|value| self.context.ty(value));
        ensure!(
            ours.dtype == theirs.dtype && ours.rank() == theirs.rank(),
            "one branch gives {ours} and the other {theirs}, but a result needs one type and rank"
        );
        let pairs = ours.shape.iter().zip(theirs.shape.iter());
        let sizes: Vec<_> = pairs.map(|(a, b)| (a == b).then(|| a.clone())).collect();
        self.types
            .push(ours.with_shape(self.context.instantiate(&sizes)));
        self.yields[0].push(values[0]);
        self.yields[1].push(values[1]);
        Ok(())
    }

    fn value(&self, items: &[Item; 2], side: usize) -> Result<Value> {
        match (&items[side], &items[1 - side]) {
            (Item::Tensor(value), Item::Tensor(_))
            | (Item::List(value), Item::List(_) | Item::Reserved(_)) => Ok(*value),
            (Item::Reserved(list), Item::List(model)) => {
                let model = self.context.ty(*model);
                let mut graph = self.context.graph_mut();
                let end = graph.terminator(self.regions[side]);
                let builder = Builder::before(&mut graph, end, self.context.driver.folder);
                builder.locate(self.context.location.clone());
                self.outside.zeros_like(&builder, list, &model)
            }
            (ours, theirs) => Err(fault!(
                "LiteRT cannot choose between {} and {} at run time",
                ours.kind(),
                theirs.kind()
            )),
        }
    }
}

//! Loops that visit each step of a sequence once, in order.

use litesmith_ir::ops::{Add, DynamicUpdateSlice, Effect, Gather, Less, LogicalAnd, Pack, While};
use litesmith_ir::{Dim, Node, Origin, Region, Value};

use super::{Matcher, either};

/// A loop without effects that runs a known number of times.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'g> {
    g: Matcher<'g>,
    node: Node,
    body: Region,
}

impl<'g> Matcher<'g> {
    /// An operator as a [`Scan`], and how often its body runs.
    pub fn scan(self, node: Node) -> Option<(Scan<'g>, Dim)> {
        const MOST_TESTS: usize = 4;
        self.get::<While>(node)?;
        let &[condition, body] = self.regions(node) else {
            return None;
        };
        let scan = Scan {
            g: self,
            node,
            body,
        };
        let (mut tests, mut count) = (self.yields(condition).to_vec(), None::<Dim>);
        for _ in 0..2 * MOST_TESTS {
            let Some(test) = tests.pop() else {
                require!(self.effect(node) == Effect::None);
                return Some((scan, count?));
            };
            if let Some(both) = self.of::<LogicalAnd, 2>(test) {
                tests.extend(both);
                continue;
            }
            let [counter, limit] = self.of::<Less, 2>(test)?;
            require!(scan.counts(position_in(self, condition, counter)?));
            // A size that arises within the loop equals no size outside it, so it proves nothing.
            let [limit] = <[Dim; 1]>::try_from(self.dims_in(limit)?).ok()?;
            count = Some(count.map_or(limit.clone(), |count| count.minimum(&limit)));
        }
        None
    }
}

fn position_in(g: Matcher, region: Region, value: Value) -> Option<usize> {
    match *g.origin(value) {
        Origin::Parameter(home, position) if home == region => Some(position),
        _ => None,
    }
}

impl Scan<'_> {
    /// Which of the loop's variables a value in the body is.
    pub fn variable(self, value: Value) -> Option<usize> {
        position_in(self.g, self.body, value)
    }

    /// A variable's value after a step.
    pub fn update(self, variable: usize) -> Value {
        self.g.yields(self.body)[variable]
    }

    /// Whether a variable starts as zeros.
    pub fn starts_at_zero(self, variable: usize) -> bool {
        self.g.uniform(self.g.operands(self.node)[variable]) == Some(0.0)
    }

    /// Whether a variable is the number of steps so far.
    pub fn counts(self, variable: usize) -> bool {
        let (g, update) = (self.g, self.update(variable));
        let adds_one = |old, one| {
            (self.variable(old) == Some(variable) && g.uniform(one) == Some(1.0)).then_some(())
        };
        let sum = g.of::<Add, 2>(update);
        self.starts_at_zero(variable)
            && g.rank(update) == 0
            && g.dtype(update).is_integer()
            && sum.and_then(|sum| either(sum, adds_one)).is_some()
    }

    fn is_step(self, value: Value) -> bool {
        self.variable(value).is_some_and(|x| self.counts(x))
    }

    /// The sequence, from outside the loop, of which `value` is the current step.
    pub fn read(self, value: Value) -> Option<Value> {
        let g = self.g;
        let [sequence, index] = g.of::<Gather, 2>(value)?;
        let op = g.get::<Gather>(g.producer(value)?)?;
        require!(op.axis == 0 && op.batch_dims == 0 && self.is_step(index));
        (g.home(sequence) != Some(self.body)).then_some(sequence)
    }

    /// What each step writes into its own row of a variable.
    pub fn written(self, variable: usize) -> Option<Value> {
        let g = self.g;
        let [rows, row, corner] = g.of::<DynamicUpdateSlice, 3>(self.update(variable))?;
        let corner = g.source(corner).filter(|&node| g.op(node).is::<Pack>())?;
        let (&first, rest) = g.operands(corner).split_first()?;
        require!(self.variable(rows) == Some(variable) && self.is_step(first));
        require!(rest.iter().all(|&start| g.uniform(start) == Some(0.0)));
        require!(g.shape(row)[0] == 1 && g.shape(row)[1..] == g.shape(rows)[1..]);
        Some(row)
    }
}

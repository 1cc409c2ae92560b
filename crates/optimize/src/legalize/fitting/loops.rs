//! Unrolls loops whose number of steps is known.

use litesmith_ir::ops::{If, While};
use litesmith_ir::{Builder, Node, Op, Region, Result, Type, Value, ensure, fault};
use rustc_hash::FxHashMap;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

/// A loop that would become more operators than this stays a loop: an LSTM of some 1,500 steps.
const MOST_OPERATORS: usize = 30_000;

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "unroll-loop",
    rewrite: unroll_loop,
    #[cfg(test)]
    matches: &[
        |e| examples::repeat(e, e.int(3), e.input(&[-1, 4])),
        |e| examples::repeat(e, e.int(0), e.tanh(e.input(&[2]))?),
    ],
    #[cfg(test)]
    leaves: &[
        |e| examples::repeat(e, e.typed(litesmith_tensor::DType::I32, &[]), e.input(&[4])),
        |e| examples::repeat(e, e.int(MOST_OPERATORS as i64), e.input(&[1])),
    ],
}];

/// Runs the loop on constants as far as they go, and leaves the rest in the graph. It fails, and
/// so leaves the loop, once a condition is not a constant.
fn unroll_loop(g: Matcher, node: Node) -> Option<Patch> {
    g.get::<While>(node)?;
    let (operands, regions) = (g.operands(node).to_vec(), g.regions(node).to_vec());
    Patch::multi(move |b| {
        let mut copier = Copier {
            b,
            copies: FxHashMap::default(),
            budget: MOST_OPERATORS,
        };
        copier.unroll(&regions, operands)
    })
}

struct Copier<'a, 'g> {
    b: &'a Builder<'g>,
    /// The latest copy of each value in the loop.
    copies: FxHashMap<Value, Value>,
    /// How many more operators may be copied.
    budget: usize,
}

impl Copier<'_, '_> {
    fn unroll(&mut self, regions: &[Region], mut values: Vec<Value>) -> Result<Vec<Value>> {
        loop {
            self.spend()?;
            let test = self.inline(regions[0], &values)?;
            if !self.decide(test[0])? {
                return Ok(values);
            }
            values = self.inline(regions[1], &values)?;
        }
    }

    fn spend(&mut self) -> Result<()> {
        self.budget = self
            .budget
            .checked_sub(1)
            .ok_or_else(|| fault!("it is too long"))?;
        Ok(())
    }

    fn decide(&self, condition: Value) -> Result<bool> {
        let known = self.b.graph().ints(condition);
        match known.as_deref() {
            Some(&[truth]) => Ok(truth != 0),
            _ => Err(fault!("its condition depends on the data")),
        }
    }

    fn copies_of(&self, values: &[Value]) -> Vec<Value> {
        let copy = |value| *self.copies.get(value).unwrap_or(value);
        values.iter().map(copy).collect()
    }

    fn inline(&mut self, region: Region, arguments: &[Value]) -> Result<Vec<Value>> {
        let graph = self.b.graph();
        let nodes: Vec<_> = graph.nodes(region).collect();
        let parameters = graph.parameters(region).iter().copied();
        self.copies
            .extend(parameters.zip(arguments.iter().copied()));
        drop(graph);
        for node in nodes {
            let copies = self.copy(node)?;
            let results = self.b.graph().results(node).to_vec();
            self.copies.extend(results.into_iter().zip(copies));
        }
        Ok(self.copies_of(self.b.graph().yields(region)))
    }

    fn copy(&mut self, node: Node) -> Result<Vec<Value>> {
        self.spend()?;
        let (b, graph) = (self.b, self.b.graph());
        let (op, regions) = (graph.op(node).clone(), graph.regions(node).to_vec());
        let (operands, location) = (
            self.copies_of(graph.operands(node)),
            graph.location(node).clone(),
        );
        let types: Vec<_> = (graph.results(node).iter())
            .map(|&v| graph.ty(v).clone())
            .collect();
        drop(graph);
        b.locate(location);
        if op.is::<While>() {
            return self.unroll(&regions, operands);
        }
        if op.is::<If>() {
            let branch = usize::from(!self.decide(operands[0])?);
            return self.inline(regions[branch], &operands[1..]);
        }
        ensure!(regions.is_empty(), "{op} cannot be copied");
        let is_declared = !op.spec().is_inferred() || matches!(op, Op::Opaque(_));
        if !is_declared && !types.iter().any(Type::is_quantized) {
            return b.multi(op, operands);
        }
        // A size that is declared for one step would prove the steps' sizes equal.
        ensure!(
            types.iter().all(|ty| ty.shape.fixed().is_some()),
            "{op} has a dynamic size"
        );
        b.declare(op, &operands, &[], types)
    }
}

#[cfg(test)]
mod examples {
    use super::*;
    use crate::rule::example::Example;

    /// Applies `tanh(y * x + step)` so many times.
    pub fn repeat(e: &Example, times: Value, x: Value) -> Result<Value> {
        let types = [e.ty(times), e.ty(x)];
        let condition = e.region(&types, |carried| {
            e.less(carried[0], times).map(|go| vec![go])
        })?;
        let body = e.region(&types, |carried| -> Result<_> {
            let step = e.cast(carried[0], e.dtype(x))?;
            let next = e.tanh(e.add(e.mul(carried[1], x)?, step)?)?;
            Ok(vec![e.add(carried[0], 1.0)?, next])
        })?;
        Ok(e.declare(While, &[e.int(0), x], &[condition, body], types.into())?[1])
    }
}

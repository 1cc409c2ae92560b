//! Which parts of a function its caller needs.

use rustc_hash::FxHashSet;

use crate::source::{Function, Operand};

/// The nodes and values that a function's effects and wanted results depend on.
pub(crate) struct Demand {
    pub(crate) nodes: Vec<bool>,
    pub(crate) operands: FxHashSet<Operand>,
}

impl Demand {
    pub(crate) fn new(function: &Function, wanted: &dyn Fn(usize) -> bool) -> Self {
        let mut demand = Self {
            nodes: vec![false; function.nodes.len()],
            operands: FxHashSet::default(),
        };
        let results = function.results.iter().enumerate();
        let results = results.filter_map(|(index, &result)| wanted(index).then_some(result));
        demand.add(&results.collect::<Vec<_>>(), &function.effects);
        for (index, node) in function.nodes.iter().enumerate().rev() {
            if demand.nodes[index] {
                demand.add(&node.inputs, &node.after);
            }
        }
        demand
    }

    fn add(&mut self, operands: &[Operand], nodes: &[usize]) {
        self.operands.extend(operands);
        let producers = operands.iter().filter_map(|operand| operand.node());
        for node in producers.chain(nodes.iter().copied()) {
            self.nodes[node] = true;
        }
    }

    pub(crate) fn has_parameter(&self, index: usize) -> bool {
        self.operands.contains(&Operand::Parameter(index))
    }
}

//! Checks that a graph is well formed.

use crate::ops::{If, While};
use crate::{Graph, Known, Located, Node, Region, Result, Value, ensure};

impl Graph {
    /// Checks that each value is defined before it is used, and that each operator fits its
    /// operands and results.
    pub fn verify(&self) -> Result<(), Located> {
        self.verify_region(self.body(), &mut vec![false; self.value_bound()])
    }

    fn verify_region(&self, region: Region, visible: &mut [bool]) -> Result<(), Located> {
        let mut defined = self.parameters(region).to_vec();
        for value in &defined {
            visible[value.index()] = true;
        }
        for node in self.nodes(region).chain([self.terminator(region)]) {
            let checked = self.verify_node(node, visible);
            checked.map_err(|fault| fault.at(self.location(node)))?;
            for &inner in self.regions(node) {
                self.verify_region(inner, visible)?;
            }
            for &result in self.results(node) {
                visible[result.index()] = true;
                defined.push(result);
            }
        }
        for value in defined {
            visible[value.index()] = false;
        }
        Ok(())
    }

    fn verify_node(&self, node: Node, visible: &[bool]) -> Result<()> {
        let (op, operands) = (self.op(node), self.operands(node));
        for (position, &value) in operands.iter().enumerate() {
            let global = self.producer(value).is_none() && self.home(value).is_none();
            ensure!(
                global || visible[value.index()],
                "operand {position} of {op} is used where it is not defined"
            );
        }
        let known: Vec<Option<Known>> = operands.iter().map(|&v| self.known(v)).collect();
        if let Some(inferred) = op.infer(&known, &mut self.symbol_count())? {
            let results = self.results(node);
            ensure!(
                inferred.len() == results.len(),
                "{op} gives {} results, not {}",
                inferred.len(),
                results.len()
            );
            for (mut inferred, &result) in inferred.into_iter().zip(results) {
                let stated = self.ty(result);
                if stated.is_quantized() || inferred.is_quantized() {
                    inferred.dtype = stated.dtype;
                }
                ensure!(
                    inferred.is_compatible(stated),
                    "{op} gives {inferred}, not {stated}"
                );
            }
        }
        self.verify_control_flow(node)
    }

    fn verify_control_flow(&self, node: Node) -> Result<()> {
        let (op, operands, results) = (self.op(node), self.operands(node), self.results(node));
        let agree = |what: &str, left: &[Value], right: &[Value]| -> Result<()> {
            ensure!(
                left.len() == right.len(),
                "{op} has {} {what} on one side and {} on the other",
                left.len(),
                right.len()
            );
            for (&left, &right) in left.iter().zip(right) {
                let (left, right) = (self.ty(left), self.ty(right));
                ensure!(
                    left.dtype == right.dtype,
                    "{op} has {what} of type {left} on one side and {right} on the other"
                );
            }
            Ok(())
        };
        match self.regions(node) {
            branches @ [_, _] if op.is::<If>() => branches.iter().try_for_each(|&branch| {
                agree("arguments", &operands[1..], self.parameters(branch))?;
                agree("results", self.yields(branch), results)
            }),
            &[condition, body] if op.is::<While>() => {
                ensure!(
                    self.yields(condition).len() == 1,
                    "the condition of {op} must give one value"
                );
                agree("arguments", operands, self.parameters(condition))?;
                agree("arguments", operands, self.parameters(body))?;
                agree("results", operands, self.yields(body))?;
                agree("results", operands, results)
            }
            _ => {
                ensure!(!op.is::<If>() && !op.is::<While>(), "{op} needs 2 regions");
                Ok(())
            }
        }
    }
}

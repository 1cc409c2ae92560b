//! Functions of source nodes, put into an order in which they can run.

use std::ops::Deref;

use super::{Node, Operand};

/// A function whose nodes may be in any order.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// Its name in the source; empty for the main graph.
    pub name: String,
    /// How many parameters it has.
    pub parameters: usize,
    /// Its nodes.
    pub nodes: Vec<Node>,
    /// What it returns.
    pub results: Vec<Operand>,
    /// The nodes that must run even if no result needs them.
    pub effects: Vec<usize>,
}

/// A [`Draft`] in which every node is needed, and follows its predecessors.
#[derive(Debug, Default)]
pub struct Function(Draft);

/// A node depends on itself.
#[derive(Debug, thiserror::Error)]
#[error("the node {0:?} depends on itself")]
pub struct Cycle(String);

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Pending,
    Open,
    Done,
}

impl Draft {
    /// Drops the nodes that nothing needs, and orders the rest. Those that were in order stay so.
    pub fn sorted(mut self) -> Result<Function, Cycle> {
        let roots = self.results.iter().filter_map(|result| result.node());
        let mut needed = self.postorder(roots.chain(self.effects.iter().copied()).collect())?;
        needed.sort_unstable();
        let order = self.postorder(needed)?;

        let mut positions = vec![0; self.nodes.len()];
        for (position, &node) in order.iter().enumerate() {
            positions[node] = position;
        }
        let taken = order
            .iter()
            .map(|&node| std::mem::take(&mut self.nodes[node]));
        self.nodes = taken.collect();
        let renumber = |operands: &mut [Operand], nodes: &mut [usize]| {
            for operand in operands {
                if let Operand::Result { node, .. } = operand {
                    *node = positions[*node];
                }
            }
            nodes.iter_mut().for_each(|node| *node = positions[*node]);
        };
        for node in &mut self.nodes {
            renumber(&mut node.inputs, &mut node.after);
        }
        renumber(&mut self.results, &mut self.effects);
        Ok(Function(self))
    }

    /// `roots` and all that they need, each node after its predecessors.
    fn postorder(&self, roots: Vec<usize>) -> Result<Vec<usize>, Cycle> {
        let mut visits = vec![Visit::Pending; self.nodes.len()];
        let mut order = Vec::new();
        let mut path = Vec::new();
        let mut roots = roots.into_iter();
        loop {
            let next = match path.last_mut() {
                Some((_, predecessors)) => Iterator::next(predecessors),
                None => roots.next(),
            };
            match next.map(|node| (node, visits[node])) {
                Some((node, Visit::Pending)) => {
                    visits[node] = Visit::Open;
                    path.push((node, self.nodes[node].predecessors()));
                }
                Some((node, Visit::Open)) => return Err(Cycle(self.nodes[node].name.clone())),
                Some((_, Visit::Done)) => {}
                None => {
                    let Some((node, _)) = path.pop() else {
                        return Ok(order);
                    };
                    visits[node] = Visit::Done;
                    order.push(node);
                }
            }
        }
    }
}

impl Function {
    /// The function as a draft again, to be edited.
    pub fn into_draft(self) -> Draft {
        self.0
    }
}

impl Deref for Function {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node `i` is named `i` and reads the nodes in `inputs[i]`. The first is the result.
    fn sorted(inputs: Vec<Vec<usize>>) -> Result<Vec<String>, Cycle> {
        let node = |(index, inputs): (usize, Vec<usize>)| Node {
            name: index.to_string(),
            inputs: inputs.into_iter().map(Operand::first).collect(),
            ..Node::default()
        };
        let draft = Draft {
            nodes: inputs.into_iter().enumerate().map(node).collect(),
            results: vec![Operand::first(0)],
            ..Draft::default()
        };
        Ok(draft
            .sorted()?
            .nodes
            .iter()
            .map(|node| node.name.clone())
            .collect())
    }

    #[test]
    fn nodes_follow_their_inputs_and_unneeded_ones_go() {
        let order = sorted(vec![vec![2, 3], vec![1], vec![3], vec![]]).unwrap();
        assert_eq!(order, ["3", "2", "0"]);
    }

    #[test]
    fn a_cycle_is_named() {
        let error = sorted(vec![vec![1], vec![2], vec![1]]).unwrap_err();
        assert_eq!(error.to_string(), "the node \"1\" depends on itself");
    }

    #[test]
    fn a_long_chain_does_not_overflow_the_stack() {
        let chain = (1..=200_000).map(|next| vec![next]).chain([vec![]]);
        assert_eq!(sorted(chain.collect()).unwrap().len(), 200_001);
    }
}

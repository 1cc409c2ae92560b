//! Turns Switch and Merge into `If` and `Case` nodes.
//!
//! A node is guarded if it runs only when a Switch chooses it. Merges whose guarded inputs share
//! work become one node. What fits no such pattern stays, and lowering resolves it if its
//! predicate is constant.

use std::collections::BTreeMap;

use litesmith_lower::source::{Attribute, Draft, Node, Operand};
use rustc_hash::FxHashMap;

use super::{Boundary, Raiser, Role, forward, outline, role};
use crate::Flaw;

/// The outermost choice that decides whether a value exists.
#[derive(Clone, Copy)]
struct Guard {
    /// One of the Switch nodes that make the choice.
    switch: usize,
    arm: usize,
    /// How many choices are open, this one included.
    depth: usize,
}

/// The guard under which each node runs.
struct Guards<'a> {
    nodes: &'a [Node],
    guards: Vec<Option<Guard>>,
}

impl<'a> Guards<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        let guards = Vec::with_capacity(nodes.len());
        let mut known = Self { nodes, guards };
        for node in nodes {
            let after = node.after.iter().map(|&other| known.guards[other]);
            let guards = node
                .inputs
                .iter()
                .map(|&input| known.of(input))
                .chain(after);
            let mut guard = guards.flatten().max_by_key(|guard| guard.depth);
            if role(node) == Role::Merge {
                guard = guard.map(|guard| Guard {
                    depth: guard.depth - 1,
                    ..guard
                });
            }
            known.guards.push(guard.filter(|guard| guard.depth > 0));
        }
        known
    }

    fn of(&self, operand: Operand) -> Option<Guard> {
        let Operand::Result { node, index } = operand else {
            return None;
        };
        match (role(&self.nodes[node]), self.guards[node]) {
            (Role::Switch, Some(guard)) => Some(Guard {
                depth: guard.depth + 1,
                ..guard
            }),
            (Role::Switch, None) => Some(Guard {
                switch: node,
                arm: index,
                depth: 1,
            }),
            (_, guard) => guard,
        }
    }

    /// The value that makes the choice, seen through copies.
    fn predicate(&self, guard: Guard) -> Operand {
        let mut predicate = self.nodes[guard.switch].inputs[1];
        while let Some(node) = predicate.node().map(|node| &self.nodes[node])
            && let ("Identity", [input]) = (node.operator.as_str(), &node.inputs[..])
        {
            predicate = *input;
        }
        predicate
    }

    /// The outermost Merges, grouped so that no work would be done twice.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut parents: Vec<usize> = (0..self.nodes.len()).collect();
        let mut cheap = vec![true; self.nodes.len()];
        let mut merges = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            if self.guards[index].is_some() {
                cheap[index] = matches!(node.operator.as_str(), "Identity" | "Const" | "NoOp");
            } else if role(node) == Role::Merge {
                merges.push(index);
            } else {
                continue;
            }
            for other in node.predecessors() {
                if self.guards[other].is_some() && !cheap[other] {
                    let other = representative(&mut parents, other);
                    parents[other] = index;
                    cheap[index] = false;
                }
            }
        }
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        for merge in merges {
            groups
                .entry(representative(&mut parents, merge))
                .or_default()
                .push(merge);
        }
        groups.into_values().collect()
    }
}

fn representative(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

#[derive(Clone, Default)]
struct Arm {
    results: Vec<Operand>,
    effects: Vec<usize>,
}

/// A group of Merges that close the same choice.
struct Choice<'a> {
    guards: &'a Guards<'a>,
    switch: usize,
    /// The predicate, and then what the arms take from outside.
    inputs: Vec<Operand>,
    parameters: FxHashMap<Operand, usize>,
    after: Vec<usize>,
}

impl<'a> Choice<'a> {
    fn recognize(guards: &'a Guards, merges: &[usize]) -> Option<(Self, Vec<Arm>)> {
        let inputs = &guards.nodes[merges[0]].inputs;
        let first = guards.of(inputs[0])?;
        let switch = &guards.nodes[first.switch];
        let count = match switch.attribute("num_outs") {
            Some(&Attribute::Int(count)) => count as usize,
            _ => 2,
        };
        let mut arms = vec![Arm::default(); inputs.len()];
        let predicate = guards.predicate(first);
        let same = |guard: &Guard| guard.depth == 1 && guards.predicate(*guard) == predicate;
        for (done, &merge) in merges.iter().enumerate() {
            for &input in &guards.nodes[merge].inputs {
                arms.get_mut(guards.of(input).filter(same)?.arm)?
                    .results
                    .push(input);
            }
            for &effect in &guards.nodes[merge].after {
                if let Some(guard) = guards.guards[effect] {
                    arms.get_mut(Some(guard).filter(same)?.arm)?
                        .effects
                        .push(effect);
                }
            }
            if arms.len() != count || arms.iter().any(|arm| arm.results.len() != done + 1) {
                return None;
            }
        }
        let choice = Self {
            guards,
            switch: first.switch,
            inputs: vec![switch.inputs[1]],
            parameters: FxHashMap::default(),
            after: Vec::new(),
        };
        Some((choice, arms))
    }

    fn into_node(mut self, arms: &[Arm], draft: &Draft, raiser: &mut Raiser) -> Result<Node, Flaw> {
        let cut = |arm: &Arm| outline(draft, &arm.results, &arm.effects, &mut self);
        let mut functions = Vec::new();
        for mut function in arms.iter().map(cut).collect::<Vec<_>>() {
            function.parameters = self.parameters.len();
            functions.push(raiser.add(function)?);
        }
        let switch = &draft.nodes[self.switch];
        let (operator, attributes) = if switch.operator == "_SwitchN" {
            (
                "Case",
                vec![("branches".into(), Attribute::List(functions))],
            )
        } else {
            let keys = ["else_branch".into(), "then_branch".into()];
            ("If", keys.into_iter().zip(functions).collect())
        };
        Ok(Node {
            name: switch.name.clone(),
            operator: operator.into(),
            inputs: self.inputs,
            after: self.after,
            attributes,
            ..Node::default()
        })
    }
}

impl Boundary for Choice<'_> {
    fn parameter(&mut self, mut operand: Operand) -> Option<usize> {
        if let Some(index) = operand.node() {
            let node = &self.guards.nodes[index];
            if self.guards.guards[index].is_some() {
                return None;
            } else if role(node) == Role::Switch {
                operand = node.inputs[0];
                self.after.extend(&node.after);
            }
        }
        Some(*self.parameters.entry(operand).or_insert_with(|| {
            self.inputs.push(operand);
            self.inputs.len() - 2
        }))
    }

    fn is_outside(&mut self, node: usize) -> bool {
        let outside = self.guards.guards[node].is_none();
        self.after.extend(outside.then_some(node));
        outside
    }
}

/// Raises the outermost choices of a function whose nodes are in order.
pub(super) fn raise(draft: &mut Draft, raiser: &mut Raiser) -> Result<(), Flaw> {
    let guards = Guards::new(&draft.nodes);
    let mut raised = Vec::new();
    for merges in guards.groups() {
        if let Some((choice, arms)) = Choice::recognize(&guards, &merges) {
            raised.push((choice.into_node(&arms, draft, raiser)?, merges));
        }
    }
    let guards = guards.guards;
    for (choice, merges) in raised {
        let node = draft.nodes.len();
        draft.nodes.push(choice);
        for (index, merge) in merges.into_iter().enumerate() {
            forward(&mut draft.nodes[merge], Operand::Result { node, index });
            draft.nodes[merge]
                .after
                .retain(|&other| guards[other].is_none());
        }
    }
    Ok(())
}

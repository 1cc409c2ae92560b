//! Turns frames into `While` nodes.
//!
//! A loop's variable flows through Enter, Merge and a Switch on the LoopCond, then either leaves by
//! an Exit or passes through the body and a NextIteration back to the Merge.

use std::collections::BTreeMap;

use litesmith_lower::source::{Draft, FromAttribute, Node, Operand};
use rustc_hash::FxHashMap;

use super::{Boundary, Raiser, Role, forward, outline, role};
use crate::Flaw;

pub(super) fn raise(draft: &mut Draft, raiser: &mut Raiser) -> Result<(), Flaw> {
    for (name, members) in outermost_frames(draft) {
        let frame = Frame::recognize(draft, &members);
        let malformed = || Flaw::Invalid(format!("the loop {name:?} is cut open or malformed"));
        frame.ok_or_else(malformed)?.replace(name, draft, raiser)?;
    }
    Ok(())
}

/// The nodes directly in each outermost frame, with those that enter and leave it.
fn outermost_frames(draft: &Draft) -> BTreeMap<String, Vec<usize>> {
    let mut successors = vec![Vec::new(); draft.nodes.len()];
    let mut pending = Vec::new();
    for (index, node) in draft.nodes.iter().enumerate() {
        node.predecessors()
            .for_each(|other| successors[other].push(index));
        if node.predecessors().next().is_none() {
            pending.push((index, 0_usize, String::new()));
        }
    }
    let mut seen = vec![false; draft.nodes.len()];
    let mut frames = BTreeMap::<String, Vec<usize>>::new();
    while let Some((index, before, mut frame)) = pending.pop() {
        if std::mem::replace(&mut seen[index], true) {
            continue;
        }
        let node = &draft.nodes[index];
        let after = match role(node) {
            Role::Enter => before + 1,
            Role::Exit => before.saturating_sub(1),
            _ => before,
        };
        if before == 0 {
            let name = node
                .attribute("frame_name")
                .and_then(String::from_attribute);
            frame = name.unwrap_or_default();
        }
        if before.max(after) == 1 {
            frames.entry(frame.clone()).or_default().push(index);
        }
        pending.extend(
            successors[index]
                .iter()
                .map(|&next| (next, after, frame.clone())),
        );
    }
    frames
        .values_mut()
        .for_each(|members| members.sort_unstable());
    frames
}

#[derive(Default)]
struct Frame {
    /// The Enter of each variable, and then of each value that stays the same.
    entries: Vec<usize>,
    /// The NextIteration of each variable.
    updates: Vec<usize>,
    condition: usize,
    /// Each Exit, with its variable.
    exits: Vec<(usize, usize)>,
    /// The variable or unchanging value that each Enter, Merge and Switch carries.
    carried: FxHashMap<usize, usize>,
}

impl Frame {
    fn recognize(draft: &Draft, members: &[usize]) -> Option<Self> {
        let is = |node: usize, wanted| role(&draft.nodes[node]) == wanted;
        let all = |wanted| {
            members
                .iter()
                .copied()
                .filter(move |&node| is(node, wanted))
        };
        let producers = |node: usize| draft.nodes[node].inputs.iter().filter_map(|x| x.node());
        let input = |node, wanted| producers(node).find(|&producer| is(producer, wanted));

        let mut frame = Self {
            condition: all(Role::LoopCond).next()?,
            ..Self::default()
        };
        for merge in all(Role::Merge) {
            if let Some(update) = input(merge, Role::NextIteration) {
                let entry = input(merge, Role::Enter)?;
                frame
                    .carried
                    .extend([(merge, frame.entries.len()), (entry, frame.entries.len())]);
                frame.entries.push(entry);
                frame.updates.push(update);
            }
        }
        for entry in all(Role::Enter) {
            frame.carried.entry(entry).or_insert_with(|| {
                frame.entries.push(entry);
                frame.entries.len() - 1
            });
        }
        for switch in all(Role::Switch).filter(|&node| input(node, Role::LoopCond).is_some()) {
            let variable = *frame.carried.get(&producers(switch).next()?)?;
            frame.carried.insert(switch, variable);
        }
        for exit in all(Role::Exit) {
            let variable = *frame.carried.get(&input(exit, Role::Switch)?)?;
            frame.exits.push((exit, variable));
        }
        Some(frame)
    }

    fn replace(mut self, name: String, draft: &mut Draft, raiser: &mut Raiser) -> Result<(), Flaw> {
        for &node in self
            .entries
            .iter()
            .chain(&self.updates)
            .chain([&self.condition])
        {
            let input = draft.nodes[node].inputs[0];
            forward(&mut draft.nodes[node], input);
        }
        let inputs: Vec<_> = self.entries.iter().copied().map(Operand::first).collect();
        let mut updates = inputs.clone();
        for (update, &node) in updates.iter_mut().zip(&self.updates) {
            *update = Operand::first(node);
        }
        let mut attributes = Vec::new();
        for (key, results) in [
            ("cond", vec![Operand::first(self.condition)]),
            ("body", updates),
        ] {
            let mut function = outline(draft, &results, &[], &mut self);
            function.parameters = inputs.len();
            attributes.push((key.into(), raiser.add(function)?));
        }
        let node = draft.nodes.len();
        draft.nodes.push(Node {
            name,
            operator: "While".into(),
            inputs,
            attributes,
            ..Node::default()
        });
        for (exit, index) in self.exits {
            forward(&mut draft.nodes[exit], Operand::Result { node, index });
        }
        Ok(())
    }
}

impl Boundary for Frame {
    fn parameter(&mut self, operand: Operand) -> Option<usize> {
        self.carried.get(&operand.node()?).copied()
    }

    fn is_outside(&mut self, node: usize) -> bool {
        self.carried.contains_key(&node)
    }
}

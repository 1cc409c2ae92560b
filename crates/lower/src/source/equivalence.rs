//! Finds entries that are one computation under several names, as Keras exports them.

use rustc_hash::FxHashSet;

use super::{Attribute, Entry, Node, Program};

impl Program {
    /// Whether two entries take, compute and give the same.
    pub(crate) fn are_equivalent(&self, ours: &Entry, theirs: &Entry) -> bool {
        if ours.inputs != theirs.inputs || ours.outputs != theirs.outputs {
            return false;
        }
        let mut pending = vec![(ours.function, theirs.function)];
        let mut seen = FxHashSet::default();
        while let Some(pair @ (ours, theirs)) = pending.pop() {
            if ours == theirs || !seen.insert(pair) {
                continue;
            }
            let (ours, theirs) = (&self.functions[ours.0], &self.functions[theirs.0]);
            let ends =
                [ours, theirs].map(|f| (f.parameters, f.nodes.len(), &f.results, &f.effects));
            if ends[0] != ends[1] {
                return false;
            }
            for (ours, theirs) in ours.nodes.iter().zip(&theirs.nodes) {
                if !match_but_for_functions(ours, theirs) {
                    return false;
                }
                pending.extend(ours.functions().zip(theirs.functions()));
            }
        }
        true
    }
}

fn match_but_for_functions(ours: &Node, theirs: &Node) -> bool {
    let [a, b] = [ours, theirs].map(|node| {
        // A node without inputs may be a resource that is known by its name.
        let name = node.inputs.is_empty().then_some(&node.name);
        let operator = (&node.domain, &node.operator, node.version);
        (
            name,
            operator,
            &node.inputs,
            &node.after,
            node.attributes.len(),
        )
    });
    let matches =
        |(ours, theirs): (&(String, Attribute), &(String, Attribute))| match (ours, theirs) {
            ((a, Attribute::Function(_)), (b, Attribute::Function(_))) => a == b,
            _ => ours == theirs,
        };
    a == b && ours.attributes.iter().zip(&theirs.attributes).all(matches)
}

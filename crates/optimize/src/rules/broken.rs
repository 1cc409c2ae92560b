//! A rule that is wrong on purpose. It is in no pass, and only a test can switch it on.

use litesmith_ir::Node;
use litesmith_ir::ops::Relu;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULE: Rule = Rule {
    name: "broken-on-purpose",
    rewrite: drop_relu,
    #[cfg(test)]
    matches: &[],
    #[cfg(test)]
    leaves: &[],
};

/// `relu(x)` is not `x`.
fn drop_relu(graph: Matcher<'_>, node: Node) -> Option<Patch> {
    graph.0.get::<Relu>(node)?;
    Patch::forward(graph.operands(node)[0])
}

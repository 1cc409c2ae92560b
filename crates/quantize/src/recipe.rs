//! Which precision each operator is to have.

use litesmith_ir::{Graph, Node};

use crate::Choice;

/// Which precision each operator is to have.
#[derive(Debug, Clone, Default)]
pub struct Recipe {
    everywhere: Choice,
}

impl Recipe {
    /// The same choice for every operator.
    pub fn uniform(everywhere: Choice) -> Self {
        Self { everywhere }
    }

    /// What an operator is to have.
    pub fn choice(&self, _: &Graph, _: Node) -> Choice {
        self.everywhere
    }
}

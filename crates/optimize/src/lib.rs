//! Turns a graph of any operators into a small, fast one that LiteRT's kernels accept.
//!
//! Internal to litesmith: any release may change this crate.

#[macro_use]
mod rule;

mod legalize;
mod matcher;
mod passes;
mod pipeline;
mod rewrite;
mod rules;
mod sharing;
pub mod target;

use litesmith_ir::{Located, Location};

pub use passes::channels_last;
pub use pipeline::{compile, finish, pass_names, prepare, rule_names, run_pass};
pub use sharing::Sharing;

/// How to run the passes.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The names of rules to leave out.
    pub disabled: Vec<String>,
    /// Applies no rule after this many rewrites. Bisecting on it finds the one that is wrong.
    pub most_rewrites: Option<usize>,
    /// Makes [`prepare`] leave `FakeQuant` whole, for a quantizer to read.
    pub keep_trained_ranges: bool,
    /// Adds a rule that is wrong, so that tests can prove that the self-check bites.
    pub has_broken_rule: bool,
    /// What will run the file.
    pub target: target::Target,
}

/// One application of a rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rewrite {
    /// The rule's name.
    pub rule: &'static str,
    /// The place of the operator that it matched.
    pub location: Location,
}

/// Why a model could not be compiled.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A rule to leave out does not exist.
    #[error("there is no rule named {0:?}")]
    UnknownRule(String),
    /// The model as it was read is not well formed.
    #[error(transparent)]
    Invalid(Located),
    /// A pass left a graph that is not well formed, which is a fault of ours.
    #[error("the pass {pass:?} broke the graph: {fault}")]
    Broken {
        /// The name of the pass.
        pass: &'static str,
        /// What is wrong with the graph.
        fault: Located,
    },
}

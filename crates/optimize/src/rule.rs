//! The form of a rewrite rule.

#[cfg(test)]
pub(crate) mod example;
#[cfg(test)]
mod random;

use litesmith_ir::{Builder, Node, Result, Value};

use crate::matcher::Matcher;

/// Leaves a rule, with no match, unless a guard holds.
macro_rules! require {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return None;
        }
    };
}

/// A rewrite that keeps a graph's meaning.
///
/// One test runs every example before and after its rule, and compares the numbers.
pub(crate) struct Rule {
    /// What `--disable` calls it.
    pub name: &'static str,
    /// Looks at an operator, and says what to put in its place. It cannot edit the graph.
    pub rewrite: fn(Matcher<'_>, Node) -> Option<Patch>,
    /// Graphs that it must rewrite.
    #[cfg(test)]
    pub matches: &'static [example::Sketch],
    /// Graphs that look alike, but that it must leave alone.
    #[cfg(test)]
    pub leaves: &'static [example::Sketch],
}

type Build = Box<dyn FnOnce(&Builder<'_>) -> Result<Vec<Value>>>;

/// New operators, and the values that they replace. If building fails, the graph stays as it was.
pub(crate) struct Patch {
    pub build: Build,
    /// What to replace, and the value just after which to build. Otherwise the patch replaces the
    /// results of the matched operator, and is built just before it.
    pub siblings: Option<(Vec<Value>, Value)>,
    /// What the user must be told, such as a loss of precision.
    pub notice: Option<String>,
}

impl Patch {
    /// Replaces the matched operator's one result.
    pub fn new(build: impl FnOnce(&Builder<'_>) -> Result<Value> + 'static) -> Option<Self> {
        Self::multi(|b| Ok(vec![build(b)?]))
    }

    /// Replaces the matched operator's one result with a value that exists.
    pub fn forward(value: Value) -> Option<Self> {
        Self::new(move |_| Ok(value))
    }

    /// Replaces all of the matched operator's results.
    pub fn multi(build: impl FnOnce(&Builder<'_>) -> Result<Vec<Value>> + 'static) -> Option<Self> {
        Some(Self {
            build: Box::new(build),
            siblings: None,
            notice: None,
        })
    }

    /// Replaces the results of several users of `shared`, with operators built just after it.
    pub fn siblings(
        results: Vec<Value>,
        shared: Value,
        build: impl FnOnce(&Builder<'_>) -> Result<Vec<Value>> + 'static,
    ) -> Option<Self> {
        let siblings = Some((results, shared));
        Self::multi(build).map(|patch| Self { siblings, ..patch })
    }
}

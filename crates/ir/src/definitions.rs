//! How readers ask for the operators that the user has defined.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use litesmith_tensor::Constant;

use crate::{Builder, Result, Value};

/// One use of an operator in a source model, whatever its format.
pub struct Foreign<'a> {
    /// The operator set; empty for the format's own.
    pub domain: &'a str,
    /// The operator's name.
    pub operator: &'a str,
    /// What it takes.
    pub operands: &'a [Value],
    /// Its attributes by name, each as a tensor if it can be one.
    pub attributes: Vec<(String, Option<Constant>)>,
}

/// Operators that are defined by known ones.
pub trait Definitions: Debug + Send + Sync + RefUnwindSafe {
    /// Whether there is a definition for this operator.
    fn has(&self, domain: &str, operator: &str) -> bool;

    /// Builds the definition, and gives its results.
    fn build(&self, builder: &Builder, call: &Foreign) -> Result<Vec<Value>>;
}

/// The user's definitions, if there are any.
#[derive(Debug, Clone, Default)]
pub struct Defined(pub Option<Arc<dyn Definitions>>);

impl PartialEq for Defined {
    fn eq(&self, other: &Self) -> bool {
        let address = |defined: &Self| defined.0.as_ref().map(|all| Arc::as_ptr(all).addr());
        address(self) == address(other)
    }
}

impl Eq for Defined {}

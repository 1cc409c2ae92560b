//! Places in a source model.

use std::fmt;
use std::sync::Arc;

/// Where in the source model an operator came from. Cloning shares it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location(Option<Arc<Place>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Place {
    name: Arc<str>,
    function: Option<Arc<str>>,
}

impl Location {
    /// A node or layer, and the function that holds it, if any.
    pub fn new(name: impl Into<Arc<str>>, function: Option<Arc<str>>) -> Self {
        let name = name.into();
        Self(Some(Arc::new(Place { name, function })))
    }

    /// The name of the node or layer; empty where the place is unknown.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("", |place| &place.name)
    }

    /// The function that holds the node.
    pub fn function(&self) -> Option<&str> {
        self.0.as_ref()?.function.as_deref()
    }
}

/// Names are quoted and escaped, so that they stay text on a terminal.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self.function()) {
            ("", None) => f.write_str("an unnamed node"),
            (name, None) => write!(f, "{name:?}"),
            (name, Some(function)) => write!(f, "{name:?} of function {function:?}"),
        }
    }
}

//! Makes the exceptions that `python/litesmith/_errors.py` defines.

use litesmith_cli::Refusal;
use pyo3::prelude::*;
use serde_json::{Value, json};

pub fn raised(py: Python<'_>, refusal: impl Into<Refusal>) -> PyErr {
    match refusal.into() {
        Refusal::Failed(error) => described(py, json!(error)),
        usage => described(
            py,
            json!({"kind": "options", "message": usage.into_message()}),
        ),
    }
}

/// The exception for an error in the form of the command's JSON.
pub fn described(py: Python<'_>, error: Value) -> PyErr {
    let module = py.import("litesmith._errors");
    let made = module.and_then(|module| module.call_method1("from_json", (error.to_string(),)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

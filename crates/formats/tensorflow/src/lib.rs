//! Reads TensorFlow's SavedModels and frozen graphs, and lowers their operators.
//!
//! Internal to litesmith: any release may change this crate.

mod checkpoint;
mod definitions;
mod directory;
mod error;
mod graph;
mod graph_def;
mod import;
mod interface;
mod lower;
mod proto;
mod raise;
mod saved_model;
mod sniff;
mod tensor;

pub use definitions::result_attributes;
pub use directory::Directory;
pub use error::{Error, Flaw};
pub use graph_def::{Survey, read_graph_def, survey_graph_def};
pub use litesmith_lower::source::{Input, PartialShape};
pub use lower::{flexbuffer, operators, table};
pub use proto::{GRAPH_DEF, SAVED_MODEL};
pub use raise::raise;
pub use saved_model::read_saved_model;
pub use saved_model::survey::{DeclaredSignature, SavedModelSurvey, survey_saved_model};
pub use sniff::{is_graph_def, is_saved_model, is_text, saved_model_file};
pub use tensor::named_dtype;

//! TensorFlow's protocol buffers, in binary and in text.
//!
//! Text is turned into the binary form, so that one decoder serves both.

mod messages;
mod scanner;
mod text;

pub(crate) use messages::*;
pub(crate) use text::{first_field, to_binary};

use litesmith_tensor::Bytes;
use litesmith_wire::{Described, Kind};

use crate::Flaw;

/// The message in a `saved_model.pb`.
pub const SAVED_MODEL: Kind = SavedModel::KIND;

/// The message in a frozen graph.
pub const GRAPH_DEF: Kind = GraphDef::KIND;

/// Decodes a message whose `Bytes` fields are views of `bytes`.
pub(crate) fn decode<M: prost::Message + Default>(bytes: &Bytes) -> Result<M, Flaw> {
    M::decode(bytes.clone()).map_err(|error| {
        let error = error.to_string();
        if error.ends_with("buffer underflow") {
            Flaw::Truncated
        } else {
            Flaw::Invalid(error)
        }
    })
}

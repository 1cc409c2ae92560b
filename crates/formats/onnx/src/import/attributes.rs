//! Reads a node's attributes.

use litesmith_lower::source::Attribute;
use litesmith_tensor::Constant;

use crate::error::{Error, Result};
use crate::external::Files;
use crate::proto;

/// A node's attributes by name. One that refers to an attribute of the enclosing function takes
/// its value from `arguments`, and is left out if it is not among them.
pub(super) fn resolved<'a>(
    node: &'a proto::Node,
    arguments: &[(&'a str, &'a proto::Attribute)],
) -> Vec<(&'a str, &'a proto::Attribute)> {
    let resolve = |own: &'a proto::Attribute| {
        let value = match &*own.reference {
            "" => own,
            wanted => arguments.iter().find(|(name, _)| *name == wanted)?.1,
        };
        Some((&*own.name, value))
    };
    node.attributes.iter().filter_map(resolve).collect()
}

/// A tensor that litesmith cannot represent matters only if it is needed.
pub(super) fn tensor(read: Result<Constant>) -> Result<Attribute> {
    match read {
        Err(Error::Unsupported(reason)) => Ok(Attribute::Unreadable(reason)),
        other => other.map(Attribute::Tensor),
    }
}

/// An attribute that is not a graph. Old files do not state its kind, and new ones may leave out
/// a value of zero.
pub(super) fn plain(value: &proto::Attribute, files: &Files) -> Result<Attribute> {
    const FLOAT: i32 = 1;
    const INT: i32 = 2;
    const TEXT: i32 = 3;
    const LISTS: [i32; 4] = [0, 6, 7, 8];
    if let Some(dense) = &value.tensor {
        return tensor(crate::tensor::dense(dense, files));
    }
    if let Some(sparse) = &value.sparse {
        return tensor(crate::tensor::sparse(sparse, files));
    }
    Ok(match (value.kind, value.float, value.int, &value.text) {
        (FLOAT, ..) | (0, Some(_), ..) => Attribute::Float(value.float.unwrap_or(0.0)),
        (INT, ..) | (0, _, Some(_), _) => Attribute::Int(value.int.unwrap_or(0)),
        (TEXT, ..) | (0, .., Some(_)) => Attribute::Text(value.text.clone().unwrap_or_default()),
        (kind, ..) if LISTS.contains(&kind) => {
            let floats = value.floats.iter().copied().map(Attribute::Float);
            let ints = value.ints.iter().copied().map(Attribute::Int);
            let texts = value.texts.iter().cloned().map(Attribute::Text);
            Attribute::List(floats.chain(ints).chain(texts).collect())
        }
        (kind, ..) => Attribute::Unreadable(format!("its kind, number {kind}, is not supported")),
    })
}

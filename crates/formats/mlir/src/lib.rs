//! Reads MLIR models, and the user's definitions of operators.
//!
//! A function of core operators alone is built [exactly as it is written](direct), so that what the
//! printer writes reads back to the same model. Any other is [lowered](mixed) as a source program.
//!
//! Internal to litesmith: any release may change this crate.

mod definitions;
mod direct;
mod executor;
mod interface;
mod mixed;
mod operators;

use std::collections::BTreeMap;

use litesmith_ir::{Folder, Model, Selection};
use litesmith_lower::source::Input;
pub use litesmith_syntax::{is_bytecode, is_text};
use litesmith_tensor::Storage;

pub use crate::definitions::{Library, define_customs};
use crate::interface::Interface;

/// Why MLIR could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not well formed.
    #[error(transparent)]
    Syntax(#[from] litesmith_syntax::Error),
    /// The model could not be lowered, or lacks what was asked of it.
    #[error(transparent)]
    Lower(#[from] litesmith_lower::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Reads the selected functions of a module, in text or in bytecode.
pub fn read(contents: &Storage, selection: &Selection, folder: Folder) -> Result<Model> {
    let mut module = litesmith_syntax::parse(contents)?;
    executor::flatten(&mut module)?;
    let interfaces = Interface::select(&module, selection)?;
    let mut model = match interfaces
        .iter()
        .all(|each| direct::can_build(each.function))
    {
        true => direct::build(&module, &interfaces, folder)?,
        false => mixed::lower(&module, &interfaces, selection, folder)?,
    };
    direct::add_attachments(&module, &mut model)?;
    Ok(model)
}

/// The StableHLO operators that can be converted, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    litesmith_stablehlo::operators()
}

/// What a module declares, whether or not it can be converted.
#[derive(Debug)]
pub struct Survey {
    /// The key, the inputs and the outputs of each function that callers can run.
    pub signatures: Vec<(String, Vec<Input>, Vec<Input>)>,
    /// How often each operator occurs.
    pub operators: BTreeMap<String, usize>,
}

/// Says what a module declares.
pub fn survey(contents: &Storage) -> Result<Survey> {
    let module = litesmith_syntax::parse(contents)?;
    let mut operators = BTreeMap::new();
    for operation in module
        .functions()
        .flat_map(|function| function.descendants())
    {
        *operators.entry(operation.name.clone()).or_default() += 1;
    }
    let interfaces = Interface::all(&module).into_iter().flatten();
    Ok(Survey {
        signatures: interfaces
            .map(|each| (each.name, each.inputs, each.outputs))
            .collect(),
        operators,
    })
}

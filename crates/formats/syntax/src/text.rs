//! Parses MLIR's text: the generic form of any dialect, and the custom forms of those we read.

mod attributes;
mod custom;
mod elements;
mod locations;
mod operations;
mod scanner;
#[cfg(test)]
mod tests;
mod types;

use rustc_hash::FxHashMap;

use crate::{Attribute, Module, Origin, Place, Result, Type, ValueId};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

struct Parser<'t> {
    text: &'t [u8],
    at: usize,
    /// The last offset whose place was asked for, from which the next is counted.
    counted: (usize, Place),
    depth: usize,
    module: Module,
    /// The values that each enclosing region of the function has named, outermost first.
    scopes: Vec<FxHashMap<&'t str, Vec<ValueId>>>,
    attribute_aliases: FxHashMap<&'t str, Attribute>,
    type_aliases: FxHashMap<&'t str, Type>,
    /// Where each location's alias is defined, which may be after its uses.
    location_offsets: FxHashMap<&'t str, usize>,
    origins: FxHashMap<&'t str, Origin>,
    /// Where the string of each resource starts, at the end of the file.
    resource_offsets: FxHashMap<String, usize>,
}

impl<'t> Parser<'t> {
    fn new(text: &'t [u8]) -> Self {
        Self {
            text: text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text),
            at: 0,
            counted: (0, Place { line: 1, column: 1 }),
            depth: 0,
            module: Module::default(),
            scopes: vec![FxHashMap::default()],
            attribute_aliases: FxHashMap::default(),
            type_aliases: FxHashMap::default(),
            location_offsets: FxHashMap::default(),
            origins: FxHashMap::default(),
            resource_offsets: FxHashMap::default(),
        }
    }
}

/// Whether text starts, after any comments, as MLIR's does.
pub fn is_text(bytes: &[u8]) -> bool {
    let mut parser = Parser::new(bytes);
    if parser.eat("#") || parser.eat("!") {
        return !parser.suffix().is_empty() && parser.eat("=");
    }
    let words = ["module", "builtin.module", "func.func", "func"];
    let names = ["\"builtin.module\"", "\"func.func\""];
    words.iter().any(|word| parser.keyword(word)) || names.iter().any(|name| parser.eat(name))
}

pub(crate) fn parse(text: &[u8]) -> Result<Module> {
    let mut parser = Parser::new(text);
    parser.find_later_definitions()?;
    while parser.peek().is_some() && !parser.sees("{-#") {
        if parser.eat("#") {
            let name = parser.suffix();
            parser.expect("=")?;
            let value = parser.attribute()?;
            parser.attribute_aliases.insert(name, value);
        } else if parser.eat("!") {
            let name = parser.suffix();
            parser.expect("=")?;
            let ty = parser.ty()?;
            parser.type_aliases.insert(name, ty);
        } else {
            let operation = parser.operation()?;
            parser.module.adopt(vec![operation]);
        }
    }
    Ok(parser.module)
}

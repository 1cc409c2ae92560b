//! Parses MLIR's bytecode, versions 0 to 6, where it holds versioned StableHLO.
//!
//! A file is a set of sections: tables of strings, names, attributes and types, and then the
//! operations, which refer to those by number.

mod cursor;
mod entries;
mod operations;
mod vhlo;

use litesmith_tensor::Storage;

use self::cursor::{Cursor, damaged};
use crate::{Attribute, Error, Module, Result, Type};

pub(crate) const MAGIC: &[u8] = b"ML\xefR";

/// The first version of the format with each of its features.
mod since {
    pub(super) const DIALECT_VERSIONS: usize = 1;
    pub(super) const NESTED_SECTIONS: usize = 2;
    pub(super) const USE_ORDERS: usize = 3;
    pub(super) const OPTIONAL_LOCATIONS: usize = 4;
    pub(super) const PROPERTIES: usize = 5;
}

const NEWEST: usize = 6;

/// An attribute or a type, which is decoded when it is first needed.
struct Entry<'b, T> {
    /// Empty for one that is stored as text.
    dialect: &'b str,
    bytes: Cursor<'b>,
    decoded: Option<T>,
}

struct Reader<'b> {
    file: &'b Storage,
    version: usize,
    depth: usize,
    strings: Vec<&'b [u8]>,
    /// The dialect and the operator.
    operators: Vec<(&'b str, &'b str)>,
    attributes: Vec<Entry<'b, Attribute>>,
    types: Vec<Entry<'b, Type>>,
    properties: Vec<Cursor<'b>>,
    module: Module,
}

pub(crate) fn parse(file: &Storage) -> Result<Module> {
    let mut cursor = Cursor::new(file);
    cursor.take(MAGIC.len())?;
    let version = cursor.size()?;
    if version > NEWEST {
        return Err(Error::new(format!(
            "the bytecode has version {version}, and litesmith reads up to {NEWEST}; give the module as text"
        )));
    }
    // The name of the producer.
    while cursor.byte()? != 0 {}
    let mut sections = [None; 9];
    while !cursor.is_empty() {
        let (number, contents) = cursor.section()?;
        *sections.get_mut(usize::from(number)).ok_or_else(damaged)? = Some(contents);
    }
    let [
        Some(strings),
        Some(dialects),
        Some(entries),
        Some(sizes),
        Some(operations),
        ..,
        properties,
    ] = sections
    else {
        return Err(damaged());
    };
    let mut reader = Reader {
        file,
        version,
        depth: 0,
        strings: strings_in(strings)?,
        operators: Vec::new(),
        attributes: Vec::new(),
        types: Vec::new(),
        properties: properties.map_or(Ok(Vec::new()), |mut all| all.list(Cursor::blob))?,
        module: Module::default(),
    };
    let dialects = reader.read_names(dialects)?;
    reader.find_entries(&dialects, sizes, entries)?;
    let top = reader.block(&mut { operations }, &mut Vec::new(), 0)?;
    reader.module.adopt(top.operations);
    Ok(reader.module)
}

/// The sizes come last string first, and count a final zero.
fn strings_in<'b>(mut section: Cursor<'b>) -> Result<Vec<&'b [u8]>> {
    let sizes = section.list(Cursor::size)?;
    let string = |size| {
        Ok(section
            .take(size)?
            .bytes()
            .split_last()
            .ok_or_else(damaged)?
            .1)
    };
    sizes.into_iter().rev().map(string).collect()
}

fn nth<T: Copy>(table: &[T], number: usize) -> Result<T> {
    table.get(number).copied().ok_or_else(damaged)
}

impl<'b> Reader<'b> {
    fn name(&self, number: usize) -> Result<&'b str> {
        str::from_utf8(nth(&self.strings, number)?).map_err(|_| damaged())
    }

    /// A number, which has a flag in its lowest bit from version `since` on.
    fn flagged(&self, cursor: &mut Cursor, since: usize) -> Result<(usize, bool)> {
        if self.version < since {
            Ok((cursor.size()?, false))
        } else {
            cursor.flagged()
        }
    }

    /// Reads the names of the operators, and gives those of the dialects.
    fn read_names(&mut self, mut section: Cursor<'b>) -> Result<Vec<&'b str>> {
        let dialects = section.list(|section| {
            let (name, has_version) = self.flagged(section, since::DIALECT_VERSIONS)?;
            if has_version {
                section.section()?;
            }
            self.name(name)
        })?;
        if let Some(other) = dialects
            .iter()
            .find(|name| ["stablehlo", "mhlo", "tf", "tfl", "func"].contains(name))
            && !dialects.contains(&"vhlo")
        {
            return Err(Error::new(format!(
                "the bytecode holds the dialect {other:?}, whose encoding has no fixed version; give the module as text, or as a portable StableHLO artifact"
            )));
        }
        if self.version >= since::OPTIONAL_LOCATIONS {
            section.size()?;
        }
        while !section.is_empty() {
            let dialect = nth(&dialects, section.size()?)?;
            let names =
                section.list(|section| self.name(self.flagged(section, since::PROPERTIES)?.0))?;
            self.operators
                .extend(names.into_iter().map(|name| (dialect, name)));
        }
        Ok(dialects)
    }

    fn find_entries(
        &mut self,
        dialects: &[&'b str],
        mut sizes: Cursor<'b>,
        mut contents: Cursor<'b>,
    ) -> Result<()> {
        let (attributes, _types) = (sizes.size()?, sizes.size()?);
        while !sizes.is_empty() {
            let dialect = nth(dialects, sizes.size()?)?;
            for (size, is_encoded) in sizes.list(Cursor::flagged)? {
                let (dialect, bytes) =
                    (if is_encoded { dialect } else { "" }, contents.take(size)?);
                match self.attributes.len() < attributes {
                    true => self.attributes.push(Entry {
                        dialect,
                        bytes,
                        decoded: None,
                    }),
                    false => self.types.push(Entry {
                        dialect,
                        bytes,
                        decoded: None,
                    }),
                }
            }
        }
        Ok(())
    }

    /// Reads something that may hold more of its kind, or in a damaged file itself.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let most = litesmith_tensor::limits::NESTING;
        if self.depth >= most {
            return Err(Error::new(format!(
                "the bytecode nests more than {most} deep"
            )));
        }
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }
}

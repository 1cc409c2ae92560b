//! Reads operations and regions, under the names that StableHLO's text gives them.

use super::cursor::{Cursor, damaged};
use super::{Reader, nth, since, vhlo};
use crate::{Attribute, Error, Operation, Region, Result, Type, ValueId};

/// The bits that say which parts an operation has.
mod has {
    pub(super) const ATTRIBUTES: u8 = 1;
    pub(super) const RESULTS: u8 = 2;
    pub(super) const OPERANDS: u8 = 4;
    pub(super) const SUCCESSORS: u8 = 8;
    pub(super) const REGIONS: u8 = 16;
    pub(super) const USE_ORDERS: u8 = 32;
    pub(super) const PROPERTIES: u8 = 64;
}

/// For each open region of a function, the number of its first value and those defined so far.
/// A region's numbers follow all of those of the region around it.
type Scopes = Vec<(usize, Vec<ValueId>)>;

impl<'b> Reader<'b> {
    fn region(
        &mut self,
        cursor: &mut Cursor<'b>,
        scopes: &mut Scopes,
        first: usize,
    ) -> Result<Region> {
        match cursor.size()? {
            0 => Ok(Region::default()),
            1 => {
                let end = first.checked_add(cursor.size()?).ok_or_else(damaged)?;
                scopes.push((first, Vec::new()));
                let region = self.nested(|reader| reader.block(cursor, scopes, end));
                scopes.pop();
                region
            }
            _ => Err(Error::new("a region may have only one block")),
        }
    }

    /// `end` is the first number that is free for the values of inner regions.
    pub(super) fn block(
        &mut self,
        cursor: &mut Cursor<'b>,
        scopes: &mut Scopes,
        end: usize,
    ) -> Result<Region> {
        let ((count, has_parameters), mut region) = (cursor.flagged()?, Region::default());
        if has_parameters {
            region.parameters = cursor.list(|cursor| {
                let (ty, has_location) = self.flagged(cursor, since::OPTIONAL_LOCATIONS)?;
                if has_location || self.version < since::OPTIONAL_LOCATIONS {
                    cursor.size()?;
                }
                let ty = self.numbered_type(ty)?;
                Ok(self.define(ty, scopes))
            })?;
            if self.version >= since::USE_ORDERS && cursor.byte()? != 0 {
                skip_use_orders(cursor, region.parameters.len())?;
            }
        }
        for _ in 0..count {
            region.operations.push(self.operation(cursor, scopes, end)?);
        }
        Ok(region)
    }

    fn define(&mut self, ty: Type, scopes: &mut Scopes) -> ValueId {
        let value = self.module.add_value(ty);
        if let Some((_, values)) = scopes.last_mut() {
            values.push(value);
        }
        value
    }

    fn operation(
        &mut self,
        cursor: &mut Cursor<'b>,
        scopes: &mut Scopes,
        end: usize,
    ) -> Result<Operation> {
        let ((dialect, operator), parts) = (nth(&self.operators, cursor.size()?)?, cursor.byte()?);
        let mut operation = Operation {
            name: vhlo::plain_name(dialect, operator),
            ..Operation::default()
        };
        // A location says nothing about the computation, so one that is too deep is unknown.
        let location = self.attribute(&mut { *cursor }).ok();
        operation.origin.name = location
            .as_ref()
            .and_then(Attribute::text)
            .unwrap_or_default()
            .into();
        cursor.size()?;
        if parts & has::ATTRIBUTES != 0
            && let Attribute::Dictionary(entries) = self.attribute(cursor)?
        {
            operation.attributes = entries.to_vec();
        }
        if parts & has::PROPERTIES != 0 {
            let properties = nth(&self.properties, cursor.size()?)?;
            if dialect == "vhlo" {
                self.read_properties(operator, properties, &mut operation)?;
            }
        }
        for (name, value) in &mut operation.attributes {
            let symbol = |name: &Attribute| Some(Attribute::Symbol(name.text()?.into()));
            let named = match &**name {
                "callee" | "decomposition" => symbol(value),
                "called_computations" => value.each(symbol).map(|all| Attribute::List(all.into())),
                _ => None,
            };
            if let Some(named) = named {
                *value = named;
            }
        }
        let mut types = Vec::new();
        if parts & has::RESULTS != 0 {
            types = cursor.list(|cursor| self.ty(cursor))?;
        }
        if parts & has::OPERANDS != 0 {
            operation.operands = cursor.list(|cursor| {
                let number = cursor.size()?;
                let (first, values) = scopes
                    .iter()
                    .rfind(|(first, _)| *first <= number)
                    .ok_or_else(damaged)?;
                nth(values, number - first)
            })?;
        }
        if parts & has::SUCCESSORS != 0 {
            cursor.list(Cursor::size)?;
        }
        if parts & has::USE_ORDERS != 0 {
            skip_use_orders(cursor, types.len())?;
        }
        if parts & has::REGIONS != 0 {
            let (count, is_isolated) = cursor.flagged()?;
            let mut section = (is_isolated && self.version >= since::NESTED_SECTIONS)
                .then(|| cursor.section())
                .transpose()?;
            let cursor = section.as_mut().map_or(cursor, |(_, contents)| contents);
            for _ in 0..count {
                operation.regions.push(match is_isolated {
                    true => self.region(cursor, &mut Vec::new(), 0)?,
                    false => self.region(cursor, scopes, end)?,
                });
            }
        }
        operation.results = types
            .into_iter()
            .map(|ty| self.define(ty, scopes))
            .collect();
        Ok(operation)
    }

    fn read_properties(
        &mut self,
        operator: &str,
        mut properties: Cursor,
        operation: &mut Operation,
    ) -> Result<()> {
        let Some(names) = vhlo::properties(operator) else {
            // No lowering takes this attribute, so the operation is refused if it is needed.
            operation.set(&format!("properties of {operator}"), Attribute::Bool(true));
            return Ok(());
        };
        for name in names.split(' ') {
            operation.set(name, self.attribute(&mut properties)?);
        }
        if properties.is_empty() {
            Ok(())
        } else {
            Err(damaged())
        }
    }
}

fn skip_use_orders(cursor: &mut Cursor, values: usize) -> Result<()> {
    for _ in 0..if values > 1 { cursor.size()? } else { 1 } {
        if values > 1 {
            cursor.size()?;
        }
        for _ in 0..cursor.flagged()?.0 {
            cursor.size()?;
        }
    }
    Ok(())
}

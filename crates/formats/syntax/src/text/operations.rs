//! Operations in the generic form, regions, functions, and the names of values.

use litesmith_tensor::limits;

use super::Parser;
use crate::{Attribute, Operation, Region, Result, Type, ValueId};

/// A value's name, and the offset at which it stands.
pub(super) type Name<'t> = (&'t str, usize);

/// A region's parameter that has been declared, and is not in scope yet.
pub(super) type Parameter<'t> = (Name<'t>, ValueId);

impl<'t> Parser<'t> {
    pub(super) fn operation(&mut self) -> Result<Operation> {
        let mut names = Vec::new();
        if self.sees("%") {
            names = self.list("=", |parser| {
                let name = parser.value_name()?;
                Ok((
                    name,
                    if parser.eat(":") {
                        parser.number::<u16>()?.into()
                    } else {
                        1
                    },
                ))
            })?;
        }
        let count: usize = names.iter().map(|(_, count)| count).sum();
        if count > limits::RESULTS || self.module.values.len() > limits::OPERATORS {
            return Err(self.error("there are too many values"));
        }
        let mut operation = self.unnamed_operation(count)?;
        operation.origin = self.location()?;
        if count != operation.results.len() && count > 0 {
            return Err(operation.error(format!(
                "{count} results are named, but the type has {}",
                operation.results.len()
            )));
        }
        let mut results = operation.results.iter().copied();
        for (name, count) in names {
            self.bind(name, results.by_ref().take(count).collect())?;
        }
        Ok(operation)
    }

    /// An operation from its name on. `count` results have been named.
    pub(super) fn unnamed_operation(&mut self, count: usize) -> Result<Operation> {
        let (start, is_generic) = (self.mark(), self.sees("\""));
        let mut operation = Operation {
            place: Some(self.place(start)),
            name: self.name("an operation")?,
            ..Operation::default()
        };
        let types = match is_generic {
            true => self.generic(&mut operation)?,
            false => self.custom(&mut operation, count)?,
        };
        operation.results = types
            .into_iter()
            .map(|ty| self.module.add_value(ty))
            .collect();
        Ok(operation)
    }

    fn generic(&mut self, operation: &mut Operation) -> Result<Vec<Type>> {
        self.expect("(")?;
        operation.operands = self.list(")", Self::operand)?;
        self.properties(operation)?;
        if self.eat("(") {
            let is_isolated = matches!(&*operation.name, "func.func" | "builtin.module");
            operation.regions = self.list(")", |parser| parser.region(Vec::new(), is_isolated))?;
        }
        operation.attributes.extend(self.optional_dictionary()?);
        self.expect(":")?;
        self.signature(operation)
    }

    pub(super) fn properties(&mut self, operation: &mut Operation) -> Result<()> {
        if self.eat("<") {
            operation.attributes.extend(self.dictionary()?);
            self.expect(">")?;
        }
        Ok(())
    }

    /// A function type that must fit the operands. Gives the types of the results.
    pub(super) fn signature(&mut self, operation: &Operation) -> Result<Vec<Type>> {
        let (start, [stated, results]) = (self.mark(), self.function_type()?);
        let (given, listed) = (operation.operands.len(), stated.len());
        if given != listed {
            return Err(self.error_at(
                start,
                format!("there are {given} operands, but the type has {listed}"),
            ));
        }
        for (position, (&operand, stated)) in operation.operands.iter().zip(&stated).enumerate() {
            let own = self.module.ty(operand);
            if own != stated {
                let scales = if own.to_string() == stated.to_string() {
                    " with other scales"
                } else {
                    ""
                };
                let message =
                    format!("operand {position} is {own}, but the type says {stated}{scales}");
                return Err(self.error_at(start, message));
            }
        }
        Ok(results)
    }

    pub(super) fn value_name(&mut self) -> Result<Name<'t>> {
        let start = self.mark();
        if !self.eat("%") {
            return Err(self.expected("a value, such as %0"));
        }
        Ok((self.suffix(), start))
    }

    pub(super) fn operand(&mut self) -> Result<ValueId> {
        let (name, start) = self.value_name()?;
        let mut index = 0;
        if self.rest().starts_with(b"#") {
            self.at += 1;
            index = self.number()?;
        }
        let values = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        match values.map(|values| values.get(index).copied()) {
            Some(Some(value)) => Ok(value),
            Some(None) => Err(self.error_at(start, format!("%{name} has no result #{index}"))),
            None => Err(self.error_at(start, format!("%{name} is not defined"))),
        }
    }

    fn bind(&mut self, (name, start): Name<'t>, values: Vec<ValueId>) -> Result<()> {
        match self
            .scopes
            .last_mut()
            .and_then(|scope| scope.insert(name, values))
        {
            Some(_) => Err(self.error_at(start, format!("%{name} is defined twice"))),
            None => Ok(()),
        }
    }

    /// `%name: type {attributes} loc(…)`.
    pub(super) fn parameter(&mut self) -> Result<(Parameter<'t>, Attribute)> {
        let name = self.value_name()?;
        self.expect(":")?;
        let (ty, attributes) = self.attributed_type()?;
        let value = self.module.add_value(ty);
        self.module.values[value.0].name = self.location()?.name;
        Ok(((name, value), attributes))
    }

    fn attributed_type(&mut self) -> Result<(Type, Attribute)> {
        Ok((
            self.ty()?,
            Attribute::Dictionary(self.optional_dictionary()?.into()),
        ))
    }

    pub(super) fn region(
        &mut self,
        parameters: Vec<Parameter<'t>>,
        is_isolated: bool,
    ) -> Result<Region> {
        let hidden = self
            .scopes
            .split_off(if is_isolated { 0 } else { self.scopes.len() });
        self.scopes.push(Default::default());
        let region = self.nested(|parser| parser.block(parameters))?;
        self.scopes.pop();
        self.scopes.extend(hidden);
        Ok(region)
    }

    fn block(&mut self, mut parameters: Vec<Parameter<'t>>) -> Result<Region> {
        let start = self.mark();
        self.expect("{")?;
        if self.eat("^") {
            self.suffix();
            if self.eat("(") {
                parameters = self.list(")", |parser| Ok(parser.parameter()?.0))?;
            }
            self.expect(":")?;
        }
        let mut region = Region::default();
        for (name, value) in parameters {
            self.bind(name, vec![value])?;
            region.parameters.push(value);
        }
        while !self.eat("}") {
            match self.peek() {
                None => return Err(self.error_at(start, "this brace is never closed")),
                Some(b'^') => {
                    return Err(self.error(
                        "a region may have only one block; use structured branches and loops",
                    ));
                }
                _ => region.operations.push(self.operation()?),
            }
        }
        Ok(region)
    }

    /// `private @name(parameters) -> results attributes {…} {body}`.
    pub(super) fn function(&mut self, function: &mut Operation) -> Result<()> {
        if let Some(visibility) = ["public", "private", "nested"]
            .into_iter()
            .find(|word| self.keyword(word))
        {
            function.set("sym_visibility", Attribute::of_text(visibility));
        }
        self.expect("@")?;
        function.set(
            "sym_name",
            Attribute::of_text(self.name("the function's name")?),
        );
        self.expect("(")?;
        let mut parameters = Vec::new();
        let taken = self.list(")", |parser| {
            if !parser.sees("%") {
                return parser.attributed_type();
            }
            let (parameter, attributes) = parser.parameter()?;
            parameters.push(parameter);
            Ok((parser.module.ty(parameter.1).clone(), attributes))
        })?;
        let results = match self.eat("->") {
            false => Vec::new(),
            true if self.eat("(") => self.list(")", |parser| Ok(parser.attributed_type()?.0))?,
            true => vec![self.ty()?],
        };
        let (types, attributes): (Vec<_>, Vec<_>) = taken.into_iter().unzip();
        function.set(
            "function_type",
            Attribute::Type(Type::function([types, results])),
        );
        function.set("arg_attrs", Attribute::List(attributes.into()));
        self.attributed_body(function, parameters)
    }

    /// `attributes {…} {body}`, each part of which a function may lack.
    pub(super) fn attributed_body(
        &mut self,
        owner: &mut Operation,
        parameters: Vec<Parameter<'t>>,
    ) -> Result<()> {
        if self.keyword("attributes") {
            owner.attributes.extend(self.dictionary()?);
        }
        if self.sees("{") {
            owner.regions.push(self.region(parameters, true)?);
        }
        Ok(())
    }
}

//! Locations, and the definitions at the end of a file that earlier lines refer to.

use super::Parser;
use crate::{Origin, Result};

impl Parser<'_> {
    /// Notes where locations and resources are defined. Each starts a line.
    pub(super) fn find_later_definitions(&mut self) -> Result<()> {
        while self.peek().is_some() {
            if self.eat("{-#") {
                self.resources()?;
            } else if self.eat("#") {
                let name = self.suffix();
                if self.eat("=") && self.keyword("loc") && self.eat("(") {
                    self.location_offsets.insert(name, self.at);
                }
            }
            let rest = self.rest();
            self.at += rest
                .iter()
                .position(|byte| matches!(byte, b'\n' | b'\r'))
                .unwrap_or(rest.len());
        }
        self.at = 0;
        Ok(())
    }

    /// `name: {…}` or `name: value`, with commas between.
    fn resources(&mut self) -> Result<()> {
        while !self.sees("#-}") && !self.sees("}") {
            let name = self.name("the name of a resource")?;
            self.expect(":")?;
            if self.eat("{") {
                self.nested(Self::resources)?;
                self.expect("}")?;
            } else if self.word().is_none() {
                self.resource_offsets.insert(name, self.at);
                self.quoted()?;
            }
            self.eat(",");
        }
        Ok(())
    }

    /// `loc(…)`, if it follows.
    pub(super) fn location(&mut self) -> Result<Origin> {
        if !self.keyword("loc") {
            return Ok(Origin::default());
        }
        self.expect("(")?;
        let origin = self.origin()?;
        self.expect(")").map(|()| origin)
    }

    fn origin(&mut self) -> Result<Origin> {
        self.nested(|parser| {
            if parser.eat("#") {
                parser.aliased_origin()
            } else if parser.keyword("callsite") {
                parser.call_site()
            } else if parser.keyword("fused") {
                if parser.eat("<") {
                    parser.skip_bracketed()?;
                }
                parser.expect("[")?;
                // TensorFlow puts the operator, with a colon, before the node's name.
                let mut parts = parser.list("]", Self::origin)?.into_iter();
                Ok(parts
                    .find(|part| !part.name.is_empty() && !part.name.ends_with(':'))
                    .unwrap_or_default())
            } else if parser.keyword("unknown") {
                Ok(Origin::default())
            } else {
                parser.named_origin()
            }
        })
    }

    /// A location says nothing about the computation, so one that cannot be followed is unknown.
    fn aliased_origin(&mut self) -> Result<Origin> {
        let name = self.suffix();
        if let Some(offset) = self.location_offsets.remove(name) {
            let origin = self.elsewhere(offset, Self::origin).unwrap_or_default();
            self.origins.insert(name, origin);
        }
        Ok(self.origins.get(name).cloned().unwrap_or_default())
    }

    fn call_site(&mut self) -> Result<Origin> {
        self.expect("(")?;
        let mut origin = self.origin()?;
        self.expect("at")?;
        if self.sees("\"") {
            origin.function = self.origin()?.name;
        }
        self.skip_bracketed().map(|()| origin)
    }

    /// A name, perhaps with a location within it, or a file with a line and a column.
    fn named_origin(&mut self) -> Result<Origin> {
        let name = String::from_utf8_lossy(&self.string()?).into_owned();
        if self.sees(":") {
            while self.eat(":")
                || self.keyword("to")
                || self.peek().is_some_and(|byte| byte.is_ascii_digit())
            {
                self.take_while(|byte| byte.is_ascii_digit());
            }
            return Ok(Origin::default());
        }
        if self.eat("(") {
            self.skip_bracketed()?;
        }
        Ok(Origin {
            name,
            function: String::new(),
        })
    }
}

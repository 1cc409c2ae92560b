//! Attributes other than tensors.

use litesmith_tensor::DType;
use rustc_hash::FxHashSet;

use super::Parser;
use super::elements::bits_of;
use crate::{Attribute, Result, Type, raw};

type Entries = Vec<(String, Attribute)>;

impl Parser<'_> {
    pub(super) fn attribute(&mut self) -> Result<Attribute> {
        self.nested(|parser| Ok(parser.typed_attribute()?.0))
    }

    /// An attribute, and the type that follows a number or a tensor.
    pub(super) fn typed_attribute(&mut self) -> Result<(Attribute, Option<Type>)> {
        let value = match self.peek() {
            Some(b'-' | b'0'..=b'9') => {
                let (start, numeral) = (self.mark(), self.numeral()?);
                let ty = self.eat(":").then(|| self.ty()).transpose()?;
                return Ok((self.scalar_attribute(start, numeral, ty.as_ref())?, ty));
            }
            _ if self.keyword("dense") => {
                return self.dense(false).map(|(value, ty)| (value, Some(ty)));
            }
            _ if self.keyword("dense_resource") => {
                return self.dense(true).map(|(value, ty)| (value, Some(ty)));
            }
            Some(b'"') => Attribute::Text(self.string()?.into()),
            Some(b'{') => Attribute::Dictionary(self.dictionary()?.into()),
            Some(b'#') => self.dialect_attribute()?,
            _ if self.eat("[") => Attribute::List(self.list("]", Self::attribute)?.into()),
            _ if self.eat("@") => Attribute::Symbol(self.name("a function's name")?),
            _ if self.keyword("true") || self.keyword("unit") => Attribute::Bool(true),
            _ if self.keyword("false") => Attribute::Bool(false),
            _ if self.keyword("array") => self.array()?,
            _ if self.sees_keyword("loc") => Attribute::of_text(self.location()?.name),
            _ if ["sparse", "affine_map", "affine_set"]
                .iter()
                .any(|kind| self.keyword(kind)) =>
            {
                self.expect("<")?;
                self.skip_bracketed()?;
                let ty = self.eat(":").then(|| self.ty()).transpose()?;
                return Ok((
                    Attribute::Unreadable("this kind of value is not supported".into()),
                    ty,
                ));
            }
            Some(b'a'..=b'z' | b'(' | b'!') => Attribute::Type(self.ty()?),
            _ => return Err(self.expected("an attribute's value")),
        };
        Ok((value, None))
    }

    fn scalar_attribute(
        &mut self,
        start: usize,
        numeral: &str,
        ty: Option<&Type>,
    ) -> Result<Attribute> {
        let is_real = !numeral.contains('x') && numeral.contains(['.', 'e', 'E']);
        let dtype =
            ty.and_then(Type::dtype)
                .unwrap_or(if is_real { DType::F64 } else { DType::I64 });
        let value = bits_of(numeral, dtype).map(|bits| raw::number(dtype, bits));
        value.ok_or_else(|| self.error_at(start, format!("{dtype} has no such number")))
    }

    /// `<i64: 1, 2>`, after `array`.
    fn array(&mut self) -> Result<Attribute> {
        self.expect("<")?;
        let dtype = self.ty()?.dtype().unwrap_or(DType::I64);
        self.eat(":");
        let elements = self.list(">", |parser| Ok(raw::number(dtype, parser.bits(dtype)?)))?;
        Ok(Attribute::List(elements.into()))
    }

    pub(super) fn dictionary(&mut self) -> Result<Entries> {
        self.expect("{")?;
        let mut seen = FxHashSet::default();
        self.list("}", |parser| {
            let (start, name) = (parser.mark(), parser.name("an attribute's name")?);
            if !seen.insert(name.clone()) {
                return Err(
                    parser.error_at(start, format!("the attribute {name:?} is given twice"))
                );
            }
            Ok((
                name,
                if parser.eat("=") {
                    parser.attribute()?
                } else {
                    Attribute::Bool(true)
                },
            ))
        })
    }

    /// The entries of a dictionary, if one follows.
    pub(super) fn optional_dictionary(&mut self) -> Result<Entries> {
        if self.sees("{") {
            self.dictionary()
        } else {
            Ok(Vec::new())
        }
    }

    /// A value as custom forms have it: with no type, and with bare words for choices.
    pub(super) fn bare_value(&mut self) -> Result<Attribute> {
        self.nested(|parser| {
            Ok(match parser.peek() {
                Some(b'-' | b'0'..=b'9') => {
                    let (start, numeral) = (parser.mark(), parser.numeral()?);
                    parser.scalar_attribute(start, numeral, None)?
                }
                _ if parser.eat("[") => Attribute::List(parser.list("]", Self::bare_value)?.into()),
                _ if parser.eat("{") => Attribute::Dictionary(parser.fields("}")?.into()),
                _ if parser.eat("<") => Attribute::Dictionary(parser.fields(">")?.into()),
                _ => match parser.word() {
                    Some(truth @ ("true" | "false")) => Attribute::Bool(truth == "true"),
                    Some(word) => Attribute::of_text(word),
                    None => parser.attribute()?,
                },
            })
        })
    }

    fn fields(&mut self, close: &str) -> Result<Entries> {
        self.list(close, |parser| {
            let name = parser.name("a field's name")?;
            parser.expect("=")?;
            Ok((name, parser.bare_value()?))
        })
    }

    fn dialect_attribute(&mut self) -> Result<Attribute> {
        let start = self.mark();
        self.expect("#")?;
        let name = self.suffix();
        if !self.rest().starts_with(b"<") {
            return match self.attribute_aliases.get(name) {
                Some(value) => Ok(value.clone()),
                None if name.contains('.') => Ok(Attribute::of_text(name)),
                None => Err(self.error_at(start, format!("#{name} is not defined"))),
            };
        }
        self.at += 1;
        let value = match name {
            "litesmith.attribute" => Attribute::Given(self.name("an attribute's name")?),
            "tf_type.shape" | "tf.shape" => Attribute::Shape(self.sizes()?),
            "tf_type.func" => {
                let function = self.attribute()?;
                return self.skip_bracketed().map(|()| function);
            }
            "stablehlo.conv" | "mhlo.conv" if self.keyword("raw") => {
                return Ok(Attribute::Dictionary(self.fields(">")?.into()));
            }
            "stablehlo.conv" | "mhlo.conv" => {
                Attribute::Dictionary(self.convolution_axes()?.into())
            }
            "stablehlo.gather" | "stablehlo.scatter" | "stablehlo.dot" | "mhlo.gather"
            | "mhlo.scatter" | "mhlo.dot" => {
                return Ok(Attribute::Dictionary(self.fields(">")?.into()));
            }
            "tfl" if self.keyword("const_bytes") => {
                self.expect(":")?;
                Attribute::Text(self.hexadecimal()?.into())
            }
            // The kind of a choice, and the choice.
            "tfl" | "stablehlo" | "mhlo" | "chlo" if self.word().is_some() => self.bare_value()?,
            _ => {
                self.skip_bracketed()?;
                if self.eat(":") {
                    self.ty()?;
                }
                return Ok(Attribute::Unreadable(format!("#{name} is not supported")));
            }
        };
        self.expect(">").map(|()| value)
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, as the lists of axes that bytecode has.
    pub(super) fn convolution_axes(&mut self) -> Result<Entries> {
        let image = [("b", "batch"), ("f", "feature")];
        let kernel = [("i", "input_feature"), ("o", "output_feature")];
        let mut entries = Vec::new();
        for (before, part, roles) in [
            ("", "input", image),
            ("x", "kernel", kernel),
            ("->", "output", image),
        ] {
            self.expect(before)?;
            let start = self.mark();
            self.expect("[")?;
            let labels = self.list("]", Self::bare_value)?;
            let mut axis = |label: Attribute| {
                let position = labels.iter().position(|known| *known == label);
                let position = position.ok_or_else(|| {
                    self.error_at(start, "this list does not name each axis once")
                })?;
                Ok(Attribute::Int(position as i64))
            };
            for (label, role) in roles {
                entries.push((
                    format!("{part}_{role}_dimension"),
                    axis(Attribute::of_text(label))?,
                ));
            }
            let space = (2..labels.len().min(litesmith_tensor::limits::RANK))
                .map(|index| axis(Attribute::Int(index as i64 - 2)));
            entries.push((
                format!("{part}_spatial_dimensions"),
                Attribute::List(space.collect::<Result<_>>()?),
            ));
        }
        Ok(entries)
    }
}

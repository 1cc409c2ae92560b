//! Types.

use litesmith_tensor::{DType, limits};

use super::Parser;
use crate::{Quantized, Result, Sharing, Sizes, Type};

/// The element type of this name. A signless integer counts as signed.
fn scalar(name: &str) -> Option<DType> {
    use DType::*;
    Some(match name.strip_prefix("si").map_or(name, |_| &name[1..]) {
        "f32" => F32,
        "f16" => F16,
        "bf16" => BF16,
        "f64" => F64,
        "f8E4M3FN" => F8E4M3,
        "f8E5M2" => F8E5M2,
        "i1" => Bool,
        "i2" => I2,
        "i4" => I4,
        "i8" | "qint8" => I8,
        "i16" | "qint16" => I16,
        "i32" | "qint32" => I32,
        "i64" | "index" => I64,
        "ui4" | "u4" => U4,
        "ui8" | "u8" | "quint8" => U8,
        "ui16" | "u16" | "quint16" => U16,
        "ui32" | "u32" => U32,
        "ui64" => U64,
        "string" => String,
        "resource" => Resource,
        "variant" => Variant,
        _ => return None,
    })
}

/// Whether a word names one of MLIR's numbers, of any width.
fn is_number(word: &str) -> bool {
    let mut widths = ["i", "si", "ui", "f", "tf"]
        .iter()
        .filter_map(|kind| word.strip_prefix(kind));
    widths.any(|width| width.starts_with(|first: char| first.is_ascii_digit()))
}

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        self.nested(|parser| match parser.peek() {
            Some(b'(') => parser.function_type().map(Type::function),
            Some(b'!') => parser.dialect_type(),
            _ => parser.builtin_type(),
        })
    }

    pub(super) fn function_type(&mut self) -> Result<[Vec<Type>; 2]> {
        self.expect("(")?;
        let parameters = self.list(")", Self::ty)?;
        self.expect("->")?;
        Ok([parameters, self.result_types()?])
    }

    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        match self.eat("(") {
            true => self.list(")", Self::ty),
            false => Ok(vec![self.ty()?]),
        }
    }

    fn builtin_type(&mut self) -> Result<Type> {
        let start = self.mark();
        let word = self.word().ok_or_else(|| self.expected("a type"))?;
        Ok(match (word, scalar(word)) {
            (_, Some(dtype)) => Type::Scalar(dtype),
            ("tensor", _) => {
                self.expect("<")?;
                let (sizes, element) = (self.sizes()?, self.ty()?);
                match self.eat(",") {
                    // An encoding, such as upper bounds for the sizes.
                    true => self.skip_bracketed()?,
                    false => self.expect(">")?,
                }
                Type::tensor(sizes, element)
            }
            ("complex", _) => {
                self.expect("<")?;
                let part = self.ty()?;
                self.expect(">")?;
                match part {
                    Type::Scalar(DType::F32) => Type::Scalar(DType::C64),
                    Type::Scalar(DType::F64) => Type::Scalar(DType::C128),
                    _ => Type::other(word),
                }
            }
            ("tuple" | "vector" | "memref", _) => {
                self.expect("<")?;
                self.skip_bracketed()?;
                Type::other(word)
            }
            _ if word == "none" || is_number(word) => Type::other(word),
            _ => return Err(self.error_at(start, format!("{word:?} is not a type"))),
        })
    }

    /// Sizes that are each followed by `x`, unless they end a shape.
    pub(super) fn sizes(&mut self) -> Result<Sizes> {
        if self.eat("*") {
            self.eat("x");
            return Ok(None);
        }
        let mut sizes = Vec::new();
        loop {
            let start = self.mark();
            sizes.push(match self.peek() {
                _ if self.eat("?") => None,
                Some(b'0'..=b'9') => {
                    let size = self.take_while(|byte| byte.is_ascii_digit()).parse::<i32>();
                    Some(size.map_err(|_| self.error_at(start, "this size is too large"))? as usize)
                }
                _ => return Ok(Some(sizes)),
            });
            if sizes.len() > limits::RANK {
                return Err(
                    self.error_at(start, format!("a tensor may have {} axes", limits::RANK))
                );
            }
            if !self.sees(">") {
                self.expect("x")?;
            }
        }
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.mark();
        self.expect("!")?;
        let name = self.suffix();
        if name == "quant.uniform" {
            return Ok(Type::Quantized(self.quantized()?.into()));
        }
        let mut held = None;
        if self.rest().starts_with(b"<") {
            self.at += 1;
            held = self
                .sees_keyword("tensor")
                .then(|| self.ty())
                .transpose()?
                .and_then(|ty| ty.dtype());
            self.skip_bracketed()?;
        } else if !name.contains('.') {
            let alias = self.type_aliases.get(name).cloned();
            return alias.ok_or_else(|| self.error_at(start, format!("!{name} is not defined")));
        }
        let own = name.strip_prefix("tf_type.").or(name.strip_prefix("tf."));
        let dtype = own.and_then(|own| scalar(own.trim_end_matches("ref")));
        Ok(match (dtype, held) {
            (Some(kind), Some(held)) => Type::Handle(kind, held),
            (Some(dtype), None) => Type::Scalar(dtype),
            _ => Type::other(&format!("!{name}")),
        })
    }

    fn scalar(&mut self) -> Result<DType> {
        let start = self.mark();
        let dtype = self.word().and_then(scalar);
        dtype.ok_or_else(|| self.error_at(start, "litesmith cannot quantize with this type"))
    }

    fn pair<T: std::str::FromStr>(&mut self) -> Result<(T, T)> {
        let first = self.number()?;
        self.expect(":")?;
        Ok((first, self.number()?))
    }

    /// `<i8<-127:127>:f32:0, {0.5:3, 0.25}>`, in which the range and the axis are optional.
    fn quantized(&mut self) -> Result<Quantized> {
        self.expect("<")?;
        let (storage, mut range) = (self.scalar()?, None);
        if self.eat("<") {
            range = Some(self.pair()?.into());
            self.expect(">")?;
        }
        self.expect(":")?;
        let expressed = self.scalar()?;
        let sharing = match self.eat(":") {
            false => Sharing::Tensor,
            true if self.eat("{") => Sharing::Blocks(self.list("}", Self::pair)?),
            true => Sharing::Axis(self.number()?),
        };
        let (scales, zero_points) = Default::default();
        let mut quantized = Quantized {
            storage,
            expressed,
            range,
            sharing,
            scales,
            zero_points,
        };
        self.expect(",")?;
        self.steps(&mut quantized)?;
        self.expect(">")?;
        Ok(quantized)
    }

    fn steps(&mut self, quantized: &mut Quantized) -> Result<()> {
        if self.eat("{") {
            return self
                .nested(|parser| parser.list("}", |parser| parser.steps(quantized)).map(drop));
        }
        let bits = self.bits(DType::F32)?;
        quantized.scales.push(f32::from_bits(bits as u32));
        quantized
            .zero_points
            .push(if self.eat(":") { self.number()? } else { 0 });
        Ok(())
    }
}

//! Decodes attributes and types: those of versioned StableHLO, and the few builtin ones beside it.

use litesmith_tensor::{Bytes, DType, limits};

use super::cursor::{Cursor, damaged};
use super::{Reader, nth, vhlo};
use crate::{Attribute, Quantized, Result, Sharing, Type, raw};

impl<'b> Reader<'b> {
    /// The attribute whose number comes next.
    pub(super) fn attribute(&mut self, cursor: &mut Cursor) -> Result<Attribute> {
        let number = cursor.size()?;
        let entry = self.attributes.get(number).ok_or_else(damaged)?;
        if let Some(known) = &entry.decoded {
            return Ok(known.clone());
        }
        let (dialect, mut bytes) = (entry.dialect, entry.bytes);
        let value = self.nested(|reader| reader.decode_attribute(dialect, &mut bytes))?;
        Ok(self.attributes[number].decoded.insert(value).clone())
    }

    fn decode_attribute(&mut self, dialect: &str, bytes: &mut Cursor<'b>) -> Result<Attribute> {
        let unknown = || Attribute::Unreadable("this kind of value is not supported".into());
        if !matches!(dialect, "builtin" | "vhlo") {
            return Ok(unknown());
        }
        Ok(match (dialect, bytes.number()?) {
            ("builtin", 0) | ("vhlo", 1) => {
                Attribute::List(bytes.list(|bytes| self.attribute(bytes))?.into())
            }
            ("builtin", 1) | ("vhlo", 6) => {
                let entries = bytes.list(|bytes| {
                    let name = self.attribute(bytes)?;
                    Ok((
                        name.text().ok_or_else(damaged)?.to_owned(),
                        self.attribute(bytes)?,
                    ))
                });
                Attribute::Dictionary(entries?.into())
            }
            ("builtin", 2) | ("vhlo", 14) => {
                Attribute::Text(Bytes::copy_from_slice(nth(&self.strings, bytes.size()?)?))
            }
            // Of a call site and of a named location, the name comes first.
            ("builtin", 10 | 14) => self.attribute(bytes)?,
            ("vhlo", 2) => Attribute::Bool(bytes.number()? != 0),
            ("builtin", 8 | 9) | ("vhlo", 8 | 9) => match self.ty(bytes)?.dtype() {
                Some(dtype) if dtype.bits() <= 8 => raw::number(dtype, bytes.byte()?.into()),
                Some(dtype) => raw::number(dtype, bytes.signed()?.cast_unsigned()),
                None => unknown(),
            },
            ("vhlo", 15) => {
                let (ty, elements) = (self.ty(bytes)?, bytes.blob()?);
                let elements = self.file.slice(elements.range()).ok_or_else(damaged)?;
                match raw::layout(&ty) {
                    Ok((dtype, shape)) => Attribute::Elements(
                        raw::constant(dtype, shape, elements).map_err(|_| damaged())?,
                    ),
                    Err(reason) => Attribute::Unreadable(reason),
                }
            }
            ("vhlo", 17) => Attribute::Type(self.ty(bytes)?),
            ("vhlo", code) => match vhlo::choices(code) {
                [] => unknown(),
                choices => choices
                    .get(bytes.size()?)
                    .map_or_else(unknown, |&name| Attribute::of_text(name)),
            },
            _ => unknown(),
        })
    }

    /// The type whose number comes next.
    pub(super) fn ty(&mut self, cursor: &mut Cursor) -> Result<Type> {
        let number = cursor.size()?;
        self.numbered_type(number)
    }

    pub(super) fn numbered_type(&mut self, number: usize) -> Result<Type> {
        let entry = self.types.get(number).ok_or_else(damaged)?;
        if let Some(known) = &entry.decoded {
            return Ok(known.clone());
        }
        let (dialect, mut bytes) = (entry.dialect, entry.bytes);
        let ty = self.nested(|reader| reader.decode_type(dialect, &mut bytes))?;
        Ok(self.types[number].decoded.insert(ty).clone())
    }

    fn decode_type(&mut self, dialect: &str, bytes: &mut Cursor<'b>) -> Result<Type> {
        let unknown = || Type::other("an unknown type");
        if dialect != "vhlo" {
            return Ok(unknown());
        }
        Ok(match bytes.number()? {
            1 => match self.ty(bytes)?.dtype() {
                Some(DType::F32) => Type::Scalar(DType::C64),
                Some(DType::F64) => Type::Scalar(DType::C128),
                _ => unknown(),
            },
            8 => Type::function([
                bytes.list(|bytes| self.ty(bytes))?,
                bytes.list(|bytes| self.ty(bytes))?,
            ]),
            code @ (20 | 21) => {
                if code == 21 {
                    // Upper bounds for the sizes.
                    bytes.size()?;
                }
                let sizes = bytes.list(|bytes| Ok(usize::try_from(bytes.signed()?).ok()))?;
                if sizes.len() > limits::RANK
                    || sizes.iter().any(|&size| size > Some(i32::MAX as usize))
                {
                    return Err(crate::Error::new(
                        "a tensor has too many axes, or one that is too long",
                    ));
                }
                Type::tensor(Some(sizes), self.ty(bytes)?)
            }
            22 => Type::other(Type::TOKEN),
            23 => Type::other("tuple"),
            25 => Type::tensor(None, self.ty(bytes)?),
            33 => Type::other("none"),
            code @ (24 | 30) => self
                .quantized(bytes, code == 30)?
                .map_or_else(unknown, |found| Type::Quantized(found.into())),
            code => vhlo::scalar(code).map_or_else(unknown, Type::Scalar),
        })
    }

    fn quantized(
        &mut self,
        bytes: &mut Cursor<'b>,
        is_per_axis: bool,
    ) -> Result<Option<Quantized>> {
        let is_signed = bytes.number()? & 1 != 0;
        let (storage, expressed) = (self.ty(bytes)?.dtype(), self.ty(bytes)?.dtype());
        let scale = |bytes: &mut Cursor| Ok(f64::from_bits(bytes.signed()?.cast_unsigned()) as f32);
        let (sharing, range, scales, zero_points);
        if is_per_axis {
            (sharing, range) = (
                Sharing::Axis(bytes.size()?),
                [bytes.signed()?, bytes.signed()?],
            );
            (scales, zero_points) = (bytes.list(scale)?, bytes.list(Cursor::signed)?);
        } else {
            (scales, zero_points) = (vec![scale(bytes)?], vec![bytes.signed()?]);
            (sharing, range) = (Sharing::Tensor, [bytes.signed()?, bytes.signed()?]);
        }
        let fits = |dtype: &DType| {
            dtype.is_integer()
                && dtype.is_signed() == is_signed
                && Some(dtype.bits()) == storage.map(DType::bits)
        };
        let types = DType::ALL.iter().copied().find(fits).zip(expressed);
        Ok(types.map(|(storage, expressed)| Quantized {
            storage,
            expressed,
            range: Some(range),
            sharing,
            scales,
            zero_points,
        }))
    }
}

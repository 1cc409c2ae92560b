//! The elements of constants.

use litesmith_tensor::{Bytes, Constant, DType, Tensor};

use super::Parser;
use crate::{Attribute, Result, raw};

/// The bits of the number that a numeral spells, unless the type has no such number.
pub(super) fn bits_of(numeral: &str, dtype: DType) -> Option<u64> {
    let (sign, digits) = numeral
        .strip_prefix('-')
        .map_or((1, numeral), |digits| (-1, digits));
    let width = if dtype == DType::Bool {
        1
    } else {
        dtype.bits()
    };
    let integer = match (digits.strip_prefix("0x"), dtype) {
        (Some(digits), _) => i128::from_str_radix(digits, 16).ok()?,
        (_, DType::F32) => return Some(numeral.parse::<f32>().ok()?.to_bits().into()),
        (_, DType::F64) => return Some(numeral.parse::<f64>().ok()?.to_bits()),
        _ if dtype.is_float() => {
            let tensor = Tensor::from_f64s(dtype, [], &[numeral.parse().ok()?]).ok()?;
            return Some(
                tensor
                    .storage()?
                    .iter()
                    .rev()
                    .fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
            );
        }
        _ => digits.parse().ok()?,
    };
    let fits =
        (1..=64).contains(&width) && (-(1 << (width - 1))..1 << width).contains(&(sign * integer));
    fits.then_some((sign * integer) as u64)
}

impl Parser<'_> {
    /// One real number or truth value.
    pub(super) fn bits(&mut self, dtype: DType) -> Result<u64> {
        if dtype == DType::Bool && (self.sees("t") || self.sees("f")) {
            let truth = self.keyword("true");
            return match truth || self.keyword("false") {
                true => Ok(truth.into()),
                false => Err(self.expected("true or false")),
            };
        }
        let (start, numeral) = (self.mark(), self.numeral()?);
        bits_of(numeral, dtype)
            .ok_or_else(|| self.error_at(start, format!("{dtype} has no such number")))
    }

    /// `<…> : type`, after `dense` or `dense_resource`.
    pub(super) fn dense(&mut self, is_resource: bool) -> Result<(Attribute, crate::Type)> {
        self.expect("<")?;
        let start = self.mark();
        self.skip_bracketed()?;
        self.expect(":")?;
        let (offset, ty) = (self.mark(), self.ty()?);
        let (dtype, shape) = match raw::layout(&ty) {
            Err(reason) if ty.dtype().is_none() => return Ok((Attribute::Unreadable(reason), ty)),
            layout => layout.map_err(|reason| self.error_at(offset, reason))?,
        };
        let value = self.elsewhere(start, |parser| {
            let value = match is_resource {
                true => parser.resource(dtype, shape)?,
                false => Attribute::Elements(parser.constant(dtype, shape)?),
            };
            parser.expect(">").map(|()| value)
        })?;
        Ok((value, ty))
    }

    fn resource(&mut self, dtype: DType, shape: Vec<usize>) -> Result<Attribute> {
        /// A resource starts with its alignment.
        const HEADER: usize = 4;
        let (start, name) = (self.mark(), self.name("the name of a resource")?);
        let Some(&offset) = self.resource_offsets.get(&name) else {
            let reason = "the elements are left out of the file; print it with them";
            return Ok(Attribute::Unreadable(reason.into()));
        };
        let mut bytes = self.elsewhere(offset, Self::hexadecimal)?;
        bytes.drain(..HEADER.min(bytes.len()));
        let constant = raw::constant(dtype, shape, bytes.into());
        constant
            .map(Attribute::Elements)
            .map_err(|error| self.error_at(start, error))
    }

    fn constant(&mut self, dtype: DType, shape: Vec<usize>) -> Result<Constant> {
        let start = self.mark();
        let (is_list, is_empty) = (self.sees("["), self.sees(">"));
        let listed = if is_list { &shape[..] } else { &[] };
        let constant = if dtype == DType::String {
            let mut strings = Vec::new();
            if !is_empty {
                self.rows(listed, &mut |parser| {
                    parser
                        .string()
                        .map(|string| strings.push(Bytes::from(string)))
                })?;
            }
            match is_list || is_empty {
                true => Tensor::from_strings(shape, strings).map(Constant::from),
                false => {
                    Tensor::from_strings([], strings).and_then(|one| Constant::splat(&one, shape))
                }
            }
        } else if self.sees("\"") {
            raw::constant(dtype, shape, self.hexadecimal()?.into())
        } else {
            let mut bytes = Vec::new();
            if !is_empty {
                self.rows(listed, &mut |parser| parser.element(dtype, &mut bytes))?;
            }
            match is_list || is_empty || shape.is_empty() {
                true => raw::constant(dtype, shape, bytes.into()),
                false => raw::constant(dtype, Vec::new(), bytes.into())
                    .and_then(|one| Constant::splat(&one.tensor(), shape)),
            }
        };
        constant.map_err(|error| self.error_at(start, error))
    }

    /// Nested lists of exactly this shape.
    fn rows(
        &mut self,
        shape: &[usize],
        element: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some((&size, inner)) = shape.split_first() else {
            return element(self);
        };
        let start = self.mark();
        self.expect("[")?;
        match self.list("]", |parser| parser.rows(inner, element))?.len() {
            count if count == size => Ok(()),
            count => Err(self.error_at(
                start,
                format!("this list has {count} elements, but its type says {size}"),
            )),
        }
    }

    fn element(&mut self, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        if dtype.is_complex() {
            let part = if dtype == DType::C64 {
                DType::F32
            } else {
                DType::F64
            };
            for before in ["(", ","] {
                self.expect(before)?;
                self.element(part, bytes)?;
            }
            return self.expect(")");
        }
        bytes.extend(&self.bits(dtype)?.to_le_bytes()[..dtype.size().unwrap_or(1)]);
        Ok(())
    }
}

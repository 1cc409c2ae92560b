//! Reads the text files from which TensorFlow fills lookup tables.

use std::str::FromStr;

use litesmith_ir::{Result, ensure, fault};
use litesmith_tensor::{Bytes, DType, Tensor};

/// Stands for each line's number, in place of a column's position.
const LINE_NUMBER: i64 = -1;

/// Stands for the whole of each line, in place of a column's position.
const WHOLE_LINE: i64 = -2;

pub(super) struct Vocabulary<'a> {
    pub(super) file: &'a [u8],
    /// How many lines to read, if not all.
    pub(super) lines: Option<usize>,
    pub(super) delimiter: String,
    pub(super) first_number: i64,
}

impl Vocabulary<'_> {
    /// One field of each line, as a vector of `dtype`.
    pub(super) fn column(&self, position: i64, dtype: DType) -> Result<Tensor> {
        let lines = self.lines()?;
        if position == LINE_NUMBER {
            let numbers = (0..lines.len() as i64).map(|line| line.wrapping_add(self.first_number));
            return Ok(Tensor::from_i64s(
                dtype,
                [lines.len()],
                &numbers.collect::<Vec<_>>(),
            )?);
        }
        let fields = lines.iter().zip(1..).map(|(line, number)| {
            let missing = || fault!("line {number} of the vocabulary has no column {position}");
            self.field(line, position).ok_or_else(missing)
        });
        let fields: Vec<_> = fields.collect::<Result<_>>()?;
        let is_shifted = dtype == DType::I32 && self.first_number != 0;
        ensure!(
            !is_shifted,
            "an offset to a column of int32 is not supported"
        );
        Ok(match dtype {
            DType::String => Tensor::from_strings([fields.len()], fields)?,
            _ if dtype.is_float() => Tensor::from_f64s(dtype, [fields.len()], &parsed(&fields)?)?,
            _ => Tensor::from_i64s(dtype, [fields.len()], &parsed(&fields)?)?,
        })
    }

    /// The lines, without any carriage returns.
    fn lines(&self) -> Result<Vec<Bytes>> {
        let text: Bytes = self
            .file
            .iter()
            .copied()
            .filter(|&byte| byte != b'\r')
            .collect();
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let lines = lines.map(|line| text.slice_ref(line.strip_suffix(b"\n").unwrap_or(line)));
        let lines: Vec<_> = lines.take(self.lines.unwrap_or(usize::MAX)).collect();
        let (found, due) = (lines.len(), self.lines.unwrap_or(0));
        ensure!(found >= due, "the vocabulary has {found} lines, not {due}");
        match lines.iter().position(Bytes::is_empty) {
            Some(empty) => Err(fault!("line {} of the vocabulary is empty", empty + 1)),
            None => Ok(lines),
        }
    }

    fn field(&self, line: &Bytes, position: i64) -> Option<Bytes> {
        if position == WHOLE_LINE {
            return Some(line.clone());
        }
        let mut fields = line.split(|&byte| self.delimiter.as_bytes() == [byte]);
        Some(line.slice_ref(fields.nth(position.try_into().ok()?)?))
    }
}

fn parsed<T: FromStr>(fields: &[Bytes]) -> Result<Vec<T>> {
    let number = |(field, line): (&Bytes, usize)| {
        let number = str::from_utf8(field)
            .ok()
            .and_then(|text| text.trim().parse().ok());
        number.ok_or_else(|| fault!("line {line} of the vocabulary lacks a number"))
    };
    fields.iter().zip(1..).map(number).collect()
}

//! Dumps a protocol buffer. Each field follows the last, so nothing can be read past a break.

use std::collections::HashMap;
use std::ops::Range;

use litesmith_tensor::limits;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::dump::as_text;
use crate::{Dump, Field, Kind, show_bytes, show_list};

/// The fields of a file that holds a message of this kind. Others than it declares go by number.
pub fn dump(file: &[u8], kind: Option<Kind>) -> Dump {
    let mut dump = Dump::default();
    message(
        file,
        0..file.len(),
        kind.map_or(&[], Kind::fields),
        &mut dump,
    );
    dump
}

/// A field as it is written.
struct Encoded {
    number: u32,
    wire_type: WireType,
    /// Its value, which may end past its message.
    value: Range<usize>,
}

/// The field that starts a span, or why there is none.
fn next(file: &[u8], span: Range<usize>) -> Result<Encoded, &'static str> {
    let mut rest = &file[span.clone()];
    let key = decode_key(&mut rest);
    let (number, wire_type) = key.or(Err("these bytes are not the key of a field"))?;
    let mut start = span.end - rest.len();
    let mut varint = || decode_varint(&mut rest).or(Err("a number is cut short, or too long"));
    let length = match wire_type {
        WireType::Varint => varint().map(drop).map(|()| span.end - rest.len() - start)?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => {
            let length = usize::try_from(varint()?).unwrap_or(usize::MAX);
            start = span.end - rest.len();
            length
        }
        WireType::StartGroup | WireType::EndGroup => return Err("no model has a group as a field"),
    };
    Ok(Encoded {
        number,
        wire_type,
        value: start..start.saturating_add(length),
    })
}

fn message(file: &[u8], mut span: Range<usize>, fields: &[Field], dump: &mut Dump) {
    let mut counts = HashMap::new();
    while !span.is_empty() && dump.breaks.is_empty() && !dump.is_full() {
        let encoded = match next(file, span.clone()) {
            Ok(encoded) => encoded,
            Err(reason) => return dump.fail(span.start, None, reason),
        };
        let field = fields.iter().find(|field| field.number == encoded.number);
        let mut name = field.map_or(format!("#{}", encoded.number), |field| field.name().into());
        if field.is_some_and(|field| field.is_repeated) {
            let count = counts.entry(encoded.number).and_modify(|count| *count += 1);
            name = format!("{name}[{}]", count.or_insert(0_usize));
        }
        let kind = field.map(|field| field.kind);
        let value = encoded.value.start..encoded.value.end.min(span.end);
        let (whole, is_cut) = (span.start..value.end, value.end < encoded.value.end);
        let is_delimited = encoded.wire_type == WireType::LengthDelimited;
        let is_message = match kind {
            Some(kind) => matches!(kind, Kind::Message(_)),
            None => is_delimited && seems_a_message(file, value.clone()),
        };
        if is_message && !is_delimited {
            dump.fail(
                span.start,
                Some(&name),
                "a number stands where a message belongs",
            );
        } else if is_message && dump.depth() < limits::NESTING {
            let fields = kind.map_or(&[][..], Kind::fields);
            dump.nest(whole, name.clone(), |dump| {
                message(file, value.clone(), fields, dump)
            });
        } else if !is_cut {
            dump.leaf(
                whole,
                name.clone(),
                show(&file[value.clone()], encoded.wire_type, kind),
            );
        }
        // The innermost field that is cut short says most.
        if is_cut && dump.breaks.is_empty() {
            let around = if span.end == file.len() {
                "the file"
            } else {
                "its message"
            };
            let (wanted, found) = (encoded.value.len(), value.len());
            let reason = format!(
                "it takes {wanted} bytes, but {around} ends after {found}, at byte {}",
                span.end
            );
            dump.fail(span.start, Some(&name), reason);
        }
        span.start = value.end;
    }
}

/// Whether the bytes of a field that is not declared are fields themselves, to their very end.
fn seems_a_message(file: &[u8], mut span: Range<usize>) -> bool {
    if as_text(&file[span.clone()]).is_some_and(|text| !text.starts_with('\n')) {
        return false;
    }
    while span.start < span.end {
        match next(file, span.clone()) {
            Ok(field) => span.start = field.value.end,
            Err(_) => return false,
        }
    }
    span.start == span.end
}

fn show(bytes: &[u8], wire_type: WireType, kind: Option<Kind>) -> String {
    let (mut rest, fours, eights) = (
        bytes,
        bytes.as_chunks().0.iter(),
        bytes.as_chunks().0.iter(),
    );
    let mut numbers: Box<dyn Iterator<Item = String>> = match (wire_type, kind) {
        (WireType::Varint, _) | (WireType::LengthDelimited, Some(Kind::Varint)) => {
            let numbers = std::iter::from_fn(move || decode_varint(&mut rest).ok());
            Box::new(numbers.map(|number| (number as i64).to_string()))
        }
        (WireType::SixtyFourBit, _) | (WireType::LengthDelimited, Some(Kind::Double)) => {
            Box::new(eights.map(|&bytes| format!("{:?}", f64::from_le_bytes(bytes))))
        }
        (_, Some(Kind::Fixed32)) => {
            Box::new(fours.map(|&bytes| u32::from_le_bytes(bytes).to_string()))
        }
        (WireType::ThirtyTwoBit, _) | (_, Some(Kind::Float)) => {
            Box::new(fours.map(|&bytes| format!("{:?}", f32::from_le_bytes(bytes))))
        }
        _ => return show_bytes(bytes),
    };
    match wire_type {
        WireType::LengthDelimited => show_list(numbers),
        _ => numbers.next().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of protobuf's encoding guide: 150 in field 1, "testing" in field 2, and a
    /// message with 150 in its field 1 in field 3.
    const FILE: &[u8] = b"\x08\x96\x01\x12\x07testing\x1a\x03\x08\x96\x01";

    #[test]
    fn undeclared_fields_go_by_number() {
        let rows = dump(FILE, None).rows;
        let rows = Vec::from_iter(
            rows.iter()
                .map(|row| (row.span.clone(), row.depth, &*row.name, &*row.value)),
        );
        let expected = [
            (0..3, 0, "#1", "150"),
            (3..12, 0, "#2", "\"testing\""),
            (12..17, 0, "#3", ""),
            (14..17, 1, "#1", "150"),
        ];
        assert_eq!(rows, expected);
    }

    #[test]
    fn a_cut_is_found_at_the_field_that_it_falls_in() {
        for length in 1..FILE.len() {
            let starts = [0, 3, 12];
            let expected = starts.into_iter().rfind(|&start| start < length);
            let found = dump(&FILE[..length], None)
                .breaks
                .first()
                .map(|at| at.offset);
            assert_eq!(
                found,
                expected.filter(|_| !starts.contains(&length)),
                "{length}"
            );
        }
    }
}

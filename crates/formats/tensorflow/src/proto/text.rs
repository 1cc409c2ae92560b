//! Turns protobuf text into the binary form, passing over the fields that we do not declare.

use litesmith_tensor::limits;
use litesmith_wire::{Described, Field, Kind};
use prost::encoding::{WireType, encode_key, encode_varint};

use super::scanner::Scanner;
use crate::{Flaw, tensor};

/// The binary form of `text`, which holds an `M`.
pub(crate) fn to_binary<M: Described>(text: &[u8]) -> Result<Vec<u8>, Flaw> {
    fields(&mut Scanner::new(text), Some(M::KIND), None, 0)
}

/// The name of the first field, if `text` starts as protobuf text does.
pub(crate) fn first_field(text: &[u8]) -> Option<&str> {
    let mut scanner = Scanner::new(text);
    let name = scanner.word("a name", Some).ok()?;
    matches!(scanner.peek()?, b':' | b'{' | b'<').then_some(name)
}

/// Reads the fields of a message, up to `closer` or else the end of the text.
fn fields(
    scanner: &mut Scanner,
    kind: Option<Kind>,
    closer: Option<u8>,
    depth: usize,
) -> Result<Vec<u8>, Flaw> {
    if depth > limits::NESTING {
        return Err(scanner.flaw(format!("messages nest more than {} deep", limits::NESTING)));
    }
    let mut binary = Vec::new();
    while scanner.peek() != closer {
        let extension = scanner.eat(b'[');
        let name = scanner.word("a field's name", Some)?;
        if extension && !scanner.eat(b']') {
            return Err(scanner.expected("`]`"));
        }
        let mut declared = kind.map_or(&[][..], Kind::fields).iter();
        let field = declared.find(|field| field.name() == name).copied();
        if !scanner.eat(b':') && !matches!(scanner.peek(), Some(b'{' | b'<' | b'[')) {
            return Err(scanner.expected("`:` or `{`"));
        }
        if scanner.eat(b'[') {
            while !scanner.eat(b']') {
                value(scanner, field, depth, &mut binary)?;
                if !scanner.eat(b',') && scanner.peek() != Some(b']') {
                    return Err(scanner.expected("`,` or `]`"));
                }
            }
        } else {
            value(scanner, field, depth, &mut binary)?;
        }
        let _ = scanner.eat(b',') || scanner.eat(b';');
    }
    closer.map(|closer| scanner.eat(closer));
    Ok(binary)
}

/// Reads one value, and appends it to `binary` if its field is known.
fn value(
    scanner: &mut Scanner,
    field: Option<Field>,
    depth: usize,
    binary: &mut Vec<u8>,
) -> Result<(), Flaw> {
    let mut bytes = Vec::new();
    let kind = field.map(|field| field.kind);
    let wire_type = match kind {
        None if scanner.at_string() => return scanner.strings(&mut bytes),
        None | Some(Kind::Message(_)) => {
            let closer = match () {
                () if scanner.eat(b'{') => b'}',
                () if scanner.eat(b'<') => b'>',
                () if kind.is_none() => return scanner.word("a value", |_| Some(())),
                () => return Err(scanner.expected("`{`")),
            };
            bytes = fields(scanner, kind, Some(closer), depth + 1)?;
            WireType::LengthDelimited
        }
        Some(Kind::Text) => {
            scanner.strings(&mut bytes)?;
            WireType::LengthDelimited
        }
        Some(Kind::Varint) => {
            let expected = "an integer, a boolean or an element type";
            encode_varint(scanner.word(expected, integer)?, &mut bytes);
            WireType::Varint
        }
        Some(Kind::Fixed32) => {
            bytes.extend((scanner.word("an integer", integer)? as u32).to_le_bytes());
            WireType::ThirtyTwoBit
        }
        Some(Kind::Float) => {
            bytes.extend((scanner.word("a number", float)? as f32).to_le_bytes());
            WireType::ThirtyTwoBit
        }
        Some(Kind::Double) => {
            bytes.extend(scanner.word("a number", float)?.to_le_bytes());
            WireType::SixtyFourBit
        }
    };
    if let Some(field) = field {
        encode_key(field.number, wire_type, binary);
        if wire_type == WireType::LengthDelimited {
            encode_varint(bytes.len() as u64, binary);
        }
        binary.extend_from_slice(&bytes);
    }
    Ok(())
}

fn integer(word: &str) -> Option<u64> {
    if let Some(magnitude) = word.strip_prefix('-') {
        return unsigned(magnitude).map(u64::wrapping_neg);
    }
    match word {
        "true" | "True" | "t" => Some(1),
        "false" | "False" | "f" => Some(0),
        _ => unsigned(word).or_else(|| tensor::type_number(word)),
    }
}

fn unsigned(word: &str) -> Option<u64> {
    match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16).ok(),
        [b'0', ..] => u64::from_str_radix(word, 8).ok(),
        _ => word.parse().ok(),
    }
}

fn float(word: &str) -> Option<f64> {
    let suffixed = || word.strip_suffix(['f', 'F'])?.parse().ok();
    word.parse().ok().or_else(suffixed)
}

#[cfg(test)]
mod tests {
    use super::super::{GraphDef, TensorProto, decode};
    use super::*;

    fn tensor(text: &str) -> TensorProto {
        decode(&to_binary::<TensorProto>(text.as_bytes()).unwrap().into()).unwrap()
    }

    fn error(text: &str) -> String {
        let error = to_binary::<GraphDef>(text.as_bytes()).unwrap_err();
        error.to_string()
    }

    #[test]
    fn numbers_are_read_in_every_spelling() {
        let tensor = tensor("float_val: [1, -2.5e1, 3f, -inf] int_val: 0x1F; int_val: [-010, 0]");
        assert_eq!(tensor.float_val, [1.0, -25.0, 3.0, f32::NEG_INFINITY]);
        assert_eq!(tensor.int_val, [31, -8, 0]);
    }

    #[test]
    fn strings_are_unescaped_and_joined() {
        let tensor = tensor(r#"tensor_content: "a\n\0\377\x41\"" 'b#\u00e9'"#);
        assert_eq!(*tensor.tensor_content, *b"a\n\0\xffA\"b#\xc3\xa9");
    }

    #[test]
    fn unknown_fields_comments_and_windows_marks_are_passed_over() {
        let text = "\u{feff}# note\r\nnew < a: B c: ['}'] [x.y/z] { } >\r\ndtype: DT_INT64_REF\r\n";
        assert_eq!(tensor(text).dtype, 109);
    }

    #[test]
    fn errors_give_line_and_column() {
        assert_eq!(
            error("node {\n  name: Add\n}"),
            "line 2, column 9: expected a quoted string, found `Add`"
        );
        assert!(error("node { name: 'a'").contains("may be truncated"));
        assert!(error(&"a {".repeat(10_000)).contains("nest more than"));
    }
}

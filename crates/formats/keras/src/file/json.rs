//! Parses JSON as Python writes it for Keras.

use serde_json::Value as Json;

use crate::error::{Result, invalid};

/// Python's words for numbers that JSON lacks. The first is infinite once it is a float32.
const EXTRA_WORDS: [(&[u8], &[u8]); 2] = [
    (b"Infinity", b"1e39"),
    (b"NaN", br#"{"class_name":"__nan__"}"#),
];

/// Parses the text that `what` names. Tuples become lists.
pub(super) fn parse(text: &[u8], what: &str) -> Result<Json> {
    let parsed = serde_json::from_slice(text).or_else(|_| serde_json::from_slice(&respelled(text)));
    let mut json = parsed.map_err(|error| invalid(format!("{what} is not JSON: {error}")))?;
    unwrap_tuples(&mut json);
    Ok(json)
}

fn respelled(mut text: &[u8]) -> Vec<u8> {
    let (mut result, mut is_quoted) = (Vec::with_capacity(text.len()), false);
    while let Some(&byte) = text.first() {
        let word = EXTRA_WORDS.iter().find(|(word, _)| text.starts_with(word));
        let (taken, written) = match word {
            Some(&(word, replacement)) if !is_quoted => (word.len(), replacement),
            _ if byte == b'\\' && text.len() > 1 => (2, &text[..2]),
            _ => (1, &text[..1]),
        };
        is_quoted ^= byte == b'"';
        result.extend(written);
        text = &text[taken..];
    }
    result
}

/// The parser limits how deep this recurses.
fn unwrap_tuples(json: &mut Json) {
    if matches!(
        json["class_name"].as_str(),
        Some("__tuple__" | "TensorShape")
    ) {
        let places = ["/items", "/config/value", "/config"];
        let place = places
            .into_iter()
            .find(|place| json.pointer(place).is_some());
        let items = place.and_then(|place| json.pointer_mut(place));
        *json = items.map(Json::take).unwrap_or_default();
    }
    match json {
        Json::Array(items) => items.iter_mut().for_each(unwrap_tuples),
        Json::Object(entries) => entries.values_mut().for_each(unwrap_tuples),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn infinity_is_a_number_only_outside_strings() {
        let text = br#"["\"Infinity", -Infinity, {"class_name": "__tuple__", "items": [1]}]"#;
        let parsed = super::parse(text, "the text").unwrap();
        assert_eq!(parsed, json!(["\"Infinity", -1e39, [1]]));
    }
}

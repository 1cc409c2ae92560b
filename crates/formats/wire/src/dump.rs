//! The fields of a file, and the places where it is broken.

use std::fmt::Write;
use std::ops::Range;

use litesmith_tensor::limits;

/// A field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// The bytes that hold it.
    pub span: Range<usize>,
    /// How many fields it lies within.
    pub depth: usize,
    /// Its name, or else its number.
    pub name: String,
    /// Its value, or the start of it. One that holds other fields has none.
    pub value: String,
}

/// A place where a file stops making sense.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Break {
    /// The position of the first byte that is wrong, or that points at what is missing.
    pub offset: usize,
    /// The names of the fields that lead there, joined by dots.
    pub path: String,
    /// What is wrong.
    pub reason: String,
}

/// A file, field by field.
#[derive(Debug, Clone, Default)]
pub struct Dump {
    /// Each field, before those that it holds.
    pub rows: Vec<Row>,
    /// Each break, in the order in which they were met.
    pub breaks: Vec<Break>,
    path: Vec<String>,
}

impl Dump {
    /// Whether it takes no more fields. A flatbuffer's tables may share parts without end.
    pub fn is_full(&self) -> bool {
        self.rows.len() + self.breaks.len() >= limits::DUMPED
    }

    /// How many fields the next one lies within.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    /// Adds a field that holds no others.
    pub fn leaf(&mut self, span: Range<usize>, name: String, value: String) {
        let depth = self.depth();
        self.rows.push(Row {
            span,
            depth,
            name,
            value,
        });
    }

    /// Adds a field, and those that `fill` adds inside it.
    pub fn nest(&mut self, span: Range<usize>, name: String, fill: impl FnOnce(&mut Self)) {
        self.leaf(span, name.clone(), String::new());
        self.path.push(name);
        fill(self);
        self.path.pop();
    }

    /// Notes a break in the field of this name, or before any name is known.
    pub fn fail(&mut self, offset: usize, name: Option<&str>, reason: impl Into<String>) {
        let names = self.path.iter().map(String::as_str).chain(name);
        self.breaks.push(Break {
            offset,
            path: Vec::from_iter(names).join("."),
            reason: reason.into(),
        });
    }
}

/// The start of some text in quotes, or else of some bytes in hexadecimal.
pub fn show_bytes(bytes: &[u8]) -> String {
    const CHARACTERS: usize = 120;
    const BYTES: usize = 12;

    if let Some(text) = as_text(bytes) {
        let shown: String = text.chars().take(CHARACTERS).collect();
        return format!(
            "{shown:?}{}",
            if shown.len() < text.len() { "…" } else { "" }
        );
    }
    let mut shown = format!("{} bytes:", bytes.len());
    for byte in bytes.iter().take(BYTES) {
        let _ = write!(shown, " {byte:02x}");
    }
    shown + if bytes.len() > BYTES { " …" } else { "" }
}

/// The bytes, if they are text that a person wrote.
pub(crate) fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = |text: &&str| {
        text.chars()
            .all(|c| !c.is_control() || c.is_ascii_whitespace())
    };
    str::from_utf8(bytes).ok().filter(is_plain)
}

/// The start of a list.
pub fn show_list(mut items: impl Iterator<Item = String>) -> String {
    const ITEMS: usize = 8;

    let shown = Vec::from_iter(items.by_ref().take(ITEMS)).join(", ");
    format!(
        "[{shown}{}]",
        if items.next().is_some() { ", …" } else { "" }
    )
}

//! Lays out what a command prints, as text or as JSON. Names from a model stay plain text.

use std::fmt::{Display, Write};

use serde::Serialize;

/// What a command has to say. Its JSON is its serialized form.
pub trait Report: Serialize {
    /// Says it to a person.
    fn write(&self, page: &mut Page);
}

pub fn render(report: &impl Report, json: bool) -> String {
    let mut page = Page::default();
    if json {
        let text = serde_json::to_string_pretty(report).expect("reports have only string keys");
        for line in text.split('\n') {
            page.line(escaped(line, |c| format!("\\u{:04x}", u32::from(c))));
        }
    } else {
        report.write(&mut page);
    }
    page.0
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.0 += printable(text.as_ref()).trim_end();
        self.0.push('\n');
    }

    /// An empty line, and then a title.
    pub fn heading(&mut self, title: impl AsRef<str>) {
        self.0.push('\n');
        self.line(title);
    }

    /// Indented rows, with their columns aligned.
    pub fn table<const COLUMNS: usize>(
        &mut self,
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) {
        /// A longer cell pushes its own row to the right, and no other.
        const WIDEST: usize = 60;

        let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
        let rows: Vec<_> = rows.collect();
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.filter(|&width| width <= WIDEST).max().unwrap_or(0)
        });
        for row in rows {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(widths) {
                let _ = write!(line, "  {cell:width$}");
            }
            self.line(line);
        }
    }

    /// Indented items, separated by commas and wrapped.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl Display>) {
        const WIDTH: usize = 96;

        let (mut items, mut line) = (items.into_iter().peekable(), String::new());
        while let Some(item) = items.next() {
            let item = format!(" {item}{}", if items.peek().is_some() { "," } else { "" });
            if !line.is_empty() && line.len() + item.len() > WIDTH {
                self.line(format!(" {}", std::mem::take(&mut line)));
            }
            line += &item;
        }
        if !line.is_empty() {
            self.line(format!(" {line}"));
        }
    }
}

fn printable(text: &str) -> String {
    escaped(text, |c| c.escape_default().to_string())
}

/// Replaces the characters that a terminal would obey, or that reorder the text around them.
fn escaped(text: &str, escape: fn(char) -> String) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain += &escape(c);
        } else {
            plain.push(c);
        }
    }
    plain
}

/// A number to three digits, such as `27.4 k` or `312 `, which its unit then follows.
pub fn scaled(number: u64) -> String {
    let (mut value, mut prefix) = (number as f64, "");
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if value >= 999.5 {
            (value, prefix) = (value / 1000.0, larger);
        }
    }
    let decimals = match value {
        _ if prefix.is_empty() => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {prefix}")
}

/// `1 operator` or `2 operators`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let found = [0, 999, 1000, 27_449, 999_600, 3_210_000_000].map(scaled);
        assert_eq!(
            found,
            ["0 ", "999 ", "1.00 k", "27.4 k", "1.00 M", "3.21 G"]
        );
    }
}

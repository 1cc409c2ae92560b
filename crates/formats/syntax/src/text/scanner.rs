//! Punctuation, words, numbers and strings, and the places that errors point at.

use std::str::FromStr;

use litesmith_tensor::limits;

use super::Parser;
use crate::{Error, Place, Result};

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

impl<'t> Parser<'t> {
    pub(super) fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    /// Takes ASCII bytes for as long as they fit.
    pub(super) fn take_while(&mut self, fits: impl Fn(u8) -> bool) -> &'t str {
        let rest = self.rest();
        let length = rest
            .iter()
            .position(|&byte| !fits(byte))
            .unwrap_or(rest.len());
        self.at += length;
        str::from_utf8(&rest[..length]).unwrap_or_default()
    }

    /// Passes over space and comments, and gives the next byte.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'/', b'/', ..] => _ = self.take_while(|byte| !matches!(byte, b'\n' | b'\r')),
                [byte, ..] if byte.is_ascii_whitespace() => self.at += 1,
                rest => return rest.first().copied(),
            }
        }
    }

    /// The offset of the next token.
    pub(super) fn mark(&mut self) -> usize {
        self.peek();
        self.at
    }

    pub(super) fn sees(&mut self, token: &str) -> bool {
        self.peek();
        self.rest().starts_with(token.as_bytes())
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{token}`"))),
        }
    }

    pub(super) fn sees_keyword(&mut self, word: &str) -> bool {
        self.sees(word)
            && !self
                .rest()
                .get(word.len())
                .is_some_and(|&byte| is_in_word(byte))
    }

    pub(super) fn keyword(&mut self, word: &str) -> bool {
        self.sees_keyword(word) && self.eat(word)
    }

    pub(super) fn word(&mut self) -> Option<&'t str> {
        let starts = self
            .peek()
            .is_some_and(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        starts.then(|| self.take_while(is_in_word))
    }

    /// The name that follows `%`, `^`, `#` or `!`.
    pub(super) fn suffix(&mut self) -> &'t str {
        self.take_while(|byte| is_in_word(byte) || byte == b'-')
    }

    /// A word or a string.
    pub(super) fn name(&mut self, what: &str) -> Result<String> {
        match self.word() {
            Some(word) => Ok(word.into()),
            None if self.sees("\"") => Ok(String::from_utf8_lossy(&self.string()?).into_owned()),
            None => Err(self.expected(what)),
        }
    }

    /// The spelling of a number: decimal or hexadecimal, and perhaps negative.
    pub(super) fn numeral(&mut self) -> Result<&'t str> {
        let start = self.mark();
        self.at += usize::from(self.sees("-"));
        if !self.rest().first().is_some_and(u8::is_ascii_digit) {
            self.at = start;
            return Err(self.expected("a number"));
        }
        if self.eat("0x") {
            self.take_while(|byte| byte.is_ascii_hexdigit());
        } else {
            self.take_while(|byte| byte.is_ascii_digit() || byte == b'.');
            if let [b'e' | b'E', b'+' | b'-' | b'0'..=b'9', ..] = self.rest() {
                self.at += 2;
                self.take_while(|byte| byte.is_ascii_digit());
            }
        }
        Ok(str::from_utf8(&self.text[start..self.at]).unwrap_or_default())
    }

    /// A decimal number of this type.
    pub(super) fn number<T: FromStr>(&mut self) -> Result<T> {
        let (start, numeral) = (self.mark(), self.numeral()?);
        numeral
            .parse()
            .map_err(|_| self.error_at(start, "this number is out of range here"))
    }

    /// What stands between two quotes, with its escapes as they are.
    pub(super) fn quoted(&mut self) -> Result<&'t [u8]> {
        let start = self.mark();
        self.expect("\"")?;
        let mut end = self.at;
        loop {
            let rest = self.text.get(end..).unwrap_or_default();
            match rest
                .iter()
                .position(|byte| matches!(byte, b'"' | b'\\' | b'\n'))
            {
                Some(length) if rest[length] == b'\\' => end += length + 2,
                Some(length) if rest[length] == b'"' => {
                    self.at = end + length + 1;
                    return Ok(&self.text[start + 1..end + length]);
                }
                _ => return Err(self.error_at(start, "this string does not end on its line")),
            }
        }
    }

    pub(super) fn string(&mut self) -> Result<Vec<u8>> {
        let (start, mut rest) = (self.mark(), self.quoted()?);
        let mut bytes = Vec::with_capacity(rest.len());
        loop {
            let (byte, length) = match *rest {
                [] => return Ok(bytes),
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', byte @ (b'\\' | b'"'), ..] => (Some(byte), 2),
                [b'\\', high, low, ..] => (hexadecimal_byte([high, low]), 3),
                [b'\\', ..] => (None, 1),
                [byte, ..] => (Some(byte), 1),
            };
            bytes.push(
                byte.ok_or_else(|| self.error_at(start, "this string has an unknown escape"))?,
            );
            rest = &rest[length..];
        }
    }

    /// The bytes that a string such as `"0x01FF"` spells.
    pub(super) fn hexadecimal(&mut self) -> Result<Vec<u8>> {
        let (start, text) = (self.mark(), self.quoted()?);
        let bytes = text
            .strip_prefix(b"0x")
            .and_then(|digits| match digits.as_chunks() {
                (pairs, []) => pairs.iter().copied().map(hexadecimal_byte).collect(),
                _ => None,
            });
        bytes.ok_or_else(|| self.error_at(start, "expected 0x and pairs of hexadecimal digits"))
    }

    /// Items with commas between them, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Passes over everything up to and including the bracket that closes one already taken.
    pub(super) fn skip_bracketed(&mut self) -> Result<()> {
        let (start, mut depth) = (self.at.saturating_sub(1), 1_usize);
        while depth > 0 {
            match self.peek() {
                None => return Err(self.error_at(start, "this bracket is never closed")),
                Some(b'"') => _ = self.quoted()?,
                Some(b'-') if self.eat("->") => {}
                Some(byte) => {
                    depth += usize::from(matches!(byte, b'<' | b'(' | b'[' | b'{'));
                    depth -= usize::from(matches!(byte, b'>' | b')' | b']' | b'}'));
                    self.at += 1;
                }
            }
        }
        Ok(())
    }

    /// Parses something that may hold more of its kind.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= limits::NESTING {
            return Err(self.error(format!("this is nested more than {} deep", limits::NESTING)));
        }
        self.depth += 1;
        let outcome = parse(self);
        self.depth -= 1;
        outcome
    }

    /// Parses at another offset, and comes back.
    pub(super) fn elsewhere<T>(
        &mut self,
        offset: usize,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let here = std::mem::replace(&mut self.at, offset);
        let outcome = self.nested(parse);
        self.at = here;
        outcome
    }

    pub(super) fn place(&mut self, offset: usize) -> Place {
        if offset < self.counted.0 {
            self.counted = (0, Place { line: 1, column: 1 });
        }
        let (from, mut place) = self.counted;
        for at in from..offset {
            match self.text[at] {
                b'\r' if self.text.get(at + 1) == Some(&b'\n') => {}
                b'\n' | b'\r' => {
                    place = Place {
                        line: place.line + 1,
                        column: 1,
                    }
                }
                0x80..0xc0 => {}
                _ => place.column += 1,
            }
        }
        self.counted = (offset, place);
        place
    }

    pub(super) fn error_at(&mut self, offset: usize, message: impl ToString) -> Error {
        Error {
            place: Some(self.place(offset)),
            message: message.to_string(),
        }
    }

    pub(super) fn error(&mut self, message: impl ToString) -> Error {
        let offset = self.mark();
        self.error_at(offset, message)
    }

    pub(super) fn expected(&mut self, what: &str) -> Error {
        self.peek();
        let ahead = String::from_utf8_lossy(&self.rest()[..self.rest().len().min(24)]);
        let found = match (ahead.split_whitespace().next(), ahead.chars().next()) {
            (_, Some(odd)) if !odd.is_ascii_graphic() => {
                format!("the character U+{:04X}", u32::from(odd))
            }
            (Some(token), _) => format!("{token:?}"),
            _ => "the end of the file".to_owned(),
        };
        self.error(format!("expected {what}, but found {found}"))
    }
}

fn hexadecimal_byte([high, low]: [u8; 2]) -> Option<u8> {
    let digit = |byte: u8| match byte {
        b'0'..=b'9' => Some(byte - b'0'),
        b'A'..=b'F' => Some(byte - b'A' + 10),
        b'a'..=b'f' => Some(byte - b'a' + 10),
        _ => None,
    };
    Some(digit(high)? << 4 | digit(low)?)
}

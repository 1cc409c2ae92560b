//! The words, strings and punctuation of protobuf text.

use crate::Flaw;

pub(super) struct Scanner<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Self { text, position: 0 }
    }

    /// The next byte that is neither a space nor in a comment.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.position)? {
                b'#' => self.take_while(usize::MAX, |byte| byte != b'\n'),
                byte if byte.is_ascii_whitespace() => self.take_while(1, |_| true),
                byte => return Some(byte),
            };
        }
    }

    /// Steps over `byte` if it comes next.
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// A name or a number, read by `parse`. If that refuses it, `expected` says what was due.
    pub(super) fn word<T>(
        &mut self,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Flaw> {
        self.peek();
        let start = self.position;
        let word = self.take_word();
        let value = (!word.is_empty()).then(|| parse(word)).flatten();
        value.ok_or_else(|| {
            self.position = start;
            self.expected(expected)
        })
    }

    /// Appends quoted strings, as many as follow one another.
    pub(super) fn strings(&mut self, bytes: &mut Vec<u8>) -> Result<(), Flaw> {
        if !self.at_string() {
            return Err(self.expected("a quoted string"));
        }
        while let Some(quote @ (b'"' | b'\'')) = self.peek() {
            self.position += 1;
            loop {
                let plain = |byte| ![quote, b'\\', b'\n'].contains(&byte);
                bytes.extend_from_slice(self.take_while(usize::MAX, plain));
                match self.take_while(1, |byte| byte != b'\n') {
                    b"\\" => self.escape(bytes)?,
                    [_] => break,
                    _ => return Err(self.flaw("this string is not closed".into())),
                }
            }
        }
        Ok(())
    }

    pub(super) fn at_string(&mut self) -> bool {
        matches!(self.peek(), Some(b'"' | b'\''))
    }

    fn escape(&mut self, bytes: &mut Vec<u8>) -> Result<(), Flaw> {
        const LETTERS: &[u8] = b"abfnrtv\\'\"?";
        const MEANINGS: &[u8] = b"\x07\x08\x0c\n\r\t\x0b\\'\"?";
        let byte = |code| u8::try_from(code).ok();
        let known = match self.take_while(1, |byte| !byte.is_ascii_digit()) {
            [] => self.digits(3, 8).and_then(byte).map(|x| bytes.push(x)),
            b"x" | b"X" => self.digits(2, 16).and_then(byte).map(|x| bytes.push(x)),
            letter @ (b"u" | b"U") => {
                let code = self.digits(if letter == b"u" { 4 } else { 8 }, 16);
                let character = code.and_then(char::from_u32);
                character.map(|character| bytes.extend(character.to_string().bytes()))
            }
            [letter, ..] => {
                let index = LETTERS.iter().position(|known| known == letter);
                index.map(|index| bytes.push(MEANINGS[index]))
            }
        };
        known.ok_or_else(|| self.flaw("this escape means nothing".into()))
    }

    fn digits(&mut self, most: usize, radix: u32) -> Option<u32> {
        let digits = self.take_while(most, |byte| char::from(byte).is_digit(radix));
        u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
    }

    fn take_word(&mut self) -> &'a str {
        let inside = |byte: u8| byte.is_ascii_alphanumeric() || b"_+-./".contains(&byte);
        str::from_utf8(self.take_while(usize::MAX, inside)).unwrap_or_default()
    }

    fn take_while(&mut self, most: usize, accept: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.position..];
        let taken = rest.iter().take(most).take_while(|&&byte| accept(byte));
        let length = taken.count();
        self.position += length;
        &rest[..length]
    }

    /// Says what should have come next, and what does.
    pub(super) fn expected(&mut self, what: &str) -> Flaw {
        let next = self.peek();
        let start = self.position;
        let found = match (next, self.take_word()) {
            (None, _) => "the end of the file; it may be truncated".into(),
            (Some(byte), "") => format!("`{}`", byte.escape_ascii()),
            (_, word) => format!("`{word:.40}`"),
        };
        self.position = start;
        self.flaw(format!("expected {what}, found {found}"))
    }

    pub(super) fn flaw(&self, message: String) -> Flaw {
        let mut lines = self.text[..self.position].rsplit(|&byte| byte == b'\n');
        let last = String::from_utf8_lossy(lines.next().unwrap_or_default());
        Flaw::Syntax {
            line: lines.count() + 1,
            column: last.chars().count() + 1,
            message,
        }
    }
}

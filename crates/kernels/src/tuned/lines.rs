//! Where the consecutive elements of an output lie in a strided input.

use crate::walk::{Layout, merged_axes};

/// An array as lines of evenly spaced elements.
pub(super) struct Lines {
    start: usize,
    /// The size and step of each axis but the last, of which there is at least one.
    outer: Vec<(usize, isize)>,
    /// The elements in a line.
    pub len: usize,
    /// How far apart they lie.
    pub step: isize,
}

impl Lines {
    /// The lines of an array of `shape`, as long as its layout allows.
    pub fn new(shape: &[usize], layout: &Layout) -> Self {
        let axes = merged_axes(shape, [layout]).into_iter();
        let mut outer: Vec<_> = axes.map(|(size, [step])| (size, step)).collect();
        let (len, step) = outer.pop().unwrap_or((1, 1));
        if outer.is_empty() {
            outer.push((1, 0));
        }
        let start = layout.start;
        Self {
            start,
            outer,
            len,
            step,
        }
    }

    /// How many lines follow each other evenly, and how far apart.
    pub fn across(&self) -> (usize, isize) {
        self.outer[self.outer.len() - 1]
    }

    /// Where a line starts.
    pub fn locate(&self, mut line: usize) -> usize {
        let mut place = self.start;
        for &(size, step) in self.outer.iter().rev() {
            if line == 0 {
                break;
            }
            place = place.wrapping_add_signed((line % size).cast_signed() * step);
            line /= size;
        }
        place
    }

    /// The parts of lines that hold `count` elements from `first` on.
    #[inline(always)]
    pub fn runs(&self, first: usize, count: usize) -> Runs<'_> {
        let line = first / self.len;
        Runs {
            lines: self,
            across: self.across().1,
            line,
            even: self.across().0 - line % self.across().0,
            place: self.locate(line),
            skipped: first % self.len,
            left: count,
        }
    }
}

/// Gives the place of each run's first element, and its length.
pub(super) struct Runs<'a> {
    lines: &'a Lines,
    across: isize,
    line: usize,
    /// How many lines from this one on are evenly spaced.
    even: usize,
    place: usize,
    skipped: usize,
    left: usize,
}

impl Iterator for Runs<'_> {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, usize)> {
        if self.left == 0 {
            return None;
        }
        if self.even == 0 {
            (self.even, self.place) = (self.lines.across().0, self.lines.locate(self.line));
        }
        let count = self.left.min(self.lines.len - self.skipped);
        let first = self
            .place
            .wrapping_add_signed(self.skipped.cast_signed() * self.lines.step);
        self.place = self.place.wrapping_add_signed(self.across);
        (self.line, self.even) = (self.line + 1, self.even - 1);
        (self.skipped, self.left) = (0, self.left - count);
        Some((first, count))
    }
}

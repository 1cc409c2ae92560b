//! Copying an array into a border, and perhaps into the form that a product reads.

use bytemuck::cast_slice_mut;

use super::vector::{Narrow, dispatch};
use super::{Context, Cuts, Kernel, Memory, Piecewise, addressable};

/// Where an axis of the input lies in the output's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Margins {
    /// The elements ahead of the input.
    pub before: usize,
    /// The size of the input.
    pub size: usize,
    /// The size of the output.
    pub padded: usize,
}

impl Margins {
    /// An axis that has none.
    pub fn none(size: usize) -> Self {
        Self {
            before: 0,
            size,
            padded: size,
        }
    }
}

/// What becomes of each element.
#[derive(Debug, Clone, Copy)]
pub(super) enum Recoding {
    None,
    /// A signed byte is raised by 128.
    Unsigned,
    /// A byte becomes its 16-bit distance from this zero point.
    Centred(Narrow, i16),
}

struct Padding {
    /// The last is a line, into which the axes after it are merged.
    axes: Vec<Margins>,
    recoding: Recoding,
    /// One element of the output.
    filler: Vec<u8>,
    count: usize,
}

/// A kernel that surrounds its input with the element whose bytes are `filler`.
pub fn pad(axes: &[Margins], filler: &[u8]) -> Option<Box<dyn Kernel>> {
    recode(axes, Recoding::None, filler, 0)
}

/// [`pad`], with `spare` more fillers at the very end.
pub(super) fn recode(
    axes: &[Margins],
    recoding: Recoding,
    filler: &[u8],
    spare: usize,
) -> Option<Box<dyn Kernel>> {
    let count = addressable(&axes.iter().map(|axis| axis.padded).collect::<Vec<_>>())?;
    let mut merged = vec![Margins::none(1)];
    for &axis in axes {
        if axis.before.checked_add(axis.size)? > axis.padded {
            return None;
        }
        match merged.last_mut() {
            Some(outer) if axis.size == axis.padded => {
                outer.before *= axis.size;
                outer.size *= axis.size;
                outer.padded *= axis.size;
            }
            _ => merged.push(axis),
        }
    }
    let kernel = Padding {
        axes: merged,
        recoding,
        filler: filler.to_vec(),
        count: count + spare,
    };
    filler
        .len()
        .is_power_of_two()
        .then(|| Box::new(kernel) as _)
}

impl Padding {
    /// The line of the input that a line of the output holds.
    #[inline(always)]
    fn source(&self, mut line: usize) -> Option<usize> {
        let (mut source, mut stride) = (0, 1);
        for axis in self.axes.iter().rev().skip(1) {
            let at = (line % axis.padded).checked_sub(axis.before)?;
            source += (at < axis.size).then_some(at)? * stride;
            (line, stride) = (line / axis.padded, stride * axis.size);
        }
        (line == 0).then_some(source)
    }

    #[inline(always)]
    fn fill(&self, bytes: &mut [u8]) {
        match self.filler[..] {
            _ if bytes.is_empty() => {}
            [first, ref rest @ ..] if rest.iter().all(|&byte| byte == first) => bytes.fill(first),
            ref filler => bytes
                .chunks_exact_mut(filler.len())
                .for_each(|element| element.copy_from_slice(filler)),
        }
    }

    #[inline(always)]
    fn copy(&self, input: &[u8], first: usize, output: &mut [u8]) {
        match self.recoding {
            Recoding::None => {
                output.copy_from_slice(&input[first * self.filler.len()..][..output.len()])
            }
            Recoding::Unsigned => {
                for (to, byte) in output.iter_mut().zip(&input[first..]) {
                    *to = byte ^ 0x80;
                }
            }
            Recoding::Centred(narrow, zero_point) => {
                let raise = if narrow == Narrow::I8 { 0x80 } else { 0 };
                let zero_point = zero_point + i16::from(raise);
                for (to, byte) in cast_slice_mut::<_, i16>(output)
                    .iter_mut()
                    .zip(&input[first..])
                {
                    *to = i16::from(byte ^ raise).wrapping_sub(zero_point);
                }
            }
        }
    }

    #[inline(always)]
    fn lines(&self, input: &[u8], start: usize, mut output: &mut [u8]) {
        let (width, along) = (self.filler.len(), self.axes[self.axes.len() - 1]);
        let (mut line, mut at) = (start / width / along.padded, start / width % along.padded);
        while !output.is_empty() {
            let end = along.padded.min(at + (output.len() >> width.ilog2()));
            let (part, rest) = output.split_at_mut((end - at) * width);
            let inside = at.max(along.before)..end.min(along.before + along.size);
            match self.source(line) {
                Some(source) if !inside.is_empty() => {
                    let (before, part) = part.split_at_mut((inside.start - at) * width);
                    let (part, after) = part.split_at_mut(inside.len() * width);
                    self.fill(before);
                    self.copy(
                        input,
                        source * along.size + inside.start - along.before,
                        part,
                    );
                    self.fill(after);
                }
                _ => self.fill(part),
            }
            (output, line, at) = (rest, line + 1, 0);
        }
    }
}

impl Piecewise for Padding {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.count * self.filler.len(), Memory::LINE, 2)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        dispatch!(context.instructions, V => self.lines(context.inputs[0], start, piece));
    }
}

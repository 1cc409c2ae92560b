//! Copying evenly spaced elements of any type: slices, broadcasts, transposes and joins.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::lines::Lines;
use super::transposition::{Matrix, transpose as transpose_words};
use super::vector::MOST_LANES;
use super::{Context, Cuts, Kernel, Memory, Piecewise, addressable};
use crate::reference::movement::{Span, spanned};
use crate::walk::Layout;

struct Strided {
    /// The bytes in an element.
    width: usize,
    count: usize,
    lines: Lines,
}

fn strided(width: usize, shape: &[usize], layout: &Layout) -> Option<Box<dyn Kernel>> {
    let kernel = Strided {
        width,
        count: addressable(shape)?,
        lines: Lines::new(shape, layout),
    };
    matches!(width, 1 | 2 | 4 | 8).then(|| Box::new(kernel) as _)
}

/// A kernel that repeats an `input` of elements of `width` bytes until it fills `output`. With
/// equal shapes it copies.
pub fn broadcast(width: usize, input: &[usize], output: &[usize]) -> Option<Box<dyn Kernel>> {
    strided(width, output, &Layout::broadcast(input, output).ok()?)
}

/// A kernel that copies the `part` of an `input` that `spans` pick.
pub fn slice(
    width: usize,
    input: &[usize],
    spans: &[Span],
    part: &[usize],
) -> Option<Box<dyn Kernel>> {
    strided(width, part, &spanned(input, spans, part).ok()?)
}

/// A kernel whose output's axis `i` is axis `order[i]` of `input`.
pub fn transpose(width: usize, input: &[usize], order: &[usize]) -> Option<Box<dyn Kernel>> {
    let dense = Layout::dense(input).strides;
    let axes = order
        .iter()
        .map(|&axis| Some((*input.get(axis)?, dense[axis])));
    let (shape, strides): (Vec<_>, Vec<_>) = axes.collect::<Option<_>>()?;
    strided(width, &shape, &Layout { start: 0, strides })
}

impl Strided {
    /// Whether neighbouring lines are the columns of a matrix that is worth turning in registers.
    fn is_transposition(&self) -> bool {
        let (columns, across) = self.lines.across();
        self.width == 4 && across == 1 && self.lines.step > 1 && columns.min(self.lines.len) >= 4
    }

    fn transpose(&self, context: &Context, first: usize, mut output: &mut [f32]) {
        let (Lines { len, step, .. }, (even, _)) = (&self.lines, self.lines.across());
        let mut line = first / len;
        while !output.is_empty() {
            let matrix = Matrix {
                rows: *len,
                columns: (even - line % even).min(output.len() / len),
                from: step.cast_unsigned(),
                to: *len,
            };
            let input = &cast_slice(context.inputs[0])[self.lines.locate(line)..];
            let (part, rest) = output.split_at_mut(matrix.columns * len);
            transpose_words(context.instructions, matrix, input, part);
            (output, line) = (rest, line + matrix.columns);
        }
    }

    fn copy<T: Pod>(&self, input: &[u8], first: usize, output: &mut [u8]) {
        let (input, mut output) = (cast_slice::<_, T>(input), cast_slice_mut::<_, T>(output));
        for (mut from, count) in self.lines.runs(first, output.len()) {
            let (part, rest) = output.split_at_mut(count);
            match self.lines.step {
                0 => part.fill(input[from]),
                1 => part.copy_from_slice(&input[from..][..count]),
                step => {
                    for element in part {
                        *element = input[from];
                        from = from.wrapping_add_signed(step);
                    }
                }
            }
            output = rest;
        }
    }
}

impl Piecewise for Strided {
    fn cuts(&self) -> Cuts {
        let size = self.count * self.width;
        match self.lines.step {
            _ if self.is_transposition() => {
                Cuts::new(size, MOST_LANES * self.lines.len * self.width, 4)
            }
            0 | 1 => Cuts::new(size, Memory::LINE, 2),
            _ => Cuts::new(size, Memory::LINE, Memory::LINE / self.width),
        }
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (input, first) = (context.inputs[0], start / self.width);
        match self.width {
            _ if self.is_transposition() => self.transpose(context, first, cast_slice_mut(piece)),
            1 => self.copy::<u8>(input, first, piece),
            2 => self.copy::<u16>(input, first, piece),
            4 => self.copy::<u32>(input, first, piece),
            _ => self.copy::<[u8; 8]>(input, first, piece),
        }
    }
}

struct Join {
    rounds: usize,
    /// The bytes that each input gives in a round.
    parts: Vec<usize>,
    round: usize,
}

/// A kernel that takes the next `parts[i]` bytes of each input `i` in turn, for some `rounds`.
pub fn join(rounds: usize, parts: Vec<usize>) -> Option<Box<dyn Kernel>> {
    let round = parts.iter().sum();
    addressable(&[rounds, round])?;
    Some(Box::new(Join {
        rounds,
        parts,
        round,
    }))
}

impl Join {
    /// Joins parts that are each one `T`, which are too short for a call to copy them.
    fn interleave<T: Pod>(&self, inputs: &[&[u8]], first: usize, output: &mut [u8]) {
        let output = cast_slice_mut::<_, T>(output);
        for (at, input) in inputs.iter().enumerate() {
            let rounds = output.chunks_exact_mut(inputs.len());
            rounds
                .zip(&cast_slice(input)[first..])
                .for_each(|(round, &part)| round[at] = part);
        }
    }
}

impl Piecewise for Join {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.rounds * self.round, self.round, 2)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let first = start / self.round;
        let even = self.parts.iter().all(|&part| part == self.parts[0]);
        match self.parts[0] {
            1 if even => return self.interleave::<u8>(context.inputs, first, piece),
            4 if even => return self.interleave::<[u8; 4]>(context.inputs, first, piece),
            _ => {}
        }
        for (round, mut output) in (first..).zip(piece.chunks_exact_mut(self.round)) {
            for (input, &size) in context.inputs.iter().zip(&self.parts) {
                let (part, rest) = output.split_at_mut(size);
                part.copy_from_slice(&input[round * size..][..size]);
                output = rest;
            }
        }
    }
}

//! Copying elements to other places, in any fixed pattern.
//!
//! The pattern is learnt by running an operator's reference kernel on the numbers of its inputs'
//! elements, so this one kernel serves every operator that only moves data and has none of its own.
//! An element may be a whole pixel.

use super::{Context, Cuts, Kernel, Piecewise};

/// Evenly spaced elements of an input, which become consecutive elements of the output.
struct Stretch {
    /// Where it ends in the output.
    end: u32,
    /// Which input it reads; one past the last stands for the filler.
    input: u32,
    start: u32,
    step: i32,
}

struct Rearrangement {
    stretches: Vec<Stretch>,
    filler: Vec<u8>,
    count: usize,
}

/// A kernel whose output takes the elements that `numbers` name. The elements of inputs of
/// `lengths` are numbered consecutively from 1, and 0 names the element whose bytes are `filler`.
pub fn rearrangement(
    lengths: &[usize],
    numbers: &[u32],
    filler: Vec<u8>,
) -> Option<Box<dyn Kernel>> {
    let mut firsts = vec![1_i64];
    firsts.extend(lengths.iter().scan(1, |next, &length| {
        *next += length as i64;
        Some(*next)
    }));
    i32::try_from(firsts[lengths.len()].max(numbers.len() as i64)).ok()?;
    let (mut stretches, mut at) = (Vec::new(), 0);
    while let Some(&number) = numbers.get(at) {
        let number = i64::from(number);
        let (input, owned) = match firsts.partition_point(|&first| first <= number) {
            0 => (lengths.len(), 0..1),
            next => (next - 1, firsts[next - 1]..*firsts.get(next)?),
        };
        let step = numbers
            .get(at + 1)
            .map_or(0, |&next| i64::from(next) - number);
        let continues = |&(count, &next): &(usize, &u32)| {
            i64::from(next) == number + count as i64 * step && owned.contains(&next.into())
        };
        at += numbers[at..]
            .iter()
            .enumerate()
            .take_while(continues)
            .count();
        stretches.push(Stretch {
            end: at as u32,
            input: input as u32,
            start: (number - owned.start) as u32,
            step: step as i32,
        });
    }
    let count = numbers.len();
    Some(Box::new(Rearrangement {
        stretches,
        filler,
        count,
    }))
}

/// Copies elements of `width` bytes that lie `step` bytes apart.
#[inline(always)]
fn gather(width: usize, input: &[u8], mut from: usize, step: isize, output: &mut [u8]) {
    for element in output.chunks_exact_mut(width) {
        element.copy_from_slice(&input[from..][..width]);
        from = from.wrapping_add_signed(step);
    }
}

impl Piecewise for Rearrangement {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.count * self.filler.len(), self.filler.len(), 4)
    }

    fn compute(&self, context: &mut Context, start: usize, mut output: &mut [u8]) {
        let width = self.filler.len();
        let (mut at, end) = (start / width, (start + output.len()) / width);
        let first = self
            .stretches
            .partition_point(|stretch| stretch.end as usize <= at);
        let mut skipped = at
            - self.stretches[..first]
                .last()
                .map_or(0, |before| before.end as usize);
        for stretch in &self.stretches[first..] {
            let count = end.min(stretch.end as usize) - at;
            let Some(part @ [_, ..]) = output.split_off_mut(..count * width) else {
                break;
            };
            let step = stretch.step as isize * width.cast_signed();
            let from =
                (stretch.start as usize * width).wrapping_add_signed(skipped.cast_signed() * step);
            match (context.inputs.get(stretch.input as usize), width) {
                (None, _) => gather(width, &self.filler, 0, 0, part),
                (Some(input), _) if stretch.step == 1 => {
                    part.copy_from_slice(&input[from..][..part.len()])
                }
                (Some(input), 1) => gather(1, input, from, step, part),
                (Some(input), 4) => gather(4, input, from, step, part),
                (Some(input), _) => gather(width, input, from, step, part),
            }
            (at, skipped) = (at + count, 0);
        }
    }
}

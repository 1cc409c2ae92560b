//! Copying elements to other places, in any fixed pattern.
//!
//! The pattern is learnt by running an operator's reference kernel on the numbers of its inputs'
//! elements, so this one kernel serves every operator that only moves data.

use super::vector::Vector;
use super::{Kernel, Piecewise};

/// Evenly spaced elements of an input, which become consecutive elements of the output.
struct Stretch {
    /// Where it ends in the output.
    end: u32,
    /// Which input it reads; one past the last stands for zeros.
    input: u32,
    start: u32,
    step: i32,
}

struct Rearrangement(Vec<Stretch>);

/// A kernel whose output takes the elements that `numbers` name. The elements of inputs of
/// `lengths` are numbered consecutively from 1, and 0 names a zero.
pub fn rearrangement(lengths: &[usize], numbers: &[u32]) -> Option<Box<dyn Kernel>> {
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
    Some(Box::new(Rearrangement(stretches)))
}

impl Piecewise for Rearrangement {
    fn unit(&self) -> usize {
        1
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], mut at: usize, mut output: &mut [f32]) {
        let first = self.0.partition_point(|stretch| stretch.end as usize <= at);
        let mut skipped = at
            - self.0[..first]
                .last()
                .map_or(0, |before| before.end as usize);
        for stretch in &self.0[first..] {
            let count = output.len().min(stretch.end as usize - at);
            let Some(part @ [_, ..]) = output.split_off_mut(..count) else {
                break;
            };
            let step = stretch.step as isize;
            let mut from =
                (stretch.start as usize).wrapping_add_signed(skipped.cast_signed() * step);
            match inputs.get(stretch.input as usize) {
                None => part.fill(0.0),
                Some(input) if step == 1 => part.copy_from_slice(&input[from..][..count]),
                Some(input) => {
                    for element in part {
                        *element = input[from];
                        from = from.wrapping_add_signed(step);
                    }
                }
            }
            (at, skipped) = (at + count, 0);
        }
    }
}

//! Slices of every kind, seen alike: evenly spaced positions along each axis.

use litesmith_ir::ops::{Cut, Indexing, Slicing, Steps};
use litesmith_ir::{Dim, Node, Op, Value, resolve_axis};

use super::Matcher;

impl Matcher<'_> {
    /// A slice's input, and the positions that it takes along each of that input's axes. They are
    /// never none, and constants can spell them. The result may have axes of size 1 more or less.
    pub fn steps(self, node: Node) -> Option<(Value, Vec<Steps>)> {
        let operands = self.operands(node);
        let x = *operands.first()?;
        let dims = self.shape(x);
        let constants = |position: usize| -> Option<Vec<Option<Dim>>> {
            Some(
                self.ints(operands[position])?
                    .into_iter()
                    .map(|int| Some(int.into()))
                    .collect(),
            )
        };
        let run = |start: Dim, count: Dim| Steps {
            start,
            stride: 1,
            count,
        };
        let steps: Vec<Steps> = match self.op(node) {
            Op::Slicing(Slicing::StridedSlice(op)) => {
                let cuts = op
                    .cuts(dims, [&constants(1)?, &constants(2)?, &constants(3)?])
                    .ok()?;
                let taken = cuts.into_iter().filter_map(|cut| match cut {
                    Cut::NewAxis => None,
                    Cut::Index(index) => Some(index.map(|index| run(index, Dim::new(1)))),
                    Cut::Range(steps) => Some(steps),
                });
                taken.collect::<Option<_>>()?
            }
            Op::Slicing(Slicing::Slice(_)) => {
                constants(2)?;
                let starts = constants(1)?.into_iter().flatten();
                starts
                    .zip(self.shape(self.output(node)).iter())
                    .map(|(start, count)| run(start, count.clone()))
                    .collect()
            }
            Op::Indexing(Indexing::Gather(op)) if op.batch_dims == 0 => {
                let axis = resolve_axis(op.axis, dims.len()).ok()?;
                let indices = self.ints(operands[1])?;
                let (&first, count) = (indices.first()?, indices.len() as i64);
                let is_in_a_row = || indices.iter().copied().eq(first..first + count);
                let is_inside =
                    first >= 0 && Dim::new(first.saturating_add(count)).is_at_most(&dims[axis]);
                let lengths = self.shape(operands[1]).iter().filter(|&size| *size != 1);
                require!(is_inside && lengths.count() <= 1 && is_in_a_row());
                let mut steps: Vec<_> = dims.iter().map(Steps::all).collect();
                steps[axis] = run(first.into(), count.into());
                steps
            }
            _ => return None,
        };
        let is_simple = |(steps, size): (&Steps, &Dim)| {
            let anchored = steps.start.fixed().is_some() || (&steps.start - size).fixed().is_some();
            let to_the_end =
                steps.stride > 0 && steps.count == (size - &steps.start).ceil_div(steps.stride);
            anchored && steps.count != 0 && (steps.count.fixed().is_some() || to_the_end)
        };
        steps
            .iter()
            .zip(dims.iter())
            .all(is_simple)
            .then_some((x, steps))
    }

    /// As [`Self::steps`], for a slice whose result has the same axes as its input.
    pub fn ranges(self, node: Node) -> Option<(Value, Vec<Steps>)> {
        let (x, steps) = self.steps(node)?;
        let counts = steps.iter().map(|steps| &steps.count);
        counts
            .eq(self.shape(self.output(node)).iter())
            .then_some((x, steps))
    }
}

/// The steps that take every `stride`-th row and column of an image, from the first.
pub(crate) fn subsampled(image: &[Dim], stride: i64) -> Vec<Steps> {
    let mut steps: Vec<_> = image.iter().map(Steps::all).collect();
    for steps in &mut steps[1..3] {
        (steps.stride, steps.count) = (stride, steps.count.ceil_div(stride));
    }
    steps
}

/// The stride, if `steps` are those of [`subsampled`].
pub(crate) fn subsampling(steps: &[Steps], image: &[Dim]) -> Option<i64> {
    let stride = steps.get(1)?.stride;
    (image.len() == 4 && stride > 1 && steps == subsampled(image, stride)).then_some(stride)
}

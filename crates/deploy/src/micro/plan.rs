//! Plans the arena ahead of time, with results in the place of operands where kernels allow.

use litesmith_optimize::Sharing;
use litesmith_tflite::outline::{Kind, Outline};

use super::TooLarge;
use super::demands::elements;
use super::lifetimes::{Buffer, Lifetimes};
use super::placement::{complete, search, span};

/// An offset for each of [`Outline::tensors`] that lies in the shared part of the arena, unless the
/// file must do without a plan. It never takes more room than the runtime's own.
///
/// Each subgraph must be run from one place, as in the files that we write.
pub fn plan(outline: &Outline) -> Result<Option<Vec<Option<u32>>>, TooLarge> {
    // The runtime looks up the state of any subgraph among the offsets of the first.
    let mut inner = outline.subgraphs[1..]
        .iter()
        .flat_map(|graph| &graph.tensors);
    if outline.is_pinned || inner.any(|tensor| tensor.kind == Kind::State) {
        return Ok(None);
    }
    let lifetimes = Lifetimes::of(outline)?;
    let groups = Groups::of(outline, &lifetimes);
    let found = search(&groups.periods);
    let shared = groups.numbers.iter();
    let shared = shared
        .map(|group| group.map_or(0, |group| found[group]))
        .collect();

    let mut plans = Vec::new();
    for offsets in [shared, complete(&lifetimes, &[])] {
        let tensors = lifetimes.buffers[..lifetimes.tensors].iter().zip(offsets);
        let offset = |(buffer, offset): (&Buffer, u64)| (buffer.bytes > 0).then_some(offset as u32);
        let planned: Vec<_> = tensors.map(offset).collect();
        // The runtime places scratch buffers itself, and may miss the gaps that were left for them.
        let bytes = span(&lifetimes.buffers, &complete(&lifetimes, &planned));
        plans.push((bytes, planned));
    }
    let best = plans.into_iter().min_by_key(|(bytes, _)| *bytes);
    match best {
        Some((bytes, planned)) if bytes <= i32::MAX as u64 => Ok(Some(planned)),
        _ => Err(TooLarge),
    }
}

/// Buffers that start at one offset.
#[derive(Default)]
struct Groups {
    /// What each group needs, in periods that follow each other.
    periods: Vec<Vec<Buffer>>,
    /// The group of each of [`Lifetimes::buffers`] that takes any room.
    numbers: Vec<Option<usize>>,
}

impl Groups {
    fn of(outline: &Outline, lifetimes: &Lifetimes) -> Self {
        let mut buffers = lifetimes.buffers.clone();
        // What a subgraph gives is read after its last operator, so that must not overwrite it.
        let mut is_given = vec![false; buffers.len()];
        for (subgraph, start) in outline.subgraphs.iter().zip(&lifetimes.starts) {
            let outputs = subgraph.outputs.iter();
            outputs.for_each(|tensor| is_given[start + tensor] = true);
        }
        // The first buffer with the same contents, which stands for all of them.
        let mut origins: Vec<_> = (0..buffers.len()).collect();
        let mut replaced = vec![None; buffers.len()];
        for turn in &lifetimes.turns {
            let (subgraph, start) = (
                &outline.subgraphs[turn.subgraph],
                lifetimes.starts[turn.subgraph],
            );
            let operator = &subgraph.operators[turn.operator];
            let sharing = operator.op.as_ref().and_then(Sharing::of);
            let (Some(sharing), &[result]) = (sharing, &operator.outputs[..]) else {
                continue;
            };
            let operands = || {
                let present = operator.inputs.iter().enumerate();
                present.filter_map(|(position, tensor)| Some((position, (*tensor)?)))
            };
            let fits = |&(position, operand): &(usize, usize)| {
                let [from, to] = [operand, result].map(|tensor| &subgraph.tensors[tensor]);
                let origin = origins[start + operand];
                let is_free = buffers[origin].last == turn.time && !is_given[origin];
                let mut twins = operands().filter(|&(_, other)| origins[start + other] == origin);
                [origin, start + result]
                    .iter()
                    .all(|&number| buffers[number].bytes > 0)
                    && sharing.allows(position, from.dtype, to.dtype)
                    && elements(from) == elements(to)
                    && match sharing {
                        Sharing::View => true,
                        Sharing::Any | Sharing::Narrowing => is_free,
                        Sharing::First => is_free && twins.nth(1).is_none(),
                    }
            };
            let Some((_, operand)) = operands().find(fits) else {
                continue;
            };
            let (origin, result) = (origins[start + operand], start + result);
            if sharing == Sharing::View {
                origins[result] = origin;
                buffers[origin].last = buffers[origin].last.max(buffers[result].last);
                is_given[origin] |= is_given[result];
            } else {
                replaced[result] = Some(origin);
            }
        }

        let mut order: Vec<_> = lifetimes.placed().collect();
        order.sort_by_key(|&number| buffers[number].first);
        let mut groups = Self::default();
        groups.numbers.resize(buffers.len(), None);
        for number in order {
            groups.numbers[number] = match (origins[number], replaced[number]) {
                (origin, _) if origin != number => groups.numbers[origin],
                (_, earlier) => {
                    let group = earlier.and_then(|earlier| groups.numbers[earlier]);
                    Some(groups.add(group, buffers[number]))
                }
            };
        }
        groups
    }

    /// Starts a group with a buffer, or lets it follow the last of one. Returns the group.
    fn add(&mut self, group: Option<usize>, buffer: Buffer) -> usize {
        let Some(group) = group else {
            self.periods.push(vec![buffer]);
            return self.periods.len() - 1;
        };
        let (periods, first) = (&mut self.periods[group], buffer.first + 1);
        match periods.last_mut() {
            Some(last) if last.bytes == buffer.bytes => last.last = buffer.last,
            _ if first <= buffer.last => periods.push(Buffer { first, ..buffer }),
            _ => {}
        }
        group
    }
}

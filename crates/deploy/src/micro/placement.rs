//! Finds offsets for buffers, so that those that are needed at one time lie apart.

use std::cmp::Reverse;

use super::lifetimes::{Buffer, Lifetimes};

/// Bounds the tries of a search times the square of the number of its buffers.
const WORK: usize = 1 << 25;

/// The most tries of a search.
const TRIES: usize = 3000;

/// A move may add up to this share of the least span to the excess, to leave a dead end.
const SLACK: u64 = 16;

/// The buffers that have an offset, lowest first.
#[derive(Default)]
struct Shelf(Vec<(u64, Buffer)>);

impl Shelf {
    fn put(&mut self, offset: u64, buffer: Buffer) {
        let place = self.0.partition_point(|&(other, _)| other <= offset);
        self.0.insert(place, (offset, buffer));
    }

    /// The lowest offset, from `offset` up, at which there is room for a buffer.
    fn room(&self, mut offset: u64, buffer: &Buffer) -> u64 {
        for (start, other) in &self.0 {
            if *start >= offset + buffer.bytes {
                break;
            }
            if other.coincides_with(buffer) {
                offset = offset.max(start + other.bytes);
            }
        }
        offset
    }

    /// Puts buffers at the lowest offset that is free for all of them, and returns that.
    fn fit(&mut self, buffers: &[Buffer]) -> u64 {
        let (mut offset, mut fitting) = (0, 0);
        for buffer in buffers.iter().cycle() {
            let room = self.room(offset, buffer);
            (offset, fitting) = (room, if room == offset { fitting + 1 } else { 1 });
            if fitting == buffers.len() {
                break;
            }
        }
        buffers.iter().for_each(|&buffer| self.put(offset, buffer));
        offset
    }
}

/// The offset of each buffer once the runtime has added those that `planned` leaves out: the
/// largest first, and of equal ones the last.
pub fn complete(lifetimes: &Lifetimes, planned: &[Option<u32>]) -> Vec<u64> {
    let (buffers, mut shelf) = (&lifetimes.buffers, Shelf::default());
    let (mut offsets, mut rest) = (vec![0; buffers.len()], Vec::new());
    for number in lifetimes.placed().rev() {
        match planned.get(number).copied().flatten() {
            Some(offset) => {
                offsets[number] = offset.into();
                shelf.put(offsets[number], buffers[number]);
            }
            None => rest.push(number),
        }
    }
    rest.sort_by_key(|&number| Reverse(buffers[number].bytes));
    for number in rest {
        offsets[number] = shelf.fit(&[buffers[number]]);
    }
    offsets
}

/// The bytes that buffers at these offsets span.
pub fn span(buffers: &[Buffer], offsets: &[u64]) -> u64 {
    let ends = buffers.iter().zip(offsets);
    let ends = ends.map(|(buffer, offset)| offset + buffer.bytes);
    ends.max().unwrap_or(0)
}

/// The most bytes that are needed at one time, which no placement can go below.
fn least_span(buffers: &[Buffer]) -> u64 {
    let change = |b: &Buffer| [(b.first, b.bytes as i64), (b.last + 1, -(b.bytes as i64))];
    let mut changes: Vec<_> = buffers.iter().flat_map(change).collect();
    changes.sort_unstable();
    let totals = changes.iter().scan(0, |total, (_, change)| {
        *total += change;
        Some(*total)
    });
    totals.max().unwrap_or(0) as u64
}

/// An offset for each group of buffers, such that they span few bytes.
///
/// Some order of the groups gives the best offsets if each takes the lowest that is free. From the
/// best of a few plain orders, the search moves a group that lies too high ahead of others, or one
/// beneath it behind them, and keeps each move that is no worse, or only a little.
pub fn search(groups: &[Vec<Buffer>]) -> Vec<u64> {
    let least = least_span(&groups.concat());
    let around = |a: Buffer, b: Buffer| Buffer {
        bytes: a.bytes.max(b.bytes),
        first: a.first.min(b.first),
        last: a.last.max(b.last),
    };
    let whole = |group: &Vec<Buffer>| group.iter().copied().fold(group[0], around);
    let buffers = &Vec::from_iter(groups.iter().map(whole));
    let attempt = |order: Vec<usize>| {
        let (mut shelf, mut offsets) = (Shelf::default(), vec![0; buffers.len()]);
        for &number in &order {
            offsets[number] = shelf.fit(&groups[number]);
        }
        let ends = buffers.iter().zip(&offsets);
        let excess = ends.map(|(buffer, offset)| (offset + buffer.bytes).saturating_sub(least));
        (
            (span(buffers, &offsets), excess.sum::<u64>()),
            order,
            offsets,
        )
    };
    type Key = fn(&Buffer) -> (i64, i64);
    let keys: [Key; 4] = [
        |buffer| (-(buffer.bytes as i64), buffer.first),
        |buffer| (buffer.first - buffer.last, -(buffer.bytes as i64)),
        |buffer| (buffer.first, -(buffer.bytes as i64)),
        // In a chain of layers, every other tensor can lie at the bottom.
        |buffer| (buffer.first % 2, -(buffer.bytes as i64)),
    ];
    let plain = keys.map(|key| {
        let mut order: Vec<_> = (0..buffers.len()).collect();
        order.sort_by_key(|&number| key(&buffers[number]));
        attempt(order)
    });
    let (mut cost, mut order, mut offsets) = plain.into_iter().min().unwrap_or_default();

    let (mut random, mut best) = (fastrand::Rng::with_seed(0), (cost, offsets.clone()));
    for _ in 0..(WORK / buffers.len().max(1).pow(2)).min(TRIES) {
        let is_high = |&place: &usize| offsets[order[place]] + buffers[order[place]].bytes > least;
        let high: Vec<_> = (0..order.len()).filter(is_high).collect();
        let Some(high) = random.choice(high) else {
            break;
        };
        let is_beneath =
            |&place: &usize| buffers[order[place]].coincides_with(&buffers[order[high]]);
        let beneath = random.choice(Vec::from_iter((0..high).filter(is_beneath)));
        let from = beneath.filter(|_| random.bool()).unwrap_or(high);
        let mut moved = order.clone();
        let number = moved.remove(from);
        moved.insert(
            random.usize(..if from == high { high + 1 } else { order.len() }),
            number,
        );
        let tried = attempt(moved);
        if tried.0.1 <= cost.1 + random.u64(..=least / SLACK) {
            (cost, order, offsets) = tried;
            best = best.min((cost, offsets.clone()));
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn searched(buffers: &[Buffer]) -> Vec<u64> {
        search(&Vec::from_iter(buffers.iter().map(|&buffer| vec![buffer])))
    }

    fn assert_apart(buffers: &[Buffer], offsets: &[u64]) {
        let placed: Vec<_> = buffers.iter().zip(offsets).collect();
        for (number, &(a, &at)) in placed.iter().enumerate() {
            for &(b, &other) in placed[..number].iter().filter(|(b, _)| b.coincides_with(a)) {
                assert!(at + a.bytes <= other || other + b.bytes <= at);
            }
        }
    }

    #[test]
    fn a_chain_takes_no_more_than_its_largest_pair() {
        let link = |(bytes, first)| Buffer {
            bytes,
            first,
            last: first + 1,
        };
        let sizes = [27, 18, 18, 36, 9, 18, 18, 18, 4, 30, 20, 31];
        let buffers: Vec<_> = sizes.into_iter().zip(0..).map(link).collect();
        let offsets = searched(&buffers);
        assert_apart(&buffers, &offsets);
        assert_eq!(span(&buffers, &offsets), 18 + 36);
    }

    #[test]
    fn random_buffers_lie_apart_and_waste_little() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10 {
            let buffer = |first| Buffer {
                bytes: random.u64(1..100),
                first,
                last: first + random.i64(1..6),
            };
            let buffers: Vec<_> = (0..30).map(buffer).collect();
            let offsets = searched(&buffers);
            assert_apart(&buffers, &offsets);
            assert!(span(&buffers, &offsets) * 100 <= least_span(&buffers) * 105);
        }
    }
}

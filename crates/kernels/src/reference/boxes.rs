//! Non-maximum suppression of overlapping boxes.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::error::{fits, require};
use crate::{Result, View};

/// Two opposite corners: `[y, x, y, x]`.
pub(crate) type Corners = [f32; 4];

/// The area that two boxes share, over the area that either covers.
pub(crate) fn overlap(first: Corners, second: Corners) -> f32 {
    let ordered = |[a, b, c, d]: Corners| [a.min(c), b.min(d), a.max(c), b.max(d)];
    let area =
        |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let (a, b) = (ordered(first), ordered(second));
    if area(a) <= 0.0 || area(b) <= 0.0 {
        return 0.0;
    }
    let shared = area([
        a[0].max(b[0]),
        a[1].max(b[1]),
        a[2].min(b[2]),
        a[3].min(b[3]),
    ]);
    shared / (area(a) + area(b) - shared)
}

/// The parameters of [`suppress`].
#[derive(Debug, Clone, Copy)]
pub struct Suppression {
    /// The most boxes to select.
    pub limit: usize,
    /// A box that overlaps a selected one this much is dropped.
    pub overlap_threshold: f32,
    /// A box that scores no more than this is dropped.
    pub score_threshold: f32,
    /// If positive, a lesser overlap `o` multiplies a score by `exp(-o² / 2 sigma)`.
    pub sigma: f32,
}

/// A box and its score.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scored {
    /// The position of the box.
    pub index: usize,
    /// Its score, after any decay.
    pub score: f32,
}

impl Eq for Scored {}

/// Of equal scores the first box ranks higher, as in TensorFlow.
impl Ord for Scored {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_score = self.score.total_cmp(&other.score);
        by_score.then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Selects boxes greedily by score.
pub fn suppress(boxes: View, scores: View, suppression: Suppression) -> Result<Vec<Scored>> {
    fits(boxes.shape == [scores.len(), 4])?;
    require(suppression.sigma >= 0.0, "sigma must not be negative")?;
    let (boxes, scores) = (boxes.widened::<f32>()?, scores.widened::<f32>()?);
    let boxes: &[Corners] = boxes.as_chunks().0;
    let alive = |candidate: &Scored| candidate.score > suppression.score_threshold;
    let candidates = scores.iter().enumerate();
    let candidates = candidates.map(|(index, &score)| Scored { index, score });
    // Each candidate is queued with the number of selected boxes that it has been compared with.
    let mut queue: BinaryHeap<_> = candidates.filter(alive).map(|c| (c, 0)).collect();
    let mut selected: Vec<Scored> = Vec::new();
    'candidates: while selected.len() < suppression.limit
        && let Some((original, compared)) = queue.pop()
    {
        let mut candidate = original;
        for earlier in selected[compared..].iter().rev() {
            let overlap = overlap(boxes[candidate.index], boxes[earlier.index]);
            if suppression.sigma > 0.0 {
                candidate.score *= (-0.5 / suppression.sigma * overlap * overlap).exp();
            }
            if overlap >= suppression.overlap_threshold || !alive(&candidate) {
                continue 'candidates;
            }
        }
        match candidate == original {
            true => selected.push(candidate),
            false => queue.push((candidate, selected.len())),
        }
    }
    Ok(selected)
}

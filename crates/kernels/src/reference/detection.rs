//! Turning a single-shot detector's raw outputs into detections.

use super::boxes::{Corners, Scored, overlap};
use crate::error::{fits, require};
use crate::view::rows;
use crate::{Result, View};

/// How overlapping boxes compete.
#[derive(Debug, Clone, Copy)]
pub enum Competition {
    /// Within each class, which keeps at most this many.
    ByClass(usize),
    /// Across classes, by each box's best score. A box that is kept reports this many classes.
    ByBox(usize),
}

/// The parameters of [`detect`].
#[derive(Debug, Clone, Copy)]
pub struct Detector {
    /// The number of classes, without the background.
    pub classes: usize,
    /// The most boxes to keep.
    pub limit: usize,
    /// How boxes compete.
    pub competition: Competition,
    /// A box that scores less is dropped.
    pub score_threshold: f32,
    /// A box that overlaps a better one by more is dropped.
    pub overlap_threshold: f32,
    /// What the encodings of `[y, x, height, width]` are divided by.
    pub scales: [f32; 4],
}

/// An object that was found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Detection {
    /// `[top, left, bottom, right]`.
    pub corners: [f32; 4],
    /// Its class, counted without the background.
    pub class: usize,
    /// Its score.
    pub score: f32,
}

/// Decodes `[1, boxes, 4 or more]` encodings against `[boxes, 4]` anchors, and returns the best
/// detections in order. `scores` is `[1, boxes, classes]`, perhaps with the background first.
pub fn detect(
    encodings: View,
    scores: View,
    anchors: View,
    detector: Detector,
) -> Result<Vec<Detection>> {
    let ([batch, count, columns], classes) = (scores.sizes()?, detector.classes);
    fits(batch == 1 && anchors.shape == [count, 4] && encodings.depth() >= 4)?;
    fits(encodings.shape == [1, count, encodings.depth()])?;
    fits(classes > 0 && (classes..=classes.saturating_add(1)).contains(&columns))?;
    require(
        detector.overlap_threshold > 0.0 && detector.overlap_threshold <= 1.0,
        "the overlap threshold must lie above 0 and not above 1",
    )?;
    let boxes = decode(encodings, anchors, detector.scales)?;
    let scores = scores.widened::<f32>()?;
    let detection = |index: usize, class: usize| Detection {
        corners: boxes[index],
        class,
        score: scores[(index + 1) * columns - classes + class],
    };
    let best = |mut detections: Vec<Detection>, limit| {
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        detections.truncate(limit);
        detections
    };
    Ok(match detector.competition {
        Competition::ByClass(limit) => {
            let survivors = (0..classes).flat_map(|class| {
                let score = |index| detection(index, class).score;
                let kept = select(&boxes, &score, limit.min(detector.limit), detector);
                kept.into_iter().map(move |index| detection(index, class))
            });
            best(survivors.collect(), detector.limit)
        }
        Competition::ByBox(reported) => {
            let all = |index| (0..classes).map(move |class| detection(index, class));
            let score = |index| {
                all(index)
                    .map(|d| d.score)
                    .fold(f32::NEG_INFINITY, f32::max)
            };
            let kept = select(&boxes, &score, detector.limit, detector).into_iter();
            kept.flat_map(|index| best(all(index).collect(), reported))
                .collect()
        }
    })
}

fn decode(encodings: View, anchors: View, scales: [f32; 4]) -> Result<Vec<Corners>> {
    let decode = |(encoding, anchor): (&[f64], &[f64])| {
        let [(top, bottom), (left, right)] = [0, 1].map(|axis| {
            let scaled = |at: usize| encoding[at] / f64::from(scales[at]);
            let centre = (scaled(axis) * anchor[axis + 2] + anchor[axis]) as f32;
            let half = (0.5 * scaled(axis + 2).exp() * anchor[axis + 2]) as f32;
            (centre - half, centre + half)
        });
        [top, left, bottom, right]
    };
    let (values, anchors) = (encodings.widened()?, anchors.widened()?);
    let pairs = rows(&values, encodings.depth()).zip(rows(&anchors, 4));
    Ok(pairs.map(decode).collect())
}

/// Greedy suppression. Its thresholds treat equality the opposite way from the builtin operator's.
fn select(
    boxes: &[Corners],
    score: &dyn Fn(usize) -> f32,
    limit: usize,
    detector: Detector,
) -> Vec<usize> {
    let scored = |index| Scored {
        index,
        score: score(index),
    };
    let mut candidates: Vec<_> = (0..boxes.len()).map(scored).collect();
    candidates.retain(|candidate| candidate.score >= detector.score_threshold);
    candidates.sort_unstable();
    let mut kept: Vec<usize> = Vec::new();
    while kept.len() < limit
        && let Some(Scored { index, .. }) = candidates.pop()
    {
        let hides =
            |&other: &usize| overlap(boxes[other], boxes[index]) > detector.overlap_threshold;
        if !kept.iter().any(hides) {
            kept.push(index);
        }
    }
    kept
}

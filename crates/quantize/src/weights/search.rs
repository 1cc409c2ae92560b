//! Choosing the scales of weights by the error that they leave.

use litesmith_tensor::DType;

use crate::rounding::{Sharing, nearest};
use crate::{Effort, Scheme};

/// How many scales are tried for each channel or block.
const TRIALS: usize = 16;

/// In int8, nothing is gained by clipping. Among this few weights, though, some scales happen to
/// put all of them near a level.
const FEW_WEIGHTS: usize = 64;

/// The scale of the tensor, of each channel or of each block.
pub(crate) fn scales(scheme: Scheme, shape: &[usize], weights: &[f32], effort: Effort) -> Vec<f32> {
    let mut scales = scheme.scales(shape, weights);
    let Sharing { run, count } = scheme.sharing(shape);
    let (least, most) = match (scheme.dtype, weights.len() / count.max(1)) {
        _ if effort == Effort::Fast => return scales,
        (DType::I4, ..=FEW_WEIGHTS) => (0.8, 1.1),
        (DType::I4, _) => (0.7, 1.0),
        (_, ..=FEW_WEIGHTS) => (1.0, 1.06),
        _ => return scales,
    };
    for (slot, scale) in scales.iter_mut().enumerate() {
        let error = |scale: f32| -> f32 {
            let runs = weights.chunks(run).skip(slot).step_by(count);
            runs.map(|run| squared_error(run, scale, scheme.top()))
                .sum()
        };
        let (whole, mut best) = (*scale, error(*scale));
        for trial in 0..TRIALS {
            let share = least + (most - least) * trial as f32 / (TRIALS - 1) as f32;
            let candidate = scheme.storable(whole * share);
            let error = error(candidate);
            if error < best {
                (*scale, best) = (candidate, error);
            }
        }
    }
    scales
}

/// What rounding to nearest leaves, where the levels end at `top` steps.
pub(crate) fn squared_error(weights: &[f32], scale: f32, top: f32) -> f32 {
    // Separate sums let the compiler use vectors.
    let (mut sums, density) = ([0.0; 8], scale.recip());
    let error =
        |weight: f32| (weight - scale * nearest((weight * density).clamp(-top, top))).powi(2);
    let (chunks, rest) = weights.as_chunks::<8>();
    for chunk in chunks {
        sums.iter_mut()
            .zip(chunk)
            .for_each(|(sum, &weight)| *sum += error(weight));
    }
    sums.into_iter()
        .chain(rest.iter().copied().map(error))
        .sum()
}

//! The bounded set of samples that is kept, whatever the order in which they came.

use std::collections::BTreeMap;

use litesmith_ir::ops::{AssignVariable, ResetState};
use litesmith_ir::{Graph, Model, Origin, Value};
use litesmith_tensor::{Bytes, Tensor, limits};
use xxhash_rust::xxh3::Xxh3;

use crate::Sample;

/// This many samples are kept however large they are, so that some can be set aside.
const FEWEST: usize = 8;

/// Whether a call's answers may depend on the calls before it.
pub fn has_state(model: &Model) -> bool {
    let remembers = |graph: &Graph| {
        let lasts = |&value: &Value| {
            let mut users = graph.uses(value).iter().map(|place| graph.op(place.node));
            matches!(graph.origin(value), Origin::State) && !users.any(|op| op.is::<ResetState>())
        };
        graph.walk(graph.body()).into_iter().any(|node| {
            graph.op(node).inner().is::<AssignVariable>() || graph.operands(node).iter().any(lasts)
        })
    };
    model.entries.iter().any(|entry| remembers(&entry.graph))
}

/// The first NaN or infinity in a tensor of floats.
pub fn first_non_finite(tensor: &Tensor) -> Option<f64> {
    // Nearly every sample is float32 and finite, and a loop with no early exit is vectorized.
    let is_finite = |values: &[f32]| values.iter().fold(true, |all, x| all & x.is_finite());
    if !tensor.dtype().is_float() || tensor.values().is_ok_and(|values| is_finite(&values)) {
        return None;
    }
    tensor.to_f64s().ok()?.into_iter().find(|x| !x.is_finite())
}

/// The samples with the lowest hashes, as many as the limits allow. Equal samples count once.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Kept {
    samples: BTreeMap<u128, Sample>,
    bytes: usize,
    /// The lowest hash that was dropped. Nothing above it is kept, not even a sample that is small
    /// enough, or the set would depend on the order.
    cutoff: Option<u128>,
}

impl Kept {
    /// No samples yet, and none to come from `cutoff` on.
    pub fn below(cutoff: Option<u128>) -> Self {
        Self {
            cutoff,
            ..Self::default()
        }
    }

    pub fn cutoff(&self) -> Option<u128> {
        self.cutoff
    }

    /// In the order of their hashes.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = &Sample> {
        self.samples.values()
    }

    pub fn offer(&mut self, sample: &Sample) {
        let hash = hash(sample);
        if self.cutoff.is_some_and(|cutoff| hash >= cutoff) || self.samples.contains_key(&hash) {
            return;
        }
        let calls = sample.calls.iter().map(|inputs| detached(inputs)).collect();
        self.samples.insert(hash, Sample { calls });
        self.bytes += sample_bytes(sample);
        self.trim();
    }

    pub fn merge(&mut self, other: &Self) {
        self.cutoff = self.cutoff.into_iter().chain(other.cutoff).min();
        self.trim();
        other.samples().for_each(|sample| self.offer(sample));
    }

    fn trim(&mut self) {
        while let Some((&hash, sample)) = self.samples.last_key_value() {
            let count = self.samples.len();
            let is_over = count > limits::KEPT_SAMPLES
                || count > FEWEST && self.bytes > limits::KEPT_BYTES
                || self.cutoff.is_some_and(|cutoff| hash >= cutoff);
            if !is_over {
                break;
            }
            self.bytes -= sample_bytes(sample);
            self.cutoff = self.cutoff.into_iter().chain([hash]).min();
            self.samples.remove(&hash);
        }
    }
}

/// Copies, since an input may be a view that would keep a much larger buffer alive.
pub(crate) fn detached(inputs: &[Tensor]) -> Vec<Tensor> {
    let copy = |tensor: &Tensor| {
        let bytes = tensor.storage()?.to_vec().into();
        Tensor::from_storage(tensor.dtype(), tensor.shape(), bytes).ok()
    };
    let own = |tensor: &Tensor| copy(tensor).unwrap_or_else(|| tensor.clone());
    inputs.iter().map(own).collect()
}

/// Roughly the memory that the inputs of a call take.
pub(crate) fn call_bytes(inputs: &[Tensor]) -> usize {
    const OVERHEAD: usize = 128;
    let strings = |tensor: &Tensor| -> usize {
        let all = tensor.strings().unwrap_or_default().iter();
        all.map(Bytes::len).sum()
    };
    let bytes = |tensor: &Tensor| {
        tensor
            .storage()
            .map_or_else(|| strings(tensor), |s| s.len())
    };
    OVERHEAD + (inputs.iter().map(|input| OVERHEAD + bytes(input))).sum::<usize>()
}

fn sample_bytes(sample: &Sample) -> usize {
    sample.calls.iter().map(|inputs| call_bytes(inputs)).sum()
}

/// The same on every machine and in every release, since stored cutoffs are compared with it.
fn hash(sample: &Sample) -> u128 {
    let mut state = Xxh3::new();
    let mut add = |bytes: &[u8]| {
        state.update(&(bytes.len() as u64).to_le_bytes());
        state.update(bytes);
    };
    for tensor in sample.calls.iter().flatten() {
        add(tensor.dtype().name().as_bytes());
        let sizes = tensor.shape().iter().map(|&size| size as u64);
        add(&Vec::from_iter(sizes.flat_map(u64::to_le_bytes)));
        match tensor.storage() {
            Some(bytes) => add(bytes),
            None => (tensor.strings().unwrap_or_default().iter()).for_each(|string| add(string)),
        }
    }
    state.digest128()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Kept {
        let mut kept = Kept::default();
        samples.into_iter().for_each(|sample| kept.offer(sample));
        kept
    }

    fn assert_order_is_irrelevant(samples: &[Sample]) -> Kept {
        let whole = kept(samples);
        assert!(kept(samples.iter().rev()) == whole);
        for shard in [samples.len() / 2, samples.len() / 7] {
            let mut merged = Kept::default();
            (samples.chunks(shard).rev()).for_each(|part| merged.merge(&kept(part)));
            assert!(merged == whole);
        }
        whole
    }

    fn sample(number: u32, length: usize) -> Sample {
        let calls = vec![vec![Tensor::vector(vec![number; length])]];
        Sample { calls }
    }

    #[test]
    fn the_count_is_bounded_in_any_order() {
        let samples = Vec::from_iter((0..1000).map(|number| sample(number % 700, 3)));
        let kept = assert_order_is_irrelevant(&samples);
        assert_eq!(kept.samples().len(), limits::KEPT_SAMPLES);
    }

    #[test]
    fn the_size_is_bounded_in_any_order() {
        let length = |number| if number % 3 == 0 { 1 << 20 } else { 5 };
        let samples = Vec::from_iter((0..60).map(|number| sample(number, length(number))));
        let kept = assert_order_is_irrelevant(&samples);
        assert!(kept.bytes <= limits::KEPT_BYTES && kept.bytes > limits::KEPT_BYTES / 10 * 9);
    }
}

//! The order in which Keras runs a model's calls. It shows where a layer changes its inputs' masks.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Source, Wiring};
use crate::error::{Result, invalid};

/// Sorts the calls by their distance from the outputs, furthest first.
pub(super) fn as_keras_runs(mut wiring: Wiring) -> Result<Wiring> {
    let count = wiring.calls.len();
    let (mut depths, mut layer_depths) = (vec![None; count], FxHashMap::default());
    // Calls at one depth run in the order in which this walk first meets them.
    let mut order = Vec::new();
    let mut deepen = |call: usize, least: usize| {
        let depth: &mut Option<usize> = &mut depths[call];
        order.extend(depth.is_none().then_some(call));
        *depth.insert(depth.unwrap_or(0).max(least))
    };
    for call in postorder(&wiring)?.into_iter().rev() {
        let layer_depth = layer_depths.entry(wiring.calls[call].layer).or_insert(0);
        *layer_depth = deepen(call, *layer_depth);
        for source in &wiring.calls[call].sources {
            deepen(source.call, *layer_depth + 1);
        }
    }
    for unused in &wiring.inputs {
        deepen(unused.call, 0);
    }
    order.sort_by_key(|&call| Reverse(depths[call]));

    let mut positions = vec![0; count];
    for (position, &call) in order.iter().enumerate() {
        positions[call] = position;
    }
    let calls = order
        .iter()
        .map(|&call| std::mem::take(&mut wiring.calls[call]));
    wiring.calls = calls.collect();
    let sources = wiring.calls.iter_mut().flat_map(|call| &mut call.sources);
    for source in sources.chain(&mut wiring.inputs).chain(&mut wiring.outputs) {
        source.call = positions[source.call];
    }
    Ok(wiring)
}

/// The calls that the outputs need, each after those that it needs.
fn postorder(wiring: &Wiring) -> Result<Vec<usize>> {
    let (mut is_open, mut is_done) = (
        vec![false; wiring.calls.len()],
        vec![false; wiring.calls.len()],
    );
    let (mut order, mut path) = (Vec::new(), vec![(None, wiring.outputs.iter())]);
    while let Some((current, sources)) = path.last_mut() {
        match sources.next() {
            Some(&Source { call, .. }) if is_done[call] => {}
            Some(&Source { call, .. }) if is_open[call] => {
                return Err(invalid("a layer depends on its own result"));
            }
            Some(&Source { call, .. }) => {
                is_open[call] = true;
                path.push((Some(call), wiring.calls[call].sources.iter()));
            }
            None => {
                if let Some(call) = *current {
                    is_done[call] = true;
                    order.push(call);
                }
                path.pop();
            }
        }
    }
    Ok(order)
}

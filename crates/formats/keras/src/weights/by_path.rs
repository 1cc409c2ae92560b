//! The weights of a `.keras` file, which lie at paths such as `layers/dense_1/vars/0`.

use std::collections::BTreeMap;
use std::ops::Bound;

use litesmith_lower::source::Attribute;
use rustc_hash::FxHashMap;

use super::{Slot, slots};
use crate::error::Result;
use crate::file::Archive;
use crate::file::hdf5::Array;
use crate::lower::toolkit::WRAPPERS;
use crate::model::{Family, LAYERS, Layer};

/// What Keras saves beside a layer's weights, and inference never reads.
const TRAINING_STATE: &[&str] = &[
    "optimizer",
    "seed_generator",
    "metrics",
    "compile_metrics",
    "loss_tracker",
];

/// The path of a layer that has no weights of its own in the file.
const NOWHERE: &str = "/";

struct Store<'a> {
    archive: &'a Archive,
    arrays: BTreeMap<String, Array>,
    /// For each name that a shared layer has, the layers of that name that have been filled. Keras
    /// saves a layer's weights where it first meets it.
    shared: FxHashMap<String, Vec<Layer>>,
}

pub(super) fn attach(model: &mut Layer, archive: &Archive) -> Result<()> {
    let arrays = archive.weights()?.arrays.into_iter();
    let arrays = arrays.filter_map(|(path, array)| Some((modern_path(&path)?, array)));
    let (arrays, mut shared) = (arrays.collect(), FxHashMap::default());
    model.visit(&mut |layer| {
        shared.extend(layer.identity.map(|_| (layer.name.clone(), Vec::new())))
    });
    Store {
        archive,
        arrays,
        shared,
    }
    .fill(model, "")
}

/// Older releases use private attributes' names, and backslashes on Windows.
fn modern_path(path: &str) -> Option<String> {
    let steps = path
        .split(['/', '\\'])
        .map(|step| match step.trim_start_matches('_') {
            "layer_checkpoint_dependencies" | "pipeline_layers" => LAYERS,
            step => step,
        });
    let steps: Vec<_> = steps.collect();
    let is_needed = !steps.iter().any(|step| TRAINING_STATE.contains(step));
    is_needed.then(|| steps.join("/"))
}

impl Store<'_> {
    /// The arrays whose paths start with `prefix`, by the rest of those.
    fn below<'s>(&'s self, prefix: &'s str) -> impl Iterator<Item = (&'s str, &'s Array)> {
        let later = self
            .arrays
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        later.map_while(move |(path, array)| Some((path.strip_prefix(prefix)?, array)))
    }

    /// Fills a layer and its parts. `path` is empty or ends in a slash.
    fn fill(&mut self, layer: &mut Layer, path: &str) -> Result<()> {
        self.fill_own(layer, path)?;
        let mut places = Places::default();
        for part in &mut layer.parts {
            let inner = &mut part.layer;
            let mut place = Some(format!("{path}{}/", part.role));
            if [LAYERS, "cells"].contains(&part.role) {
                let list = format!("{path}{}/{}", part.role, snake_case(&inner.class));
                let counted = places.by_count(&list);
                self.read_vocabulary(inner, &counted)?;
                place = match self.lacks_weights(inner) {
                    true => places.of_class(self, &list).pop(),
                    false if inner.family == Family::Custom => Some(counted),
                    false => Some(NOWHERE.into()),
                };
                if inner.needs_weights() {
                    places.of_class(self, &list);
                }
            }
            match (self.first_occurrence(inner), place) {
                (Some(first), _) => copy_weights(first, inner),
                (None, Some(place)) => self.fill(inner, &place)?,
                (None, None) => inner.refuse_weights("the file has no weights for the layer"),
            }
            if let Some(occurrences) = self.shared.get_mut(&inner.name) {
                occurrences.push(inner.clone());
            }
        }
        if places.has_leftovers() {
            layer.refuse_weights("the file has weights for more layers than the model has");
        }
        if WRAPPERS.contains(&&*layer.class) {
            self.fill_wrapped(layer, path)?;
        }
        Ok(())
    }

    /// Where a shared layer was met before. There it may lack the mark, if a model held it.
    fn first_occurrence(&self, layer: &Layer) -> Option<&Layer> {
        let namesakes = self
            .shared
            .get(&layer.name)
            .filter(|_| layer.identity.is_some())?;
        let marked = namesakes
            .iter()
            .find(|known| known.identity == layer.identity);
        let is_alike = |known: &&Layer| known.identity.is_none() && known.class == layer.class;
        marked.or(
            match namesakes.iter().filter(is_alike).collect::<Vec<_>>()[..] {
                [only] => Some(only),
                _ => None,
            },
        )
    }

    /// Whether anything in a layer needs weights that no earlier layer shares with it.
    fn lacks_weights(&self, layer: &Layer) -> bool {
        let mut parts = layer.parts.iter();
        self.first_occurrence(layer).is_none()
            && (!slots(layer).is_empty() || parts.any(|part| self.lacks_weights(&part.layer)))
    }

    fn fill_own(&self, layer: &mut Layer, path: &str) -> Result<()> {
        let slots = slots(layer);
        for held in slots.chunk_by(|a, b| a.holder == b.holder) {
            let prefix = match held[0].holder {
                "" => format!("{path}vars/"),
                holder => format!("{path}{holder}/vars/"),
            };
            self.take(
                layer,
                held,
                &prefix,
                self.borrowed(layer, &prefix, held.len()),
            )?;
        }
        let unexpected = self.below(&format!("{path}vars/")).count();
        if slots.is_empty() && layer.family == Family::Custom && layer.wiring.is_none() {
            // They are for the user's definition of the layer.
            let slot = |number| Slot {
                name: format!("weight_{number}"),
                holder: "",
                is_trained: true,
            };
            self.take(
                layer,
                &Vec::from_iter((0..unexpected).map(slot)),
                &format!("{path}vars/"),
                0,
            )?;
        } else if slots.is_empty() && unexpected > 0 && layer.wiring.is_none() {
            let reason = format!("the file has {unexpected} weights for a layer that takes none");
            layer
                .weights
                .push(("weights".into(), Attribute::Unreadable(reason)));
        }
        Ok(())
    }

    /// How many of its inner layer's weights a wrapper lists ahead of its own.
    fn borrowed(&self, layer: &Layer, prefix: &str, own: usize) -> usize {
        match layer.parts.iter().any(|part| part.role == "layer") {
            true => self.below(prefix).count().saturating_sub(own),
            false => 0,
        }
    }

    /// Gives `slots` the arrays that are numbered from `first` on, which must be the last.
    fn take(&self, layer: &mut Layer, slots: &[Slot], prefix: &str, first: usize) -> Result<()> {
        let (found, wanted) = (self.below(prefix).count() - first, slots.len());
        for (number, slot) in (first..).zip(slots) {
            match self
                .arrays
                .get(&format!("{prefix}{number}"))
                .filter(|_| found == wanted)
            {
                Some(array) => layer.set_weight(slot, array)?,
                None => {
                    let reason =
                        format!("the file has {found} weights where the layer takes {wanted}");
                    layer
                        .weights
                        .push((slot.name.clone(), Attribute::Unreadable(reason)));
                }
            }
        }
        Ok(())
    }

    /// A quantization wrapper replaces its layer's kernel with a tensor, which takes the kernel
    /// off that layer's list. It is then the first of the wrapper's own.
    fn fill_wrapped(&self, wrapper: &mut Layer, path: &str) -> Result<()> {
        for part in &mut wrapper.parts {
            let (inner, prefix) = (&mut part.layer, format!("{path}layer/vars/"));
            let slots = slots(inner);
            if self.below(&prefix).count() + 1 == slots.len()
                && let Some(kernel) = self.arrays.get(&format!("{path}vars/0"))
            {
                inner.weights.clear();
                inner.set_weight(&slots[0], kernel)?;
                self.take(inner, &slots[1..], &prefix, 0)?;
            }
        }
        Ok(())
    }

    /// A vocabulary that `adapt` has found is a text file.
    fn read_vocabulary(&self, layer: &mut Layer, path: &str) -> Result<()> {
        let name = format!("assets/{path}vocabulary.txt");
        if layer.class == "IntegerLookup" && self.archive.has(&name) {
            let text = self.archive.member(&name)?;
            let tokens = String::from_utf8_lossy(&text);
            let token = |line: &str| line.parse().map_or(Attribute::Null, Attribute::Int);
            let tokens = Attribute::List(tokens.lines().map(token).collect());
            layer.weights.push(("adapted_vocabulary".into(), tokens));
        }
        Ok(())
    }
}

/// The groups of a list of layers. Each is named for its class, with a number from the second on.
///
/// Releases differ in which layers they count, so only the order of the numbers is relied on.
#[derive(Default)]
struct Places {
    /// For each class, the paths that are not yet taken, last first.
    left: FxHashMap<String, Vec<String>>,
    counts: FxHashMap<String, usize>,
}

impl Places {
    /// The groups with weights that are left, for the class whose path is `list`.
    fn of_class(&mut self, store: &Store, list: &str) -> &mut Vec<String> {
        let paths = || {
            let numbered = store.below(list).filter_map(|(rest, _)| {
                let (suffix, _) = rest.split_once('/')?;
                let number: usize = match suffix {
                    "" => 0,
                    _ => suffix.strip_prefix('_')?.parse().ok()?,
                };
                Some((number, suffix))
            });
            let numbered: BTreeMap<_, _> = numbered.collect();
            numbered
                .values()
                .rev()
                .map(|suffix| format!("{list}{suffix}/"))
                .collect()
        };
        self.left.entry(list.into()).or_insert_with(paths)
    }

    /// The group of the next layer of a class, where every layer counts.
    fn by_count(&mut self, list: &str) -> String {
        let count = self.counts.entry(list.into()).or_default();
        *count += 1;
        match *count - 1 {
            0 => format!("{list}/"),
            number => format!("{list}_{number}/"),
        }
    }

    fn has_leftovers(&self) -> bool {
        self.left.values().any(|paths| !paths.is_empty())
    }
}

fn copy_weights(from: &Layer, to: &mut Layer) {
    to.weights.clone_from(&from.weights);
    for (from, to) in from.parts.iter().zip(&mut to.parts) {
        copy_weights(&from.layer, &mut to.layer);
    }
}

/// A word starts at a capital that follows a small letter, or that small letters follow.
fn snake_case(class: &str) -> String {
    let letters: Vec<_> = class.chars().collect();
    let is_small = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
    let mut name = String::new();
    for (at, letter) in letters.iter().enumerate() {
        if at > 0 && letter.is_ascii_uppercase() && (is_small(at - 1) || is_small(at + 1)) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

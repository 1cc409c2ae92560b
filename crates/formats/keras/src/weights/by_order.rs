//! The weights of an `.h5` file: one flat list for each of the model's own layers.

use litesmith_lower::source::Attribute;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Slot, slots};
use crate::error::{Result, invalid};
use crate::file::hdf5::{Array, Attributes, Hdf5, Tree};
use crate::lower::toolkit::WRAPPERS;
use crate::model::Layer;
use crate::version::Version;

const ROOT: &str = "model_weights";

/// Names that tell a weight's kind. Old files and custom code may use others.
const TELLING_NAMES: &[&str] = &[
    "kernel",
    "recurrent_kernel",
    "bias",
    "gamma",
    "beta",
    "moving_mean",
    "moving_variance",
    "embeddings",
    "alpha",
];

/// A weight of a layer or of something that it holds.
#[derive(Clone)]
struct Entry {
    /// The positions of the parts that lead to its layer.
    route: Vec<usize>,
    /// The same for the entries of a layer that is shared.
    owner: String,
    slot: Slot,
    is_trained: bool,
}

pub(super) fn attach(model: &mut Layer, file: &Hdf5, version: Version) -> Result<()> {
    let mut tree = Tree::default();
    file.add_to(&mut tree)?;
    let root = tree
        .groups
        .get(ROOT)
        .ok_or_else(|| invalid("it has layers, but no weights"))?;
    let known: FxHashSet<_> = model
        .parts
        .iter()
        .map(|part| part.layer.name.clone())
        .collect();
    let listed = Attributes::of(root)?.texts("layer_names")?;
    // An old Sequential model has no name in the configuration.
    let mut unclaimed = listed.into_iter().filter(|name| !known.contains(name));
    for part in &mut model.parts {
        let layer = &mut part.layer;
        if layer.name.is_empty() {
            layer.name = unclaimed.next().unwrap_or_default();
        }
        let path = format!("{ROOT}/{}", layer.name);
        let mut names = match tree.groups.get(&path) {
            Some(group) => Attributes::of(group)?.texts("weight_names")?,
            None => Vec::new(),
        };
        // Some releases save the random generators of augmentation layers.
        names.retain(|name| !name.contains("StateVar"));
        let find = |name: &String| {
            let array = tree.arrays.get(&format!("{path}/{name}"));
            array.ok_or_else(|| invalid(format!("it lists the weight {name:?}, but lacks it")))
        };
        let arrays = names.iter().map(find).collect::<Result<Vec<_>>>()?;
        fill(layer, &names, &arrays, version)?;
    }
    Ok(())
}

fn fill(layer: &mut Layer, names: &[String], arrays: &[&Array], version: Version) -> Result<()> {
    let all = entries(layer, &[], "", version);
    // Most releases list all trained weights first, and some list them layer by layer.
    let orders = [trained_first(all.clone()), all.clone()].map(|mut order| {
        let mut seen = FxHashSet::default();
        order.retain(|entry| seen.insert((entry.owner.clone(), entry.slot.name.clone())));
        order
    });
    let agrees = |order: &&Vec<Entry>| {
        let mut pairs = order.iter().zip(names);
        order.len() == names.len() && pairs.all(|(entry, name)| may_name(name, &entry.slot))
    };
    let Some(order) = orders.iter().find(agrees) else {
        let (found, wanted) = (names.len(), orders[0].len());
        let reason = match found == wanted {
            true => "the file's weights have other names than the layer's".to_owned(),
            false => format!("the file has {found} weights where the layer takes {wanted}"),
        };
        match layer.needs_weights() {
            true => layer.refuse_weights(&reason),
            false if layer.wiring.is_some() => {}
            false => layer
                .weights
                .push(("weights".into(), Attribute::Unreadable(reason))),
        }
        return Ok(());
    };
    let key = |entry: &Entry| (entry.owner.clone(), entry.slot.name.clone());
    let arrays: FxHashMap<_, _> = order.iter().map(key).zip(arrays).collect();
    for entry in &all {
        let holder = entry
            .route
            .iter()
            .fold(&mut *layer, |layer, &at| &mut layer.parts[at].layer);
        holder.set_weight(&entry.slot, arrays[&key(entry)])?;
    }
    Ok(())
}

/// The weights of a layer and then of its parts, as its attribute `weights` has them.
fn entries(layer: &Layer, route: &[usize], holder: &str, version: Version) -> Vec<Entry> {
    let owner = match layer.identity {
        Some(identity) => identity.to_string(),
        None => format!("{holder}/{}", layer.name),
    };
    let entry = |slot: Slot| Entry {
        route: route.to_vec(),
        owner: owner.clone(),
        is_trained: slot.is_trained,
        slot,
    };
    let (own, mut held) = (
        Vec::from_iter(slots(layer).into_iter().map(entry)),
        Vec::new(),
    );
    for (position, part) in layer.parts.iter().enumerate() {
        // Layers of one name are one layer only if models hold them.
        let holder = match layer.wiring {
            Some(_) if !part.layer.name.is_empty() => String::new(),
            _ => format!("{owner}/{position}"),
        };
        held.extend(entries(
            &part.layer,
            &[route, &[position]].concat(),
            &holder,
            version,
        ));
    }
    // The first quantization wrapper takes the kernel from its layer, and lists it after the bias.
    if layer.class == "QuantizeWrapper"
        && held
            .first()
            .is_some_and(|first| first.slot.name == "kernel")
    {
        held.rotate_left(1);
    }
    let mut all = match WRAPPERS.contains(&&*layer.class) {
        true => [held, own].concat(),
        false => [own, held].concat(),
    };
    if !layer.trainable {
        if version < Version::KERAS_3 && layer.wiring.is_some() {
            all = trained_first(all);
        }
        all.iter_mut().for_each(|entry| entry.is_trained = false);
    }
    all
}

fn trained_first(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| !entry.is_trained);
    entries
}

/// Whether a name such as `dense_1/kernel_2:0` could be that of a slot's weight.
fn may_name(name: &str, slot: &Slot) -> bool {
    let [stored, wanted] = [name, &slot.name].map(|name| {
        let last = name.rsplit('/').next().unwrap_or_default();
        last.trim_end_matches(|letter: char| letter.is_ascii_digit() || "_:".contains(letter))
    });
    stored == wanted || !TELLING_NAMES.contains(&stored)
}

//! The masks of the Model Optimization toolkit's pruning wrappers, which apply on every call.

use litesmith_lower::source::Attribute;
use litesmith_tensor::{Constant, DType, Tensor};

use super::slots;
use crate::error::{Result, invalid};
use crate::model::Layer;

const WRAPPER: &str = "PruneLowMagnitude";

/// The names of a layer's own weights that a wrapper masks.
pub(super) fn prunable(layer: &Layer) -> impl Iterator<Item = String> + use<> {
    let is_spared = layer.class == WRAPPER || layer.class.starts_with("Depthwise");
    let names = if is_spared { Vec::new() } else { slots(layer) };
    let names = names.into_iter().map(|slot| slot.name);
    names.filter(|name| {
        name == "embeddings" || name.ends_with("kernel") && name != "depthwise_kernel"
    })
}

/// Multiplies each pruned weight by its mask, and leaves the wrappers no weights.
pub(super) fn apply_masks(layer: &mut Layer) -> Result<()> {
    let is_read = |(_, weight): &(String, Attribute)| matches!(weight, Attribute::Tensor(_));
    if layer.class == WRAPPER && layer.weights.iter().all(is_read) {
        let own = std::mem::take(&mut layer.weights).into_iter();
        let mut masks = own
            .filter(|(name, _)| name.starts_with("mask"))
            .map(|(_, mask)| mask);
        mask_all(layer, &mut masks)?;
    }
    layer
        .parts
        .iter_mut()
        .try_for_each(|part| apply_masks(&mut part.layer))
}

fn mask_all(layer: &mut Layer, masks: &mut dyn Iterator<Item = Attribute>) -> Result<()> {
    for name in prunable(layer) {
        let weight = layer.weights.iter_mut().find(|(known, _)| *known == name);
        if let (Some(Attribute::Tensor(mask)), Some((_, Attribute::Tensor(weight)))) =
            (masks.next(), weight)
        {
            *weight = product(weight, &mask)?;
        }
    }
    layer
        .parts
        .iter_mut()
        .try_for_each(|part| mask_all(&mut part.layer, masks))
}

fn product(weight: &Constant, mask: &Constant) -> Result<Constant> {
    if weight.shape() != mask.shape() {
        return Err(invalid("a pruning mask does not have its weight's shape"));
    }
    let factors = weight
        .tensor()
        .to_f64s()?
        .into_iter()
        .zip(mask.tensor().to_f64s()?);
    let products: Vec<_> = factors.map(|(weight, mask)| weight * mask).collect();
    Ok(Tensor::from_f64s(DType::F32, weight.shape(), &products)?.into())
}

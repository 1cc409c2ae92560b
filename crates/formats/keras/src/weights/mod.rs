//! Gives each layer its weights.
//!
//! Neither kind of file names them reliably, so each class's are listed in the order in which it
//! makes them. What does not fit is kept as the layer's fault: an unknown layer beside it is often
//! the cause, and is the better thing to report.

mod by_order;
mod by_path;
mod pruning;
mod slots;

use litesmith_lower::source::Attribute;

use self::slots::{Slot, slots};
use crate::error::Result;
use crate::file::Container;
use crate::file::hdf5::Array;
use crate::model::Layer;
use crate::version::Version;

pub(crate) fn attach(model: &mut Layer, container: &Container, version: Version) -> Result<()> {
    match container {
        Container::Archive(archive) => by_path::attach(model, archive)?,
        Container::Hdf5(file) => by_order::attach(model, file, version)?,
    }
    pruning::apply_masks(model)
}

impl Layer {
    fn needs_weights(&self) -> bool {
        let mut any = false;
        self.visit(&mut |layer| any |= !slots(layer).is_empty());
        any
    }

    fn set_weight(&mut self, slot: &Slot, array: &Array) -> Result<()> {
        self.weights
            .push((slot.name.clone(), Attribute::Tensor(array.read()?)));
        Ok(())
    }

    /// Makes this layer, and those that it holds, fail with `reason` if the model needs them.
    fn refuse_weights(&mut self, reason: &str) {
        let refused = |slot: Slot| (slot.name, Attribute::Unreadable(reason.into()));
        self.weights = slots(self).into_iter().map(refused).collect();
        for part in &mut self.parts {
            part.layer.refuse_weights(reason);
        }
    }
}

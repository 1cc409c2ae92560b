//! Narrows the shapes of a program's inputs to those that the user asks for.

use litesmith_ir::Selection;

use crate::Error;
use crate::source::{Input, PartialShape, Program};

impl Program {
    /// Narrows the inputs of every entry to the shapes that the user gave.
    pub fn fix_input_shapes(&mut self, selection: &Selection) -> Result<(), Error> {
        let entries = self.entries.iter_mut();
        let mut inputs: Vec<_> = entries.flat_map(|entry| &mut entry.inputs).collect();
        for (name, sizes) in &selection.input_shapes {
            let is_named = |input: &Input| {
                [Some(&**name), name.strip_suffix(":0")].contains(&Some(&input.name))
            };
            if !inputs.iter().any(|input| is_named(input)) {
                let known = inputs.iter().map(|input| input.name.clone());
                return Err(Error::unknown_name("input", name, known));
            }
            let given = PartialShape(Some(sizes.clone()));
            for input in inputs.iter_mut().filter(|input| is_named(input)) {
                // TensorFlow's own tools spell a scalar's shape as 1.
                if *sizes == [Some(1)] && input.shape == PartialShape(Some(Vec::new())) {
                    self.wrapped_scalars.push(input.name.clone());
                    continue;
                }
                input.shape = input
                    .shape
                    .merge(&given)
                    .ok_or_else(|| Error::ShapeConflict {
                        input: input.name.clone(),
                        declared: input.shape.clone(),
                        given: given.clone(),
                    })?;
            }
        }
        for entry in self.entries.iter_mut().filter(|_| selection.single_batch) {
            fix_batches(
                entry
                    .inputs
                    .iter_mut()
                    .filter_map(|input| input.shape.0.as_mut()),
            );
        }
        Ok(())
    }
}

/// Sets the dynamic batch of one entry's inputs to 1. The only axis of a vector may as well be a
/// length, so it counts as the batch only beside an input that has more.
pub fn fix_batches<'a>(shapes: impl Iterator<Item = &'a mut Vec<Option<usize>>>) {
    let dynamic: Vec<_> = shapes
        .filter(|shape| shape.first() == Some(&None))
        .collect();
    if dynamic.iter().any(|shape| shape.len() > 1) {
        dynamic.into_iter().for_each(|shape| shape[0] = Some(1));
    }
}

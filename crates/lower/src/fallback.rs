//! The last resort: leaving a node to the runtime, as a Flex or custom operator.

use litesmith_ir::{Allowed, Fault, Result, Type, Value, ensure, fault};

use crate::{Context, Item, Lowering};

/// Makes the node one Flex or custom operator. It is given the results' types where they are known.
pub type Keep = dyn Fn(&Context, Option<Vec<Type>>) -> Result<Vec<Value>>;

impl Context<'_, '_> {
    /// Which operators other than builtins the model may have.
    pub fn allowed(&self) -> &Allowed {
        &self.driver.table.allowed
    }

    /// Leaves the node to the runtime.
    pub(crate) fn keep(&self, types: Option<Vec<Type>>) -> Result<Vec<Item>> {
        if let Some(other) = self.inputs.iter().find(|x| !matches!(x, Item::Tensor(_))) {
            let kind = other.kind();
            return Err(fault!(
                "it cannot be left to the runtime, because it takes {kind}"
            ));
        }
        ensure!(
            self.driver.state.borrow().is_serving,
            "it cannot be left to the runtime, because the initializer runs while converting"
        );
        let keep = self.driver.table.keep.as_ref();
        let keep = keep.ok_or_else(|| fault!("no runtime takes this format's operators"))?;
        let results = keep(self, types)?;
        for &value in &results {
            self.graph_mut().offer_name(value, &*self.node().name);
        }
        Ok(results.into_iter().map(Item::from).collect())
    }

    /// Runs a lowering, and keeps the node instead if that fails, or if LiteRT has refused what it
    /// gives.
    pub(crate) fn apply_or_keep(&self, lowering: &Lowering) -> Result<Vec<Item>> {
        // A node without inputs is a constant or a placeholder, which no runtime helps.
        let may_be_kept =
            lowering.gives_tensors() && !self.inputs.is_empty() && self.allowed().any();
        let keep = |reason: &Fault, types| {
            let results = self.keep(types).ok()?;
            let operator = self.node().operator.escape_debug();
            self.notice(format!("{operator} is left to the runtime: {reason}"));
            Some(results)
        };
        if !lowering.takes_any_rank
            && let Err(reason) = require_ranks(self, &self.inputs)
        {
            // Nobody would write a custom kernel for an ordinary operator, just for this.
            let kept = (may_be_kept && self.allowed().flex).then(|| keep(&reason, None));
            return kept.flatten().ok_or(reason);
        }
        match self.apply(lowering) {
            Err(reason) if may_be_kept => keep(&reason, None).ok_or(reason),
            Ok(results) if may_be_kept => {
                let Some(reason) = self.allowed().refused.get(&self.location) else {
                    return Ok(results);
                };
                let types = results.iter().map(|x| Some(self.ty(x.value()?))).collect();
                Ok(keep(reason, types).unwrap_or(results))
            }
            outcome => outcome,
        }
    }
}

/// Only a Flex or custom operator gives a value of unknown rank, and no builtin can take one.
pub(crate) fn require_ranks(context: &Context, items: &[Item]) -> Result<()> {
    let graph = context.graph();
    for value in items.iter().filter_map(Item::value) {
        ensure!(
            graph.ty(value).ranked,
            "the rank of {:?} is unknown; state it in the model with tf.ensure_shape, \
             or save the graph with add_shapes=True",
            graph.name(value).unwrap_or_default()
        );
    }
    Ok(())
}

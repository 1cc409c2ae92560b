//! A float model with the plans that will quantize it.

use litesmith_ir::{Graph, Model};

use crate::{Plan, Result, aware, carried, integer, weights};

/// A float model with a plan for each entry. Tuning edits both, and tries the result.
#[derive(Debug, Clone)]
pub(crate) struct Draft {
    pub model: Model,
    pub plans: Vec<Plan>,
}

impl Draft {
    /// The graph and the plan of the entry at a position.
    pub fn entry_mut(&mut self, entry: usize) -> (&mut Graph, &mut Plan) {
        (&mut self.model.entries[entry].graph, &mut self.plans[entry])
    }

    /// The model that the plans describe. They must be settled.
    pub fn build(&self) -> Result<Model> {
        let mut model = self.model.clone();
        for (entry, plan) in model.entries.iter_mut().zip(&self.plans) {
            model.notices.extend(plan.notices.iter().cloned());
            integer::emit(entry, plan)?;
            aware::dissolve(&mut entry.graph)?;
        }
        carried::narrow(&mut model)?;
        for (entry, plan) in model.entries.iter_mut().zip(&self.plans) {
            integer::cancel_pairs(&mut entry.graph);
            weights::narrow(&mut entry.graph, plan, &mut model.notices)?;
        }
        Ok(model)
    }
}

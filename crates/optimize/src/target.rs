//! What will run a file: which operators it takes, and what else it asks of a model.

mod element;
mod form;

use std::collections::BTreeMap;
use std::sync::Arc;

use litesmith_ir::{Graph, Node, Op};
use schemars::JsonSchema;
use serde::Deserialize;

pub use element::Element;
pub use form::{Form, Refusal};

/// A runtime or an accelerator. The default is LiteRT's own kernels.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    /// What messages call it.
    pub name: String,
    /// The forms in which it takes each operator, by LiteRT's name or a custom operator's own.
    /// `None` stands for all that LiteRT's kernels take.
    pub operators: Option<BTreeMap<String, Vec<Form>>>,
    /// What runs the operators that it does not take. Without one, they are errors.
    pub fallback: Option<Arc<Target>>,
    /// Which runs of operators it takes over from its fallback.
    pub partitions: Partitions,
    /// Whether sizes may be left to the caller.
    pub dynamic_sizes: bool,
    /// Whether it computes float32 tensors in float16.
    pub computes_in_float16: bool,
    /// Whether the file carries a plan of TFLite Micro's arena.
    pub plans_memory: bool,
    /// Whether a dense layer's weights get one scale, unless a recipe says otherwise.
    pub dense_per_tensor: bool,
    /// Whether it rounds integers as TFLite Micro does, and not as LiteRT.
    pub rounds_as_micro: bool,
}

/// Which runs of supported operators an accelerator takes over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Partitions {
    /// Every one.
    #[default]
    All,
    /// The one with the most operators.
    Largest,
    /// The first.
    First,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            name: "litert".to_owned(),
            operators: None,
            fallback: None,
            partitions: Partitions::All,
            dynamic_sizes: true,
            computes_in_float16: false,
            plans_memory: false,
            dense_per_tensor: false,
            rounds_as_micro: false,
        }
    }
}

impl Target {
    /// Why the target itself does not take an operator as it is.
    pub fn refusal(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let forms = self.forms(graph.op(node))?;
        let refusals = forms.iter().map(|form| form.refusal(graph, node));
        let refusals: Vec<_> = refusals.collect::<Option<_>>()?;
        // The form that came closest says most.
        let closest = refusals.into_iter().max_by_key(Refusal::progress);
        Some(closest.unwrap_or(Refusal::Operator))
    }

    /// Whether the target itself takes an operator on such elements, in any form. `weights` counts
    /// only for an operator that has them.
    pub fn takes(&self, op: &Op, data: Element, weights: Option<Element>) -> bool {
        let fits = |form: &Form| form.takes(data, weights);
        self.forms(op).is_none_or(|forms| forms.iter().any(fits))
    }

    /// The target, and then each that it falls back on.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |target| target.fallback.as_deref())
    }

    /// `None` where the target has no table.
    fn forms(&self, op: &Op) -> Option<&[Form]> {
        let forms = self.operators.as_ref()?.get(op.file_name());
        Some(forms.map_or(&[], Vec::as_slice))
    }
}

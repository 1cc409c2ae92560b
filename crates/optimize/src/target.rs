//! What will run a file: which operators it takes, and what else it asks of a model.

mod condition;
mod element;
mod form;
mod partition;
mod refusal;

use std::collections::BTreeMap;
use std::sync::Arc;

use litesmith_ir::ops::{Densify, Dequantize, Release};
use litesmith_ir::{Graph, Node, Op, Value};
use schemars::JsonSchema;
use serde::Deserialize;

pub use condition::Condition;
pub use element::Element;
pub use form::Form;
pub use partition::{Partition, Placement};
pub use refusal::Refusal;

/// A runtime or an accelerator. The default is LiteRT's own kernels.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    /// What messages call it.
    pub name: String,
    /// The forms in which it takes each operator, by LiteRT's name or a custom operator's own.
    /// `None` stands for all that LiteRT's kernels take.
    pub operators: Option<BTreeMap<String, Vec<Form>>>,
    /// The most axes that any tensor may have.
    pub max_rank: Option<usize>,
    /// Operators to respell even where the fallback must run part of what replaces them.
    pub avoided: Vec<String>,
    /// The oldest runtime that must load the file.
    pub release: Option<Release>,
    /// What runs the operators that it does not take. Without one, they are errors.
    pub fallback: Option<Arc<Target>>,
    /// Which runs of operators it takes over from its fallback.
    pub partitions: Partitions,
    /// Whether sizes may be left to the caller, and to the data.
    pub dynamic_sizes: bool,
    /// Whether int64 arithmetic becomes int32.
    pub narrows_int64: bool,
    /// Whether it computes float32 tensors in float16.
    pub computes_in_float16: bool,
    /// Whether the file carries a plan of TFLite Micro's arena.
    pub plans_memory: bool,
    /// Whether a dense layer's weights get one scale, unless a recipe says otherwise.
    pub dense_per_tensor: bool,
    /// Whether it rounds integers as TFLite Micro does, and not as LiteRT.
    pub rounds_as_micro: bool,
    /// Whether operators that are slow or inexact beside XNNPACK are respelled for it.
    pub tunes_for_xnnpack: bool,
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
            max_rank: None,
            avoided: Vec::new(),
            release: None,
            fallback: None,
            partitions: Partitions::All,
            dynamic_sizes: true,
            narrows_int64: false,
            computes_in_float16: false,
            plans_memory: false,
            dense_per_tensor: false,
            rounds_as_micro: false,
            tunes_for_xnnpack: true,
        }
    }
}

impl Target {
    /// Why the target itself does not take an operator as it is.
    pub fn refusal(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let values = || graph.operands(node).iter().chain(graph.results(node));
        let too_many = |&most: &usize| values().any(|&value| graph.rank(value) > most);
        let unforeseen = || !self.dynamic_sizes && values().any(|&v| graph.is_sized_by_data(v));
        let too_new = || {
            let (oldest, needed) = (self.release?, graph.version(node).release);
            (needed > oldest).then_some(Refusal::Release(needed))
        };
        (self.max_rank.filter(too_many).map(Refusal::Rank))
            .or_else(|| self.refusal_of_forms(graph, node))
            .or_else(|| unforeseen().then_some(Refusal::SizedByData))
            .or_else(too_new)
    }

    fn refusal_of_forms(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let forms = self.forms(graph.op(node))?;
        let refusals = forms.iter().map(|form| form.refusal(self, graph, node));
        let refusals: Vec<_> = refusals.collect::<Option<_>>()?;
        // The form that came closest says most.
        Some(refusals.into_iter().max().unwrap_or(Refusal::Operator))
    }

    /// Why nothing can run an operator: the last fallback's refusal, if all before it refuse too.
    pub fn obstacle(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let refusal = self.refusal(graph, node)?;
        (self.fallback.as_ref()).map_or(Some(refusal), |next| next.obstacle(graph, node))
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

    /// The same target, in a runtime no newer than this.
    pub fn no_newer_than(self, release: Release) -> Self {
        let has = |since: &str| release >= since.parse().expect("this is a release");
        let (per_channel_dense, xnnpack) = (has("2.17"), has("2.3"));
        let capped = |next: Arc<Self>| Arc::unwrap_or_clone(next).no_newer_than(release).into();
        Self {
            release: Some(release),
            fallback: self.fallback.map(capped),
            dense_per_tensor: self.dense_per_tensor || !per_channel_dense,
            tunes_for_xnnpack: self.tunes_for_xnnpack && xnnpack,
            ..self
        }
    }

    /// Whether it may refuse what LiteRT's newest kernels take.
    pub(crate) fn has_limits(&self) -> bool {
        self.operators.is_some() || self.max_rank.is_some() || self.release.is_some()
    }

    /// Whether a rewrite may spend memory to save time.
    pub(crate) fn puts_speed_before_memory(&self) -> bool {
        self.chain().all(|each| !each.plans_memory)
    }

    /// The target as a float model sees it that may yet be quantized.
    pub(crate) fn before_quantizing(&self) -> Self {
        let mut target = self.clone();
        let forms = target.operators.iter_mut().flat_map(BTreeMap::values_mut);
        forms.flatten().for_each(Form::admit_floats);
        target.fallback = target.fallback.map(|next| next.before_quantizing().into());
        target
    }

    /// Whether a value is known before the first call: a constant, or one that the target unpacks.
    fn is_constant(&self, graph: &Graph, value: Value) -> bool {
        let unpacked = |node| self.unpacks(graph, node);
        graph.constant(value).is_some() || graph.producer(value).is_some_and(unpacked)
    }

    /// Whether an operator only widens a constant, which the target does once, as it loads.
    fn unpacks(&self, graph: &Graph, node: Node) -> bool {
        let op = graph.op(node).inner();
        (op.is::<Dequantize>() || op.is::<Densify>())
            && self.is_constant(graph, graph.operands(node)[0])
            && self.refusal(graph, node).is_none()
    }

    /// The highest version in which it takes an operator, if there is a limit.
    fn max_version(&self, op: &Op) -> Option<i32> {
        let mut limits = self.forms(op)?.iter().map(|form| form.max_version);
        limits.try_fold(1, |most, limit| Some(limit?.max(most)))
    }

    /// `None` where the target has no table.
    fn forms(&self, op: &Op) -> Option<&[Form]> {
        let forms = self.operators.as_ref()?.get(op.file_name());
        Some(forms.map_or(&[], Vec::as_slice))
    }
}

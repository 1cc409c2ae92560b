//! Which precision each operator is to have: rules, of which later ones override earlier ones.

mod edge_quantizer;
mod file;

use litesmith_ir::ops::{BatchMatMul, FullyConnected, Gather, Role};
use litesmith_ir::{Graph, Location, Model, Node, Notice};
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::file::Flaw;
use crate::{Activations, Choice, Granularity, Weights};

/// Below this many weights, a layer saves less than its scales cost, and is often sensitive.
const FEWEST_HYBRID: usize = 1024;

/// How an operator stores its weights, and what it computes in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// As it is.
    Float32,
    /// Weights stored as float16.
    Fp16,
    /// Weights stored as bfloat16.
    Bf16,
    /// int8 weights, and float activations that a layer quantizes for itself at each call.
    Dynamic,
    /// int8 weights and activations.
    Int8,
    /// int8 weights and int16 activations.
    Int16x8,
    /// As dynamic, with int4 weights.
    Int4,
}

impl Precision {
    fn choice(self) -> Choice {
        match self {
            Self::Float32 => Choice::default(),
            Self::Fp16 => Choice::new(Activations::Float, Weights::Float16),
            Self::Bf16 => Choice::new(Activations::Float, Weights::Bfloat16),
            Self::Dynamic => Choice::new(Activations::Dynamic, Weights::Int8),
            Self::Int8 => Choice::new(Activations::Int8, Weights::Int8),
            Self::Int16x8 => Choice::new(Activations::Int16, Weights::Int8),
            Self::Int4 => Choice {
                granularity: Granularity::Block(32),
                ..Choice::new(Activations::Dynamic, Weights::Int4)
            },
        }
    }
}

/// Which precision each operator is to have.
#[derive(Debug, Clone, Default)]
pub struct Recipe {
    /// What the rules start from.
    start: Settings,
    rules: Vec<Rule>,
    dense_per_tensor: bool,
    /// What its file asks for that is done in another way.
    remarks: Vec<String>,
}

#[derive(Debug, Clone, Default)]
struct Rule {
    /// Its place in the file, from 1.
    number: usize,
    /// By LiteRT's names. None stands for all.
    operators: Vec<String>,
    name: Option<Regex>,
    /// What follows a name when it is matched.
    name_ending: &'static str,
    /// Whether it passes over operators that have no weights.
    needs_weights: bool,
    settings: Settings,
}

/// What a rule states. What it leaves out stays as earlier rules have it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Settings {
    precision: Option<Precision>,
    integers: Option<Weights>,
    granularity: Option<Granularity>,
    weights_only: Option<bool>,
    min_weight_elements: Option<usize>,
}

impl Settings {
    fn then(self, later: Self) -> Self {
        Self {
            precision: later.precision.or(self.precision),
            integers: later.integers.or(self.integers),
            granularity: later.granularity.or(self.granularity),
            weights_only: later.weights_only.or(self.weights_only),
            min_weight_elements: later.min_weight_elements.or(self.min_weight_elements),
        }
    }
}

impl Recipe {
    /// Gives this precision to the operators to which no rule gives one.
    #[must_use]
    pub fn starting_from(mut self, precision: Precision) -> Self {
        self.start.precision = Some(precision);
        self
    }

    /// Gives each dense layer one scale for its weights, unless a rule says otherwise.
    #[must_use]
    pub fn with_dense_per_tensor(mut self, wanted: bool) -> Self {
        self.dense_per_tensor = wanted;
        self
    }

    /// Whether it would leave every operator alone, whatever the model.
    pub fn is_idle(&self) -> bool {
        self.choices().all(|choice| choice == Choice::default())
    }

    /// Whether any operator may compute in integers, and so need ranges.
    pub fn needs_ranges(&self) -> bool {
        (self.choices()).any(|choice| choice.activations.integers().is_some())
    }

    /// The choice that it starts from, and that of each rule that states a precision.
    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        let stated = self.rules.iter().map(|rule| rule.settings);
        let stated = stated.filter(|settings| settings.precision.is_some());
        (stated.chain([self.start])).map(|settings| self.resolved(settings))
    }

    /// What an operator is to have.
    pub fn choice(&self, graph: &Graph, node: Node) -> Choice {
        let rules = self.rules.iter().filter(|rule| rule.matches(graph, node));
        let settings = (rules.map(|rule| rule.settings)).fold(self.start, Settings::then);
        let is_hybrid = matches!(
            settings.precision,
            Some(Precision::Dynamic | Precision::Int4)
        );
        let fewest = settings
            .min_weight_elements
            .or(is_hybrid.then_some(FEWEST_HYBRID));
        let elements = weight_elements(graph, node).zip(fewest);
        if elements.is_some_and(|(found, fewest)| found < fewest) {
            return Choice::default();
        }
        let mut choice = self.resolved(settings);
        let is_dense = graph.op(node).is::<FullyConnected>();
        if self.dense_per_tensor && is_dense && settings.granularity.is_none() {
            choice.granularity = Granularity::Tensor;
        }
        choice
    }

    fn resolved(&self, settings: Settings) -> Choice {
        let mut choice = (settings.precision).map_or_else(Choice::default, Precision::choice);
        if choice.weights.integers().is_some() {
            choice.weights = settings.integers.unwrap_or(choice.weights);
            choice.granularity = settings.granularity.unwrap_or(choice.granularity);
        }
        if settings.weights_only == Some(true) {
            choice.activations = Activations::Float;
        }
        choice
    }

    /// What the user should know of this recipe on this model, such as a rule with no effect.
    pub fn notices(&self, model: &Model) -> Vec<Notice> {
        let is_unused = |rule: &&Rule| {
            !model.entries.iter().any(|entry| {
                let mut nodes = entry.graph.walk(entry.graph.body()).into_iter();
                nodes.any(|node| rule.matches(&entry.graph, node))
            })
        };
        let unused = self.rules.iter().filter(is_unused);
        let unused =
            unused.map(|rule| format!("rule {} of the recipe matches no operator", rule.number));
        let notice = |message| Notice {
            message,
            location: Location::default(),
        };
        self.remarks
            .iter()
            .cloned()
            .chain(unused)
            .map(notice)
            .collect()
    }
}

impl Rule {
    fn matches(&self, graph: &Graph, node: Node) -> bool {
        let is_listed = || {
            self.operators
                .iter()
                .any(|name| *name == graph.op(node).file_name())
        };
        let is_named = |pattern: &Regex| {
            let results = graph.results(node).iter().filter_map(|&v| graph.name(v));
            let mut names = results.chain([graph.location(node).name()]);
            names.any(|name| pattern.is_match(&[name, self.name_ending].concat()))
        };
        (self.operators.is_empty() || is_listed())
            && (!self.needs_weights || weight_elements(graph, node).is_some())
            && self.name.as_ref().is_none_or(is_named)
    }
}

/// The size of an operator's constant filters, matrices and tables together.
fn weight_elements(graph: &Graph, node: Node) -> Option<usize> {
    let op = graph.op(node);
    let takes_any = op.is::<BatchMatMul>() || op.is::<Gather>();
    let elements = |(position, &value)| {
        let is_weights = takes_any || op.spec().operand(position)?.role == Role::Weights;
        let constant = graph.constant(value)?;
        (is_weights && constant.dtype().is_float()).then(|| constant.len())
    };
    let operands = graph.operands(node).iter().enumerate();
    operands.filter_map(elements).reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests;

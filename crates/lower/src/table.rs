//! A format's operators, each with the function that lowers it.

use litesmith_ir::{Allowed, Defined, Result, Value};
use rustc_hash::FxHashMap;

use crate::source::Node;
use crate::{Context, Item, Keep};

/// How one source operator becomes core operators.
#[derive(Clone, Copy)]
pub struct Lowering {
    operator: &'static str,
    function: Function,
    pub(crate) harmless: &'static [&'static str],
    pub(crate) tolerance: Tolerance,
    pub(crate) takes_any_rank: bool,
    keeps_mask: bool,
}

#[derive(Clone, Copy)]
enum Function {
    Single(fn(&Context) -> Result<Value>),
    Multiple(fn(&Context) -> Result<Vec<Value>>),
    General(fn(&Context) -> Result<Vec<Item>>),
}

/// Which inputs that hold no value a lowering is still called with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tolerance {
    None,
    Failed,
    Dead,
}

impl Lowering {
    /// As an operator's name, it stands for each of its domain that has no lowering of its own.
    pub const ANY: &str = "*";

    const fn new(operator: &'static str, function: Function) -> Self {
        Self {
            operator,
            function,
            harmless: &[],
            tolerance: Tolerance::None,
            takes_any_rank: false,
            keeps_mask: false,
        }
    }

    /// For an operator whose result is one tensor.
    pub const fn single(operator: &'static str, lower: fn(&Context) -> Result<Value>) -> Self {
        Self::new(operator, Function::Single(lower))
    }

    /// For an operator whose results are any number of tensors.
    pub const fn multiple(
        operator: &'static str,
        lower: fn(&Context) -> Result<Vec<Value>>,
    ) -> Self {
        Self::new(operator, Function::Multiple(lower))
    }

    /// For an operator whose results may be lists or resources.
    pub const fn general(operator: &'static str, lower: fn(&Context) -> Result<Vec<Item>>) -> Self {
        Self::new(operator, Function::General(lower))
    }

    /// Lists attributes that cannot change the results. Any other must be read.
    pub const fn ignoring(self, harmless: &'static [&'static str]) -> Self {
        Self { harmless, ..self }
    }

    /// Is called even with [`Item::Failed`] inputs, because it may not need them.
    pub const fn despite_failures(self) -> Self {
        Self {
            tolerance: Tolerance::Failed,
            ..self
        }
    }

    /// Is called even with [`Item::Dead`] inputs, because it joins branches.
    pub const fn joining_branches(self) -> Self {
        Self {
            tolerance: Tolerance::Dead,
            ..self
        }
    }

    /// Is called even with inputs of unknown rank, because it only passes them on.
    pub const fn on_any_rank(self) -> Self {
        Self {
            takes_any_rank: true,
            ..self
        }
    }

    /// Its one result carries the mask of its first input.
    pub const fn keeping_mask(self) -> Self {
        Self {
            keeps_mask: true,
            ..self
        }
    }

    pub(crate) fn gives_tensors(&self) -> bool {
        !matches!(self.function, Function::General(_))
    }

    /// The source operator's name.
    pub fn operator(&self) -> &'static str {
        self.operator
    }

    /// The operators of some families, in alphabetical order.
    ///
    /// # Panics
    ///
    /// If one has two lowerings, of which a [`Table`] would silently take the later.
    pub fn names(families: &[&[Self]]) -> Vec<&'static str> {
        let mut names = Vec::from_iter(families.iter().copied().flatten().map(Self::operator));
        names.sort_unstable();
        let repeated = names.windows(2).find(|pair| pair[0] == pair[1]);
        assert_eq!(repeated, None, "an operator has two lowerings");
        names
    }

    pub(crate) fn apply(&self, context: &Context) -> Result<Vec<Item>> {
        match self.function {
            Function::Single(lower) => {
                let first = context.inputs.first().filter(|_| self.keeps_mask);
                Ok(vec![Item::masked(
                    lower(context)?,
                    first.and_then(Item::mask),
                )])
            }
            Function::Multiple(lower) => Ok(lower(context)?.into_iter().map(Item::from).collect()),
            Function::General(lower) => lower(context),
        }
    }
}

/// All the lowerings of a format.
pub struct Table {
    lowerings: FxHashMap<(&'static str, &'static str), &'static Lowering>,
    /// By domain.
    harmless: FxHashMap<&'static str, &'static [&'static str]>,
    pub(crate) allowed: Allowed,
    pub(crate) keep: Option<Box<Keep>>,
}

impl Table {
    /// Gathers `families`. No operator needs to read the attributes in `harmless`.
    pub fn new(families: &[&'static [Lowering]], harmless: &'static [&'static str]) -> Self {
        let empty = Self {
            lowerings: FxHashMap::default(),
            harmless: FxHashMap::default(),
            allowed: Allowed::default(),
            keep: None,
        };
        empty.with_domain("", families, harmless)
    }

    /// Adds the operators of another operator set.
    pub fn with_domain(
        mut self,
        domain: &'static str,
        families: &[&'static [Lowering]],
        harmless: &'static [&'static str],
    ) -> Self {
        for lowering in families.iter().copied().flatten() {
            self.lowerings.insert((domain, lowering.operator), lowering);
        }
        self.harmless.insert(domain, harmless);
        self
    }

    pub(crate) fn harmless(&self, node: &Node) -> &'static [&'static str] {
        self.harmless
            .get(&*node.domain)
            .copied()
            .unwrap_or_default()
    }

    /// Lets `keep` leave to the runtime what cannot be lowered, as far as that is `allowed`.
    pub fn keeping(self, allowed: Allowed, keep: Box<Keep>) -> Self {
        let keep = Some(keep);
        Self {
            allowed,
            keep,
            ..self
        }
    }

    /// Puts the user's definitions before the format's own lowerings.
    pub fn defining(mut self, defined: &Defined) -> Self {
        self.allowed.defined = defined.clone();
        self
    }

    pub(crate) fn find<'a>(&'a self, node: &'a Node) -> Option<&'a Lowering> {
        let lowerings: &FxHashMap<(&str, &str), &Lowering> = &self.lowerings;
        let defined = self.allowed.defined.0.as_ref();
        if defined.is_some_and(|defined| defined.has(&node.domain, &node.operator)) {
            return Some(&crate::definitions::DEFINED);
        }
        let own = lowerings.get(&(&node.domain, &node.operator));
        own.or_else(|| lowerings.get(&(&node.domain, Lowering::ANY)))
            .copied()
    }
}

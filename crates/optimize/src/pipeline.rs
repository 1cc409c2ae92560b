//! Every pass, in order.

use litesmith_ir::trace::stage;
use litesmith_ir::{Folder, Graph, Model};

use crate::rewrite::{Context, Purpose};
use crate::rule::Rule;
use crate::rules::*;
use crate::target::Target;
use crate::{Error, Rewrite, Settings, legalize, passes};

/// A sweep that finds nothing new ends a pass sooner.
const MOST_SWEEPS: usize = 12;

struct Pass {
    name: &'static str,
    work: Work,
}

enum Work {
    /// Applies rules, and cleans up, until nothing changes.
    Rules(Purpose, &'static [&'static [Rule]]),
    /// The same, for the target and then for each of its fallbacks.
    Fitting(&'static [&'static [Rule]]),
    /// Another pass, for some targets only.
    If(fn(&Target) -> bool, &'static Pass),
    /// Runs once.
    Function(fn(&mut Graph, &mut Context<'_>)),
}

const fn optimize(name: &'static str, rules: &'static [&'static [Rule]]) -> Pass {
    let work = Work::Rules(Purpose::Optimize, rules);
    Pass { name, work }
}

const fn legalize(name: &'static str, rules: &'static [&'static [Rule]]) -> Pass {
    let work = Work::Rules(Purpose::Legalize, rules);
    Pass { name, work }
}

const fn fit(name: &'static str, rules: &'static [&'static [Rule]]) -> Pass {
    let work = Work::Fitting(rules);
    Pass { name, work }
}

const fn only_if(applies: fn(&Target) -> bool, pass: &'static Pass) -> Pass {
    let (name, work) = (pass.name, Work::If(applies, pass));
    Pass { name, work }
}

const fn function(name: &'static str, function: fn(&mut Graph, &mut Context<'_>)) -> Pass {
    let work = Work::Function(function);
    Pass { name, work }
}

const UNQUANTIZE: Pass = legalize("unquantize", &[legalize::FAKE_QUANT]);
const SNAP: Pass = legalize("snap", &[legalize::SNAP_WEIGHTS]);
const LAYOUT: Pass = function("layout", |graph, context| context.choose_layout(graph));
const LEGALIZE: Pass = legalize("legalize", legalize::KERNELS);
const FIT: Pass = fit("fit", legalize::fitting::OPERATORS);
const MERGE: Pass = optimize("merge", &[siblings::RULES]);
const TUNE: Pass = legalize("tune", &[depthwise::RULES, mirrors::RULES, roots::RULES]);
const TIDY: Pass = optimize("tidy", &[reshapes::RULES, slices::RULES]);

/// What comes before quantizing.
const OPTIMIZING: &[Pass] = &[
    function("narrow", passes::narrow_int64),
    LAYOUT,
    optimize(
        "recognize",
        &[
            arithmetic::RULES,
            sizes::RULES,
            reshapes::RULES,
            rearrangements::RULES,
            slices::RULES,
            dense::RULES,
            convolution::RULES,
            resizing::RULES,
            activations::RULES,
            selections::RULES,
            formulas::RULES,
            needless::RULES,
            normalization::RULES,
            attention::GROUPS,
            sinking::NORMS,
            scores::RULES,
        ],
    ),
    fit("unroll", &[legalize::fitting::LOOPS]),
    optimize("recur", &[recurrent::RULES]),
    // Recognizing has cleared the way for more.
    LAYOUT,
    optimize(
        "fold",
        &[
            arithmetic::RULES,
            sizes::RULES,
            reshapes::RULES,
            rearrangements::RULES,
            slices::RULES,
            dense::RULES,
            convolution::RULES,
            resizing::RULES,
            scales::RULES,
            attention::PROJECTIONS,
            moved_scales::RULES,
            sinking::RULES,
            sinking::NORMS,
            volumes::RULES,
        ],
    ),
    optimize(
        "hoist",
        &[
            hoisting::RULES,
            pooling::RULES,
            scales::RULES,
            slices::RULES,
            reshapes::RULES,
            convolution::RULES,
        ],
    ),
    legalize("expand", &[legalize::COMPOSITES]),
    optimize("fuse", &[fusion::RULES, needless::RESHAPES]),
    only_if(Target::puts_speed_before_memory, &MERGE),
    optimize("delegate", &[delegation::RULES]),
    LEGALIZE,
    FIT,
    only_if(Target::has_limits, &TIDY),
    only_if(Target::has_limits, &LEGALIZE),
];

/// What follows a quantizer, since what a kernel takes depends on its types.
const MENDING: &[Pass] = &[
    UNQUANTIZE,
    LEGALIZE,
    FIT,
    only_if(Target::has_limits, &LEGALIZE),
];

/// What comes last.
const FINISHING: &[Pass] = &[
    // After quantizing, which would round each part of a sum.
    only_if(|target| target.tunes_for_xnnpack, &TUNE),
    function("keep", |graph, context| {
        let before = graph.node_bound();
        passes::drop_bodies(graph);
        if graph.node_bound() > before {
            passes::clean_up(graph, context.folder);
        }
    }),
    function("refill", passes::refill_uniform_constants),
    function("close", |graph, _| passes::close_regions(graph)),
    function("schedule", |graph, _| passes::group_flex_operators(graph)),
    function("partition", passes::group_delegated_operators),
    function("compact", |graph, context| {
        if context.settings.target.plans_memory {
            passes::lower_peak_memory(graph);
        }
    }),
];

/// The passes of a model that stays in float.
const PASSES: &[&[Pass]] = &[&[SNAP, UNQUANTIZE], OPTIMIZING, FINISHING];

/// Rules that would give a layer a result for which training found no range.
const UNTRAINED: [&str; 4] = [
    "merge-sibling-convolutions",
    "pointwise-before-enlarging",
    "pointwise-before-pool",
    "pool-before-pointwise",
];

fn in_order(stages: &'static [&'static [Pass]]) -> impl Iterator<Item = &'static Pass> {
    stages.iter().copied().flatten()
}

/// Which pass must run before which, and why.
#[cfg(test)]
const ORDER: &[(&str, &str, &str)] = &[
    (
        "layout",
        "recognize",
        "a transpose of axes of size 1 becomes a reshape",
    ),
    ("snap", "recognize", "rounded weights must be constants"),
    (
        "snap",
        "unquantize",
        "the arithmetic would forget the steps",
    ),
    (
        "recognize",
        "fold",
        "folding scatters an activation's constants",
    ),
    (
        "fold",
        "hoist",
        "a layer takes its batch norm along when it moves",
    ),
    (
        "hoist",
        "merge",
        "a slice may reach only one of the siblings",
    ),
    ("hoist", "delegate", "a stride becomes a slice and back"),
    ("hoist", "expand", "slices move through a whole layer norm"),
    ("recognize", "recur", "a cell is known by its dense layers"),
    ("recur", "fold", "transposes around a fused layer cancel"),
    ("fold", "fuse", "nothing folds through a fused activation"),
    ("fuse", "merge", "merged layers must share their activation"),
    ("merge", "legalize", "any rule may exceed a kernel's limits"),
    (
        "legalize",
        "close",
        "a rule may read a size from outside a region",
    ),
    ("recognize", "unroll", "a smaller body is copied faster"),
    ("unroll", "recur", "a fused layer cannot be unrolled"),
    (
        "legalize",
        "fit",
        "a kernel's limits may need an operator that the target lacks",
    ),
    ("tune", "close", "a filter may be widened outside a region"),
    ("keep", "close", "a body may use values from outside"),
    ("fit", "partition", "what is respelled joins a partition"),
    (
        "close",
        "compact",
        "a captured value must count as an operand",
    ),
    ("legalize", "refill", "the clean-up would fold it again"),
    ("legalize", "schedule", "a new operator may split a group"),
];

impl Pass {
    fn rules(&self) -> impl Iterator<Item = &'static Rule> + use<> {
        let tables = match self.work {
            Work::Rules(_, tables) | Work::Fitting(tables) => tables,
            Work::If(_, pass) => return pass.rules(),
            Work::Function(_) => &[],
        };
        tables.iter().copied().flatten()
    }

    fn run(&self, graph: &mut Graph, context: &mut Context<'_>) {
        let target = &context.settings.target;
        match self.work {
            Work::Rules(purpose, _) => self.sweep(graph, context, purpose),
            Work::Fitting(_) => {
                let limited = target
                    .chain()
                    .enumerate()
                    .filter(|(_, each)| each.has_limits());
                limited.for_each(|(level, _)| self.sweep(graph, context, Purpose::Fit(level)));
            }
            Work::If(applies, pass) if applies(target) => pass.run(graph, context),
            Work::If(..) => {}
            Work::Function(function) => function(graph, context),
        }
    }

    fn sweep(&self, graph: &mut Graph, context: &mut Context<'_>, purpose: Purpose) {
        let disabled = &context.settings.disabled;
        let enabled = |rule: &&Rule| !disabled.iter().any(|name| name == rule.name);
        let broken = context.settings.has_broken_rule.then_some(&broken::RULE);
        let rules: Vec<_> = self.rules().chain(broken).filter(enabled).collect();
        for _ in 0..MOST_SWEEPS {
            if context.rewrite(graph, &rules, purpose) == 0 {
                break;
            }
            passes::clean_up(graph, context.folder);
        }
    }
}

/// Every rule once, by name.
pub(crate) fn all_rules() -> Vec<&'static Rule> {
    let mut rules: Vec<_> = in_order(PASSES).flat_map(Pass::rules).collect();
    rules.sort_by_key(|rule| rule.name);
    rules.dedup_by_key(|rule| rule.name);
    rules
}

/// The names that [`Settings::disabled`] may hold.
pub fn rule_names() -> Vec<&'static str> {
    let rules = all_rules().into_iter().map(|rule| rule.name);
    let mut names: Vec<_> = rules.chain([passes::LAYOUT]).collect();
    names.sort_unstable();
    names
}

/// Runs every pass on every graph of a model, and returns the rewrites in order.
pub fn compile(
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    run(PASSES, model, settings, folder)
}

/// Runs the passes that come before quantizing. They leave only LiteRT's operators, and
/// `Snap` if [`Settings::keep_trained_ranges`] is set.
pub fn prepare(
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    let mut settings = settings.clone();
    settings.target = settings.target.before_quantizing();
    if !settings.keep_trained_ranges {
        return run(&[&[SNAP, UNQUANTIZE], OPTIMIZING], model, &settings, folder);
    }
    settings.disabled.extend(UNTRAINED.map(String::from));
    run(&[&[SNAP], OPTIMIZING], model, &settings, folder)
}

/// Runs the passes that follow [`prepare`] and a quantizer.
pub fn finish(
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    run(&[MENDING, FINISHING], model, settings, folder)
}

/// The name of each pass of a float model, in order, with the names of its rules. A few recur.
pub fn pass_names() -> Vec<(&'static str, Vec<&'static str>)> {
    in_order(PASSES)
        .map(|pass| (pass.name, pass.rules().map(|rule| rule.name).collect()))
        .collect()
}

/// Cleans up, and runs the pass at this position in [`pass_names`].
pub fn run_pass(
    position: usize,
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    run_each(
        &Vec::from_iter(in_order(PASSES).nth(position)),
        model,
        settings,
        folder,
    )
}

fn run(
    stages: &'static [&'static [Pass]],
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    run_each(&Vec::from_iter(in_order(stages)), model, settings, folder)
}

fn run_each(
    chosen: &[&Pass],
    model: &mut Model,
    settings: &Settings,
    folder: Folder,
) -> Result<Vec<Rewrite>, Error> {
    let names = rule_names();
    if let Some(unknown) = settings
        .disabled
        .iter()
        .find(|name| !names.contains(&name.as_str()))
    {
        return Err(Error::UnknownRule(unknown.clone()));
    }
    let mut context = Context::new(settings, folder);
    for graph in model.graphs_mut() {
        graph.verify().map_err(Error::Invalid)?;
        passes::clean_up(graph, folder);
        let mut passes = chosen.iter().peekable();
        while let Some(pass) = passes.next() {
            stage(pass.name, || pass.run(graph, &mut context));
            if cfg!(debug_assertions) || passes.peek().is_none() {
                let pass = pass.name;
                graph
                    .verify()
                    .map_err(|fault| Error::Broken { pass, fault })?;
            }
        }
    }
    model.notices.append(&mut context.notices);
    Ok(context.rewrites)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_keep_their_stated_order() {
        let position = |name| in_order(PASSES).position(|pass| pass.name == name).unwrap();
        for &(first, second, reason) in ORDER {
            assert!(position(first) < position(second), "{reason}");
        }
    }
}

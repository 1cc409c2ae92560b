//! Applies rules until none matches.

use litesmith_ir::{Builder, Folder, Graph, Node, Notice, Op, Origin, Use, Value};

use crate::legalize::fitting;
use crate::matcher::Matcher;
use crate::passes::{self, fold_constants};
use crate::rule::{Patch, Rule};
use crate::target::Target;
use crate::{Rewrite, Settings};

/// No sound set of rules needs this many rewrites for each operator. The bound turns two rules
/// that undo each other into a slower file instead of a hang.
const REWRITES_PER_OPERATOR: usize = 200;

/// A value with more users than this is not worth a second look at each when it loses one.
const FEW_USERS: usize = 4;

/// What rules are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To make the graph smaller or faster. They never see a quantized tensor.
    Optimize,
    /// To make the graph one that LiteRT accepts.
    Legalize,
    /// To respell what the target at this place in the chain of fallbacks refuses, as do all
    /// before it.
    Fit(usize),
}

/// What passes share, and what they leave behind.
pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub folder: Folder,
    pub rewrites: Vec<Rewrite>,
    pub notices: Vec<Notice>,
}

impl<'a> Context<'a> {
    pub fn new(settings: &'a Settings, folder: Folder) -> Self {
        Self {
            settings,
            folder,
            rewrites: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Runs the layout pass, which is switched off and counted as a rule is.
    pub fn choose_layout(&mut self, graph: &mut Graph) {
        let rule = passes::LAYOUT;
        if self.settings.disabled.iter().any(|name| name == rule) {
            return;
        }
        let most = self.settings.most_rewrites.unwrap_or(usize::MAX);
        let turned =
            passes::choose_layout(graph, self.folder, most.saturating_sub(self.rewrites.len()));
        self.rewrites.extend(
            turned
                .into_iter()
                .map(|location| Rewrite { rule, location }),
        );
        passes::clean_up(graph, self.folder);
    }

    /// Tries the rules, in order, on each operator, and again around each rewrite. Returns how
    /// many rewrites there were.
    pub fn rewrite(&mut self, graph: &mut Graph, rules: &[&Rule], purpose: Purpose) -> usize {
        let targets: Vec<_> = match purpose {
            Purpose::Fit(level) => self.settings.target.chain().take(level + 1).collect(),
            _ => Vec::new(),
        };
        let mut pending = graph.walk(graph.body());
        pending.reverse();
        let (mut count, most) = (0, REWRITES_PER_OPERATOR * pending.len());
        while let Some(node) = pending.pop().filter(|_| count < most) {
            graph.erase_if_dead(node);
            let alive = graph.parent(node).is_some() && graph.next(node).is_some();
            if !alive || fold_constants(graph, node, self.folder) {
                continue;
            }
            if self.settings.most_rewrites == Some(self.rewrites.len()) {
                break;
            }
            if purpose == Purpose::Optimize && !Matcher(graph, None).is_plain(node) {
                continue;
            }
            let is_taken = |target: &&Target| target.refusal(graph, node).is_none();
            let is_opaque = matches!(graph.op(node), Op::Opaque(_));
            if targets.iter().any(is_taken) || is_opaque && !targets.is_empty() {
                continue;
            }
            for rule in rules {
                let Some(mut patch) = (rule.rewrite)(Matcher(graph, targets.last().copied()), node)
                else {
                    continue;
                };
                let (notice, location) = (patch.notice.take(), graph.location(node).clone());
                let Some(touched) = apply(graph, node, patch, self.folder, &targets) else {
                    continue;
                };
                pending.extend(touched.into_iter().rev());
                count += 1;
                self.notices.extend(notice.map(|message| Notice {
                    message,
                    location: location.clone(),
                }));
                let rule = rule.name;
                self.rewrites.push(Rewrite { rule, location });
                break;
            }
        }
        count
    }
}

/// Builds a patch and puts it in place, unless it is no help to `targets`. Returns the operators
/// that may now match a rule.
fn apply(
    graph: &mut Graph,
    root: Node,
    patch: Patch,
    folder: Folder,
    targets: &[&Target],
) -> Option<Vec<Node>> {
    let (old, before) = match patch.siblings {
        Some((results, shared)) => (results, just_after(graph, shared)?),
        None => (graph.results(root).to_vec(), root),
    };
    let (first_new, location) = (graph.node_bound(), graph.location(root).clone());
    let builder = Builder::before(graph, before, folder);
    builder.locate(location);
    let built = (patch.build)(&builder);
    let is_new = |node: &Node| node.index() >= first_new;
    let added = std::iter::successors(graph.previous(before), |&node| graph.previous(node));
    let mut touched: Vec<_> = added.take_while(is_new).collect();

    let fits = |(&old, &new): (&Value, &Value)| {
        let (old, new) = (graph.ty(old), graph.ty(new));
        old.is_compatible(new) && old.quantization == new.quantization
    };
    let sound = |new: &Vec<Value>| new.len() == old.len() && old.iter().zip(new).all(fits);
    debug_assert!(
        built.iter().all(sound),
        "a patch changed the type of {}",
        graph.op(root)
    );
    // A size that only the replaced operator decides cannot be read from its result.
    let uses_old = |at: &Use| is_new(&at.node);
    let circular = old.iter().any(|&old| graph.uses(old).iter().any(uses_old));
    let helps = || fitting::helps(targets, graph, root, &touched);
    let Some(new) = built.ok().filter(|new| sound(new) && !circular && helps()) else {
        touched.into_iter().for_each(|node| graph.erase(node));
        return None;
    };

    touched.reverse();
    let mut replaced: Vec<_> = old
        .iter()
        .flat_map(|&value| graph.producer(value))
        .collect();
    replaced.push(root);
    for (&old, &new) in old.iter().zip(&new) {
        // Later operators were inferred from the old sizes, so those keep their proofs alive.
        if graph.producer(new).as_ref().is_some_and(is_new) && graph.ty(old).ranked {
            graph.set_shape(new, graph.shape(old).clone());
        }
        if graph.uses(old).len() <= FEW_USERS {
            touched.extend(graph.uses(old).iter().map(|at| at.node));
        }
        graph.replace(old, new);
    }
    for node in replaced {
        if graph.parent(node).is_none() {
            continue;
        }
        let operands = graph.operands(node).to_vec();
        graph.erase(node);
        for value in operands {
            if let Some(producer) = graph.producer(value) {
                graph.erase_if_dead(producer);
            }
        }
    }
    Some(touched)
}

/// The first operator that can use a value.
fn just_after(graph: &Graph, value: Value) -> Option<Node> {
    match graph.origin(value) {
        Origin::Result(node, _) => graph.next(*node),
        Origin::Parameter(region, _) => Some(graph.first(*region)),
        _ => None,
    }
}

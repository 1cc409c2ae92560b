//! Raises TensorFlow 1's dataflow control operators to `While`, `If` and `Case`.
//!
//! The outermost constructs of a function are cut out as functions of their own, and those are
//! raised in turn.

mod branches;
mod loops;

use litesmith_lower::source::{Attribute, Draft, Function, FunctionId, Node, Operand};
use litesmith_tensor::limits;
use rustc_hash::FxHashMap;

use crate::Flaw;

/// Orders `draft` once its control flow is raised. New functions join `functions`.
pub fn raise(draft: Draft, functions: &mut Vec<Function>) -> Result<Function, Flaw> {
    Raiser {
        functions,
        depth: 0,
    }
    .raise(draft)
}

struct Raiser<'a> {
    functions: &'a mut Vec<Function>,
    depth: usize,
}

impl Raiser<'_> {
    fn raise(&mut self, mut draft: Draft) -> Result<Function, Flaw> {
        let has = |draft: &Draft, wanted| draft.nodes.iter().any(|node| role(node) == wanted);
        if has(&draft, Role::Enter) {
            loops::raise(&mut draft, self)?;
        }
        if has(&draft, Role::Merge) {
            draft = draft.sorted()?.into_draft();
            branches::raise(&mut draft, self)?;
        }
        Ok(draft.sorted()?)
    }

    /// Raises a function that was cut out, and gives the attribute that names it.
    fn add(&mut self, draft: Draft) -> Result<Attribute, Flaw> {
        if self.depth == limits::NESTING {
            let limit = limits::NESTING;
            return Err(Flaw::Invalid(format!(
                "control flow nests more than {limit} deep"
            )));
        }
        self.depth += 1;
        let function = self.raise(draft)?;
        self.depth -= 1;
        self.functions.push(function);
        Ok(Attribute::Function(FunctionId(self.functions.len() - 1)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Enter,
    Exit,
    NextIteration,
    LoopCond,
    Switch,
    Merge,
    Ordinary,
}

fn role(node: &Node) -> Role {
    let operator = node.operator.strip_prefix("Ref").unwrap_or(&node.operator);
    match (operator, node.inputs.len()) {
        ("Enter", 1) => Role::Enter,
        ("Exit", 1) => Role::Exit,
        ("NextIteration", 1) => Role::NextIteration,
        ("LoopCond", 1) => Role::LoopCond,
        ("Switch" | "_SwitchN", 2) => Role::Switch,
        ("Merge", 1..) => Role::Merge,
        _ => Role::Ordinary,
    }
}

/// Makes a control node pass `input` on, so that its name and its control edges stay.
fn forward(node: &mut Node, input: Operand) {
    let by_reference = node.operator.starts_with("Ref");
    node.operator = if by_reference {
        "RefIdentity"
    } else {
        "Identity"
    }
    .into();
    node.inputs = vec![input];
    node.attributes.clear();
}

/// Where a function that is being cut out ends.
trait Boundary {
    /// The parameter that stands for `operand`, if that comes from outside.
    fn parameter(&mut self, operand: Operand) -> Option<usize>;

    /// Whether a node that must run first lies outside.
    fn is_outside(&mut self, node: usize) -> bool;
}

/// Copies `results`, `effects` and all that they need, back to `boundary`, into a new function.
/// The caller sets its number of parameters.
fn outline(
    whole: &Draft,
    results: &[Operand],
    effects: &[usize],
    boundary: &mut dyn Boundary,
) -> Draft {
    let mut positions = FxHashMap::default();
    let mut originals = Vec::new();
    let mut copy = |operands: &[Operand], nodes: &[usize], originals: &mut Vec<usize>| {
        let mut position = |node: usize| {
            *positions.entry(node).or_insert_with(|| {
                originals.push(node);
                originals.len() - 1
            })
        };
        let operand = |&operand: &Operand| match (boundary.parameter(operand), operand) {
            (Some(parameter), _) => Operand::Parameter(parameter),
            (None, Operand::Result { node, index }) => {
                let node = position(node);
                Operand::Result { node, index }
            }
            // A malformed loop reads past its frame, and lowering finds no such parameter.
            (None, Operand::Parameter(_)) => Operand::Parameter(usize::MAX),
        };
        let operands: Vec<_> = operands.iter().map(operand).collect();
        let inside = nodes
            .iter()
            .copied()
            .filter(|&node| !boundary.is_outside(node));
        (operands, inside.map(position).collect())
    };
    let (results, effects) = copy(results, effects, &mut originals);
    let mut nodes = Vec::new();
    while let Some(&original) = originals.get(nodes.len()) {
        let mut node = whole.nodes[original].clone();
        (node.inputs, node.after) = copy(&node.inputs, &node.after, &mut originals);
        nodes.push(node);
    }
    Draft {
        name: whole.name.clone(),
        nodes,
        results,
        effects,
        ..Draft::default()
    }
}

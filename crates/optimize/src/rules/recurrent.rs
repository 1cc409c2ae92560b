//! Recognizes a loop whose body is an LSTM cell, and fuses it.

#[cfg(test)]
mod examples;

use std::ops::Range;

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Origin, Result, Type, Value, resolve_axis};
use litesmith_tensor::{DType, Tensor};

use crate::matcher::{Matcher, Scan, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "fuse-lstm",
    rewrite: fuse_lstm,
    #[cfg(test)]
    matches: examples::MATCHES,
    #[cfg(test)]
    leaves: examples::LEAVES,
}];

/// Swaps the batch and the time axis.
const SWAP: [usize; 3] = [1, 0, 2];

/// A loop that computes `c = f * c + i * g` and `h = o * tanh(c)` from zeros, where `g` is the tanh,
/// and `i`, `f` and `o` are the logistic function, of `x · W + h · R + b`.
///
/// The fused kernel cannot change its batch, start from another state, or give its last cell.
fn fuse_lstm(g: Matcher, node: Node) -> Option<Patch> {
    let (scan, steps) = g.scan(node)?;
    require!(g.parent(node) == Some(g.body()) && steps != 0);
    let variables = 0..g.results(node).len();
    let cell = variables.clone().find_map(|x| Cell::of(g, scan, x))?;
    let [batch, units] = cell.state.shape.to_vec().try_into().ok()?;
    require!(g.shape(cell.sequence)[..2] == [steps.clone(), batch.clone()]);

    let is_output = |mut value: Value| {
        if let Some(view) = g.source(value).and_then(|node| g.reshape(node)) {
            value = view.source;
        }
        value == cell.output
    };
    let role = |variable: usize| {
        let result = g.results(node)[variable];
        let shape = g.shape(result).clone();
        if g.uses(result).is_empty() {
            Some(Role::Unused(g.operands(node)[variable]))
        } else if is_output(scan.update(variable)) && shape.fixed().is_some() {
            Some(Role::Last(shape.to_vec()))
        } else {
            require!(*shape == [steps.clone(), batch.clone(), units.clone()]);
            is_output(scan.written(variable)?).then_some(Role::All)
        }
    };
    let roles: Vec<_> = variables.map(role).collect::<Option<_>>()?;
    let source = Source::of(g, cell.sequence);
    Patch::multi(move |b| {
        let outputs = cell.build(b, source.input(b)?, source.time_major)?;
        let result = |role| match role {
            Role::Unused(initial) => Ok(initial),
            Role::All if source.time_major => Ok(outputs),
            Role::All => b.transpose(outputs, &SWAP),
            Role::Last(dims) => b.reshape(b.slice(outputs, source.time(), &steps - 1, 1)?, &dims),
        };
        roles.into_iter().map(result).collect()
    })
}

/// What one of the loop's results is.
enum Role {
    /// Nothing reads it, so its initial value can stand in.
    Unused(Value),
    /// The last step's output, in this shape.
    Last(Vec<Dim>),
    /// Every step's output.
    All,
}

/// A sequence before it was arranged for the loop.
struct Source {
    value: Value,
    time_major: bool,
    reversed: bool,
}

impl Source {
    fn of(g: Matcher, sequence: Value) -> Self {
        let reversal = g.of::<Reverse, 2>(sequence);
        let reversal = reversal.filter(|&[_, axes]| g.axes(axes, 3) == Some(vec![0]));
        let value = reversal.map_or(sequence, |[forwards, _]| forwards);
        let view = g.source(value).and_then(|node| g.view(node));
        let swapped = view.filter(|view| {
            let from_swapped = view.from.len() == 3
                && SWAP.map(|x| &view.from[x]) == [0, 1, 2].map(|x| &view.to[x]);
            match &view.order {
                Some(order) => *order == SWAP,
                None => from_swapped && view.to[..2].contains(&Dim::new(1)),
            }
        });
        Self {
            time_major: swapped.is_none(),
            value: swapped.map_or(value, |view| view.source),
            reversed: reversal.is_some(),
        }
    }

    fn time(&self) -> usize {
        usize::from(!self.time_major)
    }

    fn input(&self, b: &Builder) -> Result<Value> {
        match self.reversed {
            true => b.op(Reverse, [self.value, b.axes(&[self.time()])]),
            false => Ok(self.value),
        }
    }
}

struct Cell {
    /// `[steps, batch, features]`.
    sequence: Value,
    /// `h` after a step.
    output: Value,
    /// The type of `h` and of `c`.
    state: Type,
    /// In the kernel's order: `i`, `f`, `g`, `o`.
    gates: [Gate; 4],
}

impl Cell {
    /// The cell whose `h` is the variable `hidden`.
    fn of(g: Matcher, scan: Scan, hidden: usize) -> Option<Self> {
        let output = scan.update(hidden);
        let state = g.ty(output).clone();
        let [batch, units] = state.shape.fixed()?.try_into().ok()?;
        require!(state.dtype == DType::F32 && batch * units > 0 && scan.starts_at_zero(hidden));

        // The logistic function of something, times what `other` finds.
        let gated = |product, other: &dyn Fn(Value) -> Option<Value>| {
            let gate = |a, b| Some((g.of::<Logistic, 1>(a)?[0], other(b)?));
            either(g.of::<Mul, 2>(product)?, gate)
        };
        let tanh = |value| Some(g.of::<Tanh, 1>(value)?[0]);
        let (output_gate, memory) = gated(output, &tanh)?;
        let remembered = |old| {
            let variable = scan.variable(old)?;
            let is_memory = scan.update(variable) == memory && scan.starts_at_zero(variable);
            (is_memory && *g.ty(old) == state).then_some(old)
        };
        let parts = |kept, added| Some((gated(kept, &remembered)?.0, gated(added, &tanh)?));
        let (forget_gate, (input_gate, candidate)) = either(g.of::<Add, 2>(memory)?, parts)?;

        let gate = |sum| {
            require!(*g.ty(sum) == state);
            let mut terms = Terms {
                g,
                scan,
                hidden,
                inputs: Vec::new(),
                recurrent: Vec::new(),
                biases: Vec::new(),
            };
            terms.add(sum, 0..units, 0)?;
            let [(sequence, input)] = terms.inputs.try_into().ok()?;
            let [recurrent] = terms.recurrent.try_into().ok()?;
            Some((
                sequence,
                Gate {
                    input,
                    recurrent,
                    biases: terms.biases,
                },
            ))
        };
        let [a, b, c, d] = [input_gate, forget_gate, candidate, output_gate].map(gate);
        let gates = [a?, b?, c?, d?];
        let sequence = gates[0].0;
        require!(gates.iter().all(|gate| gate.0 == sequence) && g.rank(sequence) == 3);
        let gates = gates.map(|(_, gate)| gate);
        Some(Self {
            sequence,
            output,
            state,
            gates,
        })
    }

    fn build(&self, b: &Builder, input: Value, time_major: bool) -> Result<Value> {
        let (mut inputs, mut recurrent, mut biases) = (Vec::new(), Vec::new(), Vec::new());
        for gate in &self.gates {
            inputs.push(gate.input.take(b)?);
            recurrent.push(gate.recurrent.take(b)?);
            let zeros = b.constant(Tensor::zeros(DType::F32, [gate.input.rows.len()])?);
            let add = |sum, bias: &Rows| b.add(sum, bias.take(b)?);
            biases.push(gate.biases.iter().try_fold(zeros, add)?);
        }
        // The kernel would go on from where the last call ended.
        let states = [(); 2].map(|()| b.graph_mut().add_state(self.state.clone()));
        for state in states {
            b.multi(ResetState, [state])?;
        }
        let (peepholes, projection) = ([Value::ABSENT; 3], [Value::ABSENT; 2]);
        let operands = [
            &[input][..],
            &inputs,
            &recurrent,
            &peepholes,
            &biases,
            &projection,
            &states,
        ];
        let op = UnidirectionalSequenceLstm {
            activation: Activation::Tanh,
            time_major,
            ..Default::default()
        };
        b.op(op, operands.concat())
    }
}

/// `W`, `R` and the parts of `b`.
struct Gate {
    input: Rows,
    recurrent: Rows,
    biases: Vec<Rows>,
}

/// The part of a constant that belongs to one gate. A scalar belongs to all.
struct Rows {
    constant: Value,
    rows: Range<usize>,
}

impl Rows {
    fn take(&self, b: &Builder) -> Result<Value> {
        match b.rank(self.constant) {
            0 => Ok(self.constant),
            _ => b.slice(self.constant, 0, self.rows.start, self.rows.len()),
        }
    }
}

/// The terms of a gate's sum, however the sum is grouped and wherever the gates are split apart.
struct Terms<'g> {
    g: Matcher<'g>,
    scan: Scan<'g>,
    hidden: usize,
    /// Each with the sequence that it multiplies.
    inputs: Vec<(Value, Rows)>,
    recurrent: Vec<Rows>,
    biases: Vec<Rows>,
}

impl Terms<'_> {
    /// Adds the terms that make these columns of a value.
    fn add(&mut self, value: Value, columns: Range<usize>, depth: usize) -> Option<()> {
        const DEEPEST: usize = 6;
        let g = self.g;
        let rows = |constant| {
            g.floats(constant).map(|_| Rows {
                constant,
                rows: columns.clone(),
            })
        };
        if g.rank(value) < 2 {
            self.biases.push(rows(value)?);
            return Some(());
        }
        let node = g.source(value)?;
        require!(depth < DEEPEST && g.rank(value) == 2);
        if let Some(parts) = g.bare::<Add, 2>(node) {
            let width = &g.shape(value)[1];
            require!(
                parts
                    .iter()
                    .all(|&x| g.shape(x).last().is_none_or(|own| own == width))
            );
            return parts
                .into_iter()
                .try_for_each(|part| self.add(part, columns.clone(), depth + 1));
        }
        if let Some([x, weights, bias]) = g.bare::<FullyConnected, 3>(node) {
            let format = g.get::<FullyConnected>(node)?.weights_format;
            require!(format == WeightsFormat::Default && g.rank(x) == 2);
            require!(g.shape(x)[1] == g.shape(weights)[1]);
            match self.scan.variable(x) == Some(self.hidden) {
                true => self.recurrent.push(rows(weights)?),
                false => self.inputs.push((self.scan.read(x)?, rows(weights)?)),
            }
            return bias
                .present()
                .map_or(Some(()), |bias| self.add(bias, columns, depth));
        }
        let (whole, first) = columns_of(g, value)?;
        self.add(whole, first + columns.start..first + columns.end, depth + 1)
    }
}

/// The matrix of which a value is a run of columns, and the first of those.
fn columns_of(g: Matcher, value: Value) -> Option<(Value, usize)> {
    let &Origin::Result(node, position) = g.origin(value) else {
        return None;
    };
    if let Some((whole, steps)) = g.ranges(node) {
        require!(steps[0] == Steps::all(&g.shape(whole)[0]) && steps[1].stride == 1);
        return Some((whole, steps[1].start.size()?));
    }
    let evenly = g.bare::<Split, 2>(node).map(|[axis, whole]| [whole, axis]);
    let unevenly = || {
        g.bare::<SplitV, 3>(node)
            .map(|[whole, _, axis]| [whole, axis])
    };
    let [whole, axis] = evenly.or_else(unevenly)?;
    require!(resolve_axis(*g.ints(axis)?.first()?, 2) == Ok(1));
    let earlier = g.results(node)[..position].iter();
    Some((
        whole,
        earlier.map(|&x| g.shape(x)[1].size()).sum::<Option<_>>()?,
    ))
}

//! Recurrent layers, as loops over their steps.

use super::activation::{Named, named};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("GRU", |cx| layer(cx, Kind::Gru)).ignoring(&["output_sequence"]),
    Lowering::multiple("LSTM", |cx| layer(cx, Kind::Lstm)).ignoring(&["output_sequence"]),
    Lowering::multiple("RNN", |cx| layer(cx, Kind::Simple)).ignoring(&["output_sequence"]),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Gru,
    Lstm,
}

impl Kind {
    fn gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Simple => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }

    fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// One direction of a layer.
struct Cell<'a, 'g> {
    cx: &'a Context<'a, 'g>,
    kind: Kind,
    units: usize,
    /// For the input, and for the state: `[gates * units, depth]`.
    weights: [Value; 2],
    biases: [Value; 2],
    peepholes: Option<Vec<Value>>,
    activations: &'a [Named],
    clip: Option<f32>,
}

impl Cell<'_, '_> {
    fn dense(&self, x: Value, weights: Value, bias: Value) -> Result<Value> {
        let product = self.cx.op(
            ops::BatchMatMul {
                adj_y: true,
                ..Default::default()
            },
            [x, weights],
        )?;
        self.cx.add(product, bias)
    }

    /// What the input adds to each gate.
    fn projected(&self, x: Value) -> Result<Value> {
        let bias = match self.kind {
            Kind::Gru => self.biases[0],
            _ => self.cx.add(self.biases[0], self.biases[1])?,
        };
        self.dense(x, self.weights[0], bias)
    }

    fn activated(&self, function: usize, x: Value) -> Result<Value> {
        let clipped = self
            .clip
            .map(f64::from)
            .map_or(Ok(x), |limit| self.cx.clamp(x, -limit, limit))?;
        self.activations[function](self.cx, clipped)
    }

    /// The states after one step.
    fn step(&self, projected: Value, states: &[Value]) -> Result<Vec<Value>> {
        let cx = self.cx;
        let gates = || {
            cx.add(
                projected,
                self.dense(
                    states[0],
                    self.weights[1],
                    cx.scalar(cx.dtype(projected), 0.0)?,
                )?,
            )
        };
        match self.kind {
            Kind::Simple => Ok(vec![self.activated(0, gates()?)?]),
            Kind::Gru => Ok(vec![self.gru(projected, states[0])?]),
            Kind::Lstm => self.lstm(gates()?, states[1]),
        }
    }

    /// The gates are update, reset and candidate.
    fn gru(&self, projected: Value, state: Value) -> Result<Value> {
        let (cx, sizes) = (self.cx, [2 * self.units, self.units]);
        let inputs = cx.split(projected, 1, &sizes)?;
        let (weights, biases) = (
            cx.split(self.weights[1], 0, &sizes)?,
            cx.split(self.biases[1], 0, &sizes)?,
        );
        let gates = self.activated(
            0,
            cx.add(inputs[0], self.dense(state, weights[0], biases[0])?)?,
        )?;
        let gates = cx.split(gates, 1, &[self.units; 2])?;
        let recalled = match cx.flag("linear_before_reset", false)? {
            true => cx.mul(gates[1], self.dense(state, weights[1], biases[1])?)?,
            false => self.dense(cx.mul(gates[1], state)?, weights[1], biases[1])?,
        };
        let candidate = self.activated(1, cx.add(inputs[1], recalled)?)?;
        cx.add(candidate, cx.mul(gates[0], cx.sub(state, candidate)?)?)
    }

    /// The gates are input, output, forget and candidate.
    fn lstm(&self, gates: Value, memory: Value) -> Result<Vec<Value>> {
        let cx = self.cx;
        let gates = cx.split(gates, 1, &[self.units; 4])?;
        let gate = |number: usize, memory| {
            let peeked = self
                .peepholes
                .as_ref()
                .map(|peepholes| cx.mul(peepholes[number], memory));
            self.activated(0, cx.plus(gates[number], peeked.transpose()?)?)
        };
        let input = gate(0, memory)?;
        let forget = if cx.flag("input_forget", false)? {
            cx.sub(1.0, input)?
        } else {
            gate(2, memory)?
        };
        let memory = cx.add(
            cx.mul(forget, memory)?,
            cx.mul(input, self.activated(1, gates[3])?)?,
        )?;
        Ok(vec![
            cx.mul(gate(1, memory)?, self.activations[2](cx, memory)?)?,
            memory,
        ])
    }

    /// Every step's output, and then the last states. Steps past a sample's length give zeros.
    fn run(&self, x: Value, initial: &[Value], lengths: Option<Value>) -> Result<Vec<Value>> {
        let cx = self.cx;
        // One product for all steps is faster, but a loop is only fused if it has its own.
        let starts_at_zero = initial
            .iter()
            .all(|&state| cx.graph().uniform(state) == Some(0.0));
        let may_fuse =
            self.kind == Kind::Lstm && starts_at_zero && lengths.is_none() && !cx.is_wanted(2);
        let sequence = if may_fuse { x } else { self.projected(x)? };
        compose::recur(cx, sequence, initial, &|number, row, states| {
            let updated = self.step(if may_fuse { self.projected(row)? } else { row }, states)?;
            let Some(lengths) = lengths else {
                return Ok([&updated[..1], &updated].concat());
            };
            let counts = cx.append_axes(cx.less(number, lengths)?, 1)?;
            // A sample with no steps at all ends in zeros.
            let has_steps = cx.append_axes(cx.greater(lengths, 0.0)?, 1)?;
            let kept = updated
                .iter()
                .zip(states)
                .map(|(&new, &old)| cx.select(counts, new, cx.select(has_steps, old, 0.0)?));
            [cx.select(counts, updated[0], 0.0)]
                .into_iter()
                .chain(kept)
                .collect()
        })
    }
}

fn activations(cx: &Context, kind: Kind, directions: usize) -> Result<Vec<Named>> {
    let defaults = kind.default_activations().repeat(directions);
    let names: Vec<String> = cx.attribute_or(
        "activations",
        defaults.iter().map(|&name| name.into()).collect(),
    )?;
    ensure!(
        names.len() >= defaults.len(),
        "it needs {} activations",
        defaults.len()
    );
    let list = |name| cx.attribute_or(name, Vec::<f32>::new()).map(Vec::into_iter);
    let (mut alphas, mut betas) = (list("activation_alpha")?, list("activation_beta")?);
    names
        .iter()
        .map(|name| named(name, &mut || alphas.next(), &mut || betas.next()))
        .collect()
}

fn layer(cx: &Context, kind: Kind) -> Result<Vec<Value>> {
    let [_, _, _, biases, lengths, hidden, memory, peepholes] = cx.up_to()?;
    let is_batch_major = cx.flag("layout", false)?;
    let swapped = |value| {
        if is_batch_major {
            cx.swap_axes(value, 0, 1)
        } else {
            Ok(value)
        }
    };
    let (x, weights) = (swapped(cx.operand(0)?)?, [cx.operand(1)?, cx.operand(2)?]);
    let ([steps, batch, _], [_, _, units]) = (cx.dims(x)?, cx.dims(weights[1])?);
    let stated = cx.optional::<usize>("hidden_size")?;
    let units = units
        .size()
        .or(stated)
        .filter(|&units| units > 0 && stated.is_none_or(|stated| stated == units));
    let units = units.ok_or_else(|| fault!("the hidden size does not fit the weights"))?;
    let courses: &[bool] = cx.choice(
        "direction",
        &[
            ("forward", &[false][..]),
            ("reverse", &[true]),
            ("bidirectional", &[false, true]),
        ],
    )?;
    let activations = activations(cx, kind, courses.len())?;

    let is_whole = |&lengths: &Value| {
        cx.graph()
            .dims_in(lengths)
            .is_some_and(|all| all.iter().all(|length| *length == steps))
    };
    let lengths = lengths
        .filter(|lengths| !is_whole(lengths))
        .map(|lengths| cx.cast(lengths, DType::I32))
        .transpose()?;
    let zeros = |dims: &[Dim]| cx.broadcast_to(cx.scalar(cx.dtype(x), 0.0)?, dims, &[x]);
    let mut results = vec![Vec::new(); 1 + kind.states()];
    for (direction, &is_reversed) in courses.iter().enumerate() {
        let own = |value| cx.at(value, 0, direction);
        let size = kind.gates() * units;
        let biases = cx.split(
            biases.map_or_else(|| zeros(&[(2 * size).into()]), own)?,
            0,
            &[size; 2],
        )?;
        let cell = Cell {
            cx,
            kind,
            units,
            weights: [own(weights[0])?, own(weights[1])?],
            biases: [biases[0], biases[1]],
            peepholes: peepholes
                .map(|all| cx.split(own(all)?, 0, &[units; 3]))
                .transpose()?,
            activations: &activations[direction * kind.default_activations().len()..],
            clip: cx.optional("clip")?,
        };
        let oriented = |sequence| match (is_reversed, lengths) {
            (false, _) => Ok(sequence),
            (true, None) => cx.op(ops::Reverse, [sequence, cx.axes(&[0])]),
            (true, Some(lengths)) => cx.op(
                ops::ReverseSequence {
                    sequence_axis: 0,
                    batch_axis: 1,
                },
                [sequence, lengths],
            ),
        };
        let start = |&state: &Option<Value>| {
            state.map_or_else(
                || zeros(&[batch.clone(), units.into()]),
                |all| own(swapped(all)?),
            )
        };
        let initial =
            Result::<Vec<_>>::from_iter([hidden, memory][..kind.states()].iter().map(start))?;
        let mut outputs = cell.run(oriented(x)?, &initial, lengths)?;
        outputs[0] = oriented(outputs[0])?;
        results
            .iter_mut()
            .zip(outputs)
            .for_each(|(result, output)| result.push(output));
    }
    let joined = |(position, parts): (usize, &Vec<Value>)| match position {
        0 if is_batch_major => cx.transpose(cx.pack(parts, 1)?, &[2, 0, 1, 3]),
        0 => cx.pack(parts, 1),
        _ => swapped(cx.pack(parts, 0)?),
    };
    results.iter().enumerate().map(joined).collect()
}

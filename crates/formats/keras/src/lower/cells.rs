//! One step of a recurrent layer. A cell gives its output, and then its new states.

use litesmith_compose::{convolution, project};

use super::activations::activate_by;
use super::convolution::{add_bias, in_place, kernel, sliding_of};
use super::part::Part;
use super::prelude::*;

/// Settings that shape training, or pick among ways to compute the same.
const HARMLESS: &[&str] = &[
    "use_bias",
    "unit_forget_bias",
    "dropout",
    "recurrent_dropout",
    "implementation",
    "use_cudnn",
    "rank",
    "enable_caching_device",
];

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("SimpleRNNCell", simple).ignoring(HARMLESS),
    Lowering::multiple("LSTMCell", long_short_term).ignoring(HARMLESS),
    Lowering::multiple("GRUCell", gated).ignoring(HARMLESS),
    Lowering::multiple("ConvLSTMCell", convolutional).ignoring(HARMLESS),
    Lowering::multiple("StackedRNNCells", stacked),
];

/// The argument with the states. Without it, a cell starts from zeros.
pub(super) const STATES: &str = "states";

fn given_states(cx: &Context) -> Result<Vec<Item>> {
    optional_argument(cx, 1, STATES)?.map_or(Ok(Vec::new()), |states| items(cx, &states))
}

pub(super) fn zeros(b: &Builder, dims: &[Dim], near: Value) -> Result<Value> {
    b.op(
        ops::Fill,
        [b.dims_value(dims, &[near])?, b.scalar(DType::F32, 0.0)?],
    )
}

/// The `N` states, each as large as one of the `gates` that lie along `axis` of `sum`.
fn states<const N: usize>(
    cx: &Context,
    sum: Value,
    axis: usize,
    gates: usize,
) -> Result<[Value; N]> {
    let mut dims = cx.shape(sum).to_vec();
    dims[axis] = dims[axis].floor_div(gates);
    check_size(cx, "units", &dims[axis])?;
    check_size(cx, "filters", &dims[axis])?;
    let given = given_states(cx)?;
    if given.is_empty() {
        return Ok([zeros(cx, &dims, sum)?; N]);
    }
    let given = given.iter().map(|state| real(cx, cx.tensor(state)?));
    let given = given.collect::<Result<Vec<_>>>()?;
    given
        .try_into()
        .map_err(|given: Vec<_>| fault!("it takes {N} states, not {}", given.len()))
}

fn split<const N: usize>(b: &Builder, sum: Value, axis: usize) -> Result<[Value; N]> {
    let gates = b.multi(ops::Split { count: N as i32 }, [b.int(axis as i64), sum])?;
    gates
        .try_into()
        .map_err(|_| fault!("it must have {N} gates"))
}

fn activate(cx: &Context, x: Value) -> Result<Value> {
    activate_by(cx, "activation", "tanh", x)
}

fn gate(cx: &Context, x: Value) -> Result<Value> {
    activate_by(cx, "recurrent_activation", "sigmoid", x)
}

/// A dense cell's weights, with its gates side by side.
struct Weights {
    kernel: Value,
    recurrent: Value,
    /// For the input, and for the state.
    biases: [Option<Value>; 2],
}

impl Weights {
    fn of(cx: &Context, gates: usize) -> Result<Self> {
        let (mut kernel, mut recurrent) = (weight(cx, "kernel")?, weight(cx, "recurrent_kernel")?);
        let ([depth, width], [units, _]) = (cx.dims(kernel)?, cx.dims(recurrent)?);
        let biases = match optional_weight(cx, "bias")? {
            Some(bias) if cx.shape(bias).count() == &width * 2 => {
                // cuDNN lists both biases in one vector, and stores each gate's matrix transposed.
                if cx.rank(bias) == 1 {
                    kernel = from_cudnn(cx, kernel, [&depth, &units], gates)?;
                    recurrent = from_cudnn(cx, recurrent, [&units, &units], gates)?;
                }
                split(cx, cx.flatten(bias)?, 0)?.map(Some)
            }
            bias => [bias, None],
        };
        Ok(Self {
            kernel,
            recurrent,
            biases,
        })
    }
}

fn from_cudnn(b: &Builder, matrix: Value, [rows, units]: [&Dim; 2], gates: usize) -> Result<Value> {
    let by_gate = b.transpose(
        b.reshape(matrix, &[rows.clone(), gates.into(), units.clone()])?,
        &[1, 0, 2],
    )?;
    let stored = b.reshape(by_gate, &[gates.into(), units.clone(), rows.clone()])?;
    b.reshape(b.transpose(stored, &[2, 0, 1])?, &b.shape(matrix))
}

fn affine(b: &Builder, x: Value, kernel: Value, bias: Option<Value>) -> Result<Value> {
    let product = project(b, x, kernel)?;
    bias.map_or(Ok(product), |bias| b.add(product, bias))
}

/// The input's share of each gate, the weights, and the axis along which the gates lie.
fn begin(cx: &Context, gates: usize) -> Result<(Value, Weights, usize)> {
    let weights = Weights::of(cx, gates)?;
    let sum = affine(cx, real_input(cx)?, weights.kernel, weights.biases[0])?;
    Ok((sum, weights, cx.rank(sum) - 1))
}

fn simple(cx: &Context) -> Result<Vec<Value>> {
    let (sum, weights, axis) = begin(cx, 1)?;
    let [state] = states(cx, sum, axis, 1)?;
    let output = activate(
        cx,
        cx.add(
            sum,
            affine(cx, state, weights.recurrent, weights.biases[1])?,
        )?,
    )?;
    Ok(vec![output; 2])
}

/// An LSTM's step, from the sum of each gate: input, forget, candidate and output.
fn remember(cx: &Context, sums: Value, axis: usize, memory: Value) -> Result<Vec<Value>> {
    let [input, forget, candidate, output] = split(cx, sums, axis)?;
    let added = cx.mul(gate(cx, input)?, activate(cx, candidate)?)?;
    let memory = cx.add(cx.mul(gate(cx, forget)?, memory)?, added)?;
    let output = cx.mul(gate(cx, output)?, activate(cx, memory)?)?;
    Ok(vec![output, output, memory])
}

fn long_short_term(cx: &Context) -> Result<Vec<Value>> {
    let (sum, weights, axis) = begin(cx, 4)?;
    let [state, memory] = states(cx, sum, axis, 4)?;
    let sums = cx.add(
        sum,
        affine(cx, state, weights.recurrent, weights.biases[1])?,
    )?;
    remember(cx, sums, axis, memory)
}

fn convolutional(cx: &Context) -> Result<Vec<Value>> {
    let (x, forward) = (real_input(cx)?, kernel(cx, "kernel")?);
    let sum = add_bias(cx, convolution(cx, x, forward, &sliding_of(cx, forward)?)?)?;
    let axis = channels(cx)?.axis(cx.rank(sum));
    let [state, memory] = states(cx, sum, axis, 4)?;
    let sums = cx.add(sum, in_place(cx, state, kernel(cx, "recurrent_kernel")?)?)?;
    remember(cx, sums, axis, memory)
}

/// The gates are update, reset and candidate. Files from before `reset_after` reset first.
fn gated(cx: &Context) -> Result<Vec<Value>> {
    let (sum, weights, axis) = begin(cx, 3)?;
    let [state] = states(cx, sum, axis, 3)?;
    let [update, reset, candidate] = split(cx, sum, axis)?;
    let opened = |own, recalled| gate(cx, cx.add(own, recalled)?);
    let (update, recalled) = match flag(cx, "reset_after", false)? {
        true => {
            let recalled: [_; 3] = split(
                cx,
                affine(cx, state, weights.recurrent, weights.biases[1])?,
                axis,
            )?;
            (
                opened(update, recalled[0])?,
                cx.mul(opened(reset, recalled[1])?, recalled[2])?,
            )
        }
        false => {
            ensure!(
                weights.biases[1].is_none(),
                "it has a second bias, but reset_after is off"
            );
            let kernels: [_; 3] = split(cx, weights.recurrent, 1)?;
            let kept = cx.mul(opened(reset, project(cx, state, kernels[1])?)?, state)?;
            (
                opened(update, project(cx, state, kernels[0])?)?,
                project(cx, kept, kernels[2])?,
            )
        }
    };
    let candidate = activate(cx, cx.add(candidate, recalled)?)?;
    let output = cx.add(candidate, cx.mul(update, cx.sub(state, candidate)?)?)?;
    Ok(vec![output; 2])
}

fn stacked(cx: &Context) -> Result<Vec<Value>> {
    let (mut x, given, mut states) = (real_input(cx)?, given_states(cx)?, Vec::new());
    for cell in cx.attribute::<Vec<Part>>("cells")? {
        let count = if cell.0.operator.contains("LSTM") {
            2
        } else {
            1
        };
        let own = given.get(states.len()..states.len() + count);
        ensure!(
            own.is_some() || given.is_empty(),
            "it is given too few states"
        );
        let results = cell.call(cx, &[("0", &[x.into()]), (STATES, own.unwrap_or_default())])?;
        ensure!(
            results.len() == 1 + count,
            "{} is no cell",
            cell.0.operator.escape_debug()
        );
        x = cx.tensor(&results[0])?;
        for state in &results[1..] {
            states.push(cx.tensor(state)?);
        }
    }
    Ok([vec![x], states].concat())
}

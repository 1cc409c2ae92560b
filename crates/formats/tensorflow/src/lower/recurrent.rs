//! The recurrent cells that TensorFlow 1's `tf.contrib.rnn` writes as single operators.

use litesmith_compose::in_loop;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("LSTMBlockCell", lstm_step),
    Lowering::multiple("BlockLSTM", |cx| lstm_steps(cx, Layout::CandidateSecond)),
    Lowering::multiple("BlockLSTMV2", |cx| lstm_steps(cx, Layout::ForgetSecond)),
    Lowering::multiple("GRUBlockCell", gru_step),
];

/// Where the memory is among an LSTM's results.
const MEMORY: usize = 1;
/// Where the output is among them.
const OUTPUT: usize = 6;

/// The order of the gates' columns. The input gate's are first, and the output gate's last.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    CandidateSecond,
    ForgetSecond,
}

struct Lstm {
    /// The rows for the input, and then those for the last output.
    kernel: Value,
    bias: Value,
    /// For the input, forget and output gates.
    peepholes: Option<[Value; 3]>,
    layout: Layout,
    forget_bias: f64,
    /// The memory's largest magnitude, if it is above 0.
    clip: f64,
}

impl Lstm {
    fn of(cx: &Context, weights: [Value; 5], layout: Layout) -> Result<Self> {
        let [kernel, peepholes @ .., bias] = weights;
        let (forget_bias, clip): (f32, f32) = match layout {
            Layout::CandidateSecond => (
                cx.attribute_or("forget_bias", 1.0)?,
                cx.attribute_or("cell_clip", 3.0)?,
            ),
            Layout::ForgetSecond => (0.0, cx.attribute_or("cell_clip", 0.0)?),
        };
        Ok(Self {
            kernel,
            bias,
            peepholes: cx.attribute_or("use_peephole", false)?.then_some(peepholes),
            layout,
            forget_bias: forget_bias.into(),
            clip: clip.into(),
        })
    }

    /// The input gate, the memory, the forget and output gates, the candidate, the squashed memory
    /// and the output.
    fn step(&self, b: &Builder, x: Value, [memory, output]: [Value; 2]) -> Result<[Value; 7]> {
        let sums = affine(b, [x, output], self.kernel, self.bias)?;
        let mut sums = b.multi(ops::Split { count: 4 }, [b.int(1), sums])?;
        if self.layout == Layout::CandidateSecond {
            sums.swap(1, 2);
        }
        let gate = |sum, peephole: usize, memory| match self.peepholes {
            Some(weights) => b.logistic(b.add(sum, b.mul(memory, weights[peephole])?)?),
            None => b.logistic(sum),
        };
        let (input, candidate) = (gate(sums[0], 0, memory)?, b.tanh(sums[2])?);
        let forget = gate(b.add(sums[1], self.forget_bias)?, 1, memory)?;
        let mut memory = b.add(b.mul(forget, memory)?, b.mul(input, candidate)?)?;
        if self.clip > 0.0 {
            memory = b.clamp(memory, -self.clip, self.clip)?;
        }
        let (shown, squashed) = (gate(sums[3], 2, memory)?, b.tanh(memory)?);
        let output = b.mul(shown, squashed)?;
        Ok([input, memory, forget, shown, candidate, squashed, output])
    }
}

fn affine(b: &Builder, parts: [Value; 2], kernel: Value, bias: Value) -> Result<Value> {
    b.add(b.matmul(b.concatenate(&parts, 1)?, kernel)?, bias)
}

/// A given state's batch has a symbol of its own, though it must be the input's.
fn with_batch(b: &Builder, state: Value, batch: &Dim) -> Result<Value> {
    let [_, units] = b.dims(state)?;
    b.reshape(state, &[batch.clone(), units])
}

fn lstm_step(cx: &Context) -> Result<Vec<Value>> {
    let [x, memory, output, weights @ ..] = cx.operands::<8>()?;
    let [batch, _] = cx.dims(x)?;
    let state = [memory, output].map(|state| with_batch(cx, state, &batch));
    let ([memory, output], lstm) = (state, Lstm::of(cx, weights, Layout::CandidateSecond)?);
    Ok(lstm.step(cx, x, [memory?, output?])?.into())
}

/// Takes the first `count` steps of a sequence whose first axis is time. Later results are zeros.
fn lstm_steps(cx: &Context, layout: Layout) -> Result<Vec<Value>> {
    let [count, sequence, memory, output, weights @ ..] = cx.operands::<9>()?;
    let (lstm, [steps, batch, _]) = (Lstm::of(cx, weights, layout)?, cx.dims(sequence)?);
    let memory = with_batch(cx, memory, &batch)?;
    let row = cx.shape(memory).to_vec();
    let dims = cx.dims_value(&[&[steps], &row[..]].concat(), &[sequence, memory])?;
    let zeros = cx.op(ops::Fill, [dims, cx.scalar(cx.dtype(memory), 0.0)?])?;

    // The loop carries the state, and then a list of each result that is needed.
    let mut results = vec![zeros; 7];
    let wanted = Vec::from_iter((0..results.len()).filter(|&result| cx.is_wanted(result)));
    let mut initial = vec![memory, cx.reshape(output, &row)?];
    initial.resize(2 + wanted.len(), zeros);
    let count = cx.reshape(cx.cast(count, DType::I32)?, &[])?;
    let last = in_loop(cx, count, initial, &|step, carried| {
        let x = cx.gather(sequence, step, 0)?;
        let found = lstm.step(cx, x, [carried[0], carried[1]])?;
        let corner = cx.pack(&[step, cx.int(0), cx.int(0)], 0)?;
        let state = [MEMORY, OUTPUT].map(|result| cx.reshape(found[result], &row));
        let lists = carried[2..].iter().zip(&wanted).map(|(&list, &result)| {
            let added = cx.expand_dims(found[result], &[0])?;
            cx.op(ops::DynamicUpdateSlice, [list, added, corner])
        });
        state.into_iter().chain(lists).collect()
    })?;
    for (&result, &list) in wanted.iter().zip(&last[2..]) {
        results[result] = list;
    }
    Ok(results)
}

/// Gives the reset and update gates, the candidate and the output.
fn gru_step(cx: &Context) -> Result<Vec<Value>> {
    let [x, state, gate_kernel, kernel, gate_bias, bias] = cx.operands()?;
    let [batch, _] = cx.dims(x)?;
    let state = with_batch(cx, state, &batch)?;
    let gates = cx.logistic(affine(cx, [x, state], gate_kernel, gate_bias)?)?;
    let gates = cx.multi(ops::Split { count: 2 }, [cx.int(1), gates])?;
    let (reset, update) = (gates[0], gates[1]);
    let candidate = cx.tanh(affine(cx, [x, cx.mul(reset, state)?], kernel, bias)?)?;
    let output = cx.add(candidate, cx.mul(update, cx.sub(state, candidate)?)?)?;
    Ok(vec![reset, update, candidate, output])
}

//! Recurrent layers: a loop over a cell, in one direction or both.

use litesmith_compose::in_loop;
use litesmith_lower::VariableId;
use litesmith_lower::source::PartialShape;
use litesmith_tensor::{Tensor, limits};

use super::STATE_NAME;
use super::cells::{STATES, zeros};
use super::part::Part;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("RNN", recur),
    Lowering::general("SimpleRNN", recur),
    Lowering::general("LSTM", recur),
    Lowering::general("GRU", recur),
    Lowering::general("CuDNNLSTM", recur),
    Lowering::general("CuDNNGRU", recur),
    Lowering::general("ConvLSTM1D", recur),
    Lowering::general("ConvLSTM2D", recur),
    Lowering::general("ConvLSTM3D", recur),
    Lowering::general("Bidirectional", both_ways),
];

const INITIAL_STATE: &str = "initial_state";

/// The mask of a layer's result that has its input's steps.
pub(super) fn passed_mask(cx: &Context, mask: Option<Value>) -> Option<Value> {
    mask.filter(|_| version(cx) < Version::SEQUENCES_DROP_MASKS)
}

/// What a recurrent layer is called on.
struct Arguments {
    sequence: Item,
    /// The initial states, which Keras 2 lists after the sequence.
    given: Vec<Item>,
    /// The mask that the steps heed.
    mask: Option<Value>,
}

fn arguments(cx: &Context) -> Result<Arguments> {
    let mut given = inputs(cx)?;
    ensure!(!given.is_empty(), "it is called on nothing");
    let sequence = given.remove(0);
    if let Some(named) = optional_argument(cx, 1, INITIAL_STATE)? {
        given = items(cx, &named)?;
    }
    // Keras 3 hands a layer its input's mask only if that is the call's one tensor.
    let is_heeded = is_keras_2(cx) || given.is_empty() || cx.node().attribute("mask").is_some();
    let mask = sequence.mask().filter(|_| is_heeded);
    Ok(Arguments {
        sequence,
        given,
        mask,
    })
}

/// A sequence with time as its first axis, in the order in which the cell sees it.
struct Steps<'a> {
    cell: &'a Part,
    inputs: Value,
    mask: Option<Value>,
}

impl Steps<'_> {
    /// The output and the states after a step, from those before it. A masked step changes nothing.
    fn take(&self, cx: &Context, step: Value, before: &[Value]) -> Result<Vec<Value>> {
        let states: Vec<_> = before.iter().skip(1).copied().map(Item::from).collect();
        let input = cx.gather(self.inputs, step, 0)?.into();
        let after = self.cell.call(cx, &[("0", &[input]), (STATES, &states)])?;
        let after = after
            .iter()
            .map(|item| cx.tensor(item))
            .collect::<Result<Vec<_>>>()?;
        let Some(mask) = self.mask.filter(|_| !before.is_empty()) else {
            return Ok(after);
        };
        let counts = cx.gather(mask, step, 0)?;
        let kept = |(&new, &old)| cx.select(spread_mask(cx, counts, new)?, new, old);
        after.iter().zip(before).map(kept).collect()
    }

    /// Every output if `lists`, and the last output and states.
    fn unrolled(&self, cx: &Context, mut last: Vec<Value>) -> Result<(Value, Vec<Value>)> {
        let count = cx
            .dim(self.inputs, 0)?
            .size()
            .filter(|count| (1..=limits::RESULTS).contains(count));
        let count = count.ok_or_else(|| fault!("unroll=True needs a fixed number of steps"))?;
        let mut outputs = Vec::new();
        for step in 0..count {
            last = self.take(cx, cx.int(step as i64), &last)?;
            outputs.push(last[0]);
        }
        Ok((cx.pack(&outputs, 0)?, last))
    }

    /// The same in a loop. Where the output is always the state at `alias`, it is not carried twice.
    fn looped(
        &self,
        cx: &Context,
        first: &[Value],
        alias: Option<usize>,
        lists: bool,
    ) -> Result<(Value, Vec<Value>)> {
        let count = cx.dim(self.inputs, 0)?;
        let skipped = usize::from(alias.is_some());
        let whole = |carried: &[Value]| {
            let output = alias.map(|state| carried[state]);
            Vec::from_iter(
                output
                    .into_iter()
                    .chain(carried[..first.len() - skipped].iter().copied()),
            )
        };
        let mut initial = first[skipped..].to_vec();
        if lists {
            let dims = [std::slice::from_ref(&count), &cx.shape(first[0])].concat();
            initial.push(zeros(cx, &dims, self.inputs)?);
        }
        let last = in_loop(
            cx,
            cx.dim_value(&count, &[self.inputs])?,
            initial,
            &|step, carried| {
                let before = whole(carried);
                let after = self.take(cx, step, &before)?;
                // A given state's batch has a symbol of its own, though it must be the sequence's.
                let same = |(&new, &old)| cx.reshape(new, &cx.shape(old));
                let mut after = after
                    .iter()
                    .zip(&before)
                    .map(same)
                    .collect::<Result<Vec<_>>>()?;
                if let Some(&outputs) = carried.last().filter(|_| lists) {
                    let corner = [vec![step], vec![cx.int(0); cx.rank(after[0])]].concat();
                    let row = cx.expand_dims(after[0], &[0])?;
                    after.push(cx.op(
                        ops::DynamicUpdateSlice,
                        [outputs, row, cx.pack(&corner, 0)?],
                    )?);
                }
                Ok(after.split_off(skipped))
            },
        )?;
        Ok((last[last.len() - 1], whole(&last)))
    }
}

fn recur(cx: &Context) -> Result<Vec<Item>> {
    let (
        Arguments {
            sequence,
            given,
            mask,
        },
        cell,
    ) = (arguments(cx)?, Part::of(cx, "cell")?);
    let (lists, is_unrolled) = (
        flag(cx, "return_sequences", false)?,
        flag(cx, "unroll", false)?,
    );
    let (is_backwards, time) = (
        flag(cx, "go_backwards", false)?,
        usize::from(!flag(cx, "time_major", false)?),
    );
    let by_time = |value| cx.swap_axes(value, 0, time);
    let ordered = |value| match is_backwards {
        true => cx.op(ops::Reverse, [by_time(value)?, cx.axes(&[0])]),
        false => by_time(value),
    };
    let steps = Steps {
        cell: &cell,
        inputs: ordered(real(cx, cx.tensor(&sequence)?)?)?,
        mask: mask.map(|mask| ordered(truth(cx, mask)?)).transpose()?,
    };

    // A step from nothing, which is never used, shows the shapes of the output and the states.
    let sample = steps.take(cx, cx.int(0), &[])?;
    ensure!(
        sample.len() > 1,
        "{} is no cell",
        cell.0.operator.escape_debug()
    );
    let blank = |&like: &Value| zeros(cx, &cx.shape(like), steps.inputs);
    let mut first = sample.iter().map(blank).collect::<Result<Vec<_>>>()?;
    let variables = start(cx, &mut first[1..], &given)?;
    let is_blank = given.is_empty() && variables.is_empty();
    let alias = sample[1..].iter().position(|&state| state == sample[0]);
    let (mut outputs, mut last) = match is_unrolled {
        true => steps.unrolled(cx, first)?,
        false => steps.looped(
            cx,
            &first,
            alias.filter(|_| is_blank || steps.mask.is_none()),
            lists,
        )?,
    };
    for (&variable, &state) in variables.iter().zip(&last[1..]) {
        cx.write_variable(variable, state)?;
    }

    if let (true, Some(mask)) = (flag(cx, "zero_output_for_mask", false)?, steps.mask) {
        let zeroed = |mask, value| cx.select(spread_mask(cx, mask, value)?, value, 0.0);
        let end = cx.dim_value(&(cx.dim(mask, 0)? - 1), &[mask])?;
        last[0] = zeroed(cx.gather(mask, end, 0)?, last[0])?;
        // Keras forgets to reverse this mask where it unrolls.
        let mask = match is_unrolled && is_backwards {
            true => cx.op(ops::Reverse, [mask, cx.axes(&[0])])?,
            false => mask,
        };
        outputs = if lists {
            zeroed(mask, outputs)?
        } else {
            outputs
        };
    }
    let mut results = vec![match lists {
        true => Item::masked(by_time(outputs)?, passed_mask(cx, sequence.mask())),
        false => last[0].into(),
    }];
    if flag(cx, "return_state", false)? {
        results.extend(last[1..].iter().copied().map(Item::from));
    }
    Ok(results)
}

/// Replaces zeros with the `given` states, or with those of the last call. Gives their variables.
fn start(cx: &Context, states: &mut [Value], given: &[Item]) -> Result<Vec<VariableId>> {
    let (mut variables, mut kept) = (Vec::new(), Vec::new());
    if flag(cx, "stateful", false)? {
        let name: String = cx.attribute(STATE_NAME)?;
        for (number, &state) in states.iter().enumerate() {
            let dynamic =
                || fault!("a stateful layer needs a fixed batch; state one with --input-shape");
            let blank = Tensor::zeros(DType::F32, cx.shape(state).fixed().ok_or_else(dynamic)?)?;
            let shape = PartialShape(Some(blank.shape().iter().copied().map(Some).collect()));
            let variable = cx.variable(
                &format!("{name}state_{number}"),
                DType::F32,
                shape,
                Some(blank.into()),
            )?;
            kept.push(cx.read_variable(variable)?);
            variables.push(variable);
        }
        states.copy_from_slice(&kept);
    }
    if given.is_empty() {
        return Ok(variables);
    }
    ensure!(
        given.len() == states.len(),
        "it takes {} initial states, not {}",
        states.len(),
        given.len()
    );
    // Keras 2 takes the given states only while its own are all zeros.
    let all = kept
        .iter()
        .map(|&state| cx.flatten(state))
        .collect::<Result<Vec<_>>>()?;
    let has_begun = match is_keras_2(cx) && !all.is_empty() {
        true => Some(cx.reduce_any(truth(cx, cx.concatenate(&all, 0)?)?, &[0], false)?),
        false => None,
    };
    for (state, given) in states.iter_mut().zip(given) {
        let given = real(cx, cx.tensor(given)?)?;
        ensure!(
            cx.ty(given).is_compatible(&cx.ty(*state)),
            "a state is {}, not {}",
            cx.ty(*state),
            cx.ty(given)
        );
        let given = cx.reshape(given, &cx.shape(*state))?;
        *state = has_begun.map_or(Ok(given), |has_begun| cx.select(has_begun, *state, given))?;
    }
    Ok(variables)
}

#[derive(Clone, Copy)]
enum Merge {
    Concatenate,
    Sum,
    Product,
    Average,
}

fn both_ways(cx: &Context) -> Result<Vec<Item>> {
    let Arguments {
        sequence,
        given,
        mask,
    } = arguments(cx)?;
    let (value, heeded) = (
        [cx.tensor(&sequence)?.into()],
        Vec::from_iter(mask.map(Item::from)),
    );
    let layers = [
        Part::of(cx, "forward_layer")?,
        Part::of(cx, "backward_layer")?,
    ];
    let halves = <[_; 2]>::from(given.split_at(given.len() / 2));
    let (mut outputs, mut states) = (Vec::new(), Vec::new());
    for (layer, initial) in layers.iter().zip(halves) {
        let results = layer.call(
            cx,
            &[
                ("0", &value[..]),
                ("mask", &heeded),
                (INITIAL_STATE, initial),
            ],
        )?;
        let (output, rest) = results
            .split_first()
            .ok_or_else(|| fault!("its layer has no result"))?;
        outputs.push(cx.tensor(output)?);
        states.extend_from_slice(rest);
    }
    let lists = layers[0].is_on("return_sequences");
    if lists {
        let time = usize::from(!layers[0].is_on("time_major"));
        outputs[1] = cx.op(ops::Reverse, [outputs[1], cx.axes(&[time])])?;
    }
    if cx.optional("merge_mode")? != Some(Attribute::Null) {
        let modes = [
            ("concat", Merge::Concatenate),
            ("sum", Merge::Sum),
            ("mul", Merge::Product),
            ("ave", Merge::Average),
        ];
        outputs = vec![match choice(cx, "merge_mode", &modes)? {
            Merge::Concatenate => {
                cx.concatenate(&outputs, resolve_axis(-1, cx.rank(outputs[0]))?)?
            }
            Merge::Sum => cx.add(outputs[0], outputs[1])?,
            Merge::Product => cx.mul(outputs[0], outputs[1])?,
            Merge::Average => cx.mul(cx.add(outputs[0], outputs[1])?, 0.5)?,
        }];
    }
    let mask = passed_mask(cx, sequence.mask()).filter(|_| lists);
    Ok(outputs
        .into_iter()
        .map(|output| Item::masked(output, mask))
        .chain(states)
        .collect())
}

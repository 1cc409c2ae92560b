//! Counted loops, and running results along an axis.

use litesmith_ir::ops::{DynamicUpdateSlice, Fill, Reverse, While};
use litesmith_ir::{Builder, Dim, Fault, Result, Value, fault};
use litesmith_tensor::DType;

/// A loop with a constant count of at most this many steps is written out.
const UNROLLED_STEPS: i64 = 16;

type Step<'a> = &'a dyn Fn(Value, &[Value]) -> Result<Vec<Value>>;

/// Applies `step` to its own results `count` times, with the int32 number of the step. The state
/// must keep its types.
pub(crate) fn iterate<const N: usize>(
    b: &Builder,
    count: Value,
    initial: [Value; N],
    step: &dyn Fn(Value, [Value; N]) -> Result<[Value; N]>,
) -> Result<[Value; N]> {
    let sized = |state: &[Value]| {
        state
            .try_into()
            .map_err(|_| fault!("a loop lost its state"))
    };
    let step = |number, state: &[Value]| Ok(step(number, sized(state)?)?.to_vec());
    sized(&repeat(b, count, initial.to_vec(), &step)?)
}

/// Applies `step` to its own results `count` times in a loop, with the int32 number of the step.
/// The state must keep its types.
pub fn in_loop(b: &Builder, count: Value, mut state: Vec<Value>, step: Step) -> Result<Vec<Value>> {
    state.insert(0, b.int(0));
    let types: Vec<_> = state.iter().map(|&value| b.ty(value)).collect();
    let test = b.region::<Fault>(&types, |state| Ok(vec![b.less(state[0], count)?]))?;
    let body = b.region(&types, |state| {
        Ok([vec![b.add(state[0], 1.0)?], step(state[0], &state[1..])?].concat())
    });
    let body = body.inspect_err(|_: &Fault| b.graph_mut().erase_region(test))?;
    Ok(b.declare(While, &state, &[test, body], types)?.split_off(1))
}

fn repeat(b: &Builder, count: Value, state: Vec<Value>, step: Step) -> Result<Vec<Value>> {
    let constant = b.graph().uniform(count).map(|count| count as i64);
    if let Some(count @ ..=UNROLLED_STEPS) = constant {
        return (0..count).try_fold(state, |state, number| step(b.int(number), &state));
    }
    in_loop(b, count, state, step)
}

/// One step of a recurrence. From its int32 number, its row of the sequence and the states, it
/// gives its output and then the new states.
type Recurrence<'a> = &'a dyn Fn(Value, Value, &[Value]) -> Result<Vec<Value>>;

/// Runs a recurrence along the first axis of `sequence`. Gives the stacked outputs, which are each
/// like the first state, and then the last states.
pub fn recur(
    b: &Builder,
    sequence: Value,
    initial: &[Value],
    step: Recurrence,
) -> Result<Vec<Value>> {
    let steps = b.dim(sequence, 0)?;
    if steps == 1 {
        let mut results = step(b.int(0), b.at(sequence, 0, 0)?, initial)?;
        results[0] = b.expand_dims(results[0], &[0])?;
        return Ok(results);
    }
    let near = [sequence, initial[0]];
    let dims = [std::slice::from_ref(&steps), &b.shape(initial[0])].concat();
    let zeros = b.op(
        Fill,
        [
            b.dims_value(&dims, &near)?,
            b.scalar(b.dtype(initial[0]), 0.0)?,
        ],
    )?;
    in_loop(
        b,
        b.dim_value(&steps, &near)?,
        [&[zeros], initial].concat(),
        &|number, state| {
            let mut results = step(number, b.gather(sequence, number, 0)?, &state[1..])?;
            let mut corner = vec![b.int(0); dims.len()];
            corner[0] = number;
            let row = b.expand_dims(results[0], &[0])?;
            results[0] = b.op(DynamicUpdateSlice, [state[0], row, b.pack(&corner, 0)?])?;
            Ok(results)
        },
    )
}

/// How many times a size must be halved, rounding down, to reach 0.
pub(crate) fn bit_length(b: &Builder, size: Value) -> Result<Value> {
    let reached = b.less_equal(powers_of_two(b), size)?;
    b.sum(b.cast(reached, DType::I32)?, &[0], false)
}

/// Those that fit in int32.
pub(crate) fn powers_of_two(b: &Builder) -> Value {
    b.ints(&(0..31).map(|bit| 1 << bit).collect::<Vec<_>>())
}

/// Running results of an associative operation along an axis.
pub struct Scan<'a> {
    /// The operation.
    pub combine: &'a dyn Fn(Value, Value) -> Result<Value>,
    /// The operand that changes nothing.
    pub neutral: f64,
    /// Whether each result leaves out its own element.
    pub exclusive: bool,
    /// Whether it runs from the end.
    pub reverse: bool,
}

impl Scan<'_> {
    /// Each step doubles the run that every position has combined.
    pub fn apply(&self, b: &Builder, mut x: Value, axis: usize) -> Result<Value> {
        let size = b.dim(x, axis)?;
        let oriented = |x| match self.reverse {
            true => b.op(Reverse, [x, b.axes(&[axis])]),
            false => Ok(x),
        };
        x = oriented(x)?;
        if self.exclusive {
            x = self.delayed(b, x, axis, b.int(1))?;
        }
        let steps = bit_length(b, b.dim_value(&(size - 1), &[x])?)?;
        let [scanned] = iterate(b, steps, [x], &|step, [x]| {
            let distance = b.gather(powers_of_two(b), step, 0)?;
            Ok([(self.combine)(self.delayed(b, x, axis, distance)?, x)?])
        })?;
        oriented(scanned)
    }

    /// Moves the elements towards the end, and neutral ones in behind them.
    fn delayed(&self, b: &Builder, x: Value, axis: usize, distance: Value) -> Result<Value> {
        let size = b.dim(x, axis)?;
        let constant = b.graph().uniform(distance);
        let margins = (
            Dim::new(constant.map_or(1, |distance| distance as i64)),
            Dim::new(0),
        );
        let padded = b.pad_axis(x, axis, margins, self.neutral)?;
        if constant.is_some() {
            return b.slice(padded, axis, 0, size);
        }
        let sources = b.sub(b.iota(&size, &[x])?, b.sub(distance, 1.0)?)?;
        b.gather(padded, b.maximum(sources, 0.0)?, axis)
    }
}

//! Loops that are an LSTM, and loops that differ from one in a single respect.

use litesmith_ir::ops::{DynamicUpdateSlice, Reverse, While};
use litesmith_ir::{Dim, Result, Value};
use litesmith_tensor::DType;

use self::Twist::*;
use crate::rule::example::{Example, Sketch};

pub(super) const MATCHES: &[Sketch] = &[
    |e| lstm(e, e.input(&[4, 2, 3]), Plain),
    |e| lstm(e, e.input(&[-1, 2, 3]), LastStep),
    |e| lstm(e, e.input(&[4, 1, 3]), GatesApart),
    |e| lstm(e, e.transpose(e.input(&[2, -1, 3]), &[1, 0, 2])?, Plain),
    |e| lstm(e, e.view(e.input(&[1, 4, 3]), &[4, 1, 3])?, LastStep),
    |e| lstm(e, e.view(e.input(&[2, 4, 3]), &[4, 2, 3])?, Plain),
    |e| {
        let forwards = e.transpose(e.input(&[2, 4, 3]), &[1, 0, 2])?;
        lstm(e, e.op(Reverse, [forwards, e.axes(&[0])])?, LastStep)
    },
];

pub(super) const LEAVES: &[Sketch] = &[
    |e| lstm(e, e.input(&[4, -1, 3]), Plain),
    |e| lstm(e, e.input(&[4, 2, 3]), LastCell),
    |e| lstm(e, e.input(&[4, 2, 3]), StartsAtOne),
    |e| lstm(e, e.input(&[4, 2, 3]), StopsEarly),
    |e| lstm(e, e.input(&[4, 2, 3]), SkipsSteps),
    |e| lstm(e, e.input(&[4, 2, 3]), ReadsOneStep),
    |e| lstm(e, e.input(&[4, 2, 3]), FeedsBackTheCell),
    |e| lstm(e, e.input(&[4, 2, 3]), ListsTheCell),
    |e| lstm(e, e.input(&[4, 2, 3]), Rectified),
];

const UNITS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Twist {
    Plain,
    LastStep,
    GatesApart,
    LastCell,
    StartsAtOne,
    StopsEarly,
    SkipsSteps,
    ReadsOneStep,
    FeedsBackTheCell,
    ListsTheCell,
    Rectified,
}

fn lstm(e: &Example, sequence: Value, twist: Twist) -> Result<Value> {
    let when = |case, unusual, usual| if twist == case { unusual } else { usual };
    let number = |case, unusual: f64, usual| if twist == case { unusual } else { usual };
    let dims = [&e.shape(sequence)[..2], &[Dim::from(UNITS)]].concat();
    let full = |dims, number| e.broadcast_to(e.scalar(DType::F32, number)?, dims, &[]);
    let hidden = full(&dims[1..], 0.0)?;
    let cell = full(&dims[1..], number(StartsAtOne, 1.0, 0.0))?;
    let (zero, steps) = (e.int(0), e.dim_value(&dims[0], &[])?);
    let initial = [zero, full(&dims, 0.0)?, hidden, cell];
    let types = initial.map(|value| e.ty(value));

    let limit = when(StopsEarly, e.int(3), steps);
    let condition = e.region(&types, |x| e.less(x[0], limit).map(|holds| vec![holds]))?;
    let body = e.region(&types, |variables| -> Result<_> {
        let [step, rows, h, c] = variables.try_into().unwrap();
        let x = e.gather(sequence, when(ReadsOneStep, zero, step), 0)?;
        let sum = |units| {
            e.add(
                e.dense(when(FeedsBackTheCell, c, h), units)?,
                e.dense(x, units)?,
            )
        };
        let gates = match twist {
            GatesApart => (0..4)
                .map(|_| e.add(sum(UNITS)?, 0.5))
                .collect::<Result<_>>()?,
            _ => e.split(
                e.add(sum(4 * UNITS)?, e.weights(&[4 * UNITS]))?,
                1,
                &[UNITS; 4],
            )?,
        };
        let added = e.mul(e.tanh(gates[0])?, e.logistic(gates[1])?)?;
        let c = e.add(added, e.mul(e.logistic(gates[3])?, c)?)?;
        let h = e.mul(
            e.logistic(gates[2])?,
            when(Rectified, e.relu(c)?, e.tanh(c)?),
        )?;
        let row = e.expand_dims(when(ListsTheCell, c, h), &[0])?;
        let rows = e.op(
            DynamicUpdateSlice,
            [rows, row, e.pack(&[step, zero, zero], 0)?],
        )?;
        Ok(vec![e.add(step, number(SkipsSteps, 2.0, 1.0))?, rows, h, c])
    })?;
    let results = e.declare(While, &initial, &[condition, body], types.into())?;
    Ok(when(
        LastStep,
        results[2],
        when(LastCell, results[3], results[1]),
    ))
}

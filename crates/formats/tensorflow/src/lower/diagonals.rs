//! The diagonals of matrices and of tensors.

use litesmith_compose::diagonals::Alignment::{self, Left, Right};
use litesmith_compose::diagonals::{Band, band_part};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("MatrixBandPart", keep_band).ignoring(&["Tindex"]),
    Lowering::single("MatrixDiag", |cx| direct(cx, ops::MatrixDiag)),
    Lowering::single("MatrixDiagV2", |cx| spread(cx, band(cx, 1, [Left, Left])?)),
    Lowering::single("MatrixDiagV3", |cx| {
        spread(cx, band(cx, 1, alignments(cx)?)?)
    }),
    Lowering::single("MatrixDiagPart", |cx| read(cx, cx.operand(0)?, MAIN)),
    Lowering::single("MatrixDiagPartV2", |cx| {
        read(cx, cx.operand(0)?, band(cx, 1, [Left, Left])?)
    }),
    Lowering::single("MatrixDiagPartV3", |cx| {
        read(cx, cx.operand(0)?, band(cx, 1, alignments(cx)?)?)
    }),
    Lowering::single("MatrixSetDiag", |cx| replace(cx, MAIN)),
    Lowering::single("MatrixSetDiagV2", |cx| {
        replace(cx, band(cx, 2, [Left, Left])?)
    }),
    Lowering::single("MatrixSetDiagV3", |cx| {
        replace(cx, band(cx, 2, alignments(cx)?)?)
    }),
    Lowering::single("Diag", tensor_from_diagonal),
    Lowering::single("DiagPart", diagonal_of_tensor),
];

const MAIN: Band = Band {
    lowest: 0,
    highest: 0,
    above: Left,
    below: Left,
};

/// How the diagonals above the main one are packed, and those below.
fn alignments(cx: &Context) -> Result<[Alignment; 2]> {
    let choices = [
        ("RIGHT_LEFT", [Right, Left]),
        ("LEFT_RIGHT", [Left, Right]),
        ("LEFT_LEFT", [Left, Left]),
        ("RIGHT_RIGHT", [Right, Right]),
    ];
    cx.choice("align", &choices)
}

/// The band that the input at `position` names, by one number or two.
fn band(cx: &Context, position: usize, [above, below]: [Alignment; 2]) -> Result<Band> {
    let numbers = cx.constant_ints(cx.operand(position)?, "the diagonals' numbers")?;
    let (lowest, highest) = match numbers[..] {
        [only] => (only as i32, only as i32),
        [lowest, highest] if lowest <= highest => (lowest as i32, highest as i32),
        _ => return Err(fault!("{numbers:?} is no range of diagonals")),
    };
    Ok(Band {
        lowest,
        highest,
        above,
        below,
    })
}

/// A single diagonal comes without the axis that counts them.
fn packed(cx: &Context, diagonals: Value, band: Band) -> Result<Value> {
    match band.count() == 1 {
        true => cx.expand_dims(diagonals, &[cx.split_dims::<1>(diagonals)?.0.len()]),
        false => Ok(diagonals),
    }
}

fn keep_band(cx: &Context) -> Result<Value> {
    let [matrices, below, above] = cx.operands()?;
    band_part(
        cx,
        matrices,
        cx.cast(below, DType::I32)?,
        cx.cast(above, DType::I32)?,
    )
}

fn read(cx: &Context, matrices: Value, band: Band) -> Result<Value> {
    let padding = cx
        .operand(2)
        .or_else(|_| cx.scalar(cx.dtype(matrices), 0.0))?;
    let diagonals = band.read(cx, matrices, padding)?;
    match band.count() == 1 {
        true => cx.squeeze(diagonals, &[cx.rank(diagonals) - 2]),
        false => Ok(diagonals),
    }
}

fn replace(cx: &Context, band: Band) -> Result<Value> {
    let (matrices, diagonals) = (cx.operand(0)?, cx.operand(1)?);
    match (band.lowest, band.highest) {
        (0, 0) => cx.op(ops::MatrixSetDiag, [matrices, diagonals]),
        _ => band.write(
            cx,
            packed(cx, diagonals, band)?,
            &cx.split_dims(matrices)?.1,
            matrices,
        ),
    }
}

/// A size of -1 is the least that holds the diagonals, and two such make a square.
fn spread(cx: &Context, band: Band) -> Result<Value> {
    let [diagonals, _, rows, columns, padding] = cx.operands()?;
    let (_, [length]) = cx.split_dims(diagonals)?;
    let [least_rows, least_columns] = band.insets().map(|inset| inset + &length);
    let stated = |size| {
        let is_open = cx.graph().uniform(size) == Some(-1.0);
        (!is_open)
            .then(|| cx.sizes::<1>(size).map(|[size]| size))
            .transpose()
    };
    let dims = match (stated(rows)?, stated(columns)?) {
        (None, None) => [(); 2].map(|()| least_rows.maximum(&least_columns)),
        (rows, columns) => [rows.unwrap_or(least_rows), columns.unwrap_or(least_columns)],
    };
    let is_plain = (band.lowest, band.highest) == (0, 0) && dims.iter().all(|size| *size == length);
    if is_plain && cx.graph().uniform(padding) == Some(0.0) {
        return cx.op(ops::MatrixDiag, [diagonals]);
    }
    band.write(cx, packed(cx, diagonals, band)?, &dims, padding)
}

fn tensor_from_diagonal(cx: &Context) -> Result<Value> {
    let [diagonal] = cx.operands()?;
    let matrix = cx.op(ops::MatrixDiag, [cx.flatten(diagonal)?])?;
    cx.reshape(matrix, &[&cx.shape(diagonal)[..]; 2].concat())
}

fn diagonal_of_tensor(cx: &Context) -> Result<Value> {
    let [tensor] = cx.operands()?;
    let shape = cx.shape(tensor);
    let half = &shape[..shape.len() / 2];
    let matrix = cx.reshape(tensor, &[half.iter().product(), half.iter().product()])?;
    cx.reshape(read(cx, matrix, MAIN)?, half)
}

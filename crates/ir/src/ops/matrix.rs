//! Matrix products, diagonals and transforms.

use super::declare::prelude::*;

operators! {
    /// An operator on matrices.
    Matrix;

    /// Multiplies rows by the transpose of weights `[units, depth]`.
    FullyConnected(input, weights: Weights, bias: Bias [Optional]) {
        attributes {
            activation: Activation => 0,
            weights_format: WeightsFormat => 1,
            /// Whether the leading axes stay; otherwise the input is read as one matrix.
            keep_num_dims: bool => 2,
            asymmetric_quantize_inputs: bool => 3,
            /// The accumulator of a quantized kernel; float32 stands for its default.
            quantized_bias_type: DType => 4,
        }
        infer: fully_connected,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(9, "FULLY_CONNECTED", First(8)),
    }

    /// Multiplies matrices, either perhaps transposed. Leading axes broadcast.
    BatchMatMul(left, right) {
        attributes {
            adj_x: bool => 0,
            adj_y: bool => 1,
            asymmetric_quantize_inputs: bool => 2,
        }
        infer: batch_mat_mul,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(126, "BATCH_MATMUL", First(101)),
    }

    /// Matrices with these diagonals, and zeros elsewhere.
    MatrixDiag(diagonal) {
        infer: matrix_diag,
        quantize: Quantizing::Copies,
        tflite: builtin(113, "MATRIX_DIAG"),
    }

    /// Matrices with their diagonals replaced.
    MatrixSetDiag(input, diagonal) {
        infer: matrix_set_diag,
        quantize: Quantizing::Copies,
        tflite: builtin(115, "MATRIX_SET_DIAG"),
    }

    /// The Fourier transform of real matrices, cropped or padded to `fft_length`.
    Rfft2d(input, fft_length: Index) {
        infer: rfft_2d,
        tflite: builtin(131, "RFFT2D"),
    }
}

fn fully_connected(op: &FullyConnected, x: &Inference) -> Result<Vec<Type>> {
    let [units, depth] = x.ranked(1)?;
    if let Some(bias) = x.optional(2) {
        unify(&bias.shape.count(), units)?;
    }
    if op.keep_num_dims {
        let mut dims = x.at_least(0, 1)?.to_vec();
        let last = dims.len() - 1;
        unify(&dims[last], depth)?;
        dims[last] = units.clone();
        return x.like(0, dims);
    }
    let count = x.ty(0).shape.count();
    let whole = *depth != 0 && !count.floor_mod(depth).differs_from(&Dim::new(0));
    ensure!(whole, "the input is no whole number of rows of {depth}");
    x.like(0, [count.floor_div(depth), units.clone()])
}

/// The batch dimensions, rows and columns of an operand.
fn matrices<'a>(
    x: &Inference<'a>,
    position: usize,
    transposed: bool,
) -> Result<(&'a [Dim], &'a Dim, &'a Dim)> {
    let dims = x.at_least(position, 2)?;
    let (batch, matrix) = dims.split_at(dims.len() - 2);
    let rows = usize::from(transposed);
    Ok((batch, &matrix[rows], &matrix[1 - rows]))
}

fn batch_mat_mul(op: &BatchMatMul, x: &Inference) -> Result<Vec<Type>> {
    let (left_batch, rows, left_depth) = matrices(x, 0, op.adj_x)?;
    let (right_batch, right_depth, columns) = matrices(x, 1, op.adj_y)?;
    if !x.ty(1).is_quantized() {
        x.same_dtype(0, 1)?;
    }
    unify(left_depth, right_depth)?;
    let mut dims = broadcast(left_batch, right_batch)?;
    dims.extend([rows.clone(), columns.clone()]);
    x.like(0, dims)
}

fn matrix_diag(_: &MatrixDiag, x: &Inference) -> Result<Vec<Type>> {
    let dims = x.at_least(0, 1)?;
    x.like(0, [dims, &dims[dims.len() - 1..]].concat())
}

fn matrix_set_diag(_: &MatrixSetDiag, x: &Inference) -> Result<Vec<Type>> {
    let (batch, rows, columns) = matrices(x, 0, false)?;
    x.same_dtype(0, 1)?;
    unify_all(&[batch, &[rows.minimum(columns)]].concat(), x.dims(1))?;
    x.like(0, x.dims(0))
}

fn rfft_2d(_: &Rfft2d, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = matrices(x, 0, false)?.0.to_vec();
    let lengths = x.exactly(1, 2)?;
    dims.push(x.or_fresh(lengths[0].clone()));
    dims.push(x.or_fresh(lengths[1].as_ref().map(|length| length.floor_div(2) + 1)));
    Ok(vec![Type::new(DType::C64, dims)])
}

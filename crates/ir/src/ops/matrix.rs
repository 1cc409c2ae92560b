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
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [
            1 "1.5",
            3 "1.14" if HYBRID,
            4 "1.14" if On(I8),
            5 "2.0" if When(|x| x.op::<FullyConnected>().keep_num_dims),
            6 "2.1" if When(|x| x.operand(2).present().is_none()),
            7 "2.3" if On(I16),
            8 "2.3" if When(|x| x.graph.sparsity(x.operand(1)).is_some()),
            9 "2.3" if All(&[HYBRID, When(|x| x.op::<FullyConnected>().asymmetric_quantize_inputs)]),
            10 "2.11" if Operand(1, I4),
            11 "2.15" if All(&[On(I16), When(|x| x.op::<FullyConnected>().quantized_bias_type != DType::F32)]),
            12 "2.17" if PER_CHANNEL,
            13 "2.18" if Mixes(I16, I4),
            14 "2.21" if Operand(1, I2),
        ],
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
        kernel: takes(F32 | QI8 | Q16).rank(5).never_empty(),
        versions: [
            1 "2.3",
            2 "2.3" if On(I8),
            3 "2.4" if On(I16),
            4 "2.5" if All(&[HYBRID, When(|x| x.op::<BatchMatMul>().asymmetric_quantize_inputs)]),
        ],
    }

    /// Matrices with these diagonals, and zeros elsewhere.
    MatrixDiag(diagonal) {
        infer: matrix_diag,
        quantize: Quantizing::Copies,
        tflite: builtin(113, "MATRIX_DIAG"),
        kernel: takes(F32 | I8 | U8 | I16 | I32 | I64).any_rank(),
        versions: [1 "1.14"],
    }

    /// Matrices with their diagonals replaced.
    MatrixSetDiag(input, diagonal) {
        infer: matrix_set_diag,
        quantize: Quantizing::Copies,
        tflite: builtin(115, "MATRIX_SET_DIAG"),
        kernel: takes(COPIED | I16).any_rank(),
        versions: [1 "1.14"],
    }

    /// The Fourier transform of real matrices, cropped or padded to `fft_length`.
    Rfft2d(input, fft_length: Index) {
        infer: rfft_2d,
        tflite: builtin(131, "RFFT2D"),
        kernel: takes(F32).any_rank().never_empty().unless(odd_length),
        versions: [1 "2.5"],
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

fn odd_length(x: Instance) -> Option<&'static str> {
    let odd = x.ints(1)?.iter().any(|length| length.count_ones() != 1);
    odd.then_some("needs lengths that are powers of two")
}

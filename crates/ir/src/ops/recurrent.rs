//! Fused recurrent layers, which update their state in place.

use super::declare::prelude::*;

operators! {
    /// A fused recurrent layer.
    Recurrent;

    /// An LSTM over whole sequences. It starts from the state that the last call left.
    UnidirectionalSequenceLstm(
        input,
        input_to_input: Weights [Optional],
        input_to_forget: Weights,
        input_to_cell: Weights,
        input_to_output: Weights,
        recurrent_to_input: Weights [Optional],
        recurrent_to_forget: Weights,
        recurrent_to_cell: Weights,
        recurrent_to_output: Weights,
        cell_to_input: Weights [Optional],
        cell_to_forget: Weights [Optional],
        cell_to_output: Weights [Optional],
        input_bias: Bias [Optional],
        forget_bias: Bias,
        cell_bias: Bias,
        output_bias: Bias,
        projection: Weights [Optional],
        projection_bias: Bias [Optional],
        output_state: State,
        cell_state: State,
        input_norm: Weights [Optional],
        forget_norm: Weights [Optional],
        cell_norm: Weights [Optional],
        output_norm: Weights [Optional],
    ) {
        attributes {
            activation: Activation => 0,
            cell_clip: f32 => 1,
            projection_clip: f32 => 2,
            time_major: bool => 3,
            asymmetric_quantize_inputs: bool => 4,
            diagonal_recurrent_tensors: bool => 5,
        }
        infer: sequence_lstm,
        effect: Effect::Writes,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(44, "UNIDIRECTIONAL_SEQUENCE_LSTM", First(71)),
        kernel: takes(F32),
        versions: [
            1 "1.13.1",
            2 "1.14" if Operand(2, I8),
            3 "2.3" if All(&[Operand(2, I8), When(|x| x.op::<UnidirectionalSequenceLstm>().asymmetric_quantize_inputs)]),
            4 "2.12" if When(|x| x.op::<UnidirectionalSequenceLstm>().diagonal_recurrent_tensors),
        ],
    }

    /// Sets a state tensor to zeros. A file holds it as a ZEROS_LIKE or QUANTIZE that writes it.
    ResetState(state: State) {
        infer: |_, _| Ok(Vec::new()),
        effect: Effect::Writes,
    }
}

fn sequence_lstm(_: &UnidirectionalSequenceLstm, x: &Inference) -> Result<Vec<Type>> {
    let [first, second, features] = x.ranked(0)?.clone();
    unify(&features, &x.ranked::<2>(4)?[1])?;
    let recurrent = x.at_least(8, 1)?;
    x.like(0, [first, second, recurrent[recurrent.len() - 1].clone()])
}

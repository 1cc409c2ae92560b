//! Builtins that are only carried from one `.tflite` file to another. Their results are declared.

use super::declare::prelude::*;
use crate::ops::Options::Second;

operators! {
    /// A builtin that is only carried from one `.tflite` file to another.
    Carried;

    /// Rows of a sorted table, by key, and whether each key was found.
    HashtableLookup(operands [Variadic]) {
        tflite: builtin(10, "HASHTABLE_LOOKUP"),
        versions: [1 "1.5"],
    }

    /// A locality-sensitive hash.
    LshProjection(operands [Variadic]) {
        attributes {
            projection: Projection => 0,
        }
        tflite: builtin_with(15, "LSH_PROJECTION", First(4)),
        versions: [1 "1.5"],
    }

    /// One step of an LSTM.
    Lstm(operands [Variadic]) {
        attributes {
            activation: Activation => 0,
            cell_clip: f32 => 1,
            projection_clip: f32 => 2,
            kernel_type: LstmKernel => 3,
            asymmetric_quantize_inputs: bool => 4,
        }
        effect: Effect::Writes,
        tflite: builtin_with(16, "LSTM", First(14)),
        versions: [1 "1.7", 2 "1.10" if Stated, 3 "1.14" if Stated, 4 "2.3" if Stated],
    }

    /// One step of a plain recurrent layer.
    Rnn(operands [Variadic]) {
        attributes {
            activation: Activation => 0,
            asymmetric_quantize_inputs: bool => 1,
        }
        effect: Effect::Writes,
        tflite: builtin_with(24, "RNN", First(7)),
        versions: [1 "1.5", 2 "1.14" if Stated, 3 "2.3" if Stated],
    }

    /// One step of a low-rank filter over time.
    Svdf(operands [Variadic]) {
        attributes {
            rank: i32 => 0,
            activation: Activation => 1,
            asymmetric_quantize_inputs: bool => 2,
        }
        effect: Effect::Writes,
        tflite: builtin_with(27, "SVDF", First(6)),
        versions: [1 "1.5", 2 "1.14" if Stated, 3 "2.2" if Stated, 4 "2.3" if Stated],
    }

    /// Joins looked-up embeddings.
    ConcatEmbeddings(operands [Variadic]) {
        attributes {
            num_channels: i32 => 0,
            num_columns_per_channel: Vec<i32> => 1,
            embedding_dim_per_channel: Vec<i32> => 2,
        }
        tflite: builtin_with(29, "CONCAT_EMBEDDINGS", First(3)),
    }

    /// The skip-grams of a sentence.
    SkipGram(operands [Variadic]) {
        attributes {
            ngram_size: i32 => 0,
            max_skip_size: i32 => 1,
            include_all_ngrams: bool => 2,
        }
        tflite: builtin_with(30, "SKIP_GRAM", First(18)),
        versions: [1 "1.5"],
    }

    /// Runs a region.
    Call(operands [Variadic]) {
        regions: &[("body", 0)],
        tflite: builtin_with(31, "CALL", First(16)),
    }

    /// Combines weighted rows of a table.
    EmbeddingLookupSparse(operands [Variadic]) {
        attributes {
            combiner: Combiner => 0,
        }
        tflite: builtin_with(33, "EMBEDDING_LOOKUP_SPARSE", First(20)),
        versions: [1 "1.5"],
    }

    /// A plain recurrent layer over whole sequences.
    UnidirectionalSequenceRnn(operands [Variadic]) {
        attributes {
            time_major: bool => 0,
            activation: Activation => 1,
            asymmetric_quantize_inputs: bool => 2,
        }
        effect: Effect::Writes,
        tflite: builtin_with(35, "UNIDIRECTIONAL_SEQUENCE_RNN", First(31)),
        versions: [1 "1.14", 2 "1.14" if Stated, 3 "2.3" if Stated],
    }

    /// A plain recurrent layer in both directions.
    BidirectionalSequenceRnn(operands [Variadic]) {
        attributes {
            time_major: bool => 0,
            activation: Activation => 1,
            merge_outputs: bool => 2,
            asymmetric_quantize_inputs: bool => 3,
        }
        effect: Effect::Writes,
        tflite: builtin_with(46, "BIDIRECTIONAL_SEQUENCE_RNN", First(70)),
        versions: [1 "1.14", 2 "1.14" if Stated, 3 "2.3" if Stated],
    }

    /// An LSTM in both directions.
    BidirectionalSequenceLstm(operands [Variadic]) {
        attributes {
            activation: Activation => 0,
            cell_clip: f32 => 1,
            projection_clip: f32 => 2,
            merge_outputs: bool => 3,
            time_major: bool = true => 4,
            asymmetric_quantize_inputs: bool => 5,
        }
        effect: Effect::Writes,
        tflite: builtin_with(52, "BIDIRECTIONAL_SEQUENCE_LSTM", First(69)),
        versions: [1 "1.14", 2 "1.14" if Stated, 3 "1.14" if Stated],
    }

    /// Puts a value between neighbouring elements.
    Dilate(operands [Variadic]) {
        tflite: builtin(203, "DILATE"),
        versions: [1 "2.15"],
    }

    /// Reduces each window by a fixed function.
    ReduceWindow(operands [Variadic]) {
        attributes {
            reduce_function: i32 => 0,
        }
        tflite: builtin_with(205, "REDUCE_WINDOW", Second(20)),
        versions: [1 "2.15"],
    }
}

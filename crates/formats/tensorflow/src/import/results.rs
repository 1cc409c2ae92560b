//! The names of operators' results, by which nodes in functions refer to them.

/// Operators that have several named results, with those names. Any other operator has one name,
/// which may stand for a list.
const NAMED: &[(&[&str], &[&str])] = &[
    (
        &["BlockLSTM", "BlockLSTMV2", "LSTMBlockCell"],
        &["i", "cs", "f", "o", "ci", "co", "h"],
    ),
    (
        &["CombinedNonMaxSuppression"],
        &[
            "nmsed_boxes",
            "nmsed_scores",
            "nmsed_classes",
            "valid_detections",
        ],
    ),
    (
        &["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"],
        &[
            "y",
            "batch_mean",
            "batch_variance",
            "reserve_space_1",
            "reserve_space_2",
            "reserve_space_3",
        ],
    ),
    (&["GRUBlockCell"], &["r", "u", "c", "h"]),
    (&["ListDiff"], &["out", "idx"]),
    (&["MaxPoolWithArgmax"], &["output", "argmax"]),
    (&["Merge", "RefMerge"], &["output", "value_index"]),
    (
        &["NonMaxSuppressionV4"],
        &["selected_indices", "valid_outputs"],
    ),
    (
        &["NonMaxSuppressionV5"],
        &["selected_indices", "selected_scores", "valid_outputs"],
    ),
    (&["QuantizeV2"], &["output", "output_min", "output_max"]),
    (
        &[
            "SoftmaxCrossEntropyWithLogits",
            "SparseSoftmaxCrossEntropyWithLogits",
        ],
        &["loss", "backprop"],
    ),
    (
        &[
            "StatelessRandomGetKeyCounter",
            "StatelessRandomGetKeyCounterAlg",
        ],
        &["key", "counter", "alg"],
    ),
    (&["Switch", "RefSwitch"], &["output_false", "output_true"]),
    (&["TensorArrayConcatV3"], &["value", "lengths"]),
    (&["TensorArrayV3"], &["handle", "flow"]),
    (
        &["TensorListConcat", "TensorListConcatV2"],
        &["tensor", "lengths"],
    ),
    (&["TensorListPopBack"], &["output_handle", "tensor"]),
    (&["TopK", "TopKV2", "ApproxTopK"], &["values", "indices"]),
    (
        &[
            "Unique",
            "UniqueV2",
            "UniqueWithCounts",
            "UniqueWithCountsV2",
        ],
        &["y", "idx", "count"],
    ),
];

/// The position of the first result that `name` stands for.
pub(super) fn position(operator: &str, name: &str) -> Option<usize> {
    match NAMED
        .iter()
        .find(|(operators, _)| operators.contains(&operator))
    {
        Some((_, names)) => names.iter().position(|known| *known == name),
        None => Some(0),
    }
}

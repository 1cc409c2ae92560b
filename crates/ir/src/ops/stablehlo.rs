//! StableHLO's operators as a `.tflite` file holds them. Their results are declared.

use litesmith_tensor::Bytes;

use super::declare::prelude::*;
use crate::ops::Options::Second;

operators! {
    /// One of StableHLO's operators, as a `.tflite` file holds it.
    Stablehlo;

    /// StableHLO's `logistic`.
    StablehloLogistic(operands [Variadic]) {
        tflite: builtin(162, "STABLEHLO_LOGISTIC"),
    }

    /// StableHLO's `add`.
    StablehloAdd(operands [Variadic]) {
        tflite: builtin(163, "STABLEHLO_ADD"),
        versions: [1 "2.16"],
    }

    /// StableHLO's `divide`.
    StablehloDivide(operands [Variadic]) {
        tflite: builtin(164, "STABLEHLO_DIVIDE"),
    }

    /// StableHLO's `multiply`.
    StablehloMultiply(operands [Variadic]) {
        tflite: builtin(165, "STABLEHLO_MULTIPLY"),
        versions: [1 "2.16"],
    }

    /// StableHLO's `maximum`.
    StablehloMaximum(operands [Variadic]) {
        tflite: builtin(166, "STABLEHLO_MAXIMUM"),
        versions: [1 "2.16"],
    }

    /// StableHLO's `reshape`.
    StablehloReshape(operands [Variadic]) {
        tflite: builtin(167, "STABLEHLO_RESHAPE"),
    }

    /// StableHLO's `clamp`.
    StablehloClamp(operands [Variadic]) {
        tflite: builtin(168, "STABLEHLO_CLAMP"),
    }

    /// StableHLO's `concatenate`.
    StablehloConcatenate(operands [Variadic]) {
        attributes {
            dimension: i64 => 0,
        }
        tflite: builtin_with(169, "STABLEHLO_CONCATENATE", Second(1)),
    }

    /// StableHLO's `broadcast_in_dim`.
    StablehloBroadcastInDim(operands [Variadic]) {
        attributes {
            broadcast_dimensions: Vec<i64> => 0,
        }
        tflite: builtin_with(170, "STABLEHLO_BROADCAST_IN_DIM", Second(2)),
    }

    /// StableHLO's `convolution`.
    StablehloConvolution(operands [Variadic]) {
        attributes {
            window_strides: Vec<i64> => 0,
            padding: Vec<i64> => 1,
            lhs_dilation: Vec<i64> => 2,
            rhs_dilation: Vec<i64> => 3,
            window_reversal: Vec<bool> => 4,
            input_batch_dimension: i64 => 5,
            input_feature_dimension: i64 => 6,
            input_spatial_dimensions: Vec<i64> => 7,
            kernel_input_feature_dimension: i64 => 8,
            kernel_output_feature_dimension: i64 => 9,
            kernel_spatial_dimensions: Vec<i64> => 10,
            output_batch_dimension: i64 => 11,
            output_feature_dimension: i64 => 12,
            output_spatial_dimensions: Vec<i64> => 13,
            feature_group_count: i64 => 14,
            batch_group_count: i64 => 15,
            precision_config: Vec<i32> => 16,
        }
        tflite: builtin_with(171, "STABLEHLO_CONVOLUTION", Second(4)),
    }

    /// StableHLO's `slice`.
    StablehloSlice(operands [Variadic]) {
        attributes {
            start_indices: Vec<i64> => 0,
            limit_indices: Vec<i64> => 1,
            strides: Vec<i64> => 2,
        }
        tflite: builtin_with(172, "STABLEHLO_SLICE", Second(3)),
    }

    /// StableHLO's `custom_call`.
    StablehloCustomCall(operands [Variadic]) {
        attributes {
            call_target_name: String => 0,
            has_side_effect: bool => 1,
            backend_config: String => 2,
            api_version: i32 => 3,
            custom_attributes: Bytes => 5,
        }
        region_list: 4,
        effect: Effect::Writes,
        tflite: builtin_with(173, "STABLEHLO_CUSTOM_CALL", Second(5)),
    }

    /// StableHLO's `reduce`.
    StablehloReduce(operands [Variadic]) {
        attributes {
            dimensions: Vec<i64> => 0,
        }
        regions: &[("body", 1)],
        tflite: builtin_with(174, "STABLEHLO_REDUCE", Second(6)),
    }

    /// StableHLO's `abs`.
    StablehloAbs(operands [Variadic]) {
        tflite: builtin(175, "STABLEHLO_ABS"),
    }

    /// StableHLO's `and`.
    StablehloAnd(operands [Variadic]) {
        tflite: builtin(176, "STABLEHLO_AND"),
        versions: [1 "2.17"],
    }

    /// StableHLO's `cosine`.
    StablehloCosine(operands [Variadic]) {
        tflite: builtin(177, "STABLEHLO_COSINE"),
    }

    /// StableHLO's `exponential`.
    StablehloExponential(operands [Variadic]) {
        tflite: builtin(178, "STABLEHLO_EXPONENTIAL"),
    }

    /// StableHLO's `floor`.
    StablehloFloor(operands [Variadic]) {
        tflite: builtin(179, "STABLEHLO_FLOOR"),
    }

    /// StableHLO's `log`.
    StablehloLog(operands [Variadic]) {
        tflite: builtin(180, "STABLEHLO_LOG"),
    }

    /// StableHLO's `minimum`.
    StablehloMinimum(operands [Variadic]) {
        tflite: builtin(181, "STABLEHLO_MINIMUM"),
        versions: [1 "2.16"],
    }

    /// StableHLO's `negate`.
    StablehloNegate(operands [Variadic]) {
        tflite: builtin(182, "STABLEHLO_NEGATE"),
    }

    /// StableHLO's `or`.
    StablehloOr(operands [Variadic]) {
        tflite: builtin(183, "STABLEHLO_OR"),
    }

    /// StableHLO's `power`.
    StablehloPower(operands [Variadic]) {
        tflite: builtin(184, "STABLEHLO_POWER"),
    }

    /// StableHLO's `remainder`.
    StablehloRemainder(operands [Variadic]) {
        tflite: builtin(185, "STABLEHLO_REMAINDER"),
    }

    /// StableHLO's `rsqrt`.
    StablehloRsqrt(operands [Variadic]) {
        tflite: builtin(186, "STABLEHLO_RSQRT"),
    }

    /// StableHLO's `select`.
    StablehloSelect(operands [Variadic]) {
        tflite: builtin(187, "STABLEHLO_SELECT"),
    }

    /// StableHLO's `subtract`.
    StablehloSubtract(operands [Variadic]) {
        tflite: builtin(188, "STABLEHLO_SUBTRACT"),
    }

    /// StableHLO's `tanh`.
    StablehloTanh(operands [Variadic]) {
        tflite: builtin(189, "STABLEHLO_TANH"),
    }

    /// StableHLO's `scatter`.
    StablehloScatter(operands [Variadic]) {
        attributes {
            indices_are_sorted: bool => 0,
            update_window_dims: Vec<i64> => 1,
            inserted_window_dims: Vec<i64> => 2,
            scatter_dims_to_operand_dims: Vec<i64> => 3,
            index_vector_dim: i64 => 4,
            unique_indices: bool => 5,
        }
        regions: &[("update_computation", 6)],
        tflite: builtin_with(190, "STABLEHLO_SCATTER", Second(7)),
        versions: [1 "2.15"],
    }

    /// StableHLO's `compare`.
    StablehloCompare(operands [Variadic]) {
        attributes {
            comparison_direction: i32 => 0,
            compare_type: i32 => 1,
        }
        tflite: builtin_with(191, "STABLEHLO_COMPARE", Second(8)),
    }

    /// StableHLO's `convert`.
    StablehloConvert(operands [Variadic]) {
        tflite: builtin(192, "STABLEHLO_CONVERT"),
    }

    /// StableHLO's `dynamic_slice`.
    StablehloDynamicSlice(operands [Variadic]) {
        attributes {
            slice_sizes: Vec<i64> => 0,
        }
        tflite: builtin_with(193, "STABLEHLO_DYNAMIC_SLICE", Second(9)),
    }

    /// StableHLO's `dynamic_update_slice`.
    StablehloDynamicUpdateSlice(operands [Variadic]) {
        tflite: builtin(194, "STABLEHLO_DYNAMIC_UPDATE_SLICE"),
    }

    /// StableHLO's `pad`.
    StablehloPad(operands [Variadic]) {
        attributes {
            edge_padding_low: Vec<i64> => 0,
            edge_padding_high: Vec<i64> => 1,
            interior_padding: Vec<i64> => 2,
        }
        tflite: builtin_with(195, "STABLEHLO_PAD", Second(10)),
        versions: [1 "2.16"],
    }

    /// StableHLO's `iota`.
    StablehloIota(operands [Variadic]) {
        attributes {
            iota_dimension: i64 => 0,
        }
        tflite: builtin_with(196, "STABLEHLO_IOTA", Second(11)),
    }

    /// StableHLO's `dot_general`.
    StablehloDotGeneral(operands [Variadic]) {
        attributes {
            lhs_batching_dimensions: Vec<i64> => 0,
            rhs_batching_dimensions: Vec<i64> => 1,
            lhs_contracting_dimensions: Vec<i64> => 2,
            rhs_contracting_dimensions: Vec<i64> => 3,
            precision_config: Vec<i32> => 4,
        }
        tflite: builtin_with(197, "STABLEHLO_DOT_GENERAL", Second(12)),
    }

    /// StableHLO's `reduce_window`.
    StablehloReduceWindow(operands [Variadic]) {
        attributes {
            window_dimensions: Vec<i64> => 0,
            window_strides: Vec<i64> => 1,
            base_dilations: Vec<i64> => 2,
            window_dilations: Vec<i64> => 3,
            padding: Vec<i64> => 4,
        }
        regions: &[("body", 5)],
        tflite: builtin_with(198, "STABLEHLO_REDUCE_WINDOW", Second(13)),
        versions: [1 "2.16"],
    }

    /// StableHLO's `sort`.
    StablehloSort(operands [Variadic]) {
        attributes {
            dimension: i64 => 0,
            is_stable: bool => 1,
        }
        regions: &[("comparator", 2)],
        tflite: builtin_with(199, "STABLEHLO_SORT", Second(14)),
    }

    /// StableHLO's `while`.
    StablehloWhile(operands [Variadic]) {
        regions: &[("condition", 0), ("body", 1)],
        tflite: builtin_with(200, "STABLEHLO_WHILE", Second(15)),
    }

    /// StableHLO's `gather`.
    StablehloGather(operands [Variadic]) {
        attributes {
            offset_dims: Vec<i64> => 0,
            collapsed_slice_dims: Vec<i64> => 1,
            start_index_map: Vec<i64> => 2,
            index_vector_dim: i64 => 3,
            slice_sizes: Vec<i64> => 4,
            indices_are_sorted: bool => 5,
        }
        tflite: builtin_with(201, "STABLEHLO_GATHER", Second(16)),
        versions: [1 "2.16"],
    }

    /// StableHLO's `transpose`.
    StablehloTranspose(operands [Variadic]) {
        attributes {
            permutation: Vec<i64> => 0,
        }
        tflite: builtin_with(202, "STABLEHLO_TRANSPOSE", Second(17)),
    }

    /// StableHLO's `rng_bit_generator`.
    StablehloRngBitGenerator(operands [Variadic]) {
        attributes {
            algorithm: RandomAlgorithm => 0,
        }
        tflite: builtin_with(204, "STABLEHLO_RNG_BIT_GENERATOR", Second(19)),
        versions: [1 "2.15"],
    }

    /// StableHLO's `shift_left`.
    StablehloShiftLeft(operands [Variadic]) {
        tflite: builtin(207, "STABLEHLO_SHIFT_LEFT"),
        versions: [1 "2.17"],
    }

    /// StableHLO's `cbrt`.
    StablehloCbrt(operands [Variadic]) {
        tflite: builtin(208, "STABLEHLO_CBRT"),
        versions: [1 "2.17"],
    }

    /// StableHLO's `case`.
    StablehloCase(operands [Variadic]) {
        region_list: 0,
        tflite: builtin_with(209, "STABLEHLO_CASE", Second(23)),
        versions: [1 "2.17"],
    }
}

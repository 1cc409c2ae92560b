//! How LiteRT's converter spells operators and attributes in its `tfl` dialect.

use crate::ops::Spec;

/// The prefix of whatever that dialect lacks.
pub const OURS: &str = "litesmith.";

/// Builtins that the dialect has no operator for.
const NOT_IN_TFL: [&str; 2] = ["L2_POOL_2D", "STABLEHLO_COMPOSITE"];

/// An operator's name, with its dialect.
pub fn operator(spec: &Spec) -> String {
    match builtin_name(spec) {
        Some(name) => format!("tfl.{}", name.to_lowercase()),
        None if spec.name == "Yield" => "tfl.yield".to_owned(),
        None => format!("{OURS}{}", snake_case(spec.name)),
    }
}

/// The name of the attribute that the table calls `name`.
pub fn attribute(spec: &Spec, name: &str) -> String {
    let Some(builtin) = builtin_name(spec) else {
        return name.to_owned();
    };
    let spelling = match (builtin, name) {
        (_, "activation") => "fused_activation_function",
        (_, "dilation_d") => "dilation_d_factor",
        (_, "dilation_h") => "dilation_h_factor",
        (_, "dilation_w") => "dilation_w_factor",
        (_, "filter_h") => "filter_height",
        (_, "filter_w") => "filter_width",
        (_, "projection_clip") => "proj_clip",
        ("CUSTOM", "code") => "custom_code",
        ("CUSTOM", "options") => "custom_option",
        ("HASHTABLE", "key_type") => "key_dtype",
        ("HASHTABLE", "value_type") => "value_dtype",
        ("PACK", "count") => "values_count",
        ("REVERSE_SEQUENCE", "batch_axis") => "batch_dim",
        ("REVERSE_SEQUENCE", "sequence_axis") => "seq_dim",
        ("SPLIT" | "SPLIT_V", "count") => "num_splits",
        ("SQUEEZE", "axes") => "squeeze_dims",
        ("UNPACK", "count") => "num",
        (_, "index_type" | "output_type" | "quantized_bias_type" | "to")
        | (_, "pot_scale_int16" | "validate_indices" | "version") => {
            return format!("{OURS}{name}");
        }
        _ => name,
    };
    spelling.to_owned()
}

fn builtin_name(spec: &Spec) -> Option<&'static str> {
    Some(spec.tflite?.name).filter(|name| !NOT_IN_TFL.contains(name))
}

fn snake_case(name: &str) -> String {
    let mut spelled = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !spelled.is_empty() {
            spelled.push('_');
        }
        spelled.push(letter.to_ascii_lowercase());
    }
    spelled
}

//! Gives each kind of layer one form, whichever generation of Keras wrote it.

use serde_json::{Map, Value as Json};

use super::{Family, INPUT_LAYER, Layer, Part, Policy};
use crate::file::Description;
use crate::lower::toolkit;

/// Earlier names of classes.
const RENAMED: &[(&str, &str)] = &[
    ("BatchNormalizationV1", "BatchNormalization"),
    ("BatchNormalizationV2", "BatchNormalization"),
    ("SyncBatchNormalization", "BatchNormalization"),
    ("GroupQueryAttention", "GroupedQueryAttention"),
    ("UnifiedLSTM", "LSTM"),
    ("UnifiedGRU", "GRU"),
];

/// Recurrent layers that have their cell's settings among their own, and that cell's class.
const CELLS: &[(&str, &str)] = &[
    ("SimpleRNN", "SimpleRNNCell"),
    ("LSTM", "LSTMCell"),
    ("CuDNNLSTM", "LSTMCell"),
    ("GRU", "GRUCell"),
    ("CuDNNGRU", "GRUCell"),
    ("ConvLSTM1D", "ConvLSTMCell"),
    ("ConvLSTM2D", "ConvLSTMCell"),
    ("ConvLSTM3D", "ConvLSTMCell"),
];

/// The settings of a recurrent layer that are not its cell's.
const LOOP_SETTINGS: &[&str] = &[
    "return_sequences",
    "return_state",
    "go_backwards",
    "stateful",
    "unroll",
    "time_major",
    "zero_output_for_mask",
];

/// The layers whose kernels Keras mirrors when it loads them from Theano.
const MIRRORED: &[&str] = &[
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "Conv2DTranspose",
    "ConvLSTM2D",
];

pub(super) fn modernize(layer: &mut Layer, file: &Description) {
    let find = |table: &[(&str, &'static str)], class: &str| {
        let row = table.iter().find(|(known, _)| *known == class);
        row.map(|(_, found)| *found)
    };
    if let Some(class) = find(RENAMED, &layer.class) {
        layer.class = class.into();
    }
    layer.policy = Policy::parse(&layer.settings.remove("dtype").unwrap_or_default());
    if let Some(shape) = layer.settings.remove("batch_input_shape") {
        layer.settings.insert("batch_shape".into(), shape);
    }
    if layer.class == INPUT_LAYER {
        let name = layer.policy.dtype.unwrap_or_default().name();
        layer.settings.insert("dtype".into(), name.into());
    }
    if file.is_from_theano && MIRRORED.contains(&&*layer.class) {
        layer.settings.insert("mirrored".into(), true.into());
    }
    if layer.class == "CuDNNGRU" {
        layer.settings.insert("reset_after".into(), true.into());
    }
    if let Some(cell) = find(CELLS, &layer.class) {
        split_off_cell(layer, cell);
    }
    if layer.class == "Bidirectional" {
        complete_directions(layer);
    }
}

/// The Model Optimization toolkit wraps the activation of a layer that it quantizes.
pub(super) fn unwrap_activation(activation: &mut Json) {
    if activation["class_name"] == "QuantizeAwareActivation" {
        *activation = activation["config"]["activation"].clone();
    }
    if activation["class_name"] == toolkit::NO_ACTIVATION {
        *activation = toolkit::NO_ACTIVATION.into();
    }
}

fn split_off_cell(layer: &mut Layer, class: &str) {
    let (own, settings): (Map<_, _>, _) = std::mem::take(&mut layer.settings)
        .into_iter()
        .partition(|(key, _)| LOOP_SETTINGS.contains(&&**key) || key == "batch_shape");
    let cell = Layer {
        class: class.into(),
        settings,
        identity: None,
        ..layer.clone()
    };
    layer.settings = own;
    layer.parts = vec![Part {
        role: "cell",
        layer: cell,
    }];
}

/// Keras 2 stores the backward layer only where the user gave one.
fn complete_directions(layer: &mut Layer) {
    layer.settings.remove("backward_layer");
    // Only a recurrent layer is copied, or wrappers within wrappers would double without end.
    let mut wrappers = 0;
    layer.visit(&mut |inner| wrappers += usize::from(inner.class == layer.class));
    if let ([forward], 1) = (&layer.parts[..], wrappers) {
        let mut backward = Part {
            role: "backward_layer",
            ..forward.clone()
        };
        let reversed = !forward.layer.flag("go_backwards", false);
        backward
            .layer
            .settings
            .insert("go_backwards".into(), reversed.into());
        layer.parts.push(backward);
    }
    for (part, role) in layer
        .parts
        .iter_mut()
        .zip(["forward_layer", "backward_layer"])
    {
        part.role = role;
        part.layer.identity = None;
        if part.layer.family == Family::Layer {
            let zeroes = Json::from(part.layer.flag("return_sequences", false));
            part.layer
                .settings
                .insert("zero_output_for_mask".into(), zeroes);
        }
    }
}

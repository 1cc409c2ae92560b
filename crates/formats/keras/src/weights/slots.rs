//! The weights that each class of layer makes, in its order.

use super::pruning;
use crate::lower::toolkit;
use crate::model::{Family, Layer, plain};

/// A weight that a layer has.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    /// The attribute under which the lowering finds it.
    pub name: String,
    /// The inner layer that holds it, where the configuration shows none; else empty.
    pub holder: &'static str,
    pub is_trained: bool,
}

/// The projections of an attention layer.
const PROJECTIONS: [&str; 5] = [
    "query_dense",
    "key_dense",
    "gate_dense",
    "value_dense",
    "output_dense",
];

#[derive(Default)]
struct Slots(Vec<Slot>);

impl Slots {
    fn add(mut self, name: &str, is_present: bool, is_trained: bool) -> Self {
        let (name, holder) = (name.into(), "");
        self.0.extend(is_present.then_some(Slot {
            name,
            holder,
            is_trained,
        }));
        self
    }

    fn trained(self, name: &str) -> Self {
        self.add(name, true, true)
    }

    fn trained_if(self, is_present: bool, name: &str) -> Self {
        self.add(name, is_present, true)
    }

    fn fixed_if(self, is_present: bool, names: &[&str]) -> Self {
        names
            .iter()
            .fold(self, |slots, name| slots.add(name, is_present, false))
    }
}

pub(super) fn slots(layer: &Layer) -> Vec<Slot> {
    if layer.family != Family::Layer {
        return Vec::new();
    }
    let (none, has_bias) = (Slots::default(), layer.flag("use_bias", true));
    let is_int8 = layer.policy.quantization.as_deref() == Some("int8");
    let affine = |slots: Slots| {
        let scaled = slots.trained_if(layer.flag("scale", true), "gamma");
        scaled.trained_if(layer.flag("center", true), "beta")
    };
    let slots = match &*layer.class {
        "Dense" | "EinsumDense" => {
            let has_bias = match &*layer.class {
                "Dense" => has_bias,
                _ => !layer.setting("bias_axes").is_null(),
            };
            let slots = none
                .add("kernel", true, !is_int8)
                .trained_if(has_bias, "bias");
            slots.fixed_if(is_int8, &["kernel_scale"])
        }
        "Conv1D" | "Conv2D" | "Conv3D" | "Conv1DTranspose" | "Conv2DTranspose"
        | "Conv3DTranspose" | "DepthwiseConv1D" | "DepthwiseConv2D" | "LocallyConnected1D"
        | "LocallyConnected2D" | "TernaryDense" => {
            none.trained("kernel").trained_if(has_bias, "bias")
        }
        "SeparableConv1D" | "SeparableConv2D" => {
            let kernels = none.trained("depthwise_kernel").trained("pointwise_kernel");
            kernels.trained_if(has_bias, "bias")
        }
        "SimpleRNNCell" | "LSTMCell" | "GRUCell" | "ConvLSTMCell" => {
            let kernels = none.trained("kernel").trained("recurrent_kernel");
            kernels.trained_if(has_bias, "bias")
        }
        "Embedding" | "ReversibleEmbedding" => none
            .add("embeddings", true, !is_int8)
            .fixed_if(is_int8, &["embeddings_scale"])
            .trained_if(!layer.flag("tie_weights", true), "reverse_embeddings"),
        "BatchNormalization" => affine(none)
            .fixed_if(true, &["moving_mean", "moving_variance"])
            .fixed_if(
                layer.flag("renorm", false),
                &["moving_stddev", "renorm_mean", "renorm_stddev"],
            ),
        "LayerNormalization" if layer.flag("rms_scaling", false) => none.trained("gamma"),
        "LayerNormalization" | "GroupNormalization" => affine(none),
        "RMSNormalization" => none.trained("scale"),
        "LayerScale" => none.trained("gamma"),
        "PReLU" => none.trained("alpha"),
        "SpectralNormalization" => none.fixed_if(true, &["vector_u"]),
        "Attention" | "AdditiveAttention" => none
            .trained_if(layer.flag("use_scale", layer.class != "Attention"), "scale")
            .trained_if(
                layer.setting("score_mode") == "concat",
                "concat_score_weight",
            ),
        "MultiHeadAttention" | "GroupedQueryAttention" => return projections(layer, has_bias),
        "Normalization" => {
            let is_adapted = layer.setting("mean").is_null();
            none.fixed_if(is_adapted, &["adapt_mean", "adapt_variance", "count"])
        }
        "Discretization" => none.fixed_if(layer.setting("num_bins").is_number(), &["summary"]),
        "STFTSpectrogram" => none
            .trained_if(layer.setting("mode") != "imag", "real_kernel")
            .trained_if(layer.setting("mode") != "real", "imag_kernel"),
        "QuantizeLayer" => {
            let has_range = !layer.setting("quantizer").is_null();
            none.fixed_if(has_range, &["input_min", "input_max"])
                .fixed_if(true, &["optimizer_step"])
        }
        "QuantizeWrapper" | "QuantizeWrapperV2" => {
            ranges(layer, none.fixed_if(true, &["optimizer_step"]))
        }
        "PruneLowMagnitude" => {
            let mut count = 0;
            layer.visit(&mut |inner| count += pruning::prunable(inner).count());
            let masks = (0..count).fold(none, |slots, number| {
                slots.fixed_if(
                    true,
                    &[&format!("mask_{number}"), &format!("threshold_{number}")],
                )
            });
            masks.fixed_if(true, &["pruning_step"])
        }
        _ => none,
    };
    slots.0
}

fn projections(layer: &Layer, has_bias: bool) -> Vec<Slot> {
    let has_gate = layer.flag("use_gate", false);
    let holders = PROJECTIONS
        .into_iter()
        .filter(|&holder| has_gate || holder != "gate_dense");
    let names = &["kernel", "bias"][..1 + usize::from(has_bias)];
    let of_holder = |holder: &'static str| {
        names.iter().map(move |name| Slot {
            name: format!("{holder}/{name}"),
            holder,
            is_trained: true,
        })
    };
    holders.flat_map(of_holder).collect()
}

/// The ranges that a quantization wrapper learns.
fn ranges(wrapper: &Layer, slots: Slots) -> Slots {
    let inner = wrapper.parts.first().map(|part| &part.layer);
    let activation = inner.and_then(|inner| inner.setting("activation").as_str());
    let scheme = toolkit::Scheme::parse(&plain(wrapper.setting("quantize_config")), activation);
    let places = scheme.map(|scheme| scheme.places()).unwrap_or_default();
    places.iter().fold(slots, |slots, place| {
        slots.fixed_if(true, &[&format!("{place}_min"), &format!("{place}_max")])
    })
}

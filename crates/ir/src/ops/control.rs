//! Branches, loops, and operators that are not LiteRT's own.

use litesmith_tensor::Bytes;

use super::declare::prelude::*;

operators! {
    /// A branch, a loop, or an operator that is not LiteRT's own. Its results are declared.
    Control;

    /// Ends a region, and gives its results.
    Yield(results [Variadic]) {
    }

    /// Runs one of two regions on the arguments.
    If(condition: Control, arguments [Variadic]) {
        regions: &[("then", 0), ("else", 1)],
        tflite: builtin_with(118, "IF", First(92)),
        versions: [1 "1.15"],
    }

    /// Runs the body on its own results while the condition holds.
    While(values [Variadic]) {
        regions: &[("condition", 0), ("body", 1)],
        tflite: builtin_with(119, "WHILE", First(93)),
        versions: [1 "1.15"],
    }

    /// A named operator that an accelerator may know, with a region that defines it.
    Composite(arguments [Variadic]) {
        attributes {
            name: String => 0,
            /// A flexbuffer map.
            attributes: Bytes => 2,
            version: i32 => 4,
        }
        regions: &[("decomposition", 1)],
        tflite: builtin_with(206, "STABLEHLO_COMPOSITE", Options::Second(21)),
        versions: [1 "2.17"],
    }

    /// An operator that the application will supply, with a region that computes it until then.
    Kept(arguments [Variadic]) {
        attributes {
            code: String,
            options: Bytes,
            /// The width in bits of each signed integer type that its kernel takes.
            integers: Vec<i32>,
            /// The two ends of the range at which its kernel gives integers, if it fixes one.
            range: Vec<f32>,
        }
        regions: &[("body", 0)],
        quantize: Quantizing::OwnScale,
    }

    /// An operator that the application supplies, such as a Flex operator.
    Custom(arguments [Variadic]) {
        attributes {
            code: String,
            options: Bytes,
            version: i32 = 1,
            /// Whether it is known to have no effect beyond its results.
            stateless: bool,
        }
        effect: Effect::Writes,
        tflite: builtin(32, "CUSTOM"),
    }
}

impl Custom {
    /// What the code of one of TensorFlow's own operators starts with.
    pub const FLEX_PREFIX: &str = "Flex";

    /// Whether it is one of TensorFlow's own operators, which the Flex delegate runs.
    pub fn is_flex(&self) -> bool {
        self.code.starts_with(Self::FLEX_PREFIX)
    }
}

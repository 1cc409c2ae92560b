//! What litesmith supports, read from the tables that it works from.

use litesmith_ir::Op;
use litesmith_ir::ops::{Kernel, Spec};
use litesmith_tensor::{DType, limits};
use serde::Serialize;

use crate::ElementType;

/// What this version of litesmith supports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Support {
    /// The TensorFlow operators that it converts.
    pub tensorflow: Vec<&'static str>,
    /// The classes of Keras layer that it converts.
    pub keras_layers: Vec<&'static str>,
    /// The classes of `keras.ops` that it converts.
    pub keras_operations: Vec<&'static str>,
    /// The functions of `tf` that it converts where Keras 2 has made layers of them.
    pub keras_functions: Vec<&'static str>,
    /// The ONNX operators that it converts. Those outside the standard have their domain in front.
    pub onnx: Vec<&'static str>,
    /// The StableHLO operators that it converts.
    pub stablehlo: Vec<&'static str>,
    /// The LiteRT builtins that it reads and writes.
    pub litert: Vec<Builtin>,
    /// The built-in targets, for [`Options::target`](crate::Options::target).
    pub targets: Vec<&'static str>,
    /// The rewrites that [`Options::disable`](crate::Options::disable) can switch off.
    pub rules: Vec<&'static str>,
}

/// One of LiteRT's builtin operators.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Builtin {
    /// LiteRT's name for it.
    pub name: &'static str,
    /// What it computes.
    pub description: &'static str,
    /// The unquantized types that litesmith writes it for. None are listed where it checks none,
    /// as for an operator that is only carried over from a `.tflite` file.
    pub types: Vec<ElementType>,
    /// The quantized types that litesmith writes it for.
    pub quantized_types: Vec<ElementType>,
    /// The most axes that LiteRT's kernel takes, where it has a limit.
    pub highest_rank: Option<usize>,
}

/// Lists what is supported, in alphabetical order.
pub fn support() -> Support {
    let mut litert: Vec<_> = Op::specs().filter_map(Builtin::of).collect();
    litert.sort_by_key(|builtin| builtin.name);
    Support {
        tensorflow: litesmith_tensorflow::operators(),
        keras_layers: litesmith_keras::layers(),
        keras_operations: litesmith_keras::operations(),
        keras_functions: litesmith_keras::functions(),
        onnx: litesmith_onnx::operators(),
        stablehlo: litesmith_mlir::operators(),
        litert,
        targets: litesmith_deploy::target_file::built_in_names().collect(),
        rules: litesmith_optimize::rule_names(),
    }
}

impl Builtin {
    fn of(spec: &Spec) -> Option<Self> {
        let kernel = spec.kernel.as_ref();
        let types = |takes: fn(&Kernel, DType) -> bool| {
            let all = DType::ALL.iter().copied();
            let taken = all.filter(|&dtype| kernel.is_some_and(|kernel| takes(kernel, dtype)));
            taken.map(ElementType).collect()
        };
        Some(Self {
            name: spec.tflite?.name,
            description: spec.doc.trim(),
            types: types(Kernel::takes),
            quantized_types: types(Kernel::takes_quantized),
            highest_rank: kernel.map(|k| k.rank).filter(|&rank| rank < limits::RANK),
        })
    }
}

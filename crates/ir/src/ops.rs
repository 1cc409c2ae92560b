//! The operator table: LiteRT's builtins at any rank and type, and a few composites.
//!
//! An operator is one entry in its family's table. Building, verifying, printing, reading and
//! writing all derive from that entry.

#[macro_use]
mod declare;
mod attribute;
mod dtype_code;
mod kernel;
mod levels;
mod spec;
mod version;

mod binary;
mod carried;
mod control;
mod conversion;
mod convolution;
mod cost;
mod generation;
mod image;
mod indexing;
mod layout;
mod matrix;
mod normalization;
mod padding;
mod recurrent;
mod reduction;
mod slicing;
mod stablehlo;
mod state;
mod unary;
mod window;

use std::fmt;

pub use attribute::*;
pub use dtype_code::{coded_dtype, dtype_code};
pub use kernel::{Kernel, Misfit};
pub use levels::Levels;
pub use spec::*;
pub use version::{Release, Version};
pub use window::Window;

/// An operator's attributes, as a struct of its own.
pub trait Operator: Into<Op> + Clone + 'static {
    /// The operator's entry in the table.
    const SPEC: &'static Spec;

    /// The attributes, if `op` is this operator.
    fn from_op(op: &Op) -> Option<&Self>;
}

/// An operator as a `.tflite` file has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Opaque {
    /// The operator and its attributes.
    pub op: Op,
    /// The version that the file asks for.
    pub version: i32,
    /// Tensors that only carry the scales of the kernel's inner steps.
    pub intermediates: Vec<crate::Type>,
    /// The positions of the operands that it updates in place.
    pub updated: Vec<usize>,
    /// Where each operand and then each result must lie in TFLite Micro's arena, in a file whose
    /// accelerator code holds those addresses. In any other file the list is empty.
    pub offsets: Vec<Option<u32>>,
}

/// How an [`Op`] holds a family: behind a pointer, if it would make every operator large.
macro_rules! held {
    ($family:ident) => { $family };
    ($family:ident, $pointer:ident) => { $pointer<$family> };
}

macro_rules! families {
    ($($module:ident::$family:ident $(in $pointer:ident)?),* $(,)?) => {
        $(pub use $module::*;)*

        /// An operator with its attributes.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($family), "`].")] $family(held!($family $(, $pointer)?)),)*
            /// An operator from a `.tflite` file, or an integer LSTM, whose results are taken as
            /// declared. No rule looks into it, and it is written as it is.
            Opaque(Box<Opaque>),
        }

        impl Op {
            /// Every entry of the table.
            pub fn specs() -> impl Iterator<Item = &'static Spec> {
                [$($family::SPECS),*].into_iter().flatten().copied()
            }

            /// The operator's entry in the table.
            pub fn spec(&self) -> &'static Spec {
                match self {
                    $(Self::$family(op) => op.spec(),)*
                    Self::Opaque(opaque) => opaque.op.spec(),
                }
            }

            /// The value of each of [`Spec::attributes`].
            pub fn attributes(&self) -> Vec<Attribute> {
                match self {
                    $(Self::$family(op) => op.attributes(),)*
                    Self::Opaque(opaque) => opaque.op.attributes(),
                }
            }
        }
    };
}

families! {
    binary::Binary,
    carried::Carried,
    control::Control,
    conversion::Conversion,
    convolution::Convolution,
    generation::Generation,
    image::Image,
    indexing::Indexing,
    layout::Layout,
    matrix::Matrix,
    normalization::Normalization,
    padding::Bordering,
    recurrent::Recurrent,
    reduction::Reduction,
    slicing::Slicing,
    stablehlo::Stablehlo in Box,
    state::State,
    unary::Unary,
}

/// An operator's fused activation, borrowed as `$op` is.
macro_rules! fused_activation {
    ($op:expr) => {
        match $op {
            Op::Binary(
                Binary::Add(Add { activation, .. })
                | Binary::Sub(Sub { activation, .. })
                | Binary::Mul(Mul { activation })
                | Binary::Div(Div { activation }),
            )
            | Op::Convolution(
                Convolution::Conv2d(Conv2d { activation, .. })
                | Convolution::DepthwiseConv2d(DepthwiseConv2d { activation, .. })
                | Convolution::TransposeConv(TransposeConv { activation, .. })
                | Convolution::Conv3d(Conv3d { activation, .. })
                | Convolution::Conv3dTranspose(Conv3dTranspose { activation, .. }),
            )
            | Op::Image(
                Image::AveragePool2d(AveragePool2d { activation, .. })
                | Image::MaxPool2d(MaxPool2d { activation, .. })
                | Image::L2Pool2d(L2Pool2d { activation, .. }),
            )
            | Op::Layout(Layout::Concatenation(Concatenation { activation, .. }))
            | Op::Matrix(Matrix::FullyConnected(FullyConnected { activation, .. })) => {
                Some(activation)
            }
            _ => None,
        }
    };
}

impl Op {
    /// The attributes, if this is a `T`.
    pub fn get<T: Operator>(&self) -> Option<&T> {
        T::from_op(self)
    }

    /// The operator itself, whether or not it is opaque.
    pub fn inner(&self) -> &Self {
        match self {
            Self::Opaque(opaque) => &opaque.op,
            _ => self,
        }
    }

    /// What a file calls the operator: LiteRT's name for a builtin, or a custom operator's own.
    pub fn file_name(&self) -> &str {
        let spec = match self.inner().get::<Custom>() {
            Some(custom) => return &custom.code,
            None if self.is::<ResetState>() => ZerosLike::SPEC,
            None => self.spec(),
        };
        spec.tflite.map_or(spec.name, |builtin| builtin.name)
    }

    /// Whether this is a `T`.
    pub fn is<T: Operator>(&self) -> bool {
        self.get::<T>().is_some()
    }

    /// The activation fused into the operator, if it can have one.
    pub fn activation(&self) -> Option<Activation> {
        fused_activation!(self).copied()
    }

    /// The activation fused into the operator, if it can have one.
    pub fn activation_mut(&mut self) -> Option<&mut Activation> {
        fused_activation!(self)
    }
}

/// LiteRT's name for the operator, or ours for a composite.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spec = self.spec();
        f.pad(spec.tflite.map_or(spec.name, |builtin| builtin.name))
    }
}

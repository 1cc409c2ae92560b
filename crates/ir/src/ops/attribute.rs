//! The kinds of value that attributes have.

use litesmith_tensor::{Bytes, DType};

/// An attribute's value, for code that treats all operators alike.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Attribute {
    Bool(bool),
    I32(i32),
    I64(i64),
    F32(f32),
    /// One of a few choices, by its one-byte code in a `.tflite` file, and by name. Building an
    /// operator looks only at the code.
    Choice(i8, &'static str),
    DType(DType),
    Text(String),
    Bytes(Bytes),
    Bools(Vec<bool>),
    I32s(Vec<i32>),
    I64s(Vec<i64>),
    F32s(Vec<f32>),
}

pub(crate) trait AttributeValue: Sized {
    fn to_attribute(&self) -> Attribute;
    fn from_attribute(attribute: Attribute) -> Option<Self>;
}

macro_rules! plain {
    ($($variant:ident($rust:ty)),*) => {$(
        impl AttributeValue for $rust {
            fn to_attribute(&self) -> Attribute {
                Attribute::$variant(self.to_owned())
            }

            fn from_attribute(attribute: Attribute) -> Option<Self> {
                match attribute {
                    Attribute::$variant(value) => Some(value),
                    _ => None,
                }
            }
        }
    )*};
}

plain!(Bool(bool), I32(i32), I64(i64), F32(f32), DType(DType));
plain!(Text(String), Bytes(Bytes), Bools(Vec<bool>));
plain!(I32s(Vec<i32>), I64s(Vec<i64>), F32s(Vec<f32>));

/// Declares enums whose variants are in the order of their codes.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $text:literal,)+ })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            #[default]
            $($(#[$variant_doc])* $variant,)+
        }

        impl AttributeValue for $name {
            fn to_attribute(&self) -> Attribute {
                Attribute::Choice(*self as i8, [$($text),+][*self as usize])
            }

            fn from_attribute(attribute: Attribute) -> Option<Self> {
                let Attribute::Choice(code, _) = attribute else {
                    return None;
                };
                [$(Self::$variant),+].get(usize::try_from(code).ok()?).copied()
            }
        }
    )*};
}

choices! {
    /// What lies past the edges of a window operator's input.
    Padding {
        /// Enough padding that the result's size is the input's over the stride, rounded up. An
        /// odd element goes at the end.
        Same "SAME",
        /// No padding.
        Valid "VALID",
    }

    /// A function applied to an operator's result.
    Activation {
        /// The identity.
        None "NONE",
        /// A clamp from 0 up.
        Relu "RELU",
        /// A clamp between -1 and 1.
        ReluN1To1 "RELU_N1_TO_1",
        /// A clamp between 0 and 6.
        Relu6 "RELU6",
        /// The hyperbolic tangent. Only recurrent kernels apply it.
        Tanh "TANH",
        /// The sign bit. Only recurrent kernels apply it.
        SignBit "SIGN_BIT",
    }

    /// How a mirrored border treats the edge.
    Mirror {
        /// The edge is not repeated.
        Reflect "REFLECT",
        /// The edge is repeated.
        Symmetric "SYMMETRIC",
    }

    /// How a number is rounded to a level. The ways differ at a tie, and a last bit away from one.
    Snapping {
        /// To the nearest, and a tie to the even one.
        HalfEven "HALF_EVEN",
        /// By adding a half and rounding down.
        HalfUp "HALF_UP",
        /// The same, but measured from the lowest level, as `FakeQuant` does.
        FromLowest "FROM_LOWEST",
    }

    /// How a dense layer's weights are laid out.
    WeightsFormat {
        /// Row-major.
        Default "DEFAULT",
        /// In blocks of 4 by 16 bytes.
        Shuffled "SHUFFLED4x16INT8",
    }

    /// What a locality-sensitive hash gives.
    Projection {
        /// Nothing valid.
        Unknown "UNKNOWN",
        /// One integer for each hash function.
        Sparse "SPARSE",
        /// One integer for each bit.
        Dense "DENSE",
    }

    /// Which operands one step of an LSTM has.
    LstmKernel {
        /// Weights for each gate, with peepholes and a projection.
        Full "FULL",
        /// One matrix for all gates.
        Basic "BASIC",
    }

    /// What a sum of weighted rows is divided by.
    Combiner {
        /// Nothing.
        Sum "SUM",
        /// The sum of the weights.
        Mean "MEAN",
        /// The Euclidean norm of the weights.
        Norm "SQRTN",
    }

    /// How random bits are made.
    RandomAlgorithm {
        /// As the runtime chooses.
        Default "DEFAULT",
        /// By Philox.
        Philox "PHILOX",
        /// By Threefry.
        Threefry "THREEFRY",
    }
}

impl Activation {
    /// The least and the greatest result of one that is a clamp.
    pub fn bounds(self) -> Option<[f32; 2]> {
        match self {
            Self::Relu => Some([0.0, f32::INFINITY]),
            Self::ReluN1To1 => Some([-1.0, 1.0]),
            Self::Relu6 => Some([0.0, 6.0]),
            Self::None | Self::Tanh | Self::SignBit => None,
        }
    }
}

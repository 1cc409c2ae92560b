//! The types that a tensor's elements can have.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident: $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DType {
            #[default]
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that NumPy and TensorFlow use.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The width of one element, or 0 where it has no fixed width.
            pub const fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

dtypes! {
    F32: "float32", 32;
    F16: "float16", 16;
    BF16: "bfloat16", 16;
    F64: "float64", 64;
    F8E4M3: "float8_e4m3fn", 8;
    F8E5M2: "float8_e5m2", 8;
    I2: "int2", 2;
    I4: "int4", 4;
    I8: "int8", 8;
    I16: "int16", 16;
    I32: "int32", 32;
    I64: "int64", 64;
    U4: "uint4", 4;
    U8: "uint8", 8;
    U16: "uint16", 16;
    U32: "uint32", 32;
    U64: "uint64", 64;
    Bool: "bool", 8;
    C64: "complex64", 64;
    C128: "complex128", 128;
    String: "string", 0;
    Resource: "resource", 0;
    Variant: "variant", 0;
}

impl DType {
    /// The bytes in one element, where that is a whole number.
    pub const fn size(self) -> Option<usize> {
        match self.bits() {
            0..8 => None,
            bits => Some(bits / 8),
        }
    }

    /// The bytes that `count` elements take. Elements under a byte wide are packed, low bits first.
    pub const fn bytes_for(self, count: usize) -> usize {
        count.saturating_mul(self.bits()).div_ceil(8)
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(
            self,
            Self::F32 | Self::F16 | Self::BF16 | Self::F64 | Self::F8E4M3 | Self::F8E5M2
        )
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(
            self,
            Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64
        )
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(
            self,
            Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64
        )
    }

    /// Whether this is an integer type. `bool` is not one.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

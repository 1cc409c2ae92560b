//! The macro that a family's table is written in.

/// Declares a family of operators: an enum, and for each entry a struct of attributes and a `Spec`.
///
/// ```text
/// /// One line of documentation.
/// Name(input, axes: Index, bias: Bias [Optional], rest [Variadic]) {
///     attributes {
///         /// Documentation.
///         stride: i32 = 1 => 0,   // the default, and the slot in LiteRT's options table
///     }
///     infer: type_rule,           // left out where results must be declared
///     tflite: builtin(3, "NAME"), // and the other fields of `Spec`, in its order
///     kernel: takes(F32 | Q8).rank(4),
///     versions: [1 "1.5", 2 "1.14" if On(I8)], // each with the first runtime that has it
/// }
/// ```
macro_rules! operators {
    (
        $(#[$family_doc:meta])*
        $family:ident;
        $(
            $(#[doc = $doc:literal])+
            $name:ident($($operand:ident $(: $role:ident)? $([$arity:ident])?),* $(,)?) {
                $(attributes {
                    $($(#[$field_doc:meta])* $field:ident: $ty:ty $(= $default:expr)? $(=> $slot:literal)?,)+
                })?
                $(infer: $infer:expr,)?
                $(regions: $regions:expr,)?
                $(region_list: $region_list:literal,)?
                $(effect: $effect:expr,)?
                $(quantize: $quantize:expr,)?
                $(tflite: $tflite:expr,)?
                $(kernel: $kernel:expr,)?
                $(versions: [$($number:literal $release:literal $(if $need:expr)?),+ $(,)?],)?
            }
        )*
    ) => {
        $(#[$family_doc])*
        #[derive(Debug, Clone, PartialEq)]
        pub enum $family {
            $($(#[doc = $doc])+ $name($name),)*
        }

        impl $family {
            pub(super) const SPECS: &[&Spec] = &[$(<$name as Operator>::SPEC),*];

            pub(super) fn spec(&self) -> &'static Spec {
                match self {
                    $(Self::$name(_) => <$name as Operator>::SPEC,)*
                }
            }

            pub(super) fn attributes(&self) -> Vec<Attribute> {
                match self {
                    $(Self::$name(_op) => vec![$($(_op.$field.to_attribute()),+)?],)*
                }
            }
        }

        $(
            operators!(@struct $(#[doc = $doc])+ $name $({
                $($(#[$field_doc])* $field: $ty = or_else!($($default)?; Default::default()),)+
            })?);

            impl From<$name> for Op {
                fn from(op: $name) -> Self {
                    Self::$family($family::$name(op).into())
                }
            }

            impl Operator for $name {
                #[allow(clippy::needless_update)]
                const SPEC: &'static Spec = &Spec {
                    name: stringify!($name),
                    doc: concat!($($doc),+),
                    operands: &[$(OperandSpec {
                        name: stringify!($operand),
                        role: or_else!($(Role::$role)?; Role::Data),
                        arity: or_else!($(Arity::$arity)?; Arity::Required),
                    }),*],
                    attributes: &[$($(AttributeSpec {
                        name: stringify!($field),
                        slot: or_else!($(Some($slot))?; None),
                    }),+)?],
                    default: || Self::default().into(),
                    build: |_values| {
                        let op = Self {
                            $($($field: AttributeValue::from_attribute(_values.next()?)?,)+)?
                        };
                        Some(op.into())
                    },
                    infer: or_else!($(Some(|op, x| {
                        let rule: fn(&Self, &Inference<'_>) -> Result<Vec<Type>> = $infer;
                        rule(op.get().expect("a rule gets its own operator"), x)
                    }))?; None),
                    $(regions: $regions,)?
                    $(region_list: Some($region_list),)?
                    $(effect: $effect,)?
                    $(quantize: $quantize,)?
                    $(tflite: $tflite,)?
                    $(kernel: Some($kernel),)?
                    $(versions: &[$(
                        Revision::new($number, $release, or_else!($($need)?; Always))
                    ),+],)?
                    ..Spec::BLANK
                };

                fn from_op(op: &Op) -> Option<&Self> {
                    let Op::$family(family) = op else {
                        return None;
                    };
                    match std::borrow::Borrow::borrow(family) {
                        $family::$name(op) => Some(op),
                        _ => None,
                    }
                }
            }
        )*
    };
    (@struct $(#[$doc:meta])+ $name:ident) => {
        $(#[$doc])+
        #[derive(Debug, Clone, Copy, Default, PartialEq)]
        pub struct $name;
    };
    (@struct $(#[$doc:meta])+ $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $ty:ty = $default:expr,)+
    }) => {
        $(#[$doc])+
        #[derive(Debug, Clone, PartialEq)]
        #[allow(missing_docs)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }
    };
}

/// The first expression if there is one, else the second.
macro_rules! or_else {
    ($given:expr; $default:expr) => {
        $given
    };
    (; $default:expr) => {
        $default
    };
}

/// What every family's table needs in scope.
pub(super) mod prelude {
    pub(crate) use litesmith_tensor::DType;

    pub(crate) use crate::infer::{
        Inference, broadcast, resolve_axis, unchanged, unify, unify_all,
    };
    pub(crate) use crate::ops::attribute::*;
    pub(crate) use crate::ops::kernel::types::*;
    pub(crate) use crate::ops::kernel::{Instance, scalar, takes};
    pub(crate) use crate::ops::spec::Options::First;
    pub(crate) use crate::ops::spec::*;
    pub(crate) use crate::ops::version::Need::*;
    pub(crate) use crate::ops::version::{HYBRID, PER_CHANNEL, Revision, is_per_axis};
    pub(crate) use crate::ops::{Op, Operator, Window};
    pub(crate) use crate::{Dim, Result, Type, ensure, fault};
}

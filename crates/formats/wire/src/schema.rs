//! Declares a protobuf message once, for the binary decoder, the text parser and the dump.

use litesmith_tensor::Bytes;

/// How a field's value is written.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    /// An integer, a boolean or one of a few choices.
    Varint,
    /// Four bytes of an integer.
    Fixed32,
    /// Four bytes of a float.
    Float,
    /// Eight bytes of a float.
    Double,
    /// Text or bytes.
    Text,
    /// A message. Its fields are behind a function, since one of them may hold its like.
    Message(fn() -> &'static [Field]),
}

impl Kind {
    /// The fields, if it is a message.
    pub fn fields(self) -> &'static [Field] {
        match self {
            Self::Message(fields) => fields(),
            _ => &[],
        }
    }
}

/// A field of a message.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    /// Its number.
    pub number: u32,
    /// Its name in Rust.
    pub identifier: &'static str,
    /// How each value is written.
    pub kind: Kind,
    /// Whether it may have several.
    pub is_repeated: bool,
}

impl Field {
    /// Its name in the format.
    pub fn name(&self) -> &'static str {
        self.identifier.trim_start_matches("r#")
    }
}

/// A Rust type that a field can have.
pub trait Described {
    /// How each of its values is written.
    const KIND: Kind;
    /// Whether it holds several.
    const IS_REPEATED: bool = false;
}

macro_rules! described {
    ($($rust:ty => $kind:ident),*) => {$(
        impl Described for $rust {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

described!(bool => Varint, i32 => Varint, i64 => Varint, u64 => Varint, u32 => Fixed32);
described!(f32 => Float, f64 => Double, String => Text, Bytes => Text);

impl<T: Described> Described for Option<T> {
    const KIND: Kind = T::KIND;
}

impl<T: Described> Described for Box<T> {
    const KIND: Kind = T::KIND;
}

impl<T: Described> Described for Vec<T> {
    const KIND: Kind = T::KIND;
    const IS_REPEATED: bool = true;
}

/// Declares messages. Each field is `NUMBER name: RustType = [prost's description]`. One that ends
/// in `of Message` holds that message's bytes, which are decoded only if they are needed.
#[macro_export]
macro_rules! messages {
    ($(
        $(#[$doc:meta])*
        $name:ident {
            $($number:tt $field:ident: $rust:ty = [$($prost:tt)*] $(of $lazy:ty)?;)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, prost::Message)]
        pub(crate) struct $name {
            $(#[prost($($prost)*, tag = $number)] pub(crate) $field: $rust,)*
        }

        impl $crate::Described for $name {
            const KIND: $crate::Kind = $crate::Kind::Message(|| {
                use $crate::{Described, Field};

                const FIELDS: &[Field] = &[$(Field {
                    number: $number,
                    identifier: stringify!($field),
                    kind: [$(<$lazy>::KIND,)? <$rust>::KIND][0],
                    is_repeated: <$rust>::IS_REPEATED,
                }),*];
                FIELDS
            });
        }
    )*};
}

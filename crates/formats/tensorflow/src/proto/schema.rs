//! Declares a message once, for the binary decoder and for the text parser.

use litesmith_tensor::Bytes;

/// How a field's value is written.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// An integer, a boolean or the name of an element type.
    Varint,
    Fixed32,
    Float,
    Double,
    Text,
    /// A message, given as the way to find its fields by name.
    Message(fn(&str) -> Option<Field>),
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) number: u32,
    pub(crate) kind: Kind,
}

/// A Rust type that a field can have.
pub(crate) trait Described {
    const KIND: Kind;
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

impl<T: Described> Described for Vec<T> {
    const KIND: Kind = T::KIND;
}

/// Each field is `NUMBER name: RustType = [prost's description]`. One that ends in `of Message`
/// holds that message's bytes, which are decoded only if they are needed.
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

        impl Described for $name {
            const KIND: Kind = Kind::Message(|name| {
                $(if name == stringify!($field).trim_start_matches("r#") {
                    let kind = [$(<$lazy>::KIND,)? <$rust>::KIND][0];
                    return Some(Field { number: $number, kind });
                })*
                None
            });
        }
    )*};
}

pub(super) use messages;

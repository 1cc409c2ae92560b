//! Writes the two flexbuffers that kernels expect: a vector of strings, and a map of fields.
//!
//! The `flexbuffers` crate can write neither. Its strings must be UTF-8, which an encoded node is
//! not, and it gives a short list a fixed-length type, which C++ kernels read as empty.

use std::collections::BTreeMap;

use litesmith_tensor::Bytes;

/// The value of one option.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Field {
    Bool(bool),
    Int(i64),
    Float(f32),
    Text(Bytes),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<Bytes>),
}

/// The format's codes for types.
#[derive(Clone, Copy)]
enum Kind {
    Int = 1,
    Float = 3,
    Text = 5,
    Map = 9,
    Vector = 10,
    Ints = 11,
    Floats = 13,
    Texts = 15,
    Bool = 26,
}

/// One slot of a vector.
#[derive(Clone, Copy)]
enum Slot {
    Int(i64),
    Float(f32),
    /// The position of something that is already written.
    At(usize),
}

/// A buffer in which every slot has the same width.
struct Writer {
    bytes: Vec<u8>,
    width: usize,
}

/// A vector of strings.
pub(super) fn texts(texts: &[&[u8]]) -> Bytes {
    let mut writer = Writer::new(4);
    let items = texts.iter().map(|text| (writer.text(text), Kind::Text));
    let items: Vec<_> = items.collect();
    let root = writer.tagged_vector(&items);
    writer.finish(root, Kind::Vector)
}

/// A map. Its keys must hold no zero byte.
pub fn map(fields: BTreeMap<Bytes, Field>) -> Bytes {
    let is_long = |field: &Field| match field {
        Field::Int(int) => i32::try_from(*int).is_err(),
        Field::Ints(ints) => ints.iter().any(|&int| i32::try_from(int).is_err()),
        _ => false,
    };
    let mut writer = Writer::new(if fields.values().any(is_long) { 8 } else { 4 });
    let keys: Vec<_> = fields.keys().map(|key| writer.terminated(key)).collect();
    let values: Vec<_> = fields.values().map(|field| writer.field(field)).collect();
    let keys = writer.vector(&keys);
    writer.slot(keys);
    writer.slot(Slot::Int(writer.width as i64));
    let root = writer.tagged_vector(&values);
    writer.finish(root, Kind::Map)
}

impl Writer {
    fn new(width: usize) -> Self {
        let bytes = Vec::new();
        Self { bytes, width }
    }

    fn slot(&mut self, slot: Slot) {
        let here = self.bytes.len().next_multiple_of(self.width);
        self.bytes.resize(here, 0);
        let bits = match slot {
            Slot::Int(int) => int as u64,
            Slot::Float(float) if self.width == 4 => float.to_bits().into(),
            Slot::Float(float) => f64::from(float).to_bits(),
            Slot::At(position) => (here - position) as u64,
        };
        self.bytes.extend(&bits.to_le_bytes()[..self.width]);
    }

    fn tag(&mut self, kind: Kind) {
        self.bytes
            .push((kind as u8) << 2 | self.width.ilog2() as u8);
    }

    fn terminated(&mut self, text: &[u8]) -> Slot {
        let start = self.bytes.len();
        self.bytes.extend(text.iter().chain(&[0]));
        Slot::At(start)
    }

    fn text(&mut self, text: &[u8]) -> Slot {
        self.slot(Slot::Int(text.len() as i64));
        self.terminated(text)
    }

    fn vector(&mut self, slots: &[Slot]) -> Slot {
        self.slot(Slot::Int(slots.len() as i64));
        let start = self.bytes.len();
        slots.iter().for_each(|&slot| self.slot(slot));
        Slot::At(start)
    }

    fn tagged_vector(&mut self, items: &[(Slot, Kind)]) -> Slot {
        let start = self.vector(&items.iter().map(|item| item.0).collect::<Vec<_>>());
        items.iter().for_each(|item| self.tag(item.1));
        start
    }

    fn field(&mut self, field: &Field) -> (Slot, Kind) {
        let (slots, kind): (Vec<_>, _) = match field {
            Field::Bool(truth) => return (Slot::Int((*truth).into()), Kind::Bool),
            Field::Int(int) => return (Slot::Int(*int), Kind::Int),
            Field::Float(float) => return (Slot::Float(*float), Kind::Float),
            Field::Text(text) => return (self.text(text), Kind::Text),
            Field::Ints(all) => (all.iter().copied().map(Slot::Int).collect(), Kind::Ints),
            Field::Floats(all) => (all.iter().copied().map(Slot::Float).collect(), Kind::Floats),
            Field::Texts(all) => (all.iter().map(|x| self.text(x)).collect(), Kind::Texts),
        };
        (self.vector(&slots), kind)
    }

    fn finish(mut self, root: Slot, kind: Kind) -> Bytes {
        self.slot(root);
        self.tag(kind);
        self.bytes.push(self.width as u8);
        self.bytes.into()
    }
}

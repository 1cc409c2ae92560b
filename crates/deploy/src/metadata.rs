//! Writes `TFLITE_METADATA` and its labels, which MediaPipe and the Task Library read.

use std::io::{Cursor, Write};

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The name of the metadata in a `.tflite` file.
pub const NAME: &str = "TFLITE_METADATA";

const LABELS_FILE: &str = "labels.txt";

/// An input or an output, as the metadata describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Port {
    /// What the readers call it.
    pub name: String,
    /// What it holds.
    pub content: Content,
}

/// What an input or an output holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    /// Numbers, of which nothing more is said.
    Features,
    /// An image with one or three channels.
    Image {
        /// Whether it has three.
        is_colour: bool,
        /// For each channel, the mean and the deviation that turn pixels into its values.
        normalization: Option<[Vec<f32>; 2]>,
    },
    /// A score for each label, along the last axis.
    Scores,
    /// Positions in the list of labels.
    Classes,
    /// Boxes as top, left, bottom and right, each a share of the image.
    Boxes,
}

/// A field of one of the schema's tables.
enum Field {
    Byte(u8),
    Word(u32),
    Text(String),
    Words(Vec<u32>),
    Floats(Vec<f32>),
    Table(Table),
    Tables(Vec<Table>),
}

/// Fields by their slots.
type Table = Vec<(u16, Field)>;

use Field::*;

/// The metadata of a model's first signature. It uses only what version 1.0.0 of the schema has.
pub fn encode(inputs: &[Port], outputs: &[Port]) -> Vec<u8> {
    let ports = |ports: &[Port]| Tables(ports.iter().map(tensor_metadata).collect());
    let subgraph = vec![(2, ports(inputs)), (3, ports(outputs))];
    let model = vec![(3, Tables(vec![subgraph])), (7, Text("1.0.0".into()))];
    let mut builder = FlatBufferBuilder::new();
    let root = write(&mut builder, &model);
    builder.finish(root, Some("M001"));
    builder.finished_data().to_vec()
}

fn tensor_metadata(port: &Port) -> Table {
    const FEATURES: u8 = 1;
    const IMAGE: u8 = 2;
    const BOXES: u8 = 3;
    const AXIS_LABELS: u8 = 2;
    const VALUE_LABELS: u8 = 3;
    const NORMALIZATION: u8 = 1;
    const BOUNDARIES: u8 = 1;

    let union = |tag, table| vec![(0, Byte(tag)), (1, Table(table))];
    let labels = |kind| {
        (
            6,
            Tables(vec![vec![(0, Text(LABELS_FILE.into())), (2, Byte(kind))]]),
        )
    };
    let mut fields = vec![(0, Text(port.name.clone()))];
    let mut content = union(FEATURES, Vec::new());
    match &port.content {
        Content::Features => {}
        Content::Scores => fields.push(labels(AXIS_LABELS)),
        Content::Classes => fields.push(labels(VALUE_LABELS)),
        Content::Boxes => {
            // Where left, top, right and bottom stand along axis 2.
            content = union(
                BOXES,
                vec![(0, Words(vec![1, 0, 3, 2])), (1, Byte(BOUNDARIES))],
            );
            content.push((2, Table(vec![(0, Word(2)), (1, Word(2))])));
        }
        Content::Image {
            is_colour,
            normalization,
        } => {
            content = union(IMAGE, vec![(0, Byte(if *is_colour { 1 } else { 2 }))]);
            if let Some([mean, deviation]) = normalization.clone() {
                let options = vec![(0, Floats(mean)), (1, Floats(deviation))];
                fields.push((4, Tables(vec![union(NORMALIZATION, options)])));
            }
        }
    }
    fields.push((3, Table(content)));
    fields
}

fn write(builder: &mut FlatBufferBuilder, table: &Table) -> WIPOffset<UnionWIPOffset> {
    let child = |(_, field): &(u16, Field)| match field {
        Byte(_) | Word(_) => None,
        Text(text) => Some(builder.create_string(text).as_union_value()),
        Words(words) => Some(builder.create_vector(words).as_union_value()),
        Floats(floats) => Some(builder.create_vector(floats).as_union_value()),
        Table(table) => Some(write(builder, table)),
        Tables(tables) => {
            let tables: Vec<_> = tables.iter().map(|table| write(builder, table)).collect();
            Some(builder.create_vector(&tables).as_union_value())
        }
    };
    let children: Vec<_> = table.iter().map(child).collect();
    let start = builder.start_table();
    for ((slot, field), child) in table.iter().zip(children) {
        let entry = flatbuffers::field_index_to_field_offset(*slot);
        match *field {
            Byte(byte) => builder.push_slot_always(entry, byte),
            Word(word) => builder.push_slot_always(entry, word),
            _ => child
                .into_iter()
                .for_each(|child| builder.push_slot_always(entry, child)),
        }
    }
    builder.end_table(start).as_union_value()
}

/// The archive that follows the model in its file. The readers take no compressed member.
pub fn archive(labels: &[&str]) -> Vec<u8> {
    let written = || {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        archive.start_file(LABELS_FILE, options)?;
        labels
            .iter()
            .try_for_each(|label| writeln!(archive, "{label}"))?;
        archive.finish()
    };
    written().expect("memory can be written").into_inner()
}

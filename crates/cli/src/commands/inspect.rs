//! `litesmith inspect`.

use std::cmp::Reverse;

use clap::Args;
use litesmith::{Format, Granularity, Inspection, OperatorUse, Result, TensorGroup, Wire};
use serde::Serialize;

use super::delegation::write_partitions;
use super::{write_arena, write_counts, write_error, write_notices, write_signatures};
use crate::page::{Page, Report, counted, scaled};
use crate::selection::Selection;

#[derive(Args)]
pub struct Arguments {
    /// Dump a protobuf or flatbuffer file field by field, as far as it is whole
    #[arg(long)]
    wire: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Inspected {
    Model(Box<Inspection>),
    Wire(Wire),
}

pub fn run(Arguments { wire, selection }: Arguments) -> Result<Inspected> {
    let model = &selection.model;
    Ok(match wire {
        true => Inspected::Wire(litesmith::inspect_wire(model)?),
        false => Inspected::Model(litesmith::inspect(model, &selection.options())?.into()),
    })
}

impl Report for Inspected {
    fn write(&self, page: &mut Page) {
        match self {
            Self::Model(inspection) => inspection.write(page),
            Self::Wire(wire) => wire.write(page),
        }
    }
}

impl Report for Inspection {
    fn write(&self, page: &mut Page) {
        page.line(format!("{}, {}", self.format, size(self.bytes)));
        for tags in &self.tag_sets {
            page.line(format!("  a graph with tags {}", tags.join(",")));
        }
        if !self.likely_outputs.is_empty() {
            page.heading("likely inputs, for --input");
            let inputs = self.likely_inputs.iter();
            page.table(inputs.map(|port| [port.name.clone(), port.describe_type()]));
            page.line("likely outputs, for --output");
            page.list(&self.likely_outputs);
        }
        write_signatures(page, &self.signatures);
        if !self.source_operators.is_empty() {
            let count = self.source_operators.values().sum();
            let kind = match self.format {
                Format::SavedModel | Format::GraphDef => "TensorFlow operator",
                Format::Keras | Format::KerasHdf5 => "Keras layer",
                Format::Onnx => "ONNX operator",
                _ => "operator",
            };
            page.heading(counted(count, kind) + " in the file");
            write_counts(page, &self.source_operators);
        }
        if let Some(obstacle) = &self.obstacle {
            page.heading("it cannot be converted as it stands");
            return write_error(page, obstacle);
        }
        write_operators(page, self);
        self.delegation
            .iter()
            .for_each(|each| write_partitions(page, each));
        write_tensors(page, &self.tensors);
        self.arena.iter().for_each(|arena| write_arena(page, arena));
        if !self.metadata.is_empty() || self.archive_bytes.is_some() {
            page.heading("metadata");
            let blobs = self.metadata.iter().map(|(name, &n)| (name.as_str(), n));
            let archive = self.archive_bytes.map(|n| ("an archive of files", n));
            page.table((blobs.chain(archive)).map(|(name, bytes)| [name.to_owned(), size(bytes)]));
        }
        write_notices(page, &self.notices);
    }
}

fn write_operators(page: &mut Page, inspection: &Inspection) {
    let mut operators: Vec<_> = inspection.operators.iter().collect();
    operators.sort_by_key(|usage| Reverse((usage.multiply_adds, usage.count)));
    let count = operators.iter().map(|usage| usage.count).sum();
    let when = match inspection.source_operators.is_empty() {
        true => "",
        false => " once converted",
    };
    page.heading(counted(count, "LiteRT operator") + when);

    let row = |usage: &&OperatorUse| {
        let work = usage
            .multiply_adds
            .map_or("?".to_owned(), |n| unless_zero(n, scaled));
        let constants = unless_zero(usage.constant_bytes, size);
        [usage.name.clone(), usage.count.to_string(), constants, work]
    };
    let titles = ["operator", "count", "constants", "multiply-adds"].map(String::from);
    page.table([titles].into_iter().chain(operators.iter().map(row)));

    let add = |sum: u64, usage: &&OperatorUse| Some(sum.saturating_add(usage.multiply_adds?));
    let key = inspection.signatures.first().map_or("", |first| &first.key);
    page.line(match operators.iter().try_fold(0, add).map(scaled) {
        Some(total) => format!("  {} multiply-adds in a call of {key}", total.trim_end()),
        None => "  the multiply-adds depend on dynamic sizes, which --input-shape fixes".to_owned(),
    });
}

fn write_tensors(page: &mut Page, groups: &[TensorGroup]) {
    let row = |group: &TensorGroup| {
        let quantization = match group.granularity {
            None => "",
            Some(Granularity::PerTensor) => "per tensor",
            Some(Granularity::PerAxis) => "per axis",
            Some(Granularity::PerBlock) => "per block",
            Some(_) => "yes",
        };
        [
            group.element_type.to_string(),
            quantization.to_owned(),
            group.computed.to_string(),
            group.constants.to_string(),
            unless_zero(group.constant_bytes, size),
        ]
    };
    page.heading("tensors");
    let titles = ["type", "quantized", "computed", "constant", "size"].map(String::from);
    page.table([titles].into_iter().chain(groups.iter().map(row)));
}

fn size(bytes: u64) -> String {
    scaled(bytes) + "B"
}

fn unless_zero(number: u64, show: fn(u64) -> String) -> String {
    if number == 0 {
        String::new()
    } else {
        show(number)
    }
}

//! Describes a model's images and classes for MediaPipe and the Task Library.

use std::path::Path;

use litesmith_deploy::metadata::{self, Content, Port};
use litesmith_ir::{Dim, Entry, Location, Model, Notice, Origin, Quantization, Type};
use litesmith_tensor::{DType, Storage};

use crate::calibration::Normalization;
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::{Options, source};

/// What the options say of a model's inputs and outputs.
pub(crate) struct Description<'a> {
    labels: Option<(&'a Path, Storage)>,
    normalization: Option<Normalization>,
    /// Whether the normalization serves calibration too, and so has a use without an image input.
    calibrates: bool,
}

impl<'a> Description<'a> {
    pub(crate) fn read(options: &'a Options) -> Result<Self> {
        let labels = options.labels.as_deref();
        Ok(Self {
            labels: labels
                .map(|path| source::map(path).map(|text| (path, text)))
                .transpose()?,
            normalization: options.normalization,
            calibrates: !options.calibration.is_empty(),
        })
    }

    /// Gives the model its metadata, if there is anything to say. Readers know only its first
    /// signature.
    pub(crate) fn attach(&self, model: &mut Model) -> Result<()> {
        let entry = &model.entries[0];
        let has_image = input_types(entry).any(|ty| channels(ty).is_some());
        let had_metadata = model
            .metadata
            .iter()
            .any(|(name, _)| name == metadata::NAME);
        if self.normalization.is_some() && !has_image && !self.calibrates {
            let message = "--normalize describes an image, and the model takes none";
            let help = "an image input is [batch, height, width, 1 or 3]; leave --normalize out";
            return Err(Error::new(ErrorKind::Options, message).with_help(help));
        }
        if self.labels.is_none() && (self.normalization.is_none() || !has_image) {
            return Ok(());
        }
        let mut remarks = Vec::new();
        if had_metadata && self.labels.is_none() {
            remarks.push(
                "the source's metadata is kept, without --normalize, as --labels is not given"
                    .to_owned(),
            );
        } else {
            let labels = self.labels()?;
            let inputs = entry.inputs.iter().zip(input_types(entry));
            let inputs: Vec<_> = inputs
                .map(|(name, ty)| self.input(name, ty, &mut remarks))
                .collect();
            let blob = metadata::encode(&inputs, &outputs(entry, labels.as_deref())?);
            model.metadata.retain(|(name, _)| name != metadata::NAME);
            model
                .metadata
                .push((metadata::NAME.to_owned(), blob.into()));
            if had_metadata || labels.is_some() && model.archive.is_some() {
                remarks.push(
                    "the source's metadata and the files that came with it are replaced".to_owned(),
                );
            }
            let archive = labels.map(|labels| metadata::archive(&labels).into());
            model.archive = archive.or(model.archive.take());
        }
        let location = Location::default;
        (model.notices).extend(remarks.into_iter().map(|message| Notice {
            message,
            location: location(),
        }));
        Ok(())
    }

    fn labels(&self) -> Result<Option<Vec<&str>>> {
        let Some((path, bytes)) = &self.labels else {
            return Ok(None);
        };
        let refusal = |flaw| {
            let message = format!("the labels in {} {flaw}", quoted(path));
            Error::new(ErrorKind::Options, message).with_help(FORMAT)
        };
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| refusal("are not UTF-8 text"))?;
        let lines = text.trim_start_matches('\u{feff}').trim_end().lines();
        match Vec::from_iter(lines.map(str::trim)) {
            labels if labels.is_empty() => Err(refusal("are missing")),
            labels => Ok(Some(labels)),
        }
    }

    fn input(&self, name: &str, ty: &Type, remarks: &mut Vec<String>) -> Port {
        let content = channels(ty).map_or(Content::Features, |channels| {
            remarks.extend(
                self.trouble(ty)
                    .map(|trouble| format!("input {name:?} {trouble}")),
            );
            let each = |n: Normalization| [n.mean, n.deviation].map(|all| all[..channels].to_vec());
            Content::Image {
                is_colour: channels == 3,
                normalization: self.normalization.map(each),
            }
        });
        let name = name.to_owned();
        Port { name, content }
    }

    /// Why the readers would not feed an image rightly. They normalize float32 inputs, and give
    /// uint8 inputs the pixels as they are.
    fn trouble(&self, ty: &Type) -> Option<&'static str> {
        let scales = ty.quantization.as_deref();
        match (ty.dtype, self.normalization, scales) {
            (DType::F32, None, _) => Some("is float32, so MediaPipe and the Task Library need --normalize"),
            (DType::U8, Some(n), Some(&Quantization::PerTensor { scale, zero_point })) => {
                let is_off = |(mean, deviation): (&f32, f32)| {
                    let stored = |pixel: f32| (pixel - mean) / deviation / scale + zero_point as f32;
                    [0.0, 255.0].iter().any(|&pixel| (stored(pixel) - pixel).abs() > 2.0)
                };
                (n.mean.iter().zip(n.deviation).any(is_off)).then_some(
                    "is not on the scale of the pixels that MediaPipe and the Task Library give it unchanged; use --input-range, or leave it float32",
                )
            }
            (DType::F32 | DType::U8, ..) => None,
            _ => (self.labels.as_ref()).map(|_| "is neither float32 nor uint8, so MediaPipe and the Task Library cannot feed it"),
        }
    }
}

const FORMAT: &str =
    "give a UTF-8 text file with one name on each line, in the order of the classes";

fn input_types(entry: &Entry) -> impl Iterator<Item = &Type> {
    entry
        .graph
        .inputs()
        .iter()
        .map(|&value| entry.graph.ty(value))
}

/// The number of channels, if the type is that of an image.
fn channels(ty: &Type) -> Option<usize> {
    let channels = ty.shape.last()?.size();
    channels.filter(|channels| ty.rank() == 4 && [1, 3].contains(channels))
}

fn outputs(entry: &Entry, labels: Option<&[&str]>) -> Result<Vec<Port>> {
    if let Some(ports) = detections(entry, labels.is_some()) {
        return Ok(ports);
    }
    let types = entry
        .graph
        .outputs()
        .iter()
        .map(|&value| entry.graph.ty(value));
    let named = entry.outputs.iter().zip(types);
    let count = labels.map(<[_]>::len);
    let is_scored = |ty: &Type| count.is_some() && ty.shape.last().and_then(Dim::size) == count;
    if let Some(count) = count.filter(|_| !named.clone().any(|(_, ty)| is_scored(ty))) {
        let plural = if count == 1 { "label" } else { "labels" };
        let message = format!("--labels has {count} {plural}, and no output has as many classes");
        let outputs = abridged(named.map(|(name, ty)| format!("output {name:?} is {ty}")));
        return Err(Error::new(ErrorKind::Options, message)
            .with_detail(outputs)
            .with_help(FORMAT));
    }
    let port = |(name, ty): (&String, &Type)| Port {
        name: name.clone(),
        content: if is_scored(ty) {
            Content::Scores
        } else {
            Content::Features
        },
    };
    Ok(named.map(port).collect())
}

/// The four outputs of a detector, under the names by which the readers tell them apart.
fn detections(entry: &Entry, has_labels: bool) -> Option<Vec<Port>> {
    let (graph, outputs) = (&entry.graph, entry.graph.outputs());
    let of_rank =
        |rank| Vec::from_iter((0..outputs.len()).filter(|&at| graph.rank(outputs[at]) == rank));
    let (&[boxes], &[_count], &[first, second]) =
        (&of_rank(3)[..], &of_rank(1)[..], &of_rank(2)[..])
    else {
        return None;
    };
    let shape = |at: usize| &graph.shape(outputs[at])[..];
    if outputs.len() != 4 || shape(boxes)[2] != 4 || shape(first)[1].differs_from(&shape(boxes)[1])
    {
        return None;
    }
    // The second result of the detection operator is the classes. Elsewhere, names must tell.
    let is_classes = |at: usize| match *graph.origin(outputs[at]) {
        Origin::Result(node, position) if graph.results(node).len() == 4 => position == 1,
        _ => ["class", "categor", "label"]
            .iter()
            .any(|word| entry.outputs[at].to_lowercase().contains(word)),
    };
    let classes = if is_classes(second) && !is_classes(first) {
        second
    } else {
        first
    };
    let port = |at: usize| {
        let (name, content) = match at {
            _ if at == boxes => ("location", Content::Boxes),
            _ if at == classes && has_labels => ("category", Content::Classes),
            _ if at == classes => ("category", Content::Features),
            _ if at == first || at == second => ("score", Content::Features),
            _ => ("number of detections", Content::Features),
        };
        let name = name.to_owned();
        Port { name, content }
    };
    Some((0..4).map(port).collect())
}

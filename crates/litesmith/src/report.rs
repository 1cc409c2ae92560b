//! Writes a page about a model.

use std::io::Write;
use std::path::Path;

use litesmith_check::{Layers, Trial};
use litesmith_deploy::report::{Subject, page};
use litesmith_ir::Model;

use crate::convert::{compile, write};
use crate::destination::{Destination, check_distinct};
use crate::error::{Error, ErrorKind, Result};
use crate::source::Source;
use crate::verify::{call_of, read_counterpart};
use crate::{Arrays, Format, Options, Standard, explain};

/// Writes one HTML page, which works offline, with a model's graph, the size and multiply-adds of
/// each layer, its partitions on the target (by default XNNPACK), and memory over time. Given the
/// model's [source](Standard::source), it has the error of each layer too.
///
/// A `.tflite` file is shown as it is, and any other model as [`convert`](crate::convert()) would
/// write it.
pub fn report(
    path: impl AsRef<Path>,
    against: Option<&Standard>,
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<()> {
    let (path, destination) = (path.as_ref(), destination.as_ref());
    let file = Source::open(path)?;
    let source = against.map(open).transpose()?;
    check_distinct(
        destination,
        [&file].into_iter().chain(&source).flat_map(Source::files),
    )?;
    check_distinct(destination, options.files())?;
    let (model, bytes) = match (file.format, &source) {
        (Format::Tflite, Some(_)) => (file.read(&Default::default())?, file.bytes()),
        (Format::Tflite, None) => (file.read(&options.selected()?)?, file.bytes()),
        _ => {
            let model = compile(&file, options)?.model;
            let written = write(&model, std::io::empty(), path)?;
            (model, written.bytes)
        }
    };
    let inputs = against.and_then(|standard| standard.inputs.as_ref());
    let layers = source
        .as_ref()
        .map(|source| compared(&model, source, inputs, options));
    let layers = layers.transpose()?.unwrap_or_default();
    let comparison = source.as_ref().map(|_| {
        let inputs = match inputs {
            Some(_) => "the inputs given",
            None => "generated inputs; real ones, given with --inputs, say more",
        };
        format!("Error is signal to noise beside the source, the worst first, on {inputs}.")
    });
    let target = match options.target {
        Some(_) => options.load_target()?,
        None => options.clone().target("xnnpack").load_target()?,
    };
    let text = page(&Subject {
        title: &path
            .file_name()
            .unwrap_or(path.as_os_str())
            .to_string_lossy(),
        bytes,
        model: &model,
        target: &target,
        layers: &layers,
        comparison,
    });
    let mut page = Destination::create(destination)?;
    (page.writer().write_all(text.as_bytes())).map_err(|cause| page.failure(cause))?;
    page.finish()
}

fn open(standard: &Standard) -> Result<Source> {
    let lacking = || {
        Error::new(
            ErrorKind::Options,
            "a report compares with a source, not with answers",
        )
    };
    Source::open(standard.source.as_deref().ok_or_else(lacking)?)
}

/// The layers of each signature, on the inputs given or else on its first generated call.
fn compared<'a>(
    model: &'a Model,
    source: &Source,
    inputs: Option<&Arrays>,
    options: &Options,
) -> Result<Vec<Layers<'a>>> {
    let (source, engine) = (
        read_counterpart(model, source, options)?,
        options.engine_options()?,
    );
    let trial = match inputs {
        Some(_) => {
            Trial::record(&source, engine, [call_of(&source, inputs)?]).map_err(explain::running)?
        }
        None => match Trial::generate(&source, model, engine) {
            (trial, gaps) if trial.calls.is_empty() => {
                return Err(crate::verify::uncompared(&gaps));
            }
            (trial, _) => trial,
        },
    };
    let mut firsts = Vec::from_iter(0..trial.calls.len());
    firsts.sort_by_key(|&at| trial.calls[at].entry);
    firsts.dedup_by_key(|&mut at| trial.calls[at].entry);
    let layers = firsts
        .into_iter()
        .filter_map(|at| Layers::beside_reference(&trial.excerpt(at), model));
    Ok(layers.collect())
}

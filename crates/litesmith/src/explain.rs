//! Puts what the inner crates report into the public form.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use litesmith_ir::Notice;
use litesmith_tensorflow::Flaw;

use crate::error::{Error, ErrorKind, quoted};
use crate::source::Source;

const CUT: &str = "cut that part off with --input or --output, and do its work in the application";
const DEFINE: &str = "cut that part off with --input or --output, or define it with --ops";
const DEFINE_OR_KEEP: &str = "cut that part off with --input or --output, define it with --ops, or leave it to the runtime with --allow-flex or --allow-custom";
const KEEP: &str = "cut that part off with --input or --output, or leave it to the runtime with --allow-flex or --allow-custom";

/// An error from text whose first line is the message, and whose other lines are details.
fn from_lines(kind: ErrorKind, text: impl Display) -> Error {
    let text = text.to_string();
    let mut lines = text.lines().map(str::trim);
    let (message, help) = split_remedy(lines.next().unwrap_or_default());
    let error = Error::new(kind, message.trim_end_matches(':'));
    let error = error.with_details(lines.map(str::to_owned));
    help.into_iter().fold(error, Error::with_help)
}

/// The inner crates write "cause; remedy", with users' names in quotes.
fn split_remedy(line: &str) -> (&str, Option<&str>) {
    let (mut is_quoted, mut bytes) = (false, line.bytes().enumerate());
    while let Some((position, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b';' if !is_quoted => return (&line[..position], Some(line[position + 1..].trim())),
            _ => {}
        }
    }
    (line, None)
}

pub(crate) fn tensorflow(error: litesmith_tensorflow::Error, path: &Path) -> Error {
    use litesmith_tensorflow::Error::*;
    match error {
        Io { path, cause } => Error::io("read", &path, cause),
        File { path, flaw } => flawed(&path, &flaw),
        Graph(flaw) => flawed(path, &flaw),
        Lower(error) => lowering(error),
        _ => from_lines(ErrorKind::Damaged, error),
    }
}

pub(crate) fn keras(error: litesmith_keras::Error, source: &Source) -> Error {
    use litesmith_keras::Error::*;
    let path = source.keras_path();
    let export = format!(
        "export a SavedModel where the model loads, and convert that: keras.models.load_model({:?}, compile=False, safe_mode=False).export(\"saved_model\")",
        path.to_string_lossy()
    );
    let is = |what: &str| Error::new(ErrorKind::Format, format!("{} is {what}", quoted(path)));
    match error {
        File(error) => tensorflow(error, path),
        WeightsOnly => is("a weights-only file, with none of the model's layers").with_help(
            "build the model in Keras, call load_weights, and save it whole with model.save(\"model.keras\")",
        ),
        OtherData => is("an HDF5 file with no Keras model in it"),
        Subclassed(class) => {
            let message = format!("the model is of the class {class:?}, and only its Python code says what that computes");
            Error::new(ErrorKind::Unsupported, message).with_help(export)
        }
        Lower(litesmith_lower::Error::Nodes(problems)) if !problems.unsupported.is_empty() => {
            let heading = match problems.unsupported.len() {
                1 => "the model has a layer that litesmith cannot compute without its Python code".to_owned(),
                count => format!("the model has {count} kinds of layer that litesmith cannot compute without their Python code"),
            };
            let places = problems.to_string();
            let places = places.split_once('\n').unwrap_or_default().1;
            from_lines(ErrorKind::Unsupported, format!("{heading}\n{places}")).with_help(format!("define it with --ops, or {export}"))
        }
        Lower(error @ litesmith_lower::Error::Nodes(_)) => lowering(error).with_help(format!("cut that part off with --input or --output, or {export}")),
        Lower(error) => lowering(error),
    }
}

fn flawed(path: &Path, flaw: &Flaw) -> Error {
    let kind = match flaw {
        Flaw::Pointer => ErrorKind::Format,
        Flaw::Unsupported(_) => ErrorKind::Unsupported,
        _ => ErrorKind::Damaged,
    };
    unreadable(kind, path, flaw)
}

pub(crate) fn onnx(error: litesmith_onnx::Error, path: &Path) -> Error {
    use litesmith_onnx::Error::*;
    match error {
        // No runtime takes ONNX's operators as they are.
        Lower(error) => lowering_with(error, DEFINE),
        Weights { .. } => unreadable(ErrorKind::Io, path, error),
        Unsupported(_) => unreadable(ErrorKind::Unsupported, path, error),
        _ => unreadable(ErrorKind::Damaged, path, error),
    }
}

pub(crate) fn mlir(error: litesmith_mlir::Error, path: &Path) -> Error {
    match error {
        litesmith_mlir::Error::Lower(litesmith_lower::Error::Nodes(problems)) => {
            let heading = if problems.unsupported.is_empty() {
                "the model cannot be converted\n"
            } else {
                ""
            };
            let error = from_lines(ErrorKind::Unsupported, format!("{heading}{problems}"));
            error.with_help("write that part in other operators, or define it with --ops")
        }
        litesmith_mlir::Error::Lower(error) => lowering(error),
        _ => unreadable(ErrorKind::Damaged, path, error),
    }
}

pub(crate) fn tflite(error: litesmith_tflite::Error, path: &Path) -> Error {
    use litesmith_tflite::Error::*;
    match error {
        Selection(error) => lowering(error),
        Unsupported(_) => unreadable(ErrorKind::Unsupported, path, error),
        _ => unreadable(ErrorKind::Damaged, path, error),
    }
}

fn unreadable(kind: ErrorKind, path: &Path, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let (cause, help) = split_remedy(&cause);
    let error = Error::new(kind, format!("cannot read {}", quoted(path))).with_detail(cause);
    help.into_iter().fold(error, Error::with_help)
}

fn lowering(error: litesmith_lower::Error) -> Error {
    lowering_with(error, DEFINE_OR_KEEP)
}

/// `remedy` is for operators that have no lowering at all.
fn lowering_with(error: litesmith_lower::Error, remedy: &str) -> Error {
    let litesmith_lower::Error::Nodes(problems) = &error else {
        return from_lines(ErrorKind::Options, error);
    };
    let (heading, help) = match problems.unsupported.is_empty() {
        true => ("the model cannot be converted\n", CUT),
        false => ("", remedy),
    };
    from_lines(ErrorKind::Unsupported, format!("{heading}{problems}")).with_help(help)
}

pub(crate) fn compiling(error: litesmith_optimize::Error) -> Error {
    use litesmith_optimize::Error::*;
    match error {
        UnknownRule(_) => {
            from_lines(ErrorKind::Options, error).with_help("`litesmith ops` lists the rules")
        }
        Invalid(fault) => Error::new(ErrorKind::Damaged, "the model is inconsistent")
            .with_detail(fault.to_string()),
        Broken { .. } => from_lines(ErrorKind::Internal, error)
            .with_help("this is a fault in litesmith; --disable may avoid the rule that has it"),
    }
}

pub(crate) fn writing(error: litesmith_tflite::Error, path: &Path) -> Error {
    match error {
        litesmith_tflite::Error::Io(cause) => Error::io("write", path, cause),
        _ => from_lines(ErrorKind::Unsupported, error).with_help(KEEP),
    }
}

pub(crate) fn running(error: litesmith_engine::Error) -> Error {
    use litesmith_engine::{Cause, Error::*};
    let kind = match error {
        Input { .. } | InputCount { .. } => ErrorKind::Arrays,
        Operator {
            cause: Cause::Unsupported,
            ..
        } => ErrorKind::Unsupported,
        _ => ErrorKind::Run,
    };
    from_lines(kind, error)
}

/// Each message once, with its first place.
pub(crate) fn notices(all: &[Notice]) -> Vec<String> {
    let mut counts = HashMap::new();
    for notice in all {
        *counts.entry(&notice.message).or_insert(0_usize) += 1;
    }
    let line = |Notice { message, location }: &Notice| {
        Some(match counts.remove(message)? {
            _ if location.name().is_empty() => message.clone(),
            1 => format!("{message}, in {location}"),
            count => format!("{message}, in {location} and {} more", count - 1),
        })
    };
    all.iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use litesmith_ir::Location;

    use super::*;

    #[test]
    fn a_name_never_starts_the_remedy() {
        let (cause, remedy) = split_remedy(r#"no input "a\"; b"; it has "c; d""#);
        assert_eq!(cause, r#"no input "a\"; b""#);
        assert_eq!(remedy, Some(r#"it has "c; d""#));
    }

    #[test]
    fn equal_notices_are_counted_together() {
        let notice = |message: &str, name: &str| Notice {
            message: message.into(),
            location: Location::new(name, None),
        };
        let all = [
            notice("lossy", "a"),
            notice("dropped", ""),
            notice("lossy", "b"),
        ];
        assert_eq!(notices(&all), ["lossy, in \"a\" and 1 more", "dropped"]);
    }
}

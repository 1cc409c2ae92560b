//! The commands, and the parts of a report that several of them print.

pub mod bench;
pub mod calibrate;
pub mod completions;
pub mod convert;
mod delegation;
pub mod inspect;
pub mod ops;
pub mod report;
pub mod run;
pub mod tflite_convert;
pub mod verify;
mod wire;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use litesmith::{Check, CheckStatus, Error, Signature};

use crate::page::{Page, counted};

pub fn write_error(page: &mut Page, error: &Error) {
    page.line(format!("× {}", error.message()));
    for detail in error.details() {
        page.line(format!("  {detail}"));
    }
    if let Some(help) = error.help() {
        page.line(format!("help: {help}"));
    }
}

/// Operators with their counts, the commonest first.
fn write_counts(page: &mut Page, counts: &BTreeMap<String, usize>) {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    page.list(counts.iter().map(|(name, count)| format!("{count} {name}")));
}

fn write_signatures(page: &mut Page, signatures: &[Signature]) {
    for signature in signatures {
        let keys = Vec::from_iter(signature.keys().map(String::as_str));
        page.heading(format!("signature {}", keys.join(", also ")));
        let inputs = signature.inputs.iter().map(|port| ("input", port));
        let outputs = signature.outputs.iter().map(|port| ("output", port));
        page.table(inputs.chain(outputs).map(|(side, port)| {
            let quantization = port.quantization.as_ref().map(|quantization| {
                let (scale, zero_point) = (quantization.scale, quantization.zero_point);
                format!("scale {scale}, zero point {zero_point}")
            });
            let (name, ty) = (port.name.clone(), port.describe_type());
            [side.to_owned(), name, ty, quantization.unwrap_or_default()]
        }));
    }
}

/// What a comparison has covered, as `checked beside …`.
fn write_check(page: &mut Page, check: &Check, beside: &str) {
    let calls = counted(check.calls, "call");
    page.heading(match check.status {
        CheckStatus::Full => format!("checked beside {beside}, on {calls}"),
        CheckStatus::Skipped => "not checked".to_owned(),
        _ => format!("partly checked beside {beside}, on {calls}"),
    });
    page.table(check.reasons.iter().map(|reason| [reason.clone()]));
}

fn write_notices(page: &mut Page, notices: &[String]) {
    if !notices.is_empty() {
        page.line("");
    }
    for notice in notices {
        page.line(format!("note: {notice}"));
    }
}

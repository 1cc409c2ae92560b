//! The commands, and the parts of a report that several of them print.

pub mod bench;
pub mod calibrate;
pub mod completions;
pub mod convert;
mod delegation;
pub mod embed;
pub mod inspect;
pub mod ops;
pub mod opt;
pub mod report;
pub mod run;
pub mod tflite_convert;
pub mod verify;
mod wire;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use litesmith::{Arena, Check, CheckStatus, Error, Signature};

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

/// What an arena's size holds for, and what it does not.
const ARENA_TERMS: &str = "with the reference kernels on a 64-bit host; vendors' kernels need more";

fn write_arena(page: &mut Page, arena: &Arena) {
    page.heading(format!("an arena of {} bytes, {ARENA_TERMS}", arena.bytes));
    let planner = if arena.planned {
        "by the file's plan"
    } else {
        "by the runtime, as the file has no plan"
    };
    let parts = [
        ("tensors", arena.tensor_bytes, format!("placed {planner}")),
        (
            "state",
            arena.state_bytes,
            "kept from one call to the next".into(),
        ),
        (
            "overhead",
            arena.overhead_bytes,
            "the runtime's and its kernels' own".into(),
        ),
    ];
    let parts = parts.into_iter().filter(|&(_, bytes, _)| bytes > 0);
    page.table(parts.map(|(part, bytes, what)| [part.to_owned(), bytes.to_string(), what]));
    if let Some(name) = &arena.fullest_at {
        page.line(format!("  it is fullest while {name} is computed"));
    }
    if !arena.uncounted.is_empty() {
        let names = arena.uncounted.join(", ");
        page.line(format!("  what the kernels of {names} take is not counted"));
    }
}

fn write_notices(page: &mut Page, notices: &[String]) {
    if !notices.is_empty() {
        page.line("");
    }
    for notice in notices {
        page.line(format!("note: {notice}"));
    }
}

//! litesmith's C API. The comments on public items become those of `include/litesmith.h`.
//!
//! Options are the command's flags, so each new one works here at once.

// The header states once what every pointer must be.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod arrays;
mod pointers;
mod status;

use std::ffi::{CString, c_char};

use litesmith::Runner;
use litesmith_cli::Host;

pub use crate::arrays::*;
use crate::pointers::{
    Slot, borrowed_mut, command_line, items, optional_text, release, text, to_c,
};
pub use crate::status::*;

/// Rises when functions are added. Those that exist do not change.
///
/// In this API, text is UTF-8 and ends in a zero byte. A pointer must be valid, or else null,
/// which is an error unless its function says otherwise. A handle serves one thread at a time.
pub const LITESMITH_API_VERSION: u32 = 1;

/// A model that is ready to be called. Its variables keep their values between calls.
pub struct LitesmithModel {
    runner: Runner,
    signatures: CString,
}

/// The library's `LITESMITH_API_VERSION`, which must be at least the header's.
#[unsafe(no_mangle)]
pub extern "C" fn litesmith_api_version() -> u32 {
    LITESMITH_API_VERSION
}

/// The release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn litesmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Does what `litesmith convert SOURCE -o DESTINATION FLAGS...` does, and prints nothing.
///
/// Unless `summary` is null, it gets the JSON of `--json`, for `litesmith_text_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_convert(
    source: *const c_char,
    destination: *const c_char,
    flags: *const *const c_char,
    flag_count: usize,
    summary: *mut *mut c_char,
) -> LitesmithStatus {
    guarded(|| {
        // SAFETY: the caller's pointers are valid or null.
        let (summary, destination, mut words) = unsafe {
            let summary = Slot::new(summary, "summary").ok();
            let words = command_line(source, flags, flag_count)?;
            (summary, text(destination, "destination")?, words)
        };
        words.splice(0..0, ["convert".into(), format!("-o={destination}").into()]);
        let reply = litesmith_cli::call(words, Host::Program(Box::new(|options| options)))?;
        if let Some(summary) = summary {
            summary.fill(to_c(&reply.json).into_raw());
        }
        Ok(())
    })
}

/// Frees text that `litesmith_convert` gave. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_text_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `CString::into_raw`.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// Loads a model of any format, with the flags of `litesmith run`, for `litesmith_model_free`.
///
/// Its files must not change until then. After a failure, `*model` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_model_load(
    path: *const c_char,
    flags: *const *const c_char,
    flag_count: usize,
    model: *mut *mut LitesmithModel,
) -> LitesmithStatus {
    guarded(|| {
        // SAFETY: the caller's pointers are valid or null.
        let (model, words) = unsafe {
            (
                Slot::new(model, "model")?,
                command_line(path, flags, flag_count)?,
            )
        };
        let runner = litesmith_cli::load(words)?;
        let signatures = to_c(&serde_json::json!(runner.signatures()).to_string());
        model.fill(Box::into_raw(Box::new(LitesmithModel {
            runner,
            signatures,
        })));
        Ok(())
    })
}

/// The JSON list of a model's signatures, which lasts as long as the model. Null for null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_model_signatures(model: *const LitesmithModel) -> *const c_char {
    // SAFETY: the caller's pointer is valid or null.
    let model = unsafe { model.as_ref() };
    model.map_or(std::ptr::null(), |model| model.signatures.as_ptr())
}

/// Calls a signature, and gives its outputs, for `litesmith_outputs_free`. The inputs are copied.
///
/// A null `signature` is the only one, or "serving_default". After a failure, `*outputs` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_model_run(
    model: *mut LitesmithModel,
    signature: *const c_char,
    inputs: *const LitesmithArray,
    input_count: usize,
    outputs: *mut *mut LitesmithOutputs,
) -> LitesmithStatus {
    guarded(|| {
        // SAFETY: the caller's pointers are valid or null, those inside the arrays too.
        let (outputs, model, signature, inputs) = unsafe {
            let outputs = Slot::new(outputs, "outputs")?;
            let inputs = items(inputs, input_count, "inputs")?.iter();
            let inputs = inputs.map(|array| array.copied()).collect::<Outcome<_>>()?;
            (
                outputs,
                borrowed_mut(model, "model")?,
                optional_text(signature, "signature")?,
                inputs,
            )
        };
        let results = match signature {
            Some(key) => model.runner.run_signature(key, &inputs)?,
            None => model.runner.run(&inputs)?,
        };
        outputs.fill(Box::into_raw(Box::new(LitesmithOutputs::of(&results)?)));
        Ok(())
    })
}

/// Frees a model. Null is allowed. Outputs that it gave stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_model_free(model: *mut LitesmithModel) {
    // SAFETY: it is null, or came from `litesmith_model_load`.
    unsafe { release(model) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_is_current() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let configuration = cbindgen::Config::from_root_or_default(folder);
        let builder = cbindgen::Builder::new().with_config(configuration);
        let mut header = Vec::new();
        builder
            .with_src(folder.join("src/lib.rs"))
            .generate()
            .unwrap()
            .write(&mut header);
        let path = folder.join("include/litesmith.h");
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, &header).unwrap();
        }
        assert!(std::fs::read(path).unwrap() == header, "run .ci/snapshots");
    }
}

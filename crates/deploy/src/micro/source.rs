//! C++ source that holds a model and sets up TFLite Micro for it.

use std::collections::BTreeSet;
use std::fmt::Write;

use litesmith_ir::{Entry, Quantization, Value};
use litesmith_tensor::{DType, Tensor};
use litesmith_tflite::outline::Outline;

use super::Arena;
use super::kernels::Kernel;

/// A file to write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    /// Its name, without a folder.
    pub name: String,
    /// Its contents, all ASCII.
    pub text: String,
}

/// Inputs for a fresh interpreter, and its answer once it has been called on them several times.
#[derive(Debug, Clone)]
pub struct SelfTest {
    /// How often it is called.
    pub calls: usize,
    /// What it is given each time, in order.
    pub inputs: Vec<Tensor>,
    /// What it gives the last time, in order.
    pub outputs: Vec<Tensor>,
}

/// A model to write as source.
#[derive(Debug, Clone, Copy)]
pub struct Embedding<'a> {
    /// What the user calls it. Any text will do.
    pub name: &'a str,
    /// The `.tflite` file.
    pub file: &'a [u8],
    /// The same, decoded.
    pub outline: &'a Outline,
    /// Its first subgraph.
    pub entry: &'a Entry,
    /// The memory that it needs.
    pub arena: &'a Arena,
}

impl Embedding<'_> {
    /// The namespace, which also names the files. It is never a keyword, a macro or the name of a
    /// system header, since it has the word "model" and another.
    pub fn identifier(&self) -> String {
        const LONGEST: usize = 64;

        let lower = self.name.to_ascii_lowercase();
        let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
        let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        name.truncate(LONGEST);
        match name.trim_end_matches('_') {
            "" | "model" => "embedded_model".to_owned(),
            name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("model_{name}"),
            name if name.ends_with("_model") => name.to_owned(),
            name => format!("{name}_model"),
        }
    }

    /// The header, the model with its set-up, and the self-test if there is one.
    pub fn files(&self, self_test: Option<&SelfTest>) -> Vec<SourceFile> {
        let name = self.identifier();
        let file = |ending: &str, template: &str, fields: &[(&str, String)]| {
            let own = [("name", name.clone()), ("guard", name.to_ascii_uppercase())];
            SourceFile {
                name: format!("{name}{ending}"),
                text: filled(template, &[&own, fields].concat()),
            }
        };
        let names = BTreeSet::from_iter(self.outline.operators().map(|(_, each)| each.name()));
        let known = names.iter().filter_map(|name| Kernel::named(name));
        let mut calls: Vec<_> = known
            .map(|k| format!("resolver.Add{}()", k.method))
            .collect();
        let mut declarations = String::new();
        let unknown = names.iter().filter(|name| Kernel::named(name).is_none());
        if let unknown @ [_, ..] = &Vec::from_iter(unknown.map(|name| quoted(name)))[..] {
            calls.push("AddCustomOperators(resolver)".to_owned());
            let fields = [("operators", unknown.join(", "))];
            declarations += &filled(include_str!("source/custom.h.in"), &fields);
        }
        if self_test.is_some() {
            declarations += include_str!("source/self_test.h.in");
        }
        let added = |call: &String| format!("  if ({call} != kTfLiteOk) return kTfLiteError;\n");
        let header = [
            ("ports", self.ports()),
            ("model_bytes", self.file.len().to_string()),
            ("arena_bytes", self.arena.bytes.to_string()),
            ("variables", self.arena.variables.to_string()),
            ("operator_count", names.len().max(1).to_string()),
            ("declarations", declarations),
        ];
        let body = [
            ("model", array(self.file)),
            ("operators", calls.iter().map(added).collect()),
        ];
        let mut files = vec![
            file(".h", include_str!("source/model.h.in"), &header),
            file(".cc", include_str!("source/model.cc.in"), &body),
        ];
        files.extend(self_test.map(|test| {
            let template = include_str!("source/self_test.cc.in");
            file("_self_test.cc", template, &self.self_test(test))
        }));
        files
    }

    /// A line of comment for each input and output.
    fn ports(&self) -> String {
        let (entry, main, mut lines) = (self.entry, &self.outline.subgraphs[0], String::new());
        let inputs = ("input", &entry.inputs, entry.graph.inputs(), &main.inputs);
        let outputs = (
            "output",
            &entry.outputs,
            entry.graph.outputs(),
            &main.outputs,
        );
        for (side, names, values, tensors) in [inputs, outputs] {
            for (position, ((name, value), &tensor)) in
                names.iter().zip(values).zip(tensors).enumerate()
            {
                let (name, tensor) = (quoted(name), &main.tensors[tensor]);
                let _ = write!(
                    lines,
                    "//   {side}({position}) is {name}, {}{:?}",
                    tensor.dtype, tensor.shape
                );
                if let Some((scale, zero_point)) = self.grid(*value) {
                    let _ = write!(lines, ", scale {scale}, zero point {zero_point}");
                }
                lines.push('\n');
            }
        }
        lines
    }

    fn grid(&self, value: Value) -> Option<(f32, i64)> {
        match *self.entry.graph.ty(value).quantization.as_deref()? {
            Quantization::PerTensor { scale, zero_point } => Some((scale, zero_point)),
            _ => None,
        }
    }

    fn self_test(&self, test: &SelfTest) -> [(&'static str, String); 4] {
        let (mut arrays, mut inputs, mut outputs) = (String::new(), String::new(), String::new());
        // An empty array is no C++, and an empty tensor has nothing to set or compare.
        let mut define = |name: String, tensor: &Tensor| {
            let bytes = tensor.storage().filter(|bytes| !bytes.is_empty())?;
            let _ = write!(
                arrays,
                "const unsigned char {name}[] = {{\n{}}};\n\n",
                array(bytes)
            );
            Some(format!("{name}, sizeof({name})"))
        };
        for (position, tensor) in test.inputs.iter().enumerate() {
            if let Some(data) = define(format!("kInput{position}"), tensor) {
                let _ = writeln!(
                    inputs,
                    "    if (!Set(interpreter.input({position}), {data})) return kTfLiteError;"
                );
            }
        }
        let pairs = test.outputs.iter().zip(self.entry.graph.outputs());
        for (position, (tensor, &value)) in pairs.enumerate() {
            if let Some(data) = define(format!("kOutput{position}"), tensor) {
                let (element, tolerance) = self.comparison(tensor, value);
                let output = format!("interpreter.output({position})");
                let _ = writeln!(
                    outputs,
                    "  if (!Agrees<{element}>({output}, {data}, {tolerance})) {{\n    return kTfLiteError;\n  }}"
                );
            }
        }
        [
            ("arrays", arrays),
            ("calls", test.calls.to_string()),
            ("inputs", inputs),
            ("outputs", outputs),
        ]
    }

    /// The C++ type in which an output is compared, and how far it may be from the known answer.
    ///
    /// Integer kernels are exact. Float ones differ in their last bits from one processor to the
    /// next, which rounding to integers afterwards can turn into whole steps.
    fn comparison(&self, expected: &Tensor, value: Value) -> (&'static str, String) {
        let computes = |is_kind: fn(&litesmith_tflite::outline::Tensor) -> bool| {
            self.outline.operators().any(|(subgraph, operator)| {
                let mut results = operator.outputs.iter().map(|&at| &subgraph.tensors[at]);
                !operator.name().ends_with("QUANTIZE") && results.any(is_kind)
            })
        };
        let (floats, integers) = (computes(|t| t.dtype.is_float()), computes(|t| t.scales > 0));
        let steps =
            |steps: u16| (steps * u16::from(floats && self.grid(value).is_some())).to_string();
        match expected.dtype() {
            DType::F32 => {
                let numbers = expected.to_f64s().unwrap_or_default().into_iter();
                let finite = numbers.filter(|x| x.is_finite());
                let reach = finite.map(f64::abs).fold(0.0, f64::max);
                let share = match (floats, integers) {
                    (false, _) => 1e-6,
                    (true, false) => 1e-3,
                    (true, true) => 2e-2,
                };
                ("float", format!("{:.2e}f", (share * reach).max(1e-30)))
            }
            DType::I8 => ("int8_t", steps(2)),
            DType::U8 => ("uint8_t", steps(2)),
            DType::I16 => ("int16_t", steps(64)),
            _ => ("uint8_t", steps(0)),
        }
    }
}

/// A template with each `@field@` replaced. What is put in is not looked at again.
fn filled(template: &str, fields: &[(&str, String)]) -> String {
    let pieces = template.split('@').enumerate();
    let pieces = pieces.map(|(position, piece)| match position % 2 {
        0 => piece,
        _ => {
            &fields
                .iter()
                .find(|(name, _)| *name == piece)
                .expect("a field of the template")
                .1
        }
    });
    pieces.collect()
}

/// A name for a line of comment, which it can neither end nor continue.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.escape_default())
}

/// The lines between the braces of an array.
fn array(bytes: &[u8]) -> String {
    let mut lines = String::with_capacity(bytes.len() * 7);
    for row in bytes.chunks(16) {
        lines += "   ";
        for byte in row {
            let _ = write!(lines, " {byte:#04x},");
        }
        lines.push('\n');
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_on_its_line_and_is_no_field() {
        let name = quoted("a\\\n#error é @name@\r");
        assert_eq!(name, r#""a\\\n#error \u{e9} @name@\r""#);
        assert_eq!(
            filled("// @name@.", &[("name", name.clone())]),
            format!("// {name}.")
        );
    }
}

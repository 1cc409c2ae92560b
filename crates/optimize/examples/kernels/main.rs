//! Sweeps every operator of the table over element types and ranks.
//!
//! As a test, it requires each case to become one that LiteRT accepts, with the same answers in
//! the engine. As a program, it writes each case and its answers into the folder that it is given,
//! for `tests/litert/test_operator_table.py` to run in LiteRT. A case that the table accepts is written
//! as it is, so that the kernel is tried at its stated limits.

mod regions;
mod sampler;
mod samples;

use std::error::Error;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;

use litesmith_engine::{Engine, fold};
use litesmith_ir::ops::Spec;
use litesmith_ir::{Model, Op};
use litesmith_optimize::{Settings, compile};
use litesmith_tensor::{DType, Tensor, numpy};

use sampler::{Elements, Sample, Sampler, Sizes, Variant};

/// One operator on one variant of operands, and what the engine makes of it.
struct Case {
    name: String,
    variant: Variant,
    model: Model,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    /// Whether it is one of the few that no rule can fit to LiteRT.
    is_refused: bool,
}

/// The type that stands for all where the rank varies.
fn usual_elements(spec: &Spec) -> Elements {
    let usual = [DType::F32, DType::I32, DType::Bool, DType::C64].into_iter();
    let mut taken = usual.filter(|&dtype| spec.kernel.is_some_and(|kernel| kernel.takes(dtype)));
    Elements::Plain(taken.next().unwrap_or(DType::F32))
}

/// Every type at a rank that most operators take, then every rank, fixed and dynamic, then no
/// elements.
fn variants(spec: &Spec) -> Vec<Variant> {
    use DType::{
        BF16, Bool, C64, C128, F16, F32, F64, I8, I16, I32, I64, String, U8, U16, U32, U64,
    };
    let plain = [
        F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool, C64, C128, String,
    ];
    let quantized = [I8, U8, I16].into_iter();
    let quantized = quantized.filter(|&dtype| {
        spec.kernel
            .is_some_and(|kernel| kernel.takes_quantized(dtype))
    });
    let types = plain
        .map(Elements::Plain)
        .into_iter()
        .chain(quantized.map(Elements::Quantized));
    let variant = |elements, rank, sizes| Variant {
        elements,
        rank,
        sizes,
    };
    let usual = usual_elements(spec);
    let mut variants: Vec<_> = types
        .map(|elements| variant(elements, 4, Sizes::Fixed))
        .collect();
    for rank in [0, 1, 2, 3, 5, 6, 7, 8, 9] {
        variants.push(variant(usual, rank, Sizes::Fixed));
    }
    for rank in [1, 4, 5, 7] {
        variants.push(variant(usual, rank, Sizes::Dynamic));
    }
    variants.extend([Sizes::EmptyFirst, Sizes::EmptyLast].map(|sizes| variant(usual, 4, sizes)));
    variants
}

/// The cases of an operator that mean something: those that it can be built for and run on.
fn cases(spec: &'static Spec) -> impl Iterator<Item = Case> {
    variants(spec).into_iter().filter_map(move |variant| {
        let op = (spec.default)();
        let case = Case::new(spec.name, variant, |s| samples::sample(s, op.clone()))?;
        let is_refused = samples::is_refused(&op, variant);
        Some(Case { is_refused, ..case })
    })
}

/// The cases of every operator, and then those of outputs that LiteRT's subgraphs mishandle.
fn all_cases() -> impl Iterator<Item = Case> {
    let of_regions = regions::SAMPLES.iter().flat_map(|&(name, sample)| {
        let kinds = [
            (DType::F32, Sizes::Fixed),
            (DType::F32, Sizes::Dynamic),
            (DType::I64, Sizes::Fixed),
        ];
        kinds.map(|(dtype, sizes)| {
            let (elements, rank) = (Elements::Plain(dtype), 2);
            Case::new(
                name,
                Variant {
                    elements,
                    rank,
                    sizes,
                },
                sample,
            )
            .expect(name)
        })
    });
    swept_specs().flat_map(cases).chain(of_regions)
}

fn swept_specs() -> impl Iterator<Item = &'static Spec> {
    Op::specs().filter(|spec| spec.kernel.is_some() && !samples::UNSWEPT.contains(&spec.name))
}

impl Case {
    fn new(name: &str, variant: Variant, sample: impl FnOnce(&Sampler) -> Sample) -> Option<Self> {
        let (model, inputs) = sampler::build(variant, sample)?;
        Some(Self {
            name: format!("{name}.{variant}"),
            variant,
            outputs: Engine::new(&model).ok()?.run(0, &inputs).ok()?,
            model,
            inputs,
            is_refused: false,
        })
    }

    /// The file, legalized only if it must be.
    fn file(&self) -> Result<Vec<u8>, Box<dyn Error>> {
        let mut file = Cursor::new(Vec::new());
        if litesmith_tflite::write(&self.model, &mut file).is_err() {
            let mut model = self.model.clone();
            compile(&mut model, &Settings::default(), fold)?;
            litesmith_tflite::write(&model, &mut file)?;
        }
        Ok(file.into_inner())
    }

    fn save(&self, folder: &Path) -> Result<(), Box<dyn Error>> {
        let entry = &self.model.entries[0];
        let tolerance = Tensor::scalar(self.variant.tolerance());
        let names = entry
            .inputs
            .iter()
            .chain(&entry.outputs)
            .map(String::as_str);
        let arrays = names.zip(self.inputs.iter().chain(&self.outputs));
        let answers = File::create(folder.join(format!("{}.npz", self.name)))?;
        numpy::write_npz(arrays.chain([("tolerance", &tolerance)]), answers)?;
        Ok(std::fs::write(
            folder.join(format!("{}.tflite", self.name)),
            self.file()?,
        )?)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os()
        .nth(1)
        .ok_or("name a folder to write into")?;
    // NumPy has no bfloat16.
    let wanted = |case: &Case| !case.is_refused && case.variant.elements.dtype() != DType::BF16;
    for case in all_cases().filter(wanted) {
        let saved = case.save(folder.as_ref());
        saved.map_err(|error| format!("{}: {error}", case.name))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use litesmith_ir::Selection;
    use litesmith_tensor::Complex64;

    use super::*;

    fn numbers(tensor: &Tensor) -> Vec<f64> {
        let flat = |values: &[Complex64]| values.iter().flat_map(|z| [z.re, z.im]).collect();
        match tensor.dtype() {
            DType::C128 => flat(&tensor.values().unwrap()),
            DType::C64 => {
                let pairs = Tensor::from_storage(
                    DType::F32,
                    [2 * tensor.len()],
                    tensor.storage().unwrap().clone(),
                );
                pairs.unwrap().to_f64s().unwrap()
            }
            _ => tensor.to_f64s().unwrap_or_default(),
        }
    }

    fn agree(expected: &Tensor, found: &Tensor, tolerance: f64) -> bool {
        let near = |(a, b): (f64, f64)| {
            a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * a.abs().max(1.0)
        };
        let exact = !expected.dtype().is_float() && !expected.dtype().is_complex();
        (expected.dtype(), expected.shape()) == (found.dtype(), found.shape())
            && (expected == found
                || !exact && numbers(expected).into_iter().zip(numbers(found)).all(near))
    }

    /// Runs what is read back from the file, which tries the writer and the reader too.
    fn check(case: &Case) -> Result<(), Box<dyn Error>> {
        let model = litesmith_tflite::read(case.file()?.into(), &Selection::default())?;
        let outputs = Engine::new(&model)?.run(0, &case.inputs)?;
        for (expected, found) in case.outputs.iter().zip(&outputs) {
            if !agree(expected, found, case.variant.tolerance()) {
                return Err(format!("expected {expected:?}, found {found:?}").into());
            }
        }
        Ok(())
    }

    #[test]
    fn every_kernel_has_a_sample() {
        for spec in swept_specs() {
            assert!(cases(spec).next().is_some(), "{}", spec.name);
        }
    }

    #[test]
    fn every_operator_is_written_with_its_meaning_at_every_type_and_rank() {
        let mut failures = Vec::new();
        for case in all_cases() {
            match (check(&case), case.is_refused) {
                (Err(error), false) => failures.push(format!("{}: {error}", case.name)),
                (Ok(()), true) => failures.push(format!("{} is no longer refused", case.name)),
                _ => {}
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

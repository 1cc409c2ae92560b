use half::f16;
use litesmith_engine::{Engine, fold};
use litesmith_ir::ops::{FullyConnected, Softmax};
use litesmith_ir::{Builder, Entry, Result, Type, Value};
use litesmith_tensor::DType;

use super::*;
use crate::target_file::built_in;

/// A model of one input, and a call of it on `numbers`.
struct Case {
    model: Model,
    input: Tensor,
}

impl Case {
    fn new(
        shape: &[usize],
        number: impl Fn(usize) -> f32,
        body: impl Fn(&Builder, Value) -> Result<Value>,
    ) -> Self {
        let mut graph = Graph::default();
        let b = Builder::new(&mut graph, fold);
        b.locate(Location::new("layer", None));
        let output = body(&b, b.input(Type::fixed(DType::F32, shape))).unwrap();
        b.finish(&[output]);
        let entry = Entry {
            name: Entry::DEFAULT_NAME.into(),
            aliases: Vec::new(),
            inputs: vec!["x".into()],
            outputs: vec!["y".into()],
            graph,
        };
        let numbers = (0..shape.iter().product()).map(number).collect();
        Self {
            model: Model {
                entries: vec![entry],
                ..Model::default()
            },
            input: Tensor::new(shape, numbers).unwrap(),
        }
    }

    fn check(&mut self, may_rescale: bool) -> Findings {
        let (calls, gpu) = (
            vec![(0, vec![self.input.clone()])],
            built_in("gpu").unwrap(),
        );
        check(
            &mut self.model,
            &gpu,
            calls,
            &Options::default(),
            may_rescale,
        )
        .unwrap()
    }

    fn answer(&self) -> Vec<f64> {
        let outputs = Engine::new(&self.model)
            .unwrap()
            .run(0, std::slice::from_ref(&self.input));
        outputs.unwrap()[0].to_f64s().unwrap()
    }

    /// It overflows as it is, and not once mended, and its float32 answer stays the same.
    fn assert_mended(mut self) {
        let before = self.answer();
        assert!(!self.check(false).is_finite);
        let findings = self.check(true);
        assert!(findings.is_finite && findings.overflows.is_empty());
        self.model.entries[0].graph.verify().unwrap();
        for (before, after) in before.into_iter().zip(self.answer()) {
            assert!(
                (before - after).abs() <= 1e-6 * before.abs(),
                "{before} {after}"
            );
        }
    }
}

fn wave(position: usize) -> f32 {
    (position as f32).sin()
}

#[test]
fn a_mean_whose_sum_overflows_is_rescaled() {
    let number = |position| 100.0 + wave(position);
    let running = (0..4096).fold(f16::ZERO, |sum, at| sum + f16::from_f32(number(at)));
    assert!(running.is_infinite());
    Case::new(&[1, 64, 64, 1], number, |b, x| b.mean(x, &[1, 2], false)).assert_mended();
}

#[test]
fn a_layer_norm_of_large_numbers_is_rescaled() {
    let norm = |b: &Builder, x| {
        let centered = b.sub(x, b.mean(x, &[1], true)?)?;
        let variance = b.mean(b.square(centered)?, &[1], true)?;
        b.mul(centered, b.rsqrt(b.add(variance, 1e-3)?)?)
    };
    Case::new(&[2, 768], |position| 3000.0 * wave(position), norm).assert_mended();
}

#[test]
fn a_product_whose_terms_cancel_only_at_the_end_is_rescaled() {
    let dense = |b: &Builder, x| {
        let weights = (0..256).map(|position| if position < 129 { 8.0_f32 } else { -8.0 });
        let weights = b.constant(Tensor::new([1, 256], weights.collect())?);
        b.op(
            FullyConnected::default(),
            [x, weights, b.vector(DType::F32, &[5.0])?],
        )
    };
    Case::new(&[1, 256], |_| 200.0, dense).assert_mended();
}

#[test]
fn a_huge_mask_is_shortened_and_a_row_that_it_fills_stays_uniform() {
    let attention = |b: &Builder, x| {
        let hidden = b.cast(b.less(x, 0.0)?, DType::F32)?;
        b.op(Softmax { beta: 1.0 }, [b.add(x, b.mul(hidden, -1e9)?)?])
    };
    Case::new(&[2, 3], |position| position as f32 - 3.5, attention).assert_mended();
}

#[test]
fn an_overflow_that_no_scale_mends_is_named() {
    let mut case = Case::new(&[1, 4], |_| 20.0, |b, x| b.log(b.add(b.exp(x)?, 1.0)?));
    let findings = case.check(true);
    assert!(!findings.is_finite);
    assert_eq!(findings.overflows, [Location::new("layer", None)]);
    assert!(
        case.model
            .notices
            .iter()
            .any(|notice| notice.message.contains("EXP overflows"))
    );
}

#[test]
fn small_numbers_and_harmless_overflows_are_left_alone() {
    let logistic = |b: &Builder, x| b.div(1.0, b.add(b.exp(x)?, 1.0)?);
    let mut case = Case::new(&[1, 4], |position| 40.0 * position as f32, logistic);
    let expected = Findings {
        is_finite: true,
        ..Findings::default()
    };
    assert_eq!(case.check(true), expected);
    assert_eq!(case.model.notices, []);
}

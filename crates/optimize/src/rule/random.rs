//! Compares seeded random graphs before and after every pass.
//!
//! `LITESMITH_RANDOM_GRAPHS=100000 cargo test --release -p litesmith-optimize random` is a long run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use litesmith_engine::fold;
use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Result, Value, ensure, fault};

use super::example::{Example, build, compare};
use crate::legalize::fitting::examples::{needs_target, taking};
use crate::matcher::subsampled;
use crate::{Settings, compile};

struct Generator<'e, 'g> {
    e: &'e Example<'g>,
    state: Cell<u64>,
    values: RefCell<Vec<Value>>,
    constants: RefCell<Vec<Value>>,
}

/// Adds a few operators on top of a value, or fails where they do not fit it.
type Step = fn(&Generator, Value) -> Result<Value>;

const STEPS: &[Step] = &[
    |g, x| g.binary(x, g.operand_for(x)),
    |g, x| g.binary(x, g.operand_for(x)),
    |g, x| g.binary(x, g.operand_for(x)),
    |g, x| g.binary(x, g.earlier()),
    |g, x| g.binary(x, g.earlier()),
    |g, x| g.binary(x, g.e.broadcast_to(g.operand_for(x), &g.e.shape(x), &[x])?),
    |g, x| g.e.div(x, g.e.add(g.e.abs(g.operand_for(x))?, 0.5)?),
    |g, x| {
        g.e.op(
            g.pick(&[Op::from(Relu), Relu6.into(), Tanh.into(), Neg.into()]),
            [x],
        )
    },
    |g, x| g.e.clamp(x, g.pick(&[0.0, -1.0]), g.pick(&[1.0, 6.0, 0.5])),
    |g, x| {
        let gate = g.e.op(Relu6, [g.e.add(x, g.pick(&[3.0, 3.0, 2.0]))?])?;
        g.e.div(
            g.e.mul(g.pick(&[x, x, g.earlier()]), gate)?,
            g.pick(&[6.0, 4.0]),
        )
    },
    |g, x| g.reshape(x),
    |g, x| g.reshape(x),
    |g, x| g.e.expand_dims(x, &[g.below(g.e.rank(x) + 1)]),
    |g, x| g.e.transpose(x, &g.shuffled(g.e.rank(x))),
    |g, x| g.e.transpose(x, &g.shuffled(g.e.rank(x))),
    |g, x| g.reduce(x),
    |g, x| g.slice(x),
    |g, x| {
        let margin = |_| [g.pick(&[0, 0, 1]), g.pick(&[0, 0, 1])];
        g.e.border(x, &(0..g.e.rank(x)).map(margin).collect::<Vec<_>>())
    },
    |g, x| g.e.concatenate(&[x, g.pick(&[x, g.earlier()])], g.axis(x)?),
    |g, x| g.e.matmul(x, g.constant(&[g.channels(x)?, 1 + g.below(4)])),
    |g, x| g.e.matmul(x, g.constant(&[g.channels(x)?, 1 + g.below(4)])),
    |g, x| {
        let (adj_x, adj_y) = (g.below(2) == 0, g.below(2) == 0);
        let op = BatchMatMul {
            adj_x,
            adj_y,
            ..Default::default()
        };
        g.e.tanh(g.e.mul(g.e.op(op, [x, g.pick(&[x, g.earlier()])])?, 0.05)?)
    },
    |g, x| g.convolve(x),
    |g, x| g.convolve(x),
    |g, x| g.convolve(g.e.border(g.image(x)?, &[[0, 0], [g.pick(&[0, 1]), 1], [1, 1], [0, 0]])?),
    |g, x| {
        g.e.average_pool(
            g.image(x)?,
            [g.pick(&[2, 3]), g.pick(&[1, 2])],
            Padding::Same,
        )
    },
    |g, x| {
        g.e.strided_slice(x, &subsampled(&g.e.shape(g.image(x)?), 2))
    },
    |g, x| g.e.layer_norm(x, &[g.axis(x)? as i32]),
    |g, x| g.e.op(Softmax { beta: 1.0 }, [g.e.tanh(x)?]),
];

impl Generator<'_, '_> {
    fn below(&self, bound: usize) -> usize {
        let state = self.state.get().wrapping_mul(6_364_136_223_846_793_005);
        self.state
            .set(state.wrapping_add(1_442_695_040_888_963_407));
        (self.state.get() >> 33) as usize % bound
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn shuffled(&self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_cached_key(|_| self.below(100));
        order
    }

    fn earlier(&self) -> Value {
        self.pick(&self.values.borrow())
    }

    fn axis(&self, x: Value) -> Result<usize> {
        ensure!(self.e.rank(x) > 0, "no axis");
        Ok(self.below(self.e.rank(x)))
    }

    fn channels(&self, x: Value) -> Result<usize> {
        let channels = self.e.shape(x).last().and_then(Dim::size);
        channels.ok_or_else(|| fault!("no channels"))
    }

    fn image(&self, x: Value) -> Result<Value> {
        ensure!(self.e.rank(x) == 4, "no image");
        self.channels(x).map(|_| x)
    }

    /// Random weights, or ones of the same shape that are in use already.
    fn constant(&self, shape: &[usize]) -> Value {
        let mut constants = self.constants.borrow_mut();
        let fits = |&&value: &&Value| self.e.shape(value).fixed().as_deref() == Some(shape);
        let shared = constants
            .iter()
            .find(fits)
            .filter(|_| self.below(2) == 0)
            .copied();
        constants.push(shared.unwrap_or_else(|| self.e.weights(shape)));
        constants[constants.len() - 1]
    }

    /// A constant that broadcasts against `x`, and may raise its rank or widen an axis of size 1.
    fn operand_for(&self, x: Value) -> Value {
        let sizes = [&[Dim::new(1)], &*self.e.shape(x)].concat();
        let rank = self.pick(&[0, 1, 1, 1, self.below(sizes.len() + 1)]);
        let size = |dim: &Dim| match dim.size() {
            Some(1) => self.pick(&[1, 1, 1, 2]),
            size => self.pick(&[size.unwrap_or(1), size.unwrap_or(1), 1]),
        };
        self.constant(
            &sizes[sizes.len() - rank..]
                .iter()
                .map(size)
                .collect::<Vec<_>>(),
        )
    }

    /// Whether two values fit at every dynamic size, and not only at some.
    fn always_fit(&self, x: Value, y: Value) -> bool {
        let (a, b) = (self.e.shape(x), self.e.shape(y));
        a.iter()
            .rev()
            .zip(b.iter().rev())
            .all(|(a, b)| a == b || *a == 1 || *b == 1)
    }

    fn binary(&self, x: Value, y: Value) -> Result<Value> {
        ensure!(self.always_fit(x, y), "no broadcast");
        let (x, y) = self.pick(&[(x, y), (y, x)]);
        match self.below(6) {
            0 | 1 => self.e.add(x, y),
            2 | 3 => self.e.mul(x, y),
            4 => self.e.sub(x, y),
            _ => self.e.maximum(x, y),
        }
    }

    /// Merges two axes, splits one, or goes back to an earlier value's shape.
    fn reshape(&self, x: Value) -> Result<Value> {
        let (mut dims, axis) = (self.e.shape(x).to_vec(), self.axis(x)?);
        let earlier = self.e.shape(self.earlier());
        if earlier.count() == self.e.shape(x).count() {
            dims = earlier.to_vec();
        } else if let Some(half) = dims[axis]
            .exact_div(&Dim::new(2))
            .filter(|_| self.below(2) == 0)
        {
            dims.splice(
                axis..=axis,
                self.pick(&[[half.clone(), Dim::new(2)], [Dim::new(2), half]]),
            );
        } else if axis > 0 {
            dims[axis - 1] = dims.remove(axis) * &dims[axis - 1];
        }
        match self.below(2) {
            0 => self.e.reshape(x, &dims),
            _ => self.e.op(Reshape, [x, self.e.dims_value(&dims, &[x])?]),
        }
    }

    fn reduce(&self, x: Value) -> Result<Value> {
        let axes = BTreeSet::from([self.axis(x)?, self.axis(x)?]);
        let (axes, keep_dims) = (Vec::from_iter(axes), self.below(2) == 0);
        match self.below(3) {
            0 => self.e.sum(x, &axes, keep_dims),
            1 => self.e.mean(x, &axes, keep_dims),
            _ => self.e.reduce_max(x, &axes, keep_dims),
        }
    }

    fn slice(&self, x: Value) -> Result<Value> {
        let axis = self.axis(x)?;
        let size = self.e.shape(x)[axis].size().unwrap_or(1);
        let (start, stride) = (self.below(size), self.pick(&[1, 1, 2, -1]));
        let room = if stride > 0 {
            (size - start).div_ceil(stride as usize)
        } else {
            start + 1
        };
        let mut steps: Vec<_> = self.e.shape(x).iter().map(Steps::all).collect();
        let (start, count) = (start.into(), (1 + self.below(room)).into());
        steps[axis] = Steps {
            start,
            stride,
            count,
        };
        self.e.strided_slice(x, &steps)
    }

    fn convolve(&self, x: Value) -> Result<Value> {
        let window = [self.pick(&[1, 1, 2, 3]), self.pick(&[1, 1, 2])];
        let fits = self.e.shape(self.image(x)?)[1..3]
            .iter()
            .all(|size| Dim::new(3).is_at_most(size));
        let padding = self.pick(&[
            Padding::Same,
            if fits { Padding::Valid } else { Padding::Same },
        ]);
        let result = match self.below(4) {
            0 => self.e.depthwise(x, self.pick(&[1, 2]), padding),
            _ => self.e.conv(x, 1 + self.below(4), window, padding),
        };
        self.e.mul(result?, 0.25)
    }
}

fn graph(e: &Example, seed: u64) -> Result<Value> {
    let g = Generator {
        e,
        state: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).into(),
        values: RefCell::default(),
        constants: RefCell::default(),
    };
    let size = |_| g.pick(&[1, 2, 3, 4, 4, 6, -1, -2]);
    let mut last = e.input(
        &(0..g.pick(&[1, 2, 3, 4, 4, 4]))
            .map(size)
            .collect::<Vec<_>>(),
    );
    g.values.borrow_mut().push(last);
    for _ in 0..4 + g.below(24) {
        let x = g.pick(&[last, last, last, last, g.earlier()]);
        let Ok(value) = g.pick(STEPS)(&g, x) else {
            continue;
        };
        let count = e.shape(value).count().evaluate(&|_| Some(8));
        if e.rank(value) <= 5 && count.is_some_and(|count| (1..5000).contains(&count)) {
            last = if g.below(12) == 0 {
                e.keep(value)
            } else {
                value
            };
            g.values.borrow_mut().push(last);
        }
    }
    Ok(last)
}

#[test]
fn random_graphs_keep_their_numbers() {
    let count =
        std::env::var("LITESMITH_RANDOM_GRAPHS").map_or(1500, |count| count.parse().unwrap());
    let (mut compared, mut fired) = (0, BTreeSet::new());
    for seed in 0..count {
        let before = build(|e| graph(e, seed));
        // Some graphs are valid only at other sizes than the ones that are tried.
        if compare(&before, &before, 0.0).is_err() {
            continue;
        }
        let mut after = before.clone();
        let rewrites = compile(&mut after, &Settings::default(), fold);
        let rewrites = rewrites.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{before}"));
        assert!(
            rewrites.len() < 400,
            "seed {seed}: rules undo each other: {:?}",
            &rewrites[390..400]
        );
        if let Err(problem) = compare(&before, &after, 1e-3) {
            panic!("seed {seed}: {problem}\n{before}\n{after}");
        }
        compared += 1;
        fired.extend(rewrites.iter().map(|rewrite| rewrite.rule));
    }
    assert!(compared * 10 >= count * 8, "only {compared} graphs ran");
    assert!(fired.len() >= 25, "only these rules fired: {fired:?}");
}

#[test]
fn random_graphs_keep_their_numbers_on_targets_that_lack_random_operators() {
    let count =
        std::env::var("LITESMITH_RANDOM_GRAPHS").map_or(300, |count| count.parse().unwrap());
    let mut fired = BTreeSet::new();
    for seed in 0..count {
        let before = build(|e| graph(e, seed));
        if compare(&before, &before, 0.0).is_err() {
            continue;
        }
        let target = taking(|builtin| (builtin.code as u64 + 1) * (seed + 1) % 13 > 3);
        let (mut after, settings) = (
            before.clone(),
            Settings {
                target,
                ..Settings::default()
            },
        );
        let rewrites = compile(&mut after, &settings, fold).unwrap();
        assert!(
            rewrites.len() < 400,
            "seed {seed}: {:?}",
            &rewrites[390..400]
        );
        if let Err(problem) = compare(&before, &after, 1e-3) {
            panic!("seed {seed}: {problem}\n{before}\n{after}");
        }
        fired.extend(
            rewrites
                .iter()
                .map(|rewrite| rewrite.rule)
                .filter(|rule| needs_target(rule)),
        );
    }
    assert!(fired.len() >= 8, "only these rules fired: {fired:?}");
}

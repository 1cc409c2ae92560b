//! Chooses sizes for dynamic dimensions, and says what a call at those sizes costs.

use std::collections::BTreeMap;

use litesmith_engine::work;
use litesmith_ir::{Atom, Dim, Graph, Symbol, Type, Value};
use litesmith_tensor::footprint;
use rustc_hash::FxHashMap;

/// Small and odd first, then the multiples that pooling and patches need, then lengths of audio.
const LENGTHS: [usize; 14] = [5, 7, 8, 12, 16, 32, 64, 96, 224, 256, 1024, 4096, 16_000, 1];

/// A shape for each input of a graph.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shapes {
    pub inputs: Vec<Vec<usize>>,
    sizes: FxHashMap<Symbol, usize>,
}

/// What a call takes, with each region run once.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    pub work: u64,
    /// The bytes of the largest tensor that is computed or given.
    pub largest: usize,
    /// Whether a dynamic size comes to nothing or less, as after too many strides.
    pub vanishes: bool,
}

/// Shapes to try, the likeliest first, for a graph whose inputs must also fit the types `others`.
///
/// Axes get unlike sizes where they can, because equal ones would hide a mix-up between them.
pub(crate) fn candidates(graph: &Graph, others: &[Type], batch: usize) -> Vec<Shapes> {
    let (mut all, sums) = (Vec::new(), sums(graph));
    let mut add = |size: &dyn Fn(Symbol, usize) -> usize| {
        for sums in [&sums[..], &[]] {
            let shapes = Shapes::new(graph, others, size, sums);
            if !all.contains(&shapes) {
                all.push(shapes);
            }
        }
    };
    for length in LENGTHS {
        let gap = (length / 2).min(32);
        let stated = |symbol| graph.default_size(symbol).filter(|&size| size > 1);
        add(&|symbol, axis| match axis {
            0 => batch,
            _ => stated(symbol)
                .filter(|_| batch > 1)
                .unwrap_or(length + gap * (axis - 1)),
        });
        add(&|_, axis| if axis == 0 { batch } else { length });
        add(&|_, _| length);
    }
    all.sort_by_cached_key(|shapes| shapes.cost(graph).vanishes);
    all
}

/// The sizes that meet a sum of others, and so most likely equal it. A decoder's mask is as long as
/// its cache and its new tokens together.
fn sums(graph: &Graph) -> Vec<(Symbol, Dim)> {
    let mut sums = BTreeMap::new();
    let nodes = graph.walk(graph.body());
    let results = nodes.iter().flat_map(|&node| graph.results(node));
    for dim in results.flat_map(|&result| graph.shape(result).iter()) {
        let sizes = match dim.atom() {
            Some(Atom::Broadcast(sizes)) => Vec::from_iter(sizes),
            Some(Atom::Min(first, second)) => vec![first, second],
            _ => continue,
        };
        let is_sum = |size: &&&Dim| size.terms().len() + usize::from(size.offset() != 0) > 1;
        if let Some(&sum) = sizes.iter().find(is_sum) {
            for symbol in sizes.iter().filter_map(|size| size.symbol()) {
                sums.entry(symbol).or_insert_with(|| sum.clone());
            }
        }
    }
    sums.into_iter().collect()
}

impl Shapes {
    fn new(
        graph: &Graph,
        others: &[Type],
        size: &dyn Fn(Symbol, usize) -> usize,
        sums: &[(Symbol, Dim)],
    ) -> Self {
        let mut given = FxHashMap::default();
        for (&input, other) in graph.inputs().iter().zip(others) {
            let pairs = graph.shape(input).iter().zip(other.shape.iter());
            given.extend(pairs.filter_map(|(dim, fixed)| dim.symbol().zip(fixed.size())));
        }
        let mut sizes = given.clone();
        for &input in graph.inputs() {
            for (axis, dim) in graph.shape(input).iter().enumerate() {
                if let Some(symbol) = dim.symbol() {
                    sizes.entry(symbol).or_insert_with(|| size(symbol, axis));
                }
            }
        }
        let inputs = Vec::new();
        let mut shapes = Self { inputs, sizes };
        for (symbol, sum) in sums
            .iter()
            .filter(|(symbol, _)| !given.contains_key(symbol))
        {
            if let Some(size) = shapes.size(sum).filter(|&size| size > 0) {
                shapes
                    .sizes
                    .entry(*symbol)
                    .and_modify(|own| *own = size as usize);
            }
        }
        shapes.inputs = shapes.of_all(graph, graph.inputs());
        shapes
    }

    /// A dimension's size, unless data decides it.
    pub fn size(&self, dim: &Dim) -> Option<i64> {
        dim.evaluate(&|symbol| Some(*self.sizes.get(&symbol)? as i64))
    }

    /// The share of the dynamic dimensions that have another size in `other`. It is 1 if there are
    /// none.
    pub fn contrast(&self, other: &Self, open: &[Symbol]) -> f64 {
        let differs = |symbol: &&Symbol| self.sizes.get(symbol) != other.sizes.get(symbol);
        match open.len() {
            0 => 1.0,
            count => open.iter().filter(differs).count() as f64 / count as f64,
        }
    }

    /// The dynamic dimensions that do not have one size in all of `candidates`.
    pub fn open_symbols(candidates: &[Self]) -> Vec<Symbol> {
        let sizes = candidates.iter().take(1).flat_map(|first| &first.sizes);
        let varies = |(symbol, size): &(&Symbol, &usize)| {
            (candidates.iter()).any(|other| other.sizes.get(symbol) != Some(size))
        };
        sizes.filter(varies).map(|(&symbol, _)| symbol).collect()
    }

    pub fn cost(&self, graph: &Graph) -> Cost {
        let mut cost = Cost::default();
        let mut note = |values: &[Value], shapes: &[Vec<usize>]| {
            for (&value, shape) in values.iter().zip(shapes) {
                let count = shape
                    .iter()
                    .fold(1, |count, &size| size.saturating_mul(count));
                cost.largest = cost
                    .largest
                    .max(footprint(graph.dtype(value), count.max(1)));
                let mut pairs = graph.shape(value).iter().zip(shape);
                cost.vanishes |= pairs.any(|(dim, &size)| size == 0 && dim.size().is_none());
            }
        };
        note(graph.inputs(), &self.inputs);
        let mut total = 0_u64;
        for node in graph.walk(graph.body()) {
            let operands = self.of_all(graph, graph.operands(node));
            let results = self.of_all(graph, graph.results(node));
            note(graph.results(node), &results);
            let [operands, results] =
                [&operands, &results].map(|all| Vec::from_iter(all.iter().map(Vec::as_slice)));
            total = total.saturating_add(work(graph.op(node), &operands, &results));
        }
        cost.work = total;
        cost
    }

    /// A size that data decides counts as 1.
    fn of_all(&self, graph: &Graph, values: &[Value]) -> Vec<Vec<usize>> {
        let size = |dim| self.size(dim).unwrap_or(1).max(0) as usize;
        let shape = |&value: &Value| graph.shape(value).iter().map(size).collect();
        values.iter().map(shape).collect()
    }
}

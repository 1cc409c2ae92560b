//! Dense matrices, whose products run on the engine's tuned kernels.

use std::ops::Range;

use litesmith_engine::{Engine, Options, fold};
use litesmith_ir::{Builder, Entry, Graph, Model, Type};
use litesmith_tensor::{DType, Tensor};

use crate::Result;

/// A row-major matrix.
#[derive(Debug, Clone)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self {
            rows,
            columns,
            values: vec![0.0; rows * columns],
        }
    }

    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f32) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            values.extend((0..columns).map(|column| element(row, column)));
        }
        Self {
            rows,
            columns,
            values,
        }
    }

    pub fn at(&self, row: usize, column: usize) -> f32 {
        self.values[row * self.columns + column]
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    /// Takes each column's mean from it, and returns the means.
    pub fn center(&mut self) -> Vec<f32> {
        let (mut means, share) = (vec![0.0; self.columns], 1.0 / self.rows as f32);
        (0..self.rows).for_each(|row| add_multiple(&mut means, share, self.row(row)));
        (0..self.rows).for_each(|row| add_multiple(self.row_mut(row), -1.0, &means));
        means
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        Ok(Tensor::new([self.rows, self.columns], self.values)?)
    }

    /// Sets each row in turn to `finish` of itself less the rows before it, each times its
    /// `coefficient`, which is given the matrix so far, the later row and the earlier one.
    ///
    /// Factoring, solving and compensated rounding all have this form. Halving the rows turns
    /// nearly all of its work into large products.
    pub fn sweep(
        &mut self,
        rows: Range<usize>,
        products: &mut Products,
        coefficient: &impl Fn(&Self, usize, usize) -> f32,
        finish: &mut impl FnMut(usize, &mut [f32]),
    ) -> Result<()> {
        const FEW_ROWS: usize = 32;
        let width = self.columns;
        if rows.len() <= FEW_ROWS {
            for row in rows.clone() {
                for earlier in rows.start..row {
                    let factor = -coefficient(self, row, earlier);
                    let (done, rest) = self.values.split_at_mut(row * width);
                    add_multiple(&mut rest[..width], factor, &done[earlier * width..]);
                }
                finish(row, self.row_mut(row));
            }
            return Ok(());
        }
        let middle = rows.start.midpoint(rows.end);
        let (first, second) = (rows.start..middle, middle..rows.end);
        self.sweep(first.clone(), products, coefficient, finish)?;
        let factors = Self::from_fn(second.len(), first.len(), |i, j| {
            coefficient(self, middle + i, first.start + j)
        });
        let done = Tensor::new(
            [first.len(), width],
            self.values[first.start * width..middle * width].to_vec(),
        )?;
        let sums = products.multiply(&factors.into_tensor()?, &done)?;
        add_multiple(
            &mut self.values[middle * width..],
            -1.0,
            &sums.values::<f32>()?,
        );
        self.sweep(second, products, coefficient, finish)
    }
}

/// Adds `factor` times each of `terms` to its sum, for as long as both last.
pub(super) fn add_multiple(sums: &mut [f32], factor: f32, terms: &[f32]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += factor * term);
}

/// Multiplies matrices of any sizes.
pub(super) struct Products(Engine);

impl Products {
    pub fn new(threads: usize) -> Result<Self> {
        let mut graph = Graph::default();
        let b = Builder::new(&mut graph, fold);
        let matrix = || b.input(Type::new(DType::F32, [b.fresh_dim(), b.fresh_dim()]));
        let product = b.matmul(matrix(), matrix())?;
        b.finish(&[product]);
        let options = Options {
            threads,
            ..Options::default()
        };
        Ok(Self(Engine::with_options(&model_of([graph]), &options)?))
    }

    pub fn multiply(&mut self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        Ok(self
            .0
            .run(0, &[left.clone(), right.clone()])?
            .swap_remove(0))
    }
}

/// A model with an unnamed entry for each graph.
pub(super) fn model_of(graphs: impl IntoIterator<Item = Graph>) -> Model {
    let entry = |graph| Entry {
        name: String::new(),
        aliases: Vec::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
        graph,
    };
    Model {
        entries: graphs.into_iter().map(entry).collect(),
        ..Model::default()
    }
}

//! Einstein summation, as transposes and matrix products.

use litesmith_ir::ops::{BatchMatMul, Steps};
use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};

/// Names an axis: a letter, or a place in the ellipsis, counted from its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A value with a label for each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

/// The sum of products that an equation such as `"bij,bjk->bik"` describes, as NumPy reads it.
pub fn einsum(b: &Builder, equation: &str, operands: &[Value]) -> Result<Value> {
    let equation: String = equation.split_whitespace().collect();
    let (inputs, output) = match equation.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (equation.as_str(), None),
    };
    ensure!(
        inputs.split(',').count() == operands.len(),
        "the equation {equation:?} does not have {} operands",
        operands.len()
    );
    let terms = inputs.split(',').zip(operands).map(|(text, &value)| {
        let letters = text.replace("...", "").chars().count();
        let labels = parse(text, b.rank(value).saturating_sub(letters))?;
        ensure!(
            labels.len() == b.rank(value),
            "{text:?} does not fit {}",
            b.ty(value)
        );
        Ok(Term { value, labels })
    });
    let mut terms = terms.collect::<Result<Vec<_>>>()?;
    let output = output_labels(&terms, output)?;

    let mut result = terms.remove(0).diagonals(b)?;
    while !terms.is_empty() {
        let next = terms.remove(0).diagonals(b)?;
        let later = terms.iter().flat_map(|term| &term.labels);
        let needed: Vec<_> = output.iter().chain(later).copied().collect();
        result = contract(b, result, next, &needed)?;
    }
    result.summed(b, &output)?.arranged(b, &output)
}

/// Multiplies by a matrix along the last axis, at any rank.
pub fn project(b: &Builder, x: Value, kernel: Value) -> Result<Value> {
    match b.rank(x) {
        1 => b.squeeze(b.matmul(b.expand_dims(x, &[0])?, kernel)?, &[0]),
        _ => b.matmul(x, kernel),
    }
}

/// The labels in `text`, whose ellipsis, if it has one, stands for `hidden` axes.
fn parse(text: &str, hidden: usize) -> Result<Vec<Label>> {
    let (before, after, hidden) = match text.split_once("...") {
        Some((before, after)) => (before, after, hidden),
        None => (text, "", 0),
    };
    let valid = before
        .chars()
        .chain(after.chars())
        .all(char::is_alphanumeric);
    ensure!(valid, "{text:?} is not a list of einsum labels");
    let ellipsis = (0..hidden)
        .rev()
        .map(|place| Label::Ellipsis(std::cmp::Reverse(place)));
    let labels = before.chars().map(Label::Letter).chain(ellipsis);
    Ok(labels.chain(after.chars().map(Label::Letter)).collect())
}

fn output_labels(terms: &[Term], text: Option<&str>) -> Result<Vec<Label>> {
    let mut all: Vec<_> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort();
    let groups = all.chunk_by(Label::eq);
    let hidden = |group: &&[Label]| matches!(group[0], Label::Ellipsis(_));
    let Some(text) = text else {
        let free = groups.filter(|group| group.len() == 1 || hidden(group));
        return Ok(free.map(|group| group[0]).collect());
    };
    let labels = parse(text, groups.filter(hidden).count())?;
    for (index, label) in labels.iter().enumerate() {
        let valid = all.contains(label) && !labels[..index].contains(label);
        ensure!(
            valid,
            "the output {text:?} repeats a label or has a new one"
        );
    }
    Ok(labels)
}

impl Term {
    fn has(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        let axis = |label| self.labels.iter().position(|own| own == label);
        labels.iter().filter_map(axis).collect()
    }

    fn dims(&self, b: &Builder, labels: &[Label]) -> Vec<Dim> {
        let shape = b.shape(self.value);
        self.axes(labels)
            .into_iter()
            .map(|axis| shape[axis].clone())
            .collect()
    }

    fn arranged(&self, b: &Builder, labels: &[Label]) -> Result<Value> {
        b.transpose(self.value, &self.axes(labels))
    }

    /// Sums along the axes whose labels are not among `needed`.
    fn summed(mut self, b: &Builder, needed: &[Label]) -> Result<Self> {
        let axes = (0..self.labels.len()).filter(|&axis| !needed.contains(&self.labels[axis]));
        let axes: Vec<_> = axes.collect();
        if !axes.is_empty() {
            self.value = b.sum(self.value, &axes, false)?;
            self.labels.retain(|label| needed.contains(label));
        }
        Ok(self)
    }

    /// Takes the diagonal along each pair of axes that share a label.
    fn diagonals(mut self, b: &Builder) -> Result<Self> {
        while let Some((first, second)) = self.repeated() {
            let mut order: Vec<_> = (0..self.labels.len()).collect();
            order.retain(|&axis| axis != first && axis != second);
            order.extend([first, second]);
            let moved = b.transpose(self.value, &order)?;
            let mut dims = b.shape(moved).to_vec();
            let (side, last) = (dims.remove(dims.len() - 1), dims.len() - 1);
            ensure!(
                !side.differs_from(&dims[last]),
                "a repeated label has two sizes"
            );
            dims[last] = &side * &side;
            let flat = b.reshape(moved, &dims)?;
            self.value = match side.fixed() {
                Some(size) => {
                    let mut steps: Vec<_> = dims.iter().map(Steps::all).collect();
                    (steps[last].stride, steps[last].count) = (size + 1, side);
                    b.strided_slice(flat, &steps)?
                }
                None => {
                    let stride = b.dim_value(&(&side + 1), &[moved])?;
                    b.gather(flat, b.mul(b.iota(&side, &[moved])?, stride)?, last)?
                }
            };
            self.labels = order[..=last]
                .iter()
                .map(|&axis| self.labels[axis])
                .collect();
        }
        Ok(self)
    }

    fn repeated(&self) -> Option<(usize, usize)> {
        let first = |axis: usize| self.axes(&self.labels[axis..=axis])[0];
        let mut pairs = (0..self.labels.len()).map(|axis| (first(axis), axis));
        pairs.find(|(first, axis)| first != axis)
    }

    /// The value with an axis for each of `labels`, of size 1 where it has none.
    fn aligned(&self, b: &Builder, labels: &[Label]) -> Result<Value> {
        let missing = (0..labels.len()).filter(|&axis| !self.has(&labels[axis]));
        b.expand_dims(self.arranged(b, labels)?, &missing.collect::<Vec<_>>())
    }

    /// The value as matrices: an axis for each of `batch`, then one for each group.
    fn matrices(&self, b: &Builder, batch: &[Label], groups: [&[Label]; 2]) -> Result<Value> {
        let mut dims = self.dims(b, batch);
        dims.extend(groups.map(|group| self.dims(b, group).iter().product::<Dim>()));
        b.reshape(
            self.arranged(b, &[batch, groups[0], groups[1]].concat())?,
            &dims,
        )
    }
}

/// The product of two terms, summed along the axes that are not `needed`.
fn contract(b: &Builder, left: Term, right: Term, needed: &[Label]) -> Result<Term> {
    let left = left.summed(b, &[needed, &right.labels].concat())?;
    let right = right.summed(b, &[needed, &left.labels].concat())?;
    // Weights go on the right, and otherwise the term whose own axes come later in the result.
    let own = |term: &Term, other: &Term| needed.iter().position(|l| term.has(l) && !other.has(l));
    let rank =
        |term: &Term, other: &Term| (b.graph().constant(term.value).is_some(), own(term, other));
    let (left, right) = match rank(&left, &right) > rank(&right, &left) {
        true => (right, left),
        false => (left, right),
    };

    let pick = |from: &Term, keep: &dyn Fn(&Label) -> bool| -> Vec<Label> {
        from.labels
            .iter()
            .copied()
            .filter(|label| keep(label))
            .collect()
    };
    let mut batch = pick(&left, &|label| right.has(label) && needed.contains(label));
    let mut rows = pick(&left, &|label| !right.has(label));
    let depth = pick(&left, &|label| !needed.contains(label));
    let columns = pick(&right, &|label| !left.has(label));
    let labels = [&*batch, &rows, &columns].concat();

    let (left_depth, right_depth) = (left.dims(b, &depth), right.dims(b, &depth));
    let stretches = left_depth
        .iter()
        .zip(&right_depth)
        .any(|(l, r)| (*l == 1) != (*r == 1));
    if depth.is_empty() || stretches || (rows.is_empty() && columns.is_empty()) {
        let all = [&*labels, &depth].concat();
        let value = b.mul(left.aligned(b, &all)?, right.aligned(b, &all)?)?;
        return Term { value, labels: all }.summed(b, &labels);
    }

    let shared = std::mem::take(&mut batch);
    // Against one matrix, all but the last of the rows' axes can stay as they are.
    batch.extend(match shared.is_empty() {
        true => rows.drain(..rows.len().saturating_sub(1)).collect(),
        false => shared.clone(),
    });
    // The right operand keeps its last axis last, since that transpose moves whole runs.
    let adj_y = right
        .labels
        .last()
        .is_some_and(|label| depth.contains(label));
    let groups = if adj_y {
        [&*columns, &depth]
    } else {
        [&*depth, &columns]
    };
    let operands = [
        left.matrices(b, &batch, [&rows, &depth])?,
        right.matrices(b, &shared, groups)?,
    ];
    let product = b.op(
        BatchMatMul {
            adj_y,
            ..Default::default()
        },
        operands,
    )?;
    let shape = b.shape(product);
    let leading = shape
        .get(..batch.len())
        .ok_or_else(|| fault!("einsum lost an axis"))?;
    let dims = [leading, &left.dims(b, &rows), &right.dims(b, &columns)].concat();
    let value = b.reshape(product, &dims)?;
    Ok(Term { value, labels })
}

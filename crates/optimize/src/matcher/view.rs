//! Reshapes and transposes, seen alike: the same elements, arranged another way.

use std::ops::Range;

use litesmith_ir::ops::{Layout, Reshape};
use litesmith_ir::{Builder, Dim, Node, Op, Result, Shape, Value};

use super::Matcher;

/// A reshape or a transpose of `source`.
#[derive(Clone)]
pub(crate) struct View {
    pub source: Value,
    pub from: Shape,
    pub to: Shape,
    /// A transpose's order of axes; none for a reshape.
    pub order: Option<Vec<usize>>,
    /// A reshape's operand that spells `to`.
    sizes: Option<Value>,
}

/// Axes of a view's source, and those of its result that hold the same elements.
pub(crate) type Group = (Range<usize>, Range<usize>);

impl Matcher<'_> {
    /// An operator as a [`View`].
    pub fn view(self, node: Node) -> Option<View> {
        let Op::Layout(op) = self.op(node) else {
            return None;
        };
        let source = self.operands(node)[0];
        let order = match op {
            Layout::Reshape(_) | Layout::ExpandDims(_) | Layout::Squeeze(_) => None,
            Layout::Transpose(_) => Some(self.axes(self.operands(node)[1], self.rank(source))?),
            _ => return None,
        };
        Some(View {
            source,
            from: self.shape(source).clone(),
            to: self.shape(self.output(node)).clone(),
            order,
            sizes: self.bare::<Reshape, 2>(node).map(|[_, sizes]| sizes),
        })
    }

    /// An operator as a [`View`] that keeps the order of the elements.
    pub fn reshape(self, node: Node) -> Option<View> {
        self.view(node).filter(|view| view.order.is_none())
    }
}

impl View {
    /// The smallest groups that are proved. An axis of size 1 that comes or goes pairs with none.
    pub fn groups(&self) -> Vec<Group> {
        if let Some(order) = &self.order {
            return (0..)
                .zip(order)
                .map(|(to, &from)| (from..from + 1, to..to + 1))
                .collect();
        }
        let (from, to) = (&self.from, &self.to);
        let (mut groups, mut i, mut j) = (Vec::new(), 0, 0);
        while i < from.len() || j < to.len() {
            let count = |dims: &[Dim]| dims.iter().product::<Dim>();
            let ends = (i + 1..=from.len()).flat_map(|a| (j + 1..=to.len()).map(move |b| (a, b)));
            let mut proved = ends
                .filter(|&(a, b)| count(&from[i..a]) == count(&to[j..b]) && count(&to[j..b]) != 0);
            let (a, b) = match (from.get(i), to.get(j)) {
                (Some(left), Some(right)) if left == right && *left != 0 => (i + 1, j + 1),
                (Some(left), _) if *left == 1 => (i + 1, j),
                (_, Some(right)) if *right == 1 => (i, j + 1),
                _ => proved.next().unwrap_or((from.len(), to.len())),
            };
            groups.push((i..a, j..b));
            (i, j) = (a, b);
        }
        groups
    }

    /// The axis of the source that an axis of the result is, whole and alone.
    pub fn source_axis(&self, axis: usize) -> Option<usize> {
        let mut groups = self.groups().into_iter();
        let (from, _) = groups.find(|(from, to)| from.len() == 1 && *to == (axis..axis + 1))?;
        (self.from[from.start] == self.to[axis]).then_some(from.start)
    }

    /// Whether the view only reorders axes, and adds or removes some of size 1.
    pub fn keeps_axes(&self) -> bool {
        (0..self.to.len()).all(|axis| self.to[axis] == 1 || self.source_axis(axis).is_some())
    }

    /// For an operand that broadcasts against the result, the shape in which its elements, once
    /// in the source's order, broadcast alike against the source.
    pub fn source_shape_of(&self, operand: &[Dim]) -> Option<Vec<Dim>> {
        let mut aligned = vec![Dim::new(1); self.to.len().checked_sub(operand.len())?];
        aligned.extend_from_slice(operand);
        let mut shape = vec![Dim::new(1); self.from.len()];
        for (from, to) in self.groups() {
            if aligned[to.clone()] == self.to[to.clone()] {
                shape[from.clone()].clone_from_slice(&self.from[from]);
            } else {
                require!(aligned[to].iter().all(|dim| *dim == 1));
            }
        }
        Some(shape)
    }

    /// Rearranges such an operand into `shape`.
    pub fn undo(&self, b: &Builder, operand: Value, shape: &[Dim]) -> Result<Value> {
        let Some(order) = &self.order else {
            return b.reshape(operand, shape);
        };
        let missing: Vec<_> = (0..order.len() - b.rank(operand)).collect();
        let mut inverse: Vec<_> = (0..order.len()).collect();
        inverse.sort_by_key(|&axis| order[axis]);
        b.transpose(b.expand_dims(operand, &missing)?, &inverse)
    }

    /// Applies the view to another value, for which the result has shape `to`.
    pub fn redo(&self, b: &Builder, value: Value, to: &[Dim]) -> Result<Value> {
        match (&self.order, self.sizes) {
            (Some(order), _) => b.transpose(value, order),
            // Sizes that only data decides could not be read from anywhere else.
            (None, Some(sizes)) if *self.to == *to => b.op(Reshape, [value, sizes]),
            (None, _) => b.reshape(value, to),
        }
    }
}

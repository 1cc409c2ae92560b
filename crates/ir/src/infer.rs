//! What a type rule sees of an operator's operands, and the steps that the rules share.

use std::cell::Cell;

use litesmith_tensor::{Constant, DType, limits};

use crate::ops::{Arity, Role, Spec};
use crate::{Atom, Dim, Op, Result, Shape, Symbol, Type, ensure, fault};

/// What is known of an operand.
#[derive(Debug, Clone, Copy)]
pub struct Known<'a> {
    /// Its type.
    pub ty: &'a Type,
    /// Its elements, if they are constant.
    pub constant: Option<&'a Constant>,
    /// Those of its elements that follow from sizes.
    pub contents: Option<&'a [Option<Dim>]>,
}

impl Known<'_> {
    fn is_integral(&self) -> bool {
        let dtype = self.ty.dtype;
        (dtype.is_integer() || dtype == DType::Bool) && !self.ty.is_quantized()
    }

    pub(crate) fn ints(&self) -> Option<Vec<i64>> {
        let constant = self.constant.filter(|_| self.is_integral())?;
        // A few bytes of a file can stand for billions of one number.
        if constant.len() > limits::TABLE && constant.uniform().is_some() {
            return None;
        }
        constant.tensor().to_i64s().ok()
    }

    /// Each element, where it is known; `None` if not even their number is.
    pub fn elements(&self) -> Option<Vec<Option<Dim>>> {
        let count = self.ty.shape.count().size();
        let count = count.filter(|&count| count <= limits::RESULTS && self.is_integral())?;
        Some(match (self.ints(), self.contents) {
            (Some(ints), _) => ints.into_iter().map(|int| Some(int.into())).collect(),
            (None, Some(contents)) => contents.to_vec(),
            (None, None) => vec![None; count],
        })
    }
}

impl Op {
    /// The result types, or `None` for an operator whose results must be declared.
    ///
    /// Sizes that data decides become symbols numbered from `next_symbol`. Where every operand
    /// is constant, only operators such as `Where` have any.
    pub fn infer(
        &self,
        operands: &[Option<Known<'_>>],
        next_symbol: &mut u32,
    ) -> Result<Option<Vec<Type>>> {
        let x = Inference {
            spec: self.spec(),
            operands,
            next_symbol: Cell::from_mut(next_symbol),
        };
        let inferred = match (self, x.spec.infer) {
            (Self::Opaque(_), _) => Ok(None),
            (_, None) => x.check_count().map(|()| None),
            (_, Some(rule)) => x.apply(self, rule).map(Some),
        };
        inferred.map_err(|reason| {
            let types = operands.iter().flatten().take(6);
            let types: Vec<_> = types.map(|known| known.ty.to_string()).collect();
            fault!("{self} of {}: {reason}", types.join(", "))
        })
    }
}

/// A type rule.
pub(crate) type Rule = fn(&Op, &Inference<'_>) -> Result<Vec<Type>>;

/// An operator's operands, for its type rule. Required operands are there, and have a rank.
pub(crate) struct Inference<'a> {
    spec: &'static Spec,
    operands: &'a [Option<Known<'a>>],
    next_symbol: &'a Cell<u32>,
}

impl<'a> Inference<'a> {
    fn check_count(&self) -> Result<()> {
        let declared = self.spec.operands;
        let variadic = declared.last().is_some_and(|o| o.arity == Arity::Variadic);
        ensure!(
            variadic || self.count() <= declared.len(),
            "it takes at most {} operands",
            declared.len()
        );
        for (position, operand) in declared.iter().enumerate() {
            let missing = operand.arity == Arity::Required && self.optional(position).is_none();
            ensure!(!missing, "operand `{}` is missing", operand.name);
        }
        Ok(())
    }

    fn apply(&self, op: &Op, rule: Rule) -> Result<Vec<Type>> {
        self.check_count()?;
        for position in 0..self.count() {
            let name = self.name(position);
            let declared = self.spec.operand(position);
            let Some(ty) = self.optional(position) else {
                let optional = declared.is_some_and(|o| o.arity == Arity::Optional);
                ensure!(optional, "one of `{name}` is missing");
                continue;
            };
            ensure!(ty.ranked, "the rank of `{name}` is unknown");
            let index = declared.is_some_and(|operand| operand.role == Role::Index);
            ensure!(!index || ty.dtype.is_integer(), "`{name}` must be integers");
        }
        let mut types = rule(op, self)?;
        for ty in &mut types {
            if ty.shape.iter().any(Dim::is_unwieldy) {
                let tame = |dim: &Dim| self.or_fresh((!dim.is_unwieldy()).then(|| dim.clone()));
                ty.shape = ty.shape.iter().map(tame).collect();
            }
            let sizes = ty.shape.iter().map(|dim| dim.fixed().unwrap_or(1));
            let sizes: Result<Vec<usize>, _> = sizes.map(usize::try_from).collect();
            let sizes = sizes.map_err(|_| fault!("the result would have shape {}", ty.shape))?;
            litesmith_tensor::element_count(&sizes)?;
        }
        Ok(types)
    }

    fn name(&self, position: usize) -> &'static str {
        self.spec.operand(position).map_or("", |o| o.name)
    }

    pub fn count(&self) -> usize {
        self.operands.len()
    }

    pub fn optional(&self, position: usize) -> Option<&'a Type> {
        Some((*self.operands.get(position)?)?.ty)
    }

    fn known(&self, position: usize) -> Known<'a> {
        self.operands[position].expect("required operands are checked before the rule runs")
    }

    pub fn ty(&self, position: usize) -> &'a Type {
        self.known(position).ty
    }

    pub fn dims(&self, position: usize) -> &'a [Dim] {
        &self.ty(position).shape
    }

    /// The dimensions of an operand that must have `N` axes.
    pub fn ranked<const N: usize>(&self, position: usize) -> Result<&'a [Dim; N]> {
        let dims = self.dims(position).try_into();
        dims.map_err(|_| fault!("`{}` must have {N} axes", self.name(position)))
    }

    /// The dimensions of an operand that must have `rank` axes or more.
    pub fn at_least(&self, position: usize, rank: usize) -> Result<&'a [Dim]> {
        let (dims, name) = (self.dims(position), self.name(position));
        ensure!(dims.len() >= rank, "`{name}` needs {rank} or more axes");
        Ok(dims)
    }

    pub fn constant(&self, position: usize) -> Option<&'a Constant> {
        self.known(position).constant
    }

    pub fn ints(&self, position: usize) -> Option<Vec<i64>> {
        self.known(position).ints()
    }

    /// What is known of each element of an integer operand, whose length must be fixed.
    pub fn elements(&self, position: usize) -> Result<Vec<Option<Dim>>> {
        let elements = self.known(position).elements();
        elements.ok_or_else(|| fault!("the length of `{}` is unknown", self.name(position)))
    }

    /// As [`Self::elements`], for an operand that must have `count` of them.
    pub fn exactly(&self, position: usize, count: usize) -> Result<Vec<Option<Dim>>> {
        let (elements, name) = (self.elements(position)?, self.name(position));
        ensure!(elements.len() == count, "`{name}` needs {count} elements");
        Ok(elements)
    }

    /// The one element of an integer operand, where it is known.
    pub fn scalar(&self, position: usize) -> Result<Option<Dim>> {
        Ok(self.exactly(position, 1)?.remove(0))
    }

    /// The axis, among `rank`, that an operand names, where it is constant.
    pub fn axis(&self, position: usize, rank: usize) -> Result<Option<usize>> {
        let axis = self.scalar(position)?.and_then(|axis| axis.fixed());
        axis.map(|axis| resolve_axis(axis, rank)).transpose()
    }

    /// The shape that an operand's elements spell out.
    pub fn shape_in(&self, position: usize) -> Result<Vec<Dim>> {
        let elements = self.elements(position)?.into_iter();
        Ok(elements.map(|size| self.or_fresh(size)).collect())
    }

    pub fn fresh(&self) -> Dim {
        let number = self.next_symbol.replace(self.next_symbol.get() + 1);
        Atom::Symbol(Symbol(number)).into()
    }

    pub fn fresh_dims(&self, rank: usize) -> Vec<Dim> {
        (0..rank).map(|_| self.fresh()).collect()
    }

    pub fn or_fresh(&self, dim: Option<Dim>) -> Dim {
        dim.unwrap_or_else(|| self.fresh())
    }

    /// Checks that two operands have the same element type.
    pub fn same_dtype(&self, first: usize, second: usize) -> Result<()> {
        let same = self.ty(first).dtype == self.ty(second).dtype;
        ensure!(same, "the element types differ");
        Ok(())
    }

    /// One result with the elements of an operand, in another shape.
    pub fn like(&self, position: usize, shape: impl Into<Shape>) -> Result<Vec<Type>> {
        Ok(vec![self.ty(position).with_shape(shape)])
    }
}

/// The rule of an operator whose result has the type of its first operand.
pub(crate) fn unchanged<T>(_: &T, x: &Inference<'_>) -> Result<Vec<Type>> {
    Ok(vec![x.ty(0).clone()])
}

/// The better known of two sizes that a valid operator has equal.
pub(crate) fn unify(a: &Dim, b: &Dim) -> Result<Dim> {
    ensure!(!a.differs_from(b), "sizes {a} and {b} must be equal");
    Ok(if b.fixed().is_some() { b } else { a }.clone())
}

/// The better known of two shapes that a valid operator has equal.
pub(crate) fn unify_all(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    ensure!(a.len() == b.len(), "the ranks differ");
    a.iter().zip(b).map(|(a, b)| unify(a, b)).collect()
}

/// The position of an axis that may count from the end.
pub fn resolve_axis(axis: impl Into<i64>, rank: usize) -> Result<usize> {
    let (axis, count) = (axis.into(), rank as i64);
    ensure!(
        (-count..count).contains(&axis),
        "axis {axis} is out of range for rank {rank}"
    );
    Ok(axis.rem_euclid(count) as usize)
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = long.to_vec();
    for (dim, other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        let both = dim.broadcast(other);
        *dim = both.ok_or_else(|| fault!("sizes {dim} and {other} do not broadcast"))?;
    }
    Ok(dims)
}

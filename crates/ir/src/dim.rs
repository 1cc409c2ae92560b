//! Integers that may depend on dynamic sizes, in a canonical form.

use std::fmt;
use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// The largest size of an axis in a `.tflite` file, and so the largest value of a symbol.
const LARGEST_SIZE: i64 = i32::MAX as i64;

/// The most terms that a product is multiplied out to. Each sum among its factors doubles them.
const MOST_TERMS: usize = 64;

/// A size that is known only at run time. It may be 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(pub(crate) u32);

/// A factor that sums and products cannot take apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A size known only at run time.
    Symbol(Symbol),
    /// A quotient, rounded down.
    Floor(Dim, Dim),
    /// The smaller of two.
    Min(Dim, Dim),
    /// The larger of two.
    Max(Dim, Dim),
    /// What these sizes broadcast to: the one that is not 1, if any.
    Broadcast(Vec<Dim>),
}

/// A sorted product of atoms, and its coefficient.
type Term = (Vec<Atom>, i64);

/// An integer, or a polynomial over [`Atom`]s.
///
/// Equal `Dim`s are equal at run time. Unequal ones may or may not be: see [`Dim::differs_from`].
/// `Ord` is an arbitrary order for sorting: see [`Dim::is_at_most`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dim {
    offset: i64,
    /// Sorted, and never empty. No product is empty, and no coefficient is 0.
    terms: Option<Arc<[Term]>>,
}

impl Dim {
    /// The integer `value`.
    pub const fn new(value: i64) -> Self {
        Self {
            offset: value,
            terms: None,
        }
    }

    fn from_terms(mut offset: i64, mut terms: Vec<Term>) -> Self {
        terms.sort();
        terms.dedup_by(|next, kept| {
            let alike = next.0 == kept.0;
            if alike {
                kept.1 = kept.1.saturating_add(next.1);
            }
            alike
        });
        if terms.first().is_some_and(|term| term.0.is_empty()) {
            offset = offset.saturating_add(terms.remove(0).1);
        }
        terms.retain(|term| term.1 != 0);
        let terms = (!terms.is_empty()).then(|| terms.into());
        Self { offset, terms }
    }

    /// The constant term.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The other terms: each a product of atoms, and its coefficient.
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    fn all_terms(&self) -> Vec<Term> {
        let constant = (self.offset != 0).then_some((Vec::new(), self.offset));
        self.terms().iter().cloned().chain(constant).collect()
    }

    /// The value, if it is the same at every call.
    pub fn fixed(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.offset)
    }

    /// The value, if it is fixed and not negative.
    pub fn size(&self) -> Option<usize> {
        self.fixed()?.try_into().ok()
    }

    /// The atom, if this is one and nothing more.
    pub fn atom(&self) -> Option<&Atom> {
        match self.terms() {
            [(product, 1)] if self.offset == 0 && product.len() == 1 => product.first(),
            _ => None,
        }
    }

    /// The symbol, if this is one and nothing more.
    pub fn symbol(&self) -> Option<Symbol> {
        match self.atom()? {
            Atom::Symbol(symbol) => Some(*symbol),
            _ => None,
        }
    }

    /// Whether the two are proved never to be equal.
    pub fn differs_from(&self, other: &Self) -> bool {
        let (low, high) = (self - other).bounds();
        low > 0 || high < 0
    }

    /// Whether this is proved never to exceed `other`.
    pub fn is_at_most(&self, other: &Self) -> bool {
        let through_min = matches!(self.atom(), Some(Atom::Min(a, b)) if a == other || b == other);
        let through_max = matches!(other.atom(), Some(Atom::Max(a, b)) if a == self || b == self);
        through_min || through_max || (other - self).bounds().0 >= 0
    }

    /// A value that this is never below, and one that it is never above.
    pub fn bounds(&self) -> (i64, i64) {
        let times = |(a, b): (i64, i64), (c, d): (i64, i64)| {
            let mut corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
            corners.sort_unstable();
            (corners[0], corners[3])
        };
        let terms = self.terms().iter();
        let terms = terms.map(|(atoms, k)| atoms.iter().map(Atom::bounds).fold((*k, *k), times));
        terms.fold((self.offset, self.offset), |sum, term| {
            // A bound that has saturated stands for infinity, and stays there.
            let plus = |a: i64, b: i64, end: i64| match a == end || b == end {
                true => end,
                false => a.saturating_add(b),
            };
            (plus(sum.0, term.0, i64::MIN), plus(sum.1, term.1, i64::MAX))
        })
    }

    /// The smaller of the two.
    pub fn minimum(&self, other: &Self) -> Self {
        match (self.is_at_most(other), other.is_at_most(self)) {
            (true, _) => self.clone(),
            (_, true) => other.clone(),
            _ => Atom::Min(self.min(other).clone(), self.max(other).clone()).into(),
        }
    }

    /// The larger of the two.
    pub fn maximum(&self, other: &Self) -> Self {
        match (self.is_at_most(other), other.is_at_most(self)) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Atom::Max(self.min(other).clone(), self.max(other).clone()).into(),
        }
    }

    /// The size that two sizes broadcast to, unless they cannot.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        match (self.fixed(), other.fixed()) {
            _ if self == other => Some(self.clone()),
            (Some(1), _) => Some(other.clone()),
            (_, Some(1)) | (Some(_), None) => Some(self.clone()),
            (None, Some(_)) => Some(other.clone()),
            (Some(_), Some(_)) => None,
            (None, None) if other.is_capped(self) => Some(self.clone()),
            (None, None) if self.is_capped(other) => Some(other.clone()),
            (None, None) => {
                let parts = |dim: &Self| match dim.atom() {
                    Some(Atom::Broadcast(parts)) => parts.clone(),
                    _ => vec![dim.clone()],
                };
                let mut parts = [parts(self), parts(other)].concat();
                parts.sort();
                parts.dedup();
                Some(Atom::Broadcast(parts).into())
            }
        }
    }

    /// Whether this is the smaller of `size` and a number above 1, as a table of positions that
    /// is cut to a length. It is then 1 only if `size` is.
    fn is_capped(&self, size: &Self) -> bool {
        let is_cap = |cap: &Self| cap.bounds().0 > 1;
        matches!(self.atom(), Some(Atom::Min(a, b)) if (a == size && is_cap(b)) || (b == size && is_cap(a)))
    }

    /// The quotient, if `divisor` divides this with nothing left, whatever the symbols are.
    pub fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let (atoms, coefficient) = divisor.all_terms().into_iter().next()?;
        let divide = |(mut product, k): Term| {
            for atom in &atoms {
                product.remove(product.binary_search(atom).ok()?);
            }
            (k.checked_rem(coefficient)? == 0).then_some((product, k / coefficient))
        };
        let parts: Vec<Term> = self.all_terms().into_iter().filter_map(divide).collect();
        let singles = parts.iter().map(|part| vec![part.clone()]);
        let candidates = [parts.clone()].into_iter().chain(singles);
        candidates
            .map(|terms| Self::from_terms(0, terms))
            .find(|quotient| quotient * divisor == *self)
    }

    /// The quotient, rounded down. A division by 0 stays a division, with no value.
    pub fn floor_div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match divisor.fixed() {
            Some(by @ 1..) => self.floor_div_fixed(by),
            Some(by) if by < 0 && by != i64::MIN => (-self).floor_div_fixed(-by),
            _ => self
                .exact_div(&divisor)
                .unwrap_or_else(|| Atom::Floor(self.clone(), divisor).into()),
        }
    }

    fn floor_div_fixed(&self, by: i64) -> Self {
        let map = |f: &dyn Fn(i64) -> i64, dim: &Self| {
            let terms = dim.terms().iter().map(|(atoms, k)| (atoms.clone(), f(*k)));
            Self::from_terms(f(dim.offset), terms.collect())
        };
        let whole = map(&|k| k.div_euclid(by), self);
        let rest = map(&|k| k.rem_euclid(by), self);
        if rest.terms.is_none() {
            return whole;
        }
        let common = rest.terms().iter().fold(by, |a, term| gcd(a, term.1));
        let (rest, by) = (map(&|k| k / common, &rest), by / common);
        // floor((floor(x / a) + k) / b) is floor((x + k a) / (a b)).
        if let Some(Atom::Floor(inner, first)) = (&rest - rest.offset).atom()
            && let Some(both @ 1..) = first.fixed().and_then(|first| first.checked_mul(by))
        {
            return whole + (inner + first * rest.offset).floor_div_fixed(both);
        }
        whole + Self::from(Atom::Floor(rest, by.into()))
    }

    /// The quotient by a positive number, rounded up.
    pub fn ceil_div(&self, divisor: i64) -> Self {
        (self + divisor.saturating_sub(1)).floor_div(divisor)
    }

    /// The remainder, with the sign of the divisor.
    pub fn floor_mod(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self - self.floor_div(&divisor) * divisor
    }

    /// The value, given those of the symbols.
    pub fn evaluate(&self, symbols: &dyn Fn(Symbol) -> Option<i64>) -> Option<i64> {
        self.terms()
            .iter()
            .try_fold(self.offset, |sum, (atoms, k)| {
                let times =
                    |product: i64, atom: &Atom| product.checked_mul(atom.evaluate(symbols)?);
                sum.checked_add(atoms.iter().try_fold(*k, times)?)
            })
    }

    /// Whether the expression is too large to carry on. Replacing such a one with a fresh symbol
    /// keeps the cost of inference independent of the graph's length.
    pub(crate) fn is_unwieldy(&self) -> bool {
        self.weight() > 48
    }

    fn weight(&self) -> usize {
        let atoms = self.terms().iter().flat_map(|term| &term.0);
        let weights = atoms.map(|atom| match atom {
            Atom::Symbol(_) => 1,
            Atom::Floor(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => 1 + a.weight() + b.weight(),
            Atom::Broadcast(parts) => parts.iter().map(Self::weight).sum::<usize>() + 1,
        });
        weights.sum()
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Atom {
    fn bounds(&self) -> (i64, i64) {
        match self {
            Self::Symbol(_) | Self::Broadcast(_) => (0, LARGEST_SIZE),
            Self::Floor(a, b) => match (a.bounds(), b.bounds()) {
                ((low @ 0.., high), (least @ 0.., most @ 1..)) => match high {
                    i64::MAX => (low / most, high),
                    _ => (low / most, high / least.max(1)),
                },
                ((low, high), (1.., _)) => (low, high.max(0)),
                _ => (i64::MIN, i64::MAX),
            },
            Self::Min(a, b) => {
                let (a, b) = (a.bounds(), b.bounds());
                (a.0.min(b.0), a.1.min(b.1))
            }
            Self::Max(a, b) => {
                let (a, b) = (a.bounds(), b.bounds());
                (a.0.max(b.0), a.1.max(b.1))
            }
        }
    }

    fn evaluate(&self, symbols: &dyn Fn(Symbol) -> Option<i64>) -> Option<i64> {
        let value = |dim: &Dim| dim.evaluate(symbols);
        match self {
            Self::Symbol(symbol) => symbols(*symbol),
            Self::Floor(a, b) => Dim::new(value(a)?).floor_div(value(b)?).fixed(),
            Self::Min(a, b) => Some(value(a)?.min(value(b)?)),
            Self::Max(a, b) => Some(value(a)?.max(value(b)?)),
            Self::Broadcast(parts) => {
                let mut values = parts.iter().map(value);
                values.find(|&size| size != Some(1)).unwrap_or(Some(1))
            }
        }
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Self::from_terms(0, vec![(vec![atom], 1)])
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self::new(value)
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        Self::new(value.into())
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        Self::new(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, value: &i64) -> bool {
        self.fixed() == Some(*value)
    }
}

// Arithmetic saturates. The limits on tensor size then refuse what has overflowed.

fn add(a: &Dim, b: &Dim) -> Dim {
    let terms = [a.terms(), b.terms()].concat();
    Dim::from_terms(a.offset.saturating_add(b.offset), terms)
}

fn subtract(a: &Dim, b: &Dim) -> Dim {
    add(a, &-b)
}

fn multiply(a: &Dim, b: &Dim) -> Dim {
    if let (Some(a), Some(b)) = (a.fixed(), b.fixed()) {
        return Dim::new(a.saturating_mul(b));
    }
    let (short, long) = match a.terms().len() <= b.terms().len() {
        true => (a, b),
        false => (b, a),
    };
    let count = |dim: &Dim| dim.terms().len() + usize::from(dim.offset != 0);
    if count(short) > 1 && count(short) * count(long) > MOST_TERMS {
        // A quotient by 1 is the same number, as one factor.
        return multiply(&Atom::Floor(short.clone(), Dim::new(1)).into(), long);
    }
    let mut terms = Vec::new();
    for (left, k) in a.all_terms() {
        for (mut product, l) in b.all_terms() {
            product.extend_from_slice(&left);
            product.sort();
            terms.push((product, k.saturating_mul(l)));
        }
    }
    Dim::from_terms(0, terms)
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                $function(self, &other.into())
            }
        }

        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                $function(&self, &other.into())
            }
        }
    )*};
}

arithmetic!(Add add add, Sub sub subtract, Mul mul multiply);

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Self {
        dims.fold(Self::new(0), |sum, dim| sum + dim)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Self {
        dims.fold(Self::new(1), |product, dim| product * dim)
    }
}

/// As users see a dimension: its value, or `?`.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fixed() {
            Some(value) => value.fmt(f),
            None => f.pad("?"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (atoms, coefficient) in self.terms() {
            write!(f, "{coefficient}*{atoms:?} + ")?;
        }
        self.offset.fmt(f)
    }
}

#[cfg(test)]
mod tests;

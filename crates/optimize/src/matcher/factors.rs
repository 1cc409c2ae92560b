//! Chains of reshapes and transposes, seen as one order of the factors of their axes.

use litesmith_ir::{Builder, Dim, Node, Result, Shape, Value, fault};

use super::{Matcher, View};

/// How many operators back a chain is followed.
const LONGEST: usize = 8;

/// The highest rank that accelerators take.
const PLAIN_RANK: usize = 4;

/// The source's elements as a tensor of as many axes as a chain needs to tell apart.
#[derive(Clone)]
pub(crate) struct Factors {
    /// In the source's order. None is 1.
    pub sizes: Vec<Dim>,
    /// The factors that each axis of the result has.
    pub axes: Vec<Vec<usize>>,
}

impl Factors {
    /// What a chain of views does, the earliest first.
    pub(crate) fn of(chain: &[View]) -> Option<Self> {
        let from = &chain.first()?.from;
        require!(!from.contains(&Dim::new(0)));
        let sizes: Vec<_> = from.iter().filter(|&size| *size != 1).cloned().collect();
        let mut factors = Self {
            axes: vec![(0..sizes.len()).collect()],
            sizes,
        };
        factors.reshape(from)?;
        for view in chain {
            match &view.order {
                Some(order) => {
                    factors.axes = order
                        .iter()
                        .map(|&axis| factors.axes[axis].clone())
                        .collect()
                }
                None => factors.reshape(&view.to)?,
            }
        }
        Some(factors)
    }

    fn reshape(&mut self, dims: &[Dim]) -> Option<()> {
        let (mut order, mut counts, mut next) = (self.axes.concat(), Vec::new(), 0);
        for dim in dims {
            let (mut rest, start) = (dim.clone(), next);
            while rest != 1 {
                let factor = *order.get(next)?;
                if let Some(inner) = self.sizes[factor]
                    .exact_div(&rest)
                    .filter(|inner| *inner != 1)
                {
                    self.sizes.splice(factor..=factor, [rest.clone(), inner]);
                    order
                        .iter_mut()
                        .filter(|other| **other > factor)
                        .for_each(|other| *other += 1);
                    order.insert(next + 1, factor + 1);
                }
                (rest, next) = (rest.exact_div(&self.sizes[factor])?, next + 1);
            }
            counts.push(start..next);
        }
        self.axes = counts.into_iter().map(|run| order[run].to_vec()).collect();
        (next == order.len()).then_some(())
    }

    /// The shape and order of a transpose whose result has these runs of factors as its axes.
    fn transpose_of(&self, runs: &[Vec<usize>]) -> Option<(Shape, Vec<usize>)> {
        require!(
            runs.iter()
                .all(|run| run.windows(2).all(|pair| pair[0] + 1 == pair[1]))
        );
        // An axis of size 1 stays behind the one that it follows.
        let starts = runs.iter().scan(None, |last, run| {
            *last = run.first().copied().or(*last);
            Some(*last)
        });
        let starts: Vec<_> = starts.collect();
        let mut sorted: Vec<_> = (0..runs.len()).collect();
        sorted.sort_by_key(|&run| starts[run]);
        let size = |&run: &usize| {
            runs[run]
                .iter()
                .map(|&factor| &self.sizes[factor])
                .product::<Dim>()
        };
        let order = (0..runs.len()).map(|run| sorted.iter().position(|&other| other == run));
        Some((
            sorted.iter().map(size).collect(),
            order.collect::<Option<_>>()?,
        ))
    }

    /// Rearranges `source` in this way, into the shape `to`.
    pub(crate) fn build(&self, b: &Builder, source: Value, to: &Shape) -> Result<Value> {
        let from = b.shape(source);
        let form = self.without_ones().cheapest(&from, to);
        form.ok_or_else(|| fault!("{from} cannot be rearranged"))?
            .build(b, source, to)
    }

    fn without_ones(&self) -> Self {
        let is_long = |&factor: &usize| self.sizes[factor] != 1;
        let renumbered = |factor: usize| (0..factor).filter(is_long).count();
        let axis = |run: &Vec<usize>| {
            run.iter()
                .copied()
                .filter(is_long)
                .map(renumbered)
                .collect()
        };
        Self {
            sizes: self
                .sizes
                .iter()
                .filter(|&size| *size != 1)
                .cloned()
                .collect(),
            axes: self.axes.iter().map(axis).collect(),
        }
    }

    fn cheapest(&self, from: &Shape, to: &Shape) -> Option<Form> {
        let order = self.axes.concat();
        let longest: Vec<_> = order
            .chunk_by(|a, b| a + 1 == *b)
            .map(<[_]>::to_vec)
            .collect();
        // A slice may have dropped an axis of size 1.
        let mut aligned = self.axes.clone();
        while aligned.len() > to.len()
            && let Some(unit) = aligned.iter().position(Vec::is_empty)
        {
            aligned.remove(unit);
        }
        let forms = [
            order
                .is_sorted()
                .then(|| (from.clone(), (0..from.len()).collect())),
            self.order_of_whole_axes(from)
                .map(|order| (from.clone(), order)),
            self.transpose_of(&aligned),
            self.transpose_of(&longest),
        ];
        let forms = forms
            .into_iter()
            .flatten()
            .map(|(shape, order)| Form { shape, order });
        forms.min_by_key(|form| form.cost(from, to))
    }

    /// The order that transposes the source's own axes, if none of them is taken apart.
    fn order_of_whole_axes(&self, from: &[Dim]) -> Option<Vec<usize>> {
        let mut source = Self {
            sizes: self.sizes.clone(),
            axes: vec![(0..self.sizes.len()).collect()],
        };
        source.reshape(from)?;
        let wanted = self.axes.concat();
        let place = |axis: usize| {
            source.axes[..=axis]
                .iter()
                .rev()
                .find_map(|run| wanted.iter().position(|factor| Some(factor) == run.first()))
        };
        let mut order: Vec<_> = (0..from.len()).collect();
        order.sort_by_key(|&axis| place(axis));
        order
            .iter()
            .flat_map(|&axis| &source.axes[axis])
            .eq(&wanted)
            .then_some(order)
    }
}

/// A reshape to `shape`, a transpose, and a reshape to the result's shape. Each may do nothing.
pub(crate) struct Form {
    shape: Shape,
    order: Vec<usize>,
}

/// What a chain costs, the most important first.
#[derive(PartialEq, PartialOrd, Eq, Ord, Default)]
struct Cost {
    transposes: usize,
    excess_rank: usize,
    /// Reshapes whose shape is computed, which XNNPACK does not take.
    computed: usize,
    operators: usize,
}

impl Cost {
    fn add(&mut self, to: &Shape, is_transpose: bool) {
        self.transposes += usize::from(is_transpose);
        self.excess_rank = self.excess_rank.max(to.len().saturating_sub(PLAIN_RANK));
        self.computed += usize::from(!is_transpose && !to.has_constant_form());
        self.operators += 1;
    }
}

impl Form {
    fn cost(&self, from: &Shape, to: &Shape) -> Cost {
        let moved: Shape = self
            .order
            .iter()
            .map(|&axis| self.shape[axis].clone())
            .collect();
        let mut cost = Cost::default();
        for (shape, is_transpose, is_needed) in [
            (&self.shape, false, self.shape != *from),
            (&moved, true, !self.order.is_sorted()),
            (to, false, moved != *to),
        ] {
            if is_needed {
                cost.add(shape, is_transpose);
            }
        }
        cost
    }

    pub(crate) fn build(&self, b: &Builder, source: Value, to: &Shape) -> Result<Value> {
        b.reshape(
            b.transpose(b.reshape(source, &self.shape)?, &self.order)?,
            to,
        )
    }

    /// The cheapest that does what a chain does, if that is cheaper.
    pub(crate) fn cheaper_than(chain: &[View]) -> Option<Self> {
        let (factors, from, to) = (Factors::of(chain)?, &chain[0].from, &chain.last()?.to);
        let mut present = Cost::default();
        // Reshapes in a row count as one, since one may be built as several.
        for run in chain.chunk_by(|a, b| a.order.is_none() && b.order.is_none()) {
            present.add(&run[run.len() - 1].to, run[0].order.is_some());
        }
        factors
            .cheapest(from, to)
            .filter(|form| form.cost(from, to) < present)
    }
}

/// The views that lead up to a value, the earliest first, as far as nothing else uses them.
pub(crate) fn chain_before(g: Matcher, last: Node) -> Vec<View> {
    let earlier = |view: &View| g.view(g.sole(view.source)?);
    let mut chain: Vec<_> = std::iter::successors(g.view(last), earlier)
        .take(LONGEST)
        .collect();
    chain.reverse();
    chain
}

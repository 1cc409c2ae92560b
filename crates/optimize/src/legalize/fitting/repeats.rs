//! Respells broadcasts and tiles.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Op, Result, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::legalize::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "repeat-as-tile",
        rewrite: repeat_as_tile,
        #[cfg(test)]
        matches: &[
            |e| e.broadcast_to(e.input(&[-1, 1]), &e.dims(&[2, -1, 3]), &[]),
            |e| e.broadcast_to(e.input(&[2, 1, 3, 1, 2]), &e.dims(&[2, 2, 3, 4, 2]), &[]),
            |e| e.op(Tile, [e.input(&[2, 1, 3, 2, 2]), e.ints(&[1, 2, 2, 1, 3])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.op(Tile, [e.input(&[2, 3]), e.ints(&[2, 2])])],
    },
    Rule {
        name: "broadcast-as-product",
        rewrite: broadcast_as_product,
        #[cfg(test)]
        matches: &[|e| e.broadcast_to(e.input(&[-1, 1]), &e.dims(&[2, -1, 3]), &[])],
        #[cfg(test)]
        leaves: &[|e| e.op(Tile, [e.input(&[2, 3]), e.ints(&[2, 1])])],
    },
    Rule {
        name: "repeat-as-concatenation",
        rewrite: repeat_as_concatenation,
        #[cfg(test)]
        matches: &[|e| e.op(Tile, [e.input(&[-1, 3]), e.ints(&[2, 5])])],
        #[cfg(test)]
        leaves: &[|e| e.op(Tile, [e.input(&[2, 3]), e.ints(&[1, 100])])],
    },
    Rule {
        name: "align-ranks",
        rewrite: align_ranks,
        #[cfg(test)]
        matches: &[|e| e.add(e.input(&[-1, 3, 4]), e.input(&[3, 1]))],
        #[cfg(test)]
        leaves: &[|e| e.add(e.input(&[-1, 3, 4]), e.input(&[4]))],
    },
];

/// A broadcast or a tile: copies of `input`, seen as `dims`, a constant number along each axis.
struct Repeat {
    input: Value,
    dims: Vec<Dim>,
    times: Vec<usize>,
}

impl Repeat {
    fn of(g: Matcher, node: Node) -> Option<Self> {
        require!(g.op(node).is::<Tile>() || g.op(node).is::<BroadcastTo>());
        let (input, to) = (g.operands(node)[0], g.shape(g.output(node)));
        let dims = [
            &vec![Dim::new(1); to.len() - g.rank(input)][..],
            g.shape(input),
        ]
        .concat();
        let ratio = |(from, to): (&Dim, &Dim)| to.exact_div(from)?.size().filter(|&n| n > 0);
        let times = dims
            .iter()
            .zip(to.iter())
            .map(ratio)
            .collect::<Option<_>>()?;
        g.keeps_scale(node).then_some(Self { input, dims, times })
    }

    fn repeated_axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.times
            .iter()
            .copied()
            .enumerate()
            .filter(|&(_, times)| times > 1)
    }

    /// Tiles one axis at a time, each time in three axes.
    fn in_steps(&self, b: &Builder) -> Result<Value> {
        let (mut value, mut dims) = (self.input, self.dims.clone());
        for (axis, times) in self.repeated_axes() {
            let [outer, inner] = [&dims[..axis], &dims[axis..]].map(|dims| dims.iter().product());
            let rows = view(b, value, &[outer, Dim::new(1), inner])?;
            value = b.op(Tile, [rows, b.axes(&[1, times, 1])])?;
            dims[axis] = &dims[axis] * times;
        }
        view(b, value, &dims)
    }
}

fn repeat_as_tile(g: Matcher, node: Node) -> Option<Patch> {
    let repeat = Repeat::of(g, node)?;
    if Site::over_rank(g, node).is_some() {
        return Patch::new(move |b| repeat.in_steps(b));
    }
    require!(!g.op(node).is::<Tile>());
    Patch::new(move |b| {
        b.op(
            Tile,
            [view(b, repeat.input, &repeat.dims)?, b.axes(&repeat.times)],
        )
    })
}

/// Multiplying by 1 changes no float, not even a zero's sign.
fn broadcast_as_product(g: Matcher, node: Node) -> Option<Patch> {
    const MOST_ONES: usize = 1 << 14;
    let repeat = Repeat::of(g, node)?;
    require!(g.is_plain(node) && g.dtype(repeat.input) == DType::F32);
    require!(
        repeat
            .repeated_axes()
            .all(|(axis, _)| repeat.dims[axis] == 1)
    );
    require!(repeat.times.iter().product::<usize>() <= MOST_ONES);
    Patch::new(move |b| {
        let ones = Constant::splat(&Tensor::scalar(1.0_f32), repeat.times)?;
        b.mul(view(b, repeat.input, &repeat.dims)?, b.constant(ones))
    })
}

fn repeat_as_concatenation(g: Matcher, node: Node) -> Option<Patch> {
    const MOST_COPIES: usize = 32;
    let repeat = Repeat::of(g, node)?;
    require!(repeat.times.iter().all(|&times| times <= MOST_COPIES));
    Patch::new(move |b| {
        let start = view(b, repeat.input, &repeat.dims)?;
        (repeat.repeated_axes()).try_fold(start, |x, (axis, n)| b.concatenate(&vec![x; n], axis))
    })
}

/// Gives the operand with fewer axes as many as the result has.
fn align_ranks(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.op(node), Op::Binary(_)));
    let (site, rank) = (Site::of(g, node), g.rank(g.output(node)));
    let is_short = move |own: usize| (2..rank).contains(&own);
    require!(site.operands.iter().any(|&x| is_short(g.rank(x))));
    Patch::new(move |b| {
        let align = |x| match is_short(b.rank(x)) {
            true => b.expand_dims(x, &Vec::from_iter(0..rank - b.rank(x))),
            false => Ok(x),
        };
        site.once(b, &site.map_data(align)?)
    })
}

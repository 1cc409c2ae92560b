//! Respells gathers, reversals and updates.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Value, resolve_axis};
use litesmith_tensor::DType;

use crate::legalize::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "gather-by-position",
        rewrite: gather_by_position,
        #[cfg(test)]
        matches: &[
            |e| {
                e.op(
                    GatherNd,
                    [e.input(&[3, 4, 2]), e.typed(DType::I64, &[5, 2, 2])],
                )
            },
            |e| e.op(GatherNd, [e.input(&[3, -1]), e.typed(DType::I32, &[1])]),
            |e| {
                e.op(
                    GatherNd,
                    [
                        e.input(&[2, 3, 4]),
                        e.view(e.ints(&[1, 2, 3, 0, 1, 0]), &[2, 3])?,
                    ],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.op(GatherNd, [e.input(&[3, -1]), e.typed(DType::I32, &[2])])],
    },
    Rule {
        name: "flatten-gather",
        rewrite: flatten_gather,
        #[cfg(test)]
        matches: &[
            |e| e.gather(e.input(&[3, 4]), e.typed(DType::I32, &[2, -1]), 0),
            |e| e.gather(e.input(&[2, 2, 3, 2, 2]), e.typed(DType::I32, &[4]), 2),
            |e| e.gather_paired(e.input(&[2, 3, 4]), e.typed(DType::I32, &[2, 5]), 1),
        ],
        #[cfg(test)]
        leaves: &[|e| e.gather(e.input(&[3, 4]), e.typed(DType::I32, &[2]), 0)],
    },
    Rule {
        name: "select-by-broadcasting",
        rewrite: select_by_broadcasting,
        #[cfg(test)]
        matches: &[|e| {
            e.op(
                Select,
                [
                    e.typed(DType::Bool, &[3]),
                    e.input(&[3, 3]),
                    e.input(&[3, 3]),
                ],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| e.select(e.typed(DType::Bool, &[3]), e.input(&[3, 3]), 0.0)],
    },
    Rule {
        name: "reverse-as-gather",
        rewrite: reverse_as_gather,
        #[cfg(test)]
        matches: &[|e| e.op(Reverse, [e.input(&[-1, 4, 3]), e.ints(&[1, 2])])],
        #[cfg(test)]
        leaves: &[|e| e.op(Reverse, [e.input(&[-1, 4]), e.ints(&[0])])],
    },
    Rule {
        name: "updates-as-concatenation",
        rewrite: updates_as_concatenation,
        #[cfg(test)]
        matches: &[
            |e| {
                let update =
                    |x, row| e.op(DynamicUpdateSlice, [x, e.input(&[2, 1]), e.ints(&[0, row])]);
                [3, 0, 1, 3].into_iter().try_fold(e.input(&[2, 6]), update)
            },
            |e| {
                e.op(
                    DynamicUpdateSlice,
                    [e.input(&[5, 2]), e.input(&[2, 2]), e.ints(&[9, 1])],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.op(
                DynamicUpdateSlice,
                [e.input(&[5, 3]), e.input(&[2, 2]), e.ints(&[1, 1])],
            )
        }],
    },
];

/// The coordinates of GATHER_ND are one position among the axes that they pick from.
fn gather_by_position(g: Matcher, node: Node) -> Option<Patch> {
    let [x, indices] = g.bare::<GatherNd, 2>(node)?;
    let (depth, places) = g.shape(indices).split_last()?;
    let (picked, rest) = g
        .shape(x)
        .split_at_checked(depth.size().filter(|&d| d > 0)?)?;
    let stride = |axis: usize| picked[axis + 1..].iter().product::<Dim>().fixed();
    let strides: Vec<_> = (0..picked.len()).map(stride).collect::<Option<_>>()?;
    let rows = [picked.iter().product(), rest.iter().product()];
    let (count, site) = (places.iter().product::<Dim>(), Site::of(g, node));
    require!(g.keeps_scale(node));
    Patch::new(move |b| {
        let mut positions = b.cast(indices, DType::I32)?;
        if strides.len() > 1 {
            let coordinates = view(b, positions, &[count.clone(), strides.len().into()])?;
            positions = b.sum(b.mul(coordinates, b.ints(&strides))?, &[1], false)?;
        }
        let positions = view(b, positions, &[count])?;
        site.restore(b, b.gather(view(b, x, &rows)?, positions, 0)?)
    })
}

/// Gathers with one axis of indices, no paired axes, and at most three axes of data.
fn flatten_gather(g: Matcher, node: Node) -> Option<Patch> {
    let ([x, indices], op) = (g.bare::<Gather, 2>(node)?, g.get::<Gather>(node)?);
    let (dims, site) = (g.shape(x).to_vec(), Site::of(g, node));
    let (axis, paired) = (resolve_axis(op.axis, dims.len()).ok()?, op.batch_dims != 0);
    require!(paired || g.rank(indices) != 1 || dims.len() > 4);
    require!(!paired || op.batch_dims as usize == axis && g.keeps_scale(node));
    let count = g.shape(indices).count();
    let product = |dims: &[Dim]| dims.iter().product::<Dim>();
    let [outer, inner] = [product(&dims[..axis]), product(&dims[axis + 1..])];
    if paired {
        let (rows, length) = (outer.fixed()?, dims[axis].fixed()?);
        let each = product(&g.shape(indices)[axis..]);
        return Patch::new(move |b| {
            let starts = b.ints(&Vec::from_iter((0..rows).map(|row| row * length)));
            let mut positions = view(b, b.cast(indices, DType::I32)?, &[rows.into(), each])?;
            if rows > 1 {
                positions = b.add(positions, b.append_axes(starts, 1)?)?;
            }
            let table = view(b, x, &[(rows * length).into(), inner])?;
            site.restore(b, b.gather(table, view(b, positions, &[count])?, 0)?)
        });
    }
    require!(dims.len() <= 4 || g.keeps_scale(node));
    Patch::new(move |b| {
        let (table, axis) = match dims.len() > 4 {
            true => (view(b, x, &[outer, dims[axis].clone(), inner])?, 1),
            false => (x, axis as i32),
        };
        let (op, flat) = (
            Gather {
                axis,
                batch_dims: 0,
            },
            view(b, indices, &[count])?,
        );
        site.restore(b, site.build(b, op, &[table, flat])?[0])
    })
}

/// The condition of SELECT lines up with the first axes, and that of SELECT_V2 with the last.
fn select_by_broadcasting(g: Matcher, node: Node) -> Option<Patch> {
    let ([condition, then, otherwise], site) = (g.bare::<Select, 3>(node)?, Site::of(g, node));
    let missing = g.rank(then).checked_sub(g.rank(condition))?;
    Patch::multi(move |b| {
        site.build(
            b,
            SelectV2,
            &[b.append_axes(condition, missing)?, then, otherwise],
        )
    })
}

fn reverse_as_gather(g: Matcher, node: Node) -> Option<Patch> {
    let [x, axes] = g.bare::<Reverse, 2>(node)?;
    let sized = |axis: usize| Some((axis, g.shape(x)[axis].fixed()?));
    let axes = g.axes(axes, g.rank(x))?.into_iter();
    let axes: Vec<_> = axes.map(sized).collect::<Option<_>>()?;
    require!(g.keeps_scale(node));
    Patch::new(move |b| {
        axes.into_iter().try_fold(x, |x, (axis, size)| {
            b.gather(x, b.ints(&Vec::from_iter((0..size).rev())), axis)
        })
    })
}

/// An update at a constant place that spans all axes but one.
struct Update {
    input: Value,
    rows: Value,
    axis: usize,
    span: std::ops::Range<usize>,
}

impl Update {
    fn of(g: Matcher, node: Node) -> Option<Self> {
        let [input, rows, corner] = g.bare::<DynamicUpdateSlice, 3>(node)?;
        let (whole, part) = (g.shape(input), g.shape(rows));
        let mut partial = (0..whole.len()).filter(|&axis| whole[axis] != part[axis]);
        let axis = partial.next().or((!whole.is_empty()).then_some(0))?;
        require!(partial.next().is_none() && g.keeps_scale(node));
        let (length, size) = (whole[axis].size()?, part[axis].size()?);
        // The kernel moves an update that would stick out back inside.
        let start = usize::try_from(g.ints(corner)?[axis]).unwrap_or(0);
        let start = start.min(length.checked_sub(size)?);
        let span = start..start + size;
        Some(Self {
            input,
            rows,
            axis,
            span,
        })
    }

    fn can_follow(&self, later: &Self) -> bool {
        self.axis == later.axis
    }
}

/// A chain of such updates, as an unrolled loop leaves, joins its rows once.
fn updates_as_concatenation(g: Matcher, node: Node) -> Option<Patch> {
    let last = Update::of(g, node)?;
    if let [only] = g.uses(g.output(node))
        && only.position == 0
        && g.parent(only.node) == g.parent(node)
    {
        require!(Update::of(g, only.node).is_none_or(|next| !next.can_follow(&last)));
    }
    let (axis, mut input) = (last.axis, last.input);
    let mut chain = vec![last];
    while let Some(earlier) = g.producer(input).and_then(|node| Update::of(g, node))
        && earlier.can_follow(&chain[0])
    {
        input = earlier.input;
        chain.push(earlier);
    }
    // For each row of the result, the value that it comes from, and its row there.
    let mut sources: Vec<_> = (0..g.shape(input)[axis].size()?)
        .map(|row| (input, row))
        .collect();
    for update in chain.iter().rev() {
        for (row, source) in sources[update.span.clone()].iter_mut().enumerate() {
            *source = (update.rows, row);
        }
    }
    Patch::new(move |b| {
        let runs = sources.chunk_by(|one, next| (one.0, one.1 + 1) == *next);
        let parts = runs.map(|run| b.slice(run[0].0, axis, run[0].1, run.len()));
        b.concatenate(&parts.collect::<Result<Vec<_>, _>>()?, axis)
    })
}

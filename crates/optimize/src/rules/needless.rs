//! Removes work that cannot change a result.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Value, resolve_axis};
#[cfg(test)]
use litesmith_tensor::DType;

use crate::matcher::{Matcher, View};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "needless-relu",
        rewrite: needless_relu,
        #[cfg(test)]
        matches: &[|e| e.relu(e.squared_difference(e.input(&[9]), e.input(&[9]))?)],
        #[cfg(test)]
        leaves: &[|e| e.relu(e.tanh(e.input(&[9]))?)],
    },
    Rule {
        name: "indices-in-order",
        rewrite: indices_in_order,
        #[cfg(test)]
        matches: &[
            |e| e.gather(e.input(&[2, 3]), e.ints(&[0, 1, 2]), 1),
            |e| {
                e.op(
                    GatherNd,
                    [e.input(&[3, 2]), e.append_axes(e.ints(&[0, 1, 2]), 1)?],
                )
            },
            |e| {
                e.op(
                    ScatterNd,
                    [
                        e.append_axes(e.ints(&[0, 1]), 1)?,
                        e.input(&[2, 3]),
                        e.ints(&[2, 3]),
                    ],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.gather(e.input(&[2, 3]), e.ints(&[0, 2, 1]), 1),
            |e| {
                e.op(
                    ScatterNd,
                    [
                        e.append_axes(e.ints(&[0, 1]), 1)?,
                        e.input(&[2, 3]),
                        e.ints(&[4, 3]),
                    ],
                )
            },
        ],
    },
    Rule {
        name: "single-term-cumsum",
        rewrite: single_term_cumsum,
        #[cfg(test)]
        matches: &[|e| e.op(Cumsum::default(), [e.input(&[3, 1]), e.int(-1)])],
        #[cfg(test)]
        leaves: &[|e| {
            e.op(
                Cumsum {
                    exclusive: true,
                    reverse: false,
                },
                [e.input(&[3, 1]), e.int(1)],
            )
        }],
    },
    Rule {
        name: "smaller-top-k",
        rewrite: smaller_top_k,
        #[cfg(test)]
        matches: &[|e| e.slice(e.multi(TopK, [e.input(&[3, 9]), e.int(6)])?[0], 1, 0, 2)],
        #[cfg(test)]
        leaves: &[|e| {
            let best = e.multi(TopK, [e.input(&[3, 9]), e.int(6)])?;
            e.keep(best[1]);
            e.slice(best[0], 1, 0, 2)
        }],
    },
    Rule {
        name: "argmax-without-softmax",
        rewrite: argmax_without_softmax,
        #[cfg(test)]
        matches: &[|e| {
            let shares = e.op(Softmax { beta: 1.0 }, [e.input(&[3, 9])])?;
            e.op(
                ArgMax {
                    output_type: DType::I32,
                },
                [shares, e.int(1)],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let shares = e.op(Softmax { beta: 1.0 }, [e.input(&[3, 9])])?;
            e.op(
                ArgMax {
                    output_type: DType::I32,
                },
                [shares, e.int(0)],
            )
        }],
    },
    Rule {
        name: "rejoined-slices",
        rewrite: rejoined_slices,
        #[cfg(test)]
        matches: &[|e| {
            e.concatenate(
                &e.multi(Unpack { count: 3, axis: 1 }, [e.input(&[2, 3, 4])])?,
                1,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.concatenate(
                &e.multi(Unpack { count: 3, axis: 1 }, [e.input(&[2, 3, 4])])?,
                0,
            )
        }],
    },
];

/// Reshapes and transposes that an operator implies. Other rules need to see them, so these come late.
pub(crate) const RESHAPES: &[Rule] = &[
    Rule {
        name: "implicit-axes",
        rewrite: implicit_axes,
        #[cfg(test)]
        matches: &[|e| e.mul(e.view(e.input(&[4]), &[1, 1, 4])?, e.input(&[2, 3, 4]))],
        #[cfg(test)]
        leaves: &[
            |e| e.mul(e.view(e.input(&[4]), &[1, 1, 4])?, e.input(&[3, 4])),
            |e| e.mul(e.view(e.input(&[3]), &[1, 3, 1])?, e.input(&[2, 3, 4])),
        ],
    },
    Rule {
        name: "implicit-rows",
        rewrite: implicit_rows,
        #[cfg(test)]
        matches: &[|e| {
            e.op(
                FullyConnected::default(),
                [e.view(e.input(&[6, 4]), &[2, 3, 4])?, e.input(&[5, 4])],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let dense = FullyConnected {
                keep_num_dims: true,
                ..Default::default()
            };
            e.op(
                dense,
                [e.view(e.input(&[6, 4]), &[2, 3, 4])?, e.input(&[5, 4])],
            )
        }],
    },
    Rule {
        name: "rotation-into-matmul",
        rewrite: rotation_into_matmul,
        #[cfg(test)]
        matches: &[|e| {
            let turned = e.transpose(e.input(&[2, 3, 4]), &[2, 0, 1])?;
            e.matmul(e.input(&[5, 4]), e.view(turned, &[4, 6])?)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let turned = e.transpose(e.input(&[2, 3, 4]), &[2, 1, 0])?;
            e.matmul(e.input(&[5, 4]), e.view(turned, &[4, 6])?)
        }],
    },
    Rule {
        name: "transposed-product",
        rewrite: transposed_product,
        #[cfg(test)]
        matches: &[
            |e| e.transpose(e.matmul(e.input(&[2, 3, 4]), e.input(&[4, 5]))?, &[0, 2, 1]),
            |e| {
                e.transpose(
                    e.view(e.matmul(e.input(&[5, 4]), e.input(&[4, 6]))?, &[5, 2, 3])?,
                    &[1, 2, 0],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.transpose(
                e.view(e.matmul(e.input(&[5, 4]), e.input(&[4, 6]))?, &[5, 2, 3])?,
                &[2, 0, 1],
            )
        }],
    },
    Rule {
        name: "implicit-batch",
        rewrite: implicit_batch,
        #[cfg(test)]
        matches: &[
            |e| {
                e.view(
                    e.matmul(e.view(e.input(&[3, 2, 2]), &[3, 4])?, e.input(&[4, 6]))?,
                    &[1, 3, 6],
                )
            },
            |e| {
                e.view(
                    e.matmul(e.view(e.input(&[1, 3, 4]), &[3, 4])?, e.input(&[4, 6]))?,
                    &[3, 2, 3],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.view(
                e.matmul(e.view(e.input(&[2, 3, 4]), &[6, 4])?, e.input(&[4, 5]))?,
                &[2, 3, 5],
            )
        }],
    },
];

/// A ReLU of what is never negative.
fn needless_relu(g: Matcher, node: Node) -> Option<Patch> {
    let [x] = g.bare::<Relu, 1>(node)?;
    let op = g.op(g.source(x)?);
    require!(
        matches!(
            op,
            Op::Unary(Unary::Abs(_) | Unary::Square(_) | Unary::Exp(_) | Unary::Logistic(_))
        ) || op.is::<SquaredDifference>()
    );
    Patch::forward(x)
}

/// Gathering or scattering every slice in its own place.
fn indices_in_order(g: Matcher, node: Node) -> Option<Patch> {
    let (x, indices, axis, rank) = match (g.get::<Gather>(node), g.operands(node)) {
        (
            Some(&Gather {
                axis,
                batch_dims: 0,
            }),
            &[x, indices],
        ) => (x, indices, axis, 1),
        (_, &[x, indices]) if g.op(node).is::<GatherNd>() => (x, indices, 0, 2),
        (_, &[indices, x, _]) if g.op(node).is::<ScatterNd>() => (x, indices, 0, 2),
        _ => return None,
    };
    let size = g.shape(x)[resolve_axis(axis, g.rank(x)).ok()?].fixed()?;
    require!(
        g.same_shape(x, g.output(node))
            && **g.shape(indices) == [Dim::new(size), Dim::new(1)][..rank]
    );
    require!(g.ints(indices)?.into_iter().eq(0..size));
    Patch::forward(x)
}

fn axis_of(g: Matcher, axis: Value, x: Value) -> Option<usize> {
    g.axes(axis, g.rank(x))?.first().copied()
}

/// A running sum along an axis of size 1.
fn single_term_cumsum(g: Matcher, node: Node) -> Option<Patch> {
    let [x, axis] = g.bare::<Cumsum, 2>(node)?;
    require!(!g.get::<Cumsum>(node)?.exclusive && g.shape(x)[axis_of(g, axis, x)?] == 1);
    Patch::forward(x)
}

/// Finds only as many of the largest elements as the slices of them take.
fn smaller_top_k(g: Matcher, node: Node) -> Option<Patch> {
    let top = g.source(g.ranges(node)?.0)?;
    let [x, count] = g.bare::<TopK, 2>(top)?;
    let (mut slices, mut needed) = (Vec::new(), 1);
    for (side, &result) in g
        .results(top)
        .iter()
        .enumerate()
        .filter(|(_, result)| !g.uses(**result).is_empty())
    {
        for user in g.users(result)? {
            let (_, steps) = g.ranges(user).filter(|(source, _)| *source == result)?;
            let last = steps.last().filter(|last| last.stride > 0)?;
            needed = needed.max((&last.start + (&last.count - 1) * last.stride + 1).fixed()?);
            slices.push((g.output(user), side, steps));
        }
    }
    require!(g.ints(count)?.first().is_some_and(|&count| needed < count));
    Patch::siblings(
        slices.iter().map(|slice| slice.0).collect(),
        g.results(top)[0],
        move |b| {
            let best = b.multi(TopK, [x, b.int(needed)])?;
            slices
                .iter()
                .map(|(_, side, steps)| b.strided_slice(best[*side], steps))
                .collect()
        },
    )
}

/// A softmax keeps the order along its axis. That is not so for the smallest, which underflow.
fn argmax_without_softmax(g: Matcher, node: Node) -> Option<Patch> {
    let ([shares, axis], op) = (g.bare::<ArgMax, 2>(node)?, g.op(node).clone());
    let source = g.sole(shares)?;
    require!(g.op(source).is::<LogSoftmax>() || g.get::<Softmax>(source)?.beta >= 1.0);
    require!(axis_of(g, axis, shares)? + 1 == g.rank(shares));
    let x = g.operands(source)[0];
    Patch::new(move |b| b.op(op, [x, axis]))
}

/// Joining all the slices along the axis that followed theirs only merges the two axes.
fn rejoined_slices(g: Matcher, node: Node) -> Option<Patch> {
    let (joined, parts) = (g.get::<Concatenation>(node)?.axis, g.operands(node));
    let source = g
        .source(parts[0])
        .filter(|&source| g.results(source) == parts && g.is_bare(node))?;
    let (x, shape) = (g.operands(source)[0], g.shape(g.output(node)).clone());
    require!(
        resolve_axis(g.get::<Unpack>(source)?.axis, g.rank(x)).ok()?
            == resolve_axis(joined, shape.len()).ok()?
    );
    Patch::new(move |b| b.reshape(x, &shape))
}

/// Whether a shape is another with axes of size 1 before it.
fn extends(long: &[Dim], short: &[Dim]) -> bool {
    long.strip_suffix(short)
        .is_some_and(|front| front.iter().all(|size| *size == 1))
}

/// Broadcasting adds leading axes itself.
fn implicit_axes(g: Matcher, node: Node) -> Option<Patch> {
    let (op, mut operands) = (
        g.op(node).clone(),
        <[Value; 2]>::try_from(g.operands(node)).ok()?,
    );
    require!(op.activation().is_some() && matches!(op, Op::Binary(_)));
    let rank = g.rank(g.output(node));
    let (side, source) = (0..2).find_map(|side| {
        let view = g.reshape(g.source(operands[side])?)?;
        (extends(&view.to, &view.from)
            && !view.from.is_empty()
            && g.rank(operands[1 - side]) == rank)
            .then_some((side, view.source))
    })?;
    operands[side] = source;
    Patch::new(move |b| b.op(op, operands))
}

/// A dense layer whose result is a matrix flattens its input itself, whatever its weights are.
fn implicit_rows(g: Matcher, node: Node) -> Option<Patch> {
    let (op, mut operands) = (
        g.get::<FullyConnected>(node)?.clone(),
        g.operands(node).to_vec(),
    );
    let view = g.reshape(g.source(operands[0])?)?;
    require!(
        !op.keep_num_dims
            && g.constant(operands[1]).is_none()
            && view.from.last() == view.to.last()
    );
    operands[0] = view.source;
    Patch::new(move |b| b.op(op, operands))
}

/// A product of two matrices takes a batch of size 1 along, in place of the reshape on one side.
fn implicit_batch(g: Matcher, node: Node) -> Option<Patch> {
    let after = g.reshape(node)?;
    let product = g.sole(after.source)?;
    let (op, [left, right]) = (
        g.get::<BatchMatMul>(product)?.clone(),
        g.bare::<BatchMatMul, 2>(product)?,
    );
    let before = g.reshape(g.sole(left)?)?;
    require!(after.from.len() == 2 && before.from.len().max(after.to.len()) <= 5);
    let batch = if extends(&after.to, &after.from) {
        after.to.len() - 2
    } else {
        require!(extends(&before.from, &before.to));
        before.from.len() - 2
    };
    require!(batch > 0 && before.to.fixed().is_some());
    Patch::new(move |b| {
        let left = b.reshape(
            before.source,
            &[&vec![Dim::new(1); batch], &before.to[..]].concat(),
        )?;
        b.reshape(b.op(op, [left, right])?, &after.to)
    })
}

/// The rows and columns of the matrix that a transpose only turns, if it moves a run of leading
/// axes to the end.
fn turned_matrix(view: &View) -> Option<[Dim; 2]> {
    let order = view.order.as_ref()?;
    let (moved, rank) = (*order.first()?, order.len());
    require!(moved > 0 && order.iter().copied().eq((moved..rank).chain(0..moved)));
    Some([
        view.from[..moved].iter().product(),
        view.from[moved..].iter().product(),
    ])
}

/// A product reads a matrix transposed, even where the transpose has taken its axes apart.
fn rotation_into_matmul(g: Matcher, node: Node) -> Option<Patch> {
    let (mut op, mut operands) = (
        g.get::<BatchMatMul>(node)?.clone(),
        g.bare::<BatchMatMul, 2>(node)?,
    );
    let (side, source, matrix) = (0..2).find_map(|side| {
        let flattened = g.reshape(g.sole(operands[side])?)?;
        let turned = g.view(g.sole(flattened.source)?)?;
        let [rows, columns] = turned_matrix(&turned)?;
        (*flattened.to == [columns.clone(), rows.clone()] && flattened.to.fixed().is_some())
            .then_some((side, turned.source, [rows, columns]))
    })?;
    *[&mut op.adj_x, &mut op.adj_y][side] ^= true;
    Patch::new(move |b| {
        operands[side] = b.reshape(source, &matrix)?;
        b.op(op, operands)
    })
}

/// The transpose of `a @ b` is the product of their transposes in the other order.
fn transposed_product(g: Matcher, node: Node) -> Option<Patch> {
    let view = g.view(node)?;
    let (order, source) = (view.order.as_ref()?, g.sole(view.source)?);
    let product = match g.reshape(source) {
        Some(split) => g.sole(split.source).filter(|_| {
            split.from.fixed().is_some()
                && turned_matrix(&view).is_some_and(|matrix| *split.from == matrix)
        })?,
        None => {
            let (leading, last) = order.split_last_chunk::<2>()?;
            require!(*last == [leading.len() + 1, leading.len()] && leading.is_sorted());
            source
        }
    };
    let (op, [left, right]) = (
        g.get::<BatchMatMul>(product)?,
        g.bare::<BatchMatMul, 2>(product)?,
    );
    // Only a constant on the right is packed once, and quantized as weights.
    require!(g.constant(right).is_none());
    let op = BatchMatMul {
        adj_x: !op.adj_y,
        adj_y: !op.adj_x,
        ..op.clone()
    };
    Patch::new(move |b| b.reshape(b.op(op, [right, left])?, &view.to))
}

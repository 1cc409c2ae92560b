//! Recognizes enlargements that a model spells as repetitions.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Value};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "repeat-as-resize",
        rewrite: repeat_as_resize,
        #[cfg(test)]
        matches: &[
            |e| examples::repeat(e, e.input(&[-1, 3, 4, 2]), 1, 3),
            |e| examples::repeat(e, e.input(&[-1, 3, 4, 2]), 2, 49),
        ],
        #[cfg(test)]
        leaves: &[
            |e| examples::repeat(e, e.input(&[-1, 3, 4, 2]), 3, 2),
            |e| examples::repeat(e, e.input(&[1, -1, 4, 2]), 2, 2),
        ],
    },
    Rule {
        name: "gather-as-resize",
        rewrite: gather_as_resize,
        #[cfg(test)]
        matches: &[|e| e.gather(e.input(&[2, 3, 2, 4]), e.ints(&[0, 0, 0, 1, 1, 1]), 2)],
        #[cfg(test)]
        leaves: &[|e| e.gather(e.input(&[2, 3, 2, 4]), e.ints(&[0, 1, 0, 1]), 2)],
    },
    Rule {
        name: "merge-resizes",
        rewrite: merge_resizes,
        #[cfg(test)]
        matches: &[|e| enlarge(e, enlarge(e, e.input(&[-1, 3, 4, 2]), [6, 4])?, [6, 12])],
        #[cfg(test)]
        leaves: &[|e| enlarge(e, enlarge(e, e.input(&[-1, 3, 4, 2]), [5, 4])?, [10, 4])],
    },
];

/// Sampling at the pixels' centres keeps every sample half a step from where rounding matters.
const NEAREST: ResizeNearestNeighbor = ResizeNearestNeighbor {
    align_corners: false,
    half_pixel_centers: true,
};

fn enlarge(b: &Builder, image: Value, size: [i64; 2]) -> Result<Value> {
    b.op(NEAREST, [image, b.ints(&size)])
}

/// The height and width of an image, if they are fixed.
fn size_of(dims: &[Dim]) -> Option<[i64; 2]> {
    let size = [dims[1].fixed()?, dims[2].fixed()?];
    // Positions are computed in float32.
    size.iter()
        .all(|side| (1..1 << 20).contains(side))
        .then_some(size)
}

/// Repeating each row or column of an image, along a fifth axis, is a resize.
fn repeat_as_resize(g: Matcher, node: Node) -> Option<Patch> {
    let view = g.reshape(node)?;
    let [x, multiples] = g.sole_of::<Tile, 2>(view.source)?;
    let (axis, times) = match g.ints(multiples)?[..] {
        [1, 1, times, 1, 1] => (2, times),
        [1, 1, 1, times, 1] => (3, times),
        _ => return None,
    };
    let mut image = g.shape(x).to_vec();
    require!(image.remove(axis) == 1 && g.dtype(x) == DType::F32);
    image[axis - 1] = &image[axis - 1] * times;
    let size = size_of(&image)?;
    Patch::new(move |b| view.redo(b, enlarge(b, b.squeeze(x, &[axis])?, size)?, &view.to))
}

/// So is gathering each row or column several times.
fn gather_as_resize(g: Matcher, node: Node) -> Option<Patch> {
    let (
        &Gather {
            axis: axis @ (1 | 2),
            batch_dims: 0,
        },
        &[x, indices],
    ) = (g.get(node)?, g.operands(node))
    else {
        return None;
    };
    require!(g.rank(x) == 4 && g.rank(indices) == 1 && g.dtype(x) == DType::F32);
    let (from, to) = (
        size_of(g.shape(x))?[axis as usize - 1],
        size_of(g.shape(g.output(node)))?,
    );
    let times = to[axis as usize - 1] / from;
    require!(
        times > 1
            && g.ints(indices)?
                .into_iter()
                .eq((0..from * times).map(|place| place / times))
    );
    Patch::new(move |b| enlarge(b, x, to))
}

/// Two enlargements by whole factors are one.
fn merge_resizes(g: Matcher, node: Node) -> Option<Patch> {
    let whole = |node: Node| {
        let image = *g
            .operands(node)
            .first()
            .filter(|_| g.get(node) == Some(&NEAREST))?;
        let (from, to) = (size_of(g.shape(image))?, size_of(g.shape(g.output(node)))?);
        (to[0] % from[0] == 0 && to[1] % from[1] == 0).then_some((image, to))
    };
    let (enlarged, size) = whole(node)?;
    let (image, _) = whole(g.sole(enlarged)?)?;
    Patch::new(move |b| enlarge(b, image, size))
}

#[cfg(test)]
mod examples {
    use super::*;

    pub fn repeat(b: &Builder, image: Value, axis: usize, times: i64) -> Result<Value> {
        let (mut multiples, mut dims) = ([1; 5], b.shape(image).to_vec());
        (multiples[axis + 1], dims[axis]) = (times, &dims[axis] * times);
        let tiled = b.op(
            Tile,
            [b.expand_dims(image, &[axis + 1])?, b.ints(&multiples)],
        )?;
        b.reshape(tiled, &dims)
    }
}

//! Writes a narrow mirrored border as single rows that are joined to the input.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Node, Result, Value};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "mirror-by-rows",
    rewrite: mirror_by_rows,
    #[cfg(test)]
    matches: &[
        |e| mirrored(e, &[-1, 40, 128], Mirror::Reflect, &[0, 0, 1, 1, 4, 4]),
        |e| mirrored(e, &[2, -1, 64], Mirror::Symmetric, &[0, 0, 3, 2, 0, 1]),
    ],
    #[cfg(test)]
    leaves: &[
        |e| mirrored(e, &[-1, 8, 8], Mirror::Reflect, &[0, 0, 1, 1, 1, 1]),
        |e| mirrored(e, &[1, 40, 128], Mirror::Reflect, &[0, 0, 0, 0, 20, 20]),
    ],
}];

pub(crate) const FOR_TARGETS: &[Rule] = &[Rule {
    name: "mirror-as-concatenation",
    rewrite: mirror_as_concatenation,
    #[cfg(test)]
    matches: &[
        |e| mirrored(e, &[2, 3, 4], Mirror::Reflect, &[0, 0, 2, 1, 1, 3]),
        |e| mirrored(e, &[2, 3, 4], Mirror::Symmetric, &[1, 0, 2, 1, 0, 3]),
    ],
    #[cfg(test)]
    leaves: &[|e| e.border(e.input(&[1, 2, 3]), &[[0, 0], [1, 0], [2, 1]])],
}];

#[cfg(test)]
fn mirrored(
    e: &crate::rule::example::Example,
    sizes: &[i64],
    mode: Mirror,
    margins: &[i64],
) -> Result<Value> {
    let margins = e.view(e.ints(margins), &[3, 2])?;
    e.op(MirrorPad { mode }, [e.input(sizes), margins])
}

/// LiteRT's MIRROR_PAD works out the source of each element, and takes as long as a convolution.
fn mirror_by_rows(g: Matcher, node: Node) -> Option<Patch> {
    const FEWEST_ELEMENTS: usize = 4096;
    const TYPICAL_LENGTH: usize = 64;
    let [x, _] = g.bare::<MirrorPad, 2>(node)?;
    let (batch, rest) = g.shape(x).split_first().filter(|_| g.ty(x).ranked)?;
    let sizes = rest
        .iter()
        .map(|size| size.size().unwrap_or(TYPICAL_LENGTH));
    let elements = sizes.fold(batch.size().unwrap_or(1), usize::saturating_mul);
    // Nothing is legalized after this.
    require!(matches!(g.dtype(x), DType::F32 | DType::I8 | DType::U8) && g.rank(x) <= 4);
    require!(elements >= FEWEST_ELEMENTS);
    mirror_as_concatenation(g, node)
}

fn mirror_as_concatenation(g: Matcher, node: Node) -> Option<Patch> {
    const WIDEST: i64 = 8;
    /// As many as XNNPACK joins at once.
    const MOST_PARTS: usize = 5;
    let skipped = i64::from(g.get::<MirrorPad>(node)?.mode == Mirror::Reflect);
    let (x, margins) = (g.operands(node)[0], g.ints(g.operands(node)[1])?);
    require!(g.keeps_scale(node) && margins.iter().all(|&margin| margin <= WIDEST));
    let mirror = move |b: &Builder, x: Value, axis: usize, margins: &[i64]| {
        let last = b.dim(x, axis)? - 1;
        let before = (0..margins[0])
            .rev()
            .map(|row| b.slice(x, axis, row + skipped, 1));
        let after = (0..margins[1]).map(|row| b.slice(x, axis, &last - (row + skipped), 1));
        let mut sides: [Vec<_>; 2] = [
            before.collect::<Result<_>>()?,
            after.collect::<Result<_>>()?,
        ];
        if sides[0].len() + sides[1].len() >= MOST_PARTS {
            for side in &mut sides {
                let runs = side.chunks(MOST_PARTS).map(|run| b.concatenate(run, axis));
                *side = runs.collect::<Result<_>>()?;
            }
        }
        b.concatenate(&sides.join(&x), axis)
    };
    Patch::new(move |b| {
        let mut axes = margins.chunks_exact(2).enumerate();
        axes.try_fold(x, |x, (axis, margins)| mirror(b, x, axis, margins))
    })
}

//! Expands the operators that LiteRT lacks.

use litesmith_compose::{erf, erfc};
use litesmith_ir::Node;
use litesmith_ir::ops::{Erf, Erfc, LayerNorm};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "expand-erf",
        rewrite: expand_erf,
        #[cfg(test)]
        matches: &[
            |e| e.op(Erf, [e.mul(e.input(&[200]), 3.0)?]),
            |e| e.mul(e.op(Erf, [e.mul(e.input(&[9]), 1e-8)?])?, 1e8),
            |e| e.op(Erfc, [e.mul(e.input(&[200]), 3.0)?]),
            |e| e.mul(e.op(Erfc, [e.add(e.abs(e.input(&[9]))?, 5.0)?])?, 1e12),
        ],
        #[cfg(test)]
        leaves: &[|e| e.tanh(e.input(&[4]))],
    },
    Rule {
        name: "expand-layer-norm",
        rewrite: expand_layer_norm,
        #[cfg(test)]
        matches: &[|e| e.layer_norm(e.input(&[-1, 3, 8]), &[1, 2])],
        #[cfg(test)]
        leaves: &[|e| e.mean(e.input(&[2, 4]), &[1], true)],
    },
];

fn expand_erf(g: Matcher, node: Node) -> Option<Patch> {
    let expansion = match g.op(node) {
        op if op.is::<Erf>() => erf,
        op if op.is::<Erfc>() => erfc,
        _ => return None,
    };
    let x = g.operands(node)[0];
    Patch::new(move |b| expansion(b, x))
}

fn expand_layer_norm(g: Matcher, node: Node) -> Option<Patch> {
    let norm = g.get::<LayerNorm>(node)?;
    let axes: Vec<_> = norm.axes.iter().map(|&axis| axis as usize).collect();
    let (x, epsilon) = (g.operands(node)[0], f64::from(norm.epsilon));
    Patch::new(move |b| {
        let centered = b.sub(x, b.mean(x, &axes, true)?)?;
        let variance = b.mean(b.square(centered)?, &axes, true)?;
        b.mul(centered, b.rsqrt(b.add(variance, epsilon)?)?)
    })
}

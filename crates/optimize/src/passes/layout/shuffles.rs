//! Lets a shuffle of channels take part in the choice of layout.

use litesmith_ir::{Builder, Dim, Folder, Graph, Node, Result, Value};

use super::replace;
use crate::matcher::{Factors, Matcher, chain_before};

/// Reshapes and a transpose that interleave the groups along the second axis.
struct Shuffle {
    source: Value,
    groups: [Dim; 2],
}

impl Shuffle {
    fn ending_at(g: Matcher, node: Node) -> Option<Self> {
        require!(g.parent(node).is_some() && g.is_plain(node));
        let chain = chain_before(g, node);
        let [first, _, last] = chain.last_chunk()?;
        require!(
            first.order.is_none()
                && last.order.is_none()
                && first.from == last.to
                && last.to.len() > 2
        );
        let Factors { sizes, mut axes } = Factors::of(&chain[chain.len() - 3..])?;
        let [inner, outer] = axes[1][..] else {
            return None;
        };
        axes[1].reverse();
        require!(axes.concat().is_sorted());
        Some(Self {
            source: first.source,
            groups: [outer, inner].map(|factor| sizes[factor].clone()),
        })
    }

    fn build(self, b: &Builder) -> Result<Value> {
        litesmith_compose::as_last_axis(b, self.source, 1, &|image| {
            let (pixels, [_]) = b.split_dims(image)?;
            let groups = b.reshape(
                image,
                &[&[pixels.iter().product()], &self.groups[..]].concat(),
            )?;
            b.reshape(b.swap_axes(groups, 1, 2)?, &b.shape(image))
        })
    }
}

/// Puts each shuffle of a channels-first image between two transposes, which can then cancel with
/// others. `merge-rearrangements` takes back those that do not.
pub(super) fn move_to_last_axis(graph: &mut Graph, folder: Folder) {
    for node in graph.walk(graph.body()) {
        if let Some(shuffle) = Shuffle::ending_at(Matcher(graph, None), node)
            && let Ok(shuffled) = shuffle.build(&Builder::before(graph, node, folder))
        {
            replace(graph, node, &[shuffled]);
        }
    }
}

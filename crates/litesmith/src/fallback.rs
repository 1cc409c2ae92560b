//! Leaves to the runtime the nodes whose builtins LiteRT would refuse, and says what it then needs.

use std::collections::BTreeSet;

use litesmith_ir::ops::{Custom, Kept};
use litesmith_ir::{Location, Model, Notice, Selection};

use crate::census;
use crate::error::Result;

/// Keeping one node can uncover a refusal that it was merged with, but seldom more than once.
const MOST_RETRIES: usize = 4;

/// What `prepare` gives. A kernel's limits show only after `finish`, so where Flex or custom operators
/// are allowed, it runs again with the refused nodes marked to become those.
pub(crate) fn with_fallbacks(
    selection: &Selection,
    mut prepare: impl FnMut(&Selection) -> Result<Model>,
    finish: impl Fn(Model) -> Result<Model>,
) -> Result<Model> {
    let (mut selection, mut retries) = (selection.clone(), 0..MOST_RETRIES);
    loop {
        let mut model = prepare(&selection)?;
        let allowed = &mut selection.allowed;
        if !allowed.any() {
            return Ok(model);
        }
        let known = allowed.refused.len();
        for refusal in litesmith_tflite::refusals(&finish(model.clone())?) {
            let slot = allowed.refused.entry(refusal.location);
            slot.or_insert(refusal.fault);
        }
        if allowed.refused.len() == known || retries.next().is_none() {
            model.notices.extend(requirements(&model));
            return Ok(model);
        }
    }
}

/// What an application must supply to run a model.
fn requirements(model: &Model) -> Vec<Notice> {
    let all = census::nodes(model).map(|(graph, node)| graph.op(node).inner());
    let messages = all.filter_map(|op| match (op.get::<Custom>(), op.get::<Kept>()) {
        (Some(op), _) if op.is_flex() => Some("the runtime needs the Flex delegate".to_owned()),
        (Some(Custom { code, .. }), _) | (_, Some(Kept { code, .. })) => {
            Some(format!("the runtime needs a kernel for {code:?}"))
        }
        _ => None,
    });
    let notice = |message| Notice {
        message,
        location: Location::default(),
    };
    let distinct: BTreeSet<_> = messages.collect();
    distinct.into_iter().map(notice).collect()
}

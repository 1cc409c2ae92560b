//! Leaves to the runtime the nodes whose builtins LiteRT would refuse, and says what it then needs.

use std::collections::BTreeSet;

use litesmith_ir::ops::Custom;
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
    let all = census::nodes(model).filter_map(|(graph, node)| graph.op(node).inner().get());
    let messages = all.map(|op: &Custom| match op.is_flex() {
        true => "the runtime needs the Flex delegate".to_owned(),
        false => format!("the runtime needs a kernel for {:?}", op.code),
    });
    let notice = |message| Notice {
        message,
        location: Location::default(),
    };
    let distinct: BTreeSet<_> = messages.collect();
    distinct.into_iter().map(notice).collect()
}

//! `rearrange`, whose pattern is written as in einops: `b (h w) c -> b h w c`.

use super::elementwise::operand;
use crate::lower::prelude::*;

/// The names that make up each axis.
fn groups(side: &str) -> Vec<Vec<&str>> {
    let mut groups = Vec::new();
    for (number, run) in side.split(['(', ')']).enumerate() {
        let names = run.split_whitespace();
        match number % 2 {
            0 => groups.extend(names.map(|name| vec![name])),
            _ => groups.push(names.collect()),
        }
    }
    groups
}

pub(super) fn rearrange(cx: &Context) -> Result<Value> {
    let (x, stated) = (operand(cx)?, setting::<String>(cx, "1")?);
    let pattern = stated.map_or_else(|| cx.attribute("pattern"), Ok)?;
    let misfit = || fault!("the pattern {pattern:?} does not fit {}", cx.ty(x));
    let (from, to) = pattern.split_once("->").ok_or_else(misfit)?;
    let (from, to) = (groups(from), groups(to));
    ensure!(from.len() == cx.rank(x), "{}", misfit());

    let mut sizes = Vec::new();
    for (names, size) in from.iter().zip(cx.shape(x).iter()) {
        let given = names.iter().map(|name| setting::<usize>(cx, name));
        let given = given.collect::<Result<Vec<_>>>()?;
        let known: Dim = given.iter().flatten().copied().map(Dim::from).product();
        ensure!(
            known != 0 && given.iter().filter(|size| size.is_none()).count() <= 1,
            "{}",
            misfit()
        );
        let rest = size
            .exact_div(&known)
            .unwrap_or_else(|| size.floor_div(known));
        sizes.extend(
            given
                .iter()
                .map(|size| size.map_or_else(|| rest.clone(), Dim::from)),
        );
    }
    let names = from.concat();
    let place = |name: &&str| {
        names
            .iter()
            .position(|known| known == name)
            .ok_or_else(misfit)
    };
    let order = to.concat().iter().map(place).collect::<Result<Vec<_>>>()?;
    let merged = |group: &Vec<&str>| {
        group
            .iter()
            .map(|name| Ok(sizes[place(name)?].clone()))
            .product()
    };
    let dims = to.iter().map(merged).collect::<Result<Vec<Dim>>>()?;
    cx.reshape(cx.transpose(cx.reshape(x, &sizes)?, &order)?, &dims)
}

//! The part of a report that says how much of a model its target runs.

use litesmith::{Delegation, LeftOut, Partition};

use crate::page::{Page, counted};

/// One line for what the target takes, and one for each reason why it leaves operators out.
pub fn write_delegation(page: &mut Page, delegation: &Delegation) {
    write_share(page, delegation);
    page.table(delegation.left_out.iter().map(left_out));
}

/// The same, with a line for each partition.
pub fn write_partitions(page: &mut Page, delegation: &Delegation) {
    write_share(page, delegation);
    page.table((1..).zip(&delegation.partitions).map(partition));
    if !delegation.left_out.is_empty() {
        page.line("left out");
        page.table(delegation.left_out.iter().map(left_out));
    }
}

fn write_share(page: &mut Page, delegation: &Delegation) {
    let taken: usize = delegation.partitions.iter().map(|p| p.operators).sum();
    let left: usize = delegation.left_out.iter().map(|g| g.places.len()).sum();
    page.heading(format!(
        "{} takes {taken} of {}, in {}",
        delegation.target,
        counted(taken + left, "operator"),
        counted(delegation.partitions.len(), "partition"),
    ));
}

fn partition((number, partition): (usize, &Partition)) -> [String; 4] {
    let home = partition.signature.as_deref().unwrap_or("the initializer");
    let nesting = if partition.nested {
        "a loop or branch of "
    } else {
        ""
    };
    [
        number.to_string(),
        counted(partition.operators, "operator"),
        format!("in {nesting}{home}"),
        format!("from {:?} to {:?}", partition.first, partition.last),
    ]
}

fn left_out(group: &LeftOut) -> [String; 2] {
    let place = match &group.places[..] {
        [only] => format!("in {only:?}"),
        [first, others @ ..] => format!("in {first:?} and {} more", others.len()),
        [] => String::new(),
    };
    [format!("{} {}", group.operator, group.reason), place]
}

//! Tables of where each tap of a window lies, which leave no geometry for the inner loops.

use crate::Window;

/// Stands for a tap in the padding. It lies outside every slice that a table is made for, so one
/// bounds check also finds the padding.
pub(super) const PADDING: u32 = u32::MAX;

/// The most entries in a table.
const MOST_TAPS: usize = 1 << 27;

/// For each stop in `batch` images, the position of each tap's pixel of `channels` elements.
pub(super) fn table(window: &Window, batch: usize, channels: usize) -> Option<Vec<u32>> {
    addressable(batch.checked_mul(window.inputs())?.checked_mul(channels)?)?;
    let count = batch
        .checked_mul(window.outputs())?
        .checked_mul(window.size());
    let mut table = vec![PADDING; count.filter(|&count| count <= MOST_TAPS)?];
    for (stop, taps) in table.chunks_exact_mut(window.size()).enumerate() {
        window.for_each_tap(stop, |tap, pixel| taps[tap] = (pixel * channels) as u32);
    }
    Some(table)
}

/// Checks that a table can hold the positions in an array, which must not be empty.
pub(super) fn addressable(count: usize) -> Option<()> {
    (1..1 << 31).contains(&count).then_some(())
}

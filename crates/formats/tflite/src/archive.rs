//! The zip archive of labels and vocabularies that may follow the model in its file.

use litesmith_tensor::Storage;

const END_MARK: &[u8] = b"PK\x05\x06";
const END_LENGTH: usize = 22;
const ENTRY_MARK: &[u8] = b"PK\x01\x02";
const ENTRY_LENGTH: usize = 46;

/// The offsets that an archive holds, which count from the start of the file or of the archive.
struct Directory {
    /// Where each offset is stored, and its value.
    offsets: Vec<(usize, u32)>,
    /// Where in the file the first member starts.
    start: usize,
}

fn number<const N: usize>(bytes: &[u8], position: usize) -> Option<u32> {
    let digits = bytes.get(position..)?.first_chunk::<N>()?.iter().rev();
    Some(digits.fold(0, |sum, &digit| sum << 8 | u32::from(digit)))
}

impl Directory {
    fn find(file: &[u8]) -> Option<Self> {
        // Only a comment, whose length it records, may follow the archive's last record.
        let last = file.len().checked_sub(END_LENGTH)?;
        let end = (last.saturating_sub(u16::MAX.into())..=last).rfind(|&at| {
            file[at..].starts_with(END_MARK)
                && number::<2>(file, at + 20) == Some((last - at) as u32)
        })?;
        let listing = end.checked_sub(number::<4>(file, end + 12)? as usize)?;
        let listing_offset = number::<4>(file, end + 16)?;
        let mut offsets = vec![(end + 16, listing_offset)];
        let mut entry = listing;
        while entry < end {
            file[entry..].starts_with(ENTRY_MARK).then_some(())?;
            offsets.push((entry + 42, number::<4>(file, entry + 42)?));
            let lengths = [28, 30, 32].map(|field| number::<2>(file, entry + field));
            entry += ENTRY_LENGTH + lengths.into_iter().sum::<Option<u32>>()? as usize;
        }
        let first = offsets.iter().map(|&(_, offset)| offset).min()?;
        let start = listing.checked_sub((listing_offset - first) as usize)?;
        offsets.iter_mut().for_each(|(_, offset)| *offset -= first);
        Some(Self { offsets, start })
    }

    /// The archive, with offsets that are right if it stands at `position` in a file.
    fn moved(&self, file: &[u8], position: u64) -> Option<Vec<u8>> {
        let mut archive = file[self.start..].to_vec();
        for &(field, offset) in &self.offsets {
            let offset = u32::try_from(position + u64::from(offset)).ok()?;
            let field = archive.get_mut(field - self.start..)?.first_chunk_mut()?;
            *field = offset.to_le_bytes();
        }
        Some(archive)
    }
}

/// The archive at the end of `file`, as one that stands alone.
pub(crate) fn extract(file: &[u8]) -> Option<Storage> {
    Some(Directory::find(file)?.moved(file, 0)?.into())
}

/// Whether `file` ends in an archive with 64-bit offsets, which [`extract`] does not take.
pub(crate) fn is_zip64(file: &[u8]) -> bool {
    const LOCATOR_LENGTH: usize = 20;
    let tail = file.last_chunk::<{ LOCATOR_LENGTH + END_LENGTH }>();
    tail.is_some_and(|tail| {
        tail.starts_with(b"PK\x06\x07") && tail[LOCATOR_LENGTH..].starts_with(END_MARK)
    })
}

/// What to write so that `archive` stands at `position`. Past 4 GB the offsets cannot count from
/// the start of the file, and count from the start of the archive, which zip readers also accept.
pub(crate) fn placed(archive: &[u8], position: u64) -> Vec<u8> {
    let moved = Directory::find(archive).and_then(|found| found.moved(archive, position));
    moved.unwrap_or_else(|| archive.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What Python's `zipfile` writes for one stored member `a` that holds `x`, after `prefix`.
    fn appended(prefix: &[u8]) -> Vec<u8> {
        let header = b"\x14\0\0\0\0\0\0\0\x21\0\x83\x16\xdc\x8c\x01\0\0\0\x01\0\0\0\x01\0\0\0";
        let offset = |past: usize| ((prefix.len() + past) as u32).to_le_bytes();
        let member = [b"PK\x03\x04", &header[..], b"ax"].concat();
        let entry = [ENTRY_MARK, b"\x14\x03", header, &[0; 10], &offset(0), b"a"].concat();
        let counts = b"\0\0\0\0\x01\0\x01\0\x2f\0\0\0";
        let end = [END_MARK, counts, &offset(member.len()), b"\0\0"].concat();
        [prefix, &member, &entry, &end].concat()
    }

    #[test]
    fn offsets_follow_the_archive_to_its_new_place() {
        let archive = extract(&appended(b"an old model")).unwrap();
        assert_eq!(*archive, appended(b""));
        assert_eq!(placed(&archive, 3), appended(b"new")[3..]);
    }

    #[test]
    fn an_archive_that_was_only_concatenated_is_found() {
        let file = [b"model", &appended(b"")[..]].concat();
        assert_eq!(*extract(&file).unwrap(), appended(b""));
    }

    #[test]
    fn a_zip64_archive_is_told_from_a_plain_one() {
        let locator = [&b"PK\x06\x07"[..], &[0; 16]].concat();
        assert!(is_zip64(&[&locator, END_MARK, &[0; 18]].concat()));
        assert!(!is_zip64(&appended(b"model")));
    }

    #[test]
    fn a_file_without_an_archive_has_none() {
        assert_eq!(extract(&[7; 100]), None);
    }
}

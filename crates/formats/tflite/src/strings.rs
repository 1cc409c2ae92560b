//! How a tensor of strings is laid out: their count, where each starts, where the last ends, and
//! then their bytes.

use litesmith_tensor::{Bytes, Storage};

/// The bytes of `strings`, unless they are too long for 32-bit offsets.
pub(crate) fn pack(strings: &[Bytes]) -> Option<Vec<u8>> {
    let mut end = 4 * (strings.len() + 2);
    let mut numbers = vec![strings.len(), end];
    for string in strings {
        end += string.len();
        numbers.push(end);
    }
    i32::try_from(end).ok()?;
    let mut packed = Vec::with_capacity(end);
    packed.extend(numbers.iter().flat_map(|&n| (n as u32).to_le_bytes()));
    packed.extend(strings.iter().flatten());
    Some(packed)
}

/// The strings in `packed`, unless an offset is wrong.
pub(crate) fn unpack(packed: &Storage) -> Option<Vec<Bytes>> {
    let (numbers, _) = packed.as_chunks();
    let number = |index: usize| Some(u32::from_le_bytes(*numbers.get(index)?) as usize);
    (1..=number(0)?)
        .map(|index| Some(packed.slice(number(index)?..number(index + 1)?)?.to_bytes()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_follow_their_offsets() {
        let strings = [Bytes::from("ab"), Bytes::new()];
        let packed = b"\x02\0\0\0\x10\0\0\0\x12\0\0\0\x12\0\0\0ab".to_vec();
        assert_eq!(pack(&strings).unwrap(), packed);
        assert_eq!(unpack(&packed.into()).unwrap(), strings);
    }

    #[test]
    fn a_count_beyond_the_data_is_refused() {
        assert_eq!(unpack(&vec![255; 16].into()), None);
    }
}

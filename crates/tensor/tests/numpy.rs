//! Array files that NumPy wrote are read, whatever their layout, and damaged ones are refused.

use std::collections::HashMap;
use std::io::Cursor;

use litesmith_tensor::numpy::{NumpyError, read_npy, read_npz, write_npy, write_npz};
use litesmith_tensor::{DType, Tensor};

const KINDS: &[u8] = include_bytes!("arrays/kinds.npz");
const COUNTING: &[u8] = include_bytes!("arrays/counting.npy");

fn kinds() -> HashMap<String, Tensor> {
    read_npz(KINDS).unwrap().into_iter().collect()
}

fn counting(dtype: DType) -> Tensor {
    Tensor::from_i64s(dtype, [2, 3, 4], &Vec::from_iter(0..24)).unwrap()
}

fn with_header(text: &str) -> Result<Tensor, NumpyError> {
    let length = (text.len() as u32).to_le_bytes();
    let file = [b"\x93NUMPY\x02\x00", &length[..], text.as_bytes(), &[7; 8]].concat();
    read_npy(&file.into())
}

#[test]
fn numbers_are_read_in_either_byte_order() {
    let kinds = kinds();
    let swapped = |dtype: &&DType| kinds.contains_key(&format!("{dtype}/big"));
    let numeric = DType::ALL.iter().filter(swapped);
    let numeric: Vec<_> = numeric.collect();
    assert_eq!(numeric.len(), 13);
    for &dtype in numeric {
        assert_eq!(kinds[dtype.name()], counting(dtype));
        assert_eq!(kinds[&format!("{dtype}/big")], counting(dtype));
    }
    assert_eq!(kinds["bool"].to_i64s().unwrap(), [0, 1].repeat(12));
}

#[test]
fn scalars_empty_arrays_and_fortran_order_are_read() {
    let kinds = kinds();
    assert_eq!(kinds["scalar"], Tensor::scalar(2.5_f32));
    assert_eq!(kinds["empty"], Tensor::zeros(DType::I32, [0, 3]).unwrap());
    assert_eq!(kinds["int32/fortran"], counting(DType::I32));
}

#[test]
fn strings_become_utf8_without_their_padding() {
    let words = ["", "naïve", "a\0b", "日本語"].map(Into::into).to_vec();
    let words = Tensor::from_strings([2, 2], words).unwrap();
    for name in ["bytes", "text", "text/big", "text/fortran"] {
        assert_eq!(kinds()[name], words, "{name}");
    }
}

#[test]
fn an_array_is_written_as_numpy_writes_it() {
    let mut file = Vec::new();
    write_npy(&counting(DType::F32), &mut file).unwrap();
    assert_eq!(file, COUNTING);

    file.clear();
    write_npy(&counting(DType::BF16), &mut file).unwrap();
    assert_eq!(file, COUNTING);
}

#[test]
fn a_written_archive_reads_back_in_order() {
    let arrays = read_npz(KINDS).unwrap();
    let mut file = Cursor::new(Vec::new());
    let named = arrays.iter().map(|(name, array)| (name.as_str(), array));
    write_npz(named, &mut file).unwrap();
    assert_eq!(read_npz(file.get_ref()).unwrap(), arrays);
}

#[test]
fn pickled_objects_are_refused_by_name() {
    let error = read_npz(include_bytes!("arrays/pickled.npz")).unwrap_err();
    let expected = "in array \"ragged\": it holds pickled Python objects";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn other_writers_headers_are_read() {
    let header = r#"{"shape":(2L,4L),"fortran_order":False,"descr":"u1"}"#;
    assert_eq!(
        with_header(header).ok(),
        Tensor::new([2, 4], vec![7_u8; 8]).ok()
    );
}

#[test]
fn a_declared_size_is_checked_against_the_data() {
    let error = with_header("{'descr': '<U9', 'fortran_order': False, 'shape': (1000000000,)}");
    let (declared, found) = (36_000_000_000, 8);
    assert_eq!(error, Err(NumpyError::Size { declared, found }));
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..COUNTING.len() {
        assert!(read_npy(&COUNTING[..length].to_vec().into()).is_err());
    }
    for length in (0..KINDS.len()).step_by(97) {
        assert!(read_npz(&KINDS[..length]).is_err());
    }
}

#[test]
fn a_changed_element_fails_the_checksum() {
    let mut file = Cursor::new(Vec::new());
    write_npz([("x", &Tensor::vector(vec![0xAB_u8; 32]))], &mut file).unwrap();
    let mut file = file.into_inner();
    let element = file.windows(32).position(|run| run == [0xAB; 32]).unwrap();
    file[element] = 0;
    assert!(
        read_npz(&file)
            .unwrap_err()
            .to_string()
            .contains("checksum")
    );
}

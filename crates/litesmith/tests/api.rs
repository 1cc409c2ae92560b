//! What a program that calls the library relies on.

use std::path::{Path, PathBuf};

use litesmith::{Array, Arrays, ElementType, Error, ErrorKind, Options, Runner, convert_to_bytes};

fn fixture(name: &str) -> PathBuf {
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    crate_folder
        .join("../../tests/fixtures/recorded")
        .join(name)
}

#[test]
fn errors_have_the_kind_of_their_cause() {
    let kind = |name, options| {
        convert_to_bytes(fixture(name), &options)
            .unwrap_err()
            .kind()
    };
    let graph = "containers/binary_graph.pb";
    assert_eq!(kind("absent", Options::new()), ErrorKind::Io);
    assert_eq!(
        kind("containers/cases.jsonl", Options::new()),
        ErrorKind::Format
    );
    assert_eq!(kind(graph, Options::new().output("z")), ErrorKind::Options);
    assert_eq!(kind(graph, Options::new().disable("z")), ErrorKind::Options);
    let unsupported = "containers/unsupported_operator.pb";
    assert_eq!(kind(unsupported, Options::new()), ErrorKind::Unsupported);

    let mut bytes = convert_to_bytes(fixture(graph), &Options::new())
        .unwrap()
        .bytes;
    let mut runner = Runner::from_bytes(bytes.clone()).unwrap();
    assert_eq!(
        runner.run(&Arrays::new()).unwrap_err().kind(),
        ErrorKind::Arrays
    );
    bytes.truncate(100);
    let error = Runner::from_bytes(bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Damaged);
    assert!(error.help().unwrap().contains("download"), "{error}");
}

#[test]
fn arrays_give_back_what_they_are_made_of() {
    let flags = Array::new(&[2], vec![true, false]).unwrap();
    assert_eq!(flags.element_type(), ElementType::of::<bool>());
    assert_eq!(flags.to_vec::<bool>().unwrap(), [true, false]);
    assert_eq!(flags.to_string(), "[true, false]");
    assert_eq!(flags.to_vec::<u8>().unwrap_err().kind(), ErrorKind::Arrays);

    let words = Array::from_strings(&[1, 2], ["a", "bc"]).unwrap();
    assert_eq!(words.element_type(), ElementType::STRING);
    assert_eq!(Vec::from_iter(words.strings().unwrap()), [&b"a"[..], b"bc"]);

    let half = ElementType::named("float16").unwrap();
    let one = Array::from_bytes(half, &[], vec![0x00, 0x3C]).unwrap();
    assert_eq!(one.to_string(), "[1.0]");
    assert!(Array::from_bytes(half, &[2], vec![0; 2]).is_err());
}

#[test]
fn a_later_array_replaces_one_of_the_same_name() {
    let array = |value: i32| Array::new(&[], vec![value]).unwrap();
    let arrays = Arrays::from_iter([("b", array(1)), ("a", array(2)), ("b", array(3))]);
    assert_eq!(
        Vec::from_iter(arrays.iter()),
        [("b", &array(3)), ("a", &array(2))]
    );
}

/// Bindings hand these between threads.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Runner, Arrays, Options, Error)>();
};

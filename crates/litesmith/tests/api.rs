//! What a program that calls the library relies on.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use litesmith::{
    Array, Arrays, Calibration, Call, ElementType, Error, ErrorKind, Options, Precision, Runner,
    Statistics, calibrate, convert_to_bytes,
};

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

/// The inputs of some calls, each with other numbers.
fn sequences(name: &str, shape: &[usize], count: usize) -> Vec<Arrays> {
    let length: usize = shape.iter().product();
    let call = |call| {
        let values = (0..length).map(|place| ((call * length + place) as f32).sin());
        Arrays::new().with(name, Array::new(shape, values.collect()).unwrap())
    };
    (0..count).map(call).collect()
}

/// The name and shape of a fixture's first input.
fn first_input(model: &Path) -> (String, Vec<usize>) {
    let runner = Runner::load(model, &Options::new()).unwrap();
    let port = &runner.signatures()[0].inputs[0];
    let sizes = port.shape.iter().flatten().map(|size| size.unwrap_or(1));
    (port.name.clone(), sizes.collect())
}

fn stream(calls: impl IntoIterator<Item = Call>) -> Options {
    let calls = Vec::from_iter(calls.into_iter().map(Ok::<_, Error>));
    Options::new().calibration(Calibration::stream(calls))
}

#[test]
fn a_sample_of_a_model_with_state_is_a_run_from_a_fresh_state() {
    let model = fixture("lstm/stateful");
    let (name, shape) = first_input(&model);
    let calls = sequences(&name, &shape, 6);
    let statistics = |options| calibrate(&model, &options).unwrap().statistics;
    let run = |calls: &[Arrays]| statistics(stream(calls.iter().cloned().map(Call::new)));

    let separately = run(&calls[3..]).merge(&run(&calls[..3])).unwrap();
    let coverage = &separately.coverage()[0];
    assert_eq!((coverage.samples, coverage.calls), (2, 6));
    let marked = calls
        .iter()
        .enumerate()
        .map(|(position, inputs)| match position {
            3 => Call::new(inputs.clone()).beginning_run(),
            _ => Call::new(inputs.clone()),
        });
    assert_eq!(statistics(stream(marked)), separately);
    let values = calls
        .iter()
        .flat_map(|call| call.get(&name).unwrap().to_vec::<f32>().unwrap());
    let stacked = Array::new(&[&[2, 3], &shape[..]].concat(), values.collect()).unwrap();
    let stacked = Calibration::arrays(Arrays::new().with(&name, stacked));
    assert_eq!(statistics(Options::new().calibration(stacked)), separately);

    // One long run reaches other states, and so other ranges.
    let ranges = |statistics: Statistics| {
        let options = Options::new()
            .quantize(Precision::Int8)
            .statistics(statistics.without_samples());
        convert_to_bytes(&model, &options).unwrap().bytes
    };
    assert!(ranges(run(&calls)) != ranges(separately));
}

#[test]
fn a_layer_that_clears_its_state_has_none() {
    let model = fixture("lstm/last_step");
    let (name, shape) = first_input(&model);
    let options = stream(sequences(&name, &shape, 4).into_iter().map(Call::new));
    assert_eq!(
        calibrate(&model, &options).unwrap().statistics.coverage()[0].samples,
        4
    );
    let again = calibrate(&model, &options).unwrap_err();
    assert!(again.message().contains("read already"), "{again}");
}

#[test]
fn a_listener_stops_an_endless_stream() {
    let model = fixture("containers/binary_graph.pb");
    let (name, shape) = first_input(&model);
    let calls = sequences(&name, &shape, 2).into_iter().cycle();
    let options = Options::new()
        .quantize(Precision::Int8)
        .calibration(Calibration::stream(
            calls.map(Call::new).map(Ok::<_, Error>),
        ))
        .progress(|progress| match progress.done {
            50 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
    assert_eq!(
        convert_to_bytes(&model, &options).unwrap_err().kind(),
        ErrorKind::Cancelled
    );
}

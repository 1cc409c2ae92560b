//! Writes small models and reads them back. `tests/litert` checks both sides against LiteRT.

use std::io::Cursor;

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Entry, Graph, Location, Model, Selection, Type, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::flatbuffer::Flatbuffer;
use crate::write::write_within;
use crate::{Error, read, schema, write};

type Built = litesmith_ir::Result<Vec<Value>>;

fn model(build: impl FnOnce(&Builder) -> Built) -> Model {
    let mut graph = Graph::default();
    let builder = Builder::new(&mut graph, |_, _, _| None);
    let outputs = build(&builder).unwrap();
    builder.finish(&outputs);
    let names = |kind, values: &[Value]| (0..values.len()).map(|i| format!("{kind}{i}")).collect();
    let entry = Entry {
        name: Entry::DEFAULT_NAME.into(),
        aliases: Vec::new(),
        inputs: names("x", graph.inputs()),
        outputs: names("y", graph.outputs()),
        graph,
    };
    Model {
        entries: vec![entry],
        ..Model::default()
    }
}

fn bytes(model: &Model) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    write(model, &mut file).unwrap();
    file.into_inner()
}

fn again(model: &Model, selection: &Selection) -> Result<Model, Error> {
    read(bytes(model).into(), selection)
}

fn weights(shape: [usize; 2]) -> Constant {
    let values = (0..shape[0] * shape[1]).map(|i| i as f32).collect();
    Tensor::new(shape, values).unwrap().into()
}

/// A dense layer called `hidden`, and then a loop that doubles its result.
fn looping(b: &Builder) -> Built {
    let x = b.input(Type::new(DType::F32, [b.fresh_dim(), Dim::new(3)]));
    b.locate(Location::new("hidden", None));
    let hidden = b.op(FullyConnected::default(), [x, b.constant(weights([2, 3]))])?;
    b.locate(Location::new("loop", None));
    let types = [b.ty(hidden)];
    let goes_on = |x: &[Value]| -> Built { Ok(vec![b.less(b.sum(x[0], &[0, 1], false)?, 9.0)?]) };
    let double = |x: &[Value]| -> Built { Ok(vec![b.mul(x[0], 2.0)?]) };
    let regions = [b.region(&types, goes_on)?, b.region(&types, double)?];
    b.declare(While, &[hidden], &regions, types.into())
}

fn operators(model: &Model) -> Vec<String> {
    let graph = &model.entries[0].graph;
    let nodes = graph.walk(graph.body()).into_iter();
    nodes.map(|node| graph.op(node).to_string()).collect()
}

#[test]
fn a_file_that_is_read_and_written_has_the_same_bytes() {
    // A loop's result may be empty, so as an output it would gain a copy.
    let mut first = model(|b| Ok(vec![b.neg(looping(b)?[0])?]));
    first.entries[0].aliases.push("other".into());
    first
        .metadata
        .push(("notes".into(), b"kept".to_vec().into()));
    let second = again(&first, &Selection::default()).unwrap();
    assert_eq!(
        operators(&second),
        ["FULLY_CONNECTED", "WHILE", "SUM", "LESS", "MUL", "NEG"]
    );
    assert_eq!(second.entries[0].aliases, ["other"]);
    assert_eq!(second.metadata, first.metadata);
    let third = again(&second, &Selection::default()).unwrap();
    assert_eq!(bytes(&third), bytes(&second));
}

#[test]
fn equal_constants_share_a_buffer_whether_stored_or_deferred() {
    let deferred = weights([100, 80]).permuted(&[1, 0]).unwrap();
    let stored = Constant::from(deferred.tensor());
    let file = bytes(&model(|b| {
        Ok(vec![b.constant(deferred), b.constant(stored)])
    }));
    assert!((32_000..33_000).contains(&file.len()), "{}", file.len());
}

#[test]
fn constants_are_aligned_inside_and_behind_the_flatbuffer() {
    let model = model(looping);
    for (limit, is_outside) in [(u64::MAX, false), (0, true)] {
        let mut file = Cursor::new(Vec::new());
        write_within(&model, &mut file, limit).unwrap();
        let file = file.into_inner();
        let flatbuffer = Flatbuffer::new(&file);
        let buffers = flatbuffer
            .root()
            .unwrap()
            .tables(schema::model::BUFFERS, Ok::<_, Error>);
        let last = buffers.unwrap().pop().unwrap();
        let inside = last.span::<u8>(schema::buffer::DATA).unwrap().start as u64;
        let outside = last.scalar::<u64>(schema::buffer::OFFSET).unwrap();
        assert_eq!((inside % 16, outside % 16, outside > 0), (0, 0, is_outside));

        let read = read(file.clone().into(), &Selection::default()).unwrap();
        let graph = &read.entries[0].graph;
        let dense = graph.operands(graph.first(graph.body()));
        assert_eq!(graph.constant(dense[1]), Some(&weights([2, 3])));
    }
}

#[test]
fn default_sizes_fit_the_graph_and_leave_the_batch_at_one() {
    let model = model(|b| {
        let image = [b.fresh_dim(), b.fresh_dim(), b.fresh_dim(), Dim::new(1)];
        let image = b.input(Type::new(DType::F32, image));
        let rows = b.input(Type::new(DType::F32, [b.fresh_dim(), b.fresh_dim()]));
        let blocks = b.op(SpaceToDepth { block_size: 4 }, [image])?;
        Ok(vec![blocks, b.matmul(rows, b.constant(weights([11, 2])))?])
    });
    let read = again(&model, &Selection::default()).unwrap();
    let graph = &read.entries[0].graph;
    let size = |dim: &Dim| {
        dim.size()
            .or_else(|| graph.default_size(dim.symbol()?))
            .unwrap()
    };
    let sizes = |input: usize| Vec::from_iter(graph.shape(graph.inputs()[input]).iter().map(size));
    assert_eq!([sizes(0), sizes(1)], [vec![1, 4, 4, 1], vec![1, 11]]);
}

#[test]
fn a_code_has_the_highest_version_that_an_operator_needs() {
    let file = bytes(&model(|b| {
        let [short, long] = [DType::I32, DType::I64].map(|dtype| b.input(Type::fixed(dtype, &[2])));
        Ok(vec![b.add(long, long)?, b.add(short, short)?])
    }));
    let flatbuffer = Flatbuffer::new(&file);
    let version =
        |code: crate::flatbuffer::Table| code.scalar::<i32>(schema::operator_code::VERSION);
    let versions = flatbuffer
        .root()
        .unwrap()
        .tables(schema::model::OPERATOR_CODES, version);
    assert_eq!(versions, Ok(vec![4]));
    assert!(file.windows(6).any(|bytes| bytes == b"2.6.0\0"));
}

#[test]
fn what_a_kernel_lacks_is_refused_at_its_place() {
    let model = model(|b| {
        b.locate(Location::new("gate", None));
        Ok(vec![b.tanh(b.input(Type::fixed(DType::F64, &[2])))?])
    });
    let error = write(&model, Cursor::new(Vec::new()))
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with(r#"LiteRT's TANH does not take float64[2], in "gate""#),
        "{error}"
    );
}

#[test]
fn cuts_keep_only_what_lies_between() {
    let (model, hidden) = (model(looping), vec!["hidden".to_owned()]);
    let front = Selection {
        outputs: hidden.clone(),
        ..Selection::default()
    };
    assert_eq!(
        operators(&again(&model, &front).unwrap()),
        ["FULLY_CONNECTED"]
    );
    let back = Selection {
        inputs: hidden.clone(),
        input_shapes: vec![("hidden".into(), vec![Some(5), None])],
        ..Selection::default()
    };
    let back = again(&model, &back).unwrap();
    let Entry { graph, inputs, .. } = &back.entries[0];
    assert_eq!((inputs, &*operators(&back)[0]), (&hidden, "WHILE"));
    assert_eq!(graph.ty(graph.inputs()[0]).to_string(), "float32[5, 2]");
}

#[test]
fn a_contradicting_shape_is_shown_beside_the_models() {
    let selection = Selection {
        input_shapes: vec![("x0".into(), vec![Some(5), Some(4)])],
        ..Selection::default()
    };
    let error = again(&model(looping), &selection).unwrap_err().to_string();
    assert!(
        error.contains("[?, 3]") && error.contains("[5, 4]"),
        "{error}"
    );
}

#[test]
fn a_truncated_file_is_named_as_such() {
    let file = bytes(&model(looping));
    // The last 16 bytes are padding.
    for length in 0..file.len() - 16 {
        let read = read(file[..length].to_vec().into(), &Selection::default());
        assert!(matches!(read, Err(Error::Truncated(_))), "{length} bytes");
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_sound_graph() {
    let file = bytes(&model(looping));
    let mut refused = 0;
    for position in 0..file.len() {
        for byte in [0, 1, 2, 0x7f, 0xff, file[position].wrapping_add(4)] {
            let mut damaged = file.clone();
            damaged[position] = byte;
            match read(damaged.into(), &Selection::default()) {
                Ok(model) => {
                    assert!(model.graphs().all(|graph| graph.verify().is_ok()));
                    refused += usize::from(write(&model, Cursor::new(Vec::new())).is_err());
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > file.len());
}

//! What is lowered of a graph, and what is said where it cannot be.

use litesmith_engine::Engine;
use litesmith_ir::{Model, Selection};
use litesmith_tensor::Tensor;

use crate::text::{call, function, node, read, refusal, vector};

fn cut(inputs: &[&str], outputs: &[&str]) -> Selection {
    let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    Selection {
        inputs: owned(inputs),
        outputs: owned(outputs),
        ..Selection::default()
    }
}

fn answer(model: &Model, input: [f32; 2]) -> Tensor {
    let inputs = [Tensor::vector(input.to_vec())];
    Engine::new(model)
        .unwrap()
        .run(0, &inputs)
        .unwrap()
        .remove(0)
}

#[test]
fn a_scalar_input_may_be_given_as_a_vector_of_one() {
    let scalar = [("dtype", "type: DT_FLOAT"), ("shape", "shape {}")];
    let version = "versions { producer: 27 }".into();
    let graph = [
        node("x = Placeholder", &scalar),
        node("y = Neg x", &[]),
        version,
    ];
    let selection = Selection {
        input_shapes: vec![("x".into(), vec![Some(1)])],
        ..Selection::default()
    };
    let mut engine = Engine::new(&read(&graph, &selection).unwrap()).unwrap();
    let outputs = engine.run(0, &[Tensor::vector(vec![3.0_f32])]).unwrap();
    assert_eq!(outputs, [Tensor::scalar(-3.0_f32)]);
}

#[test]
fn one_error_lists_every_unsupported_operator() {
    let graph = [
        vector("x", 2),
        node("first = Whiten x", &[]),
        node("between = Relu first", &[]),
        call("called", "inner", "between"),
        node("last = Whiten called", &[]),
        function("inner", &[node("y = Sharpen x", &[])]),
    ];
    let expected = r#"2 operators have no LiteRT equivalent
  Whiten    in "first", on float32[2], and 1 more place
  Sharpen   in "y" of function "inner""#;
    assert_eq!(refusal(&graph), expected);
}

#[test]
fn a_fault_is_reported_at_its_node() {
    let graph = [
        vector("a", 2),
        vector("b", 3),
        node("sum = AddV2 a b", &[]),
        node("y = Relu sum", &[]),
    ];
    let expected =
        r#"AddV2: ADD of float32[2], float32[3]: sizes 2 and 3 do not broadcast, in "sum""#;
    assert_eq!(refusal(&graph), expected);
}

#[test]
fn an_attribute_is_never_ignored() {
    let with = |attribute| refusal(&[vector("x", 2), node("y = LeakyRelu x", &[attribute])]);
    assert!(with(("beta", "f: 2")).contains(r#"the attribute "beta" is not supported"#));
    assert!(with(("alpha", "s: 'x'")).contains(r#"the attribute "alpha" has a wrong type"#));
}

#[test]
fn an_unknown_operator_counts_as_an_effect() {
    let graph = [
        vector("x", 2),
        node("log = Record x", &[]),
        node("y = Relu x ^log", &[]),
    ];
    assert!(refusal(&graph).contains("Record"));
}

#[test]
fn a_dropped_assertion_is_noticed_and_needs_no_condition() {
    let graph = [
        vector("x", 2),
        node("fine = Validate x", &[]),
        node("check = Assert fine", &[]),
        node("y = Neg x ^check", &[]),
    ];
    let model = read(&graph, &Selection::default()).unwrap();
    assert_eq!(model.notices[0].message, "an assertion is dropped");
    assert_eq!(model.notices[0].location.name(), "check");
}

#[test]
fn a_constant_switch_needs_neither_the_other_branch_nor_a_merge() {
    let graph = [
        vector("x", 2),
        node(
            "off = Const",
            &[("value", "tensor { dtype: DT_BOOL bool_val: false }")],
        ),
        node("fork = Switch x off", &[]),
        node("taken = Neg fork:0", &[]),
        node("other = Neg fork:1", &[]),
    ];
    let model = read(&graph, &cut(&[], &["taken"])).unwrap();
    assert_eq!(
        answer(&model, [1.0, -2.0]),
        Tensor::vector(vec![-1.0_f32, 2.0])
    );
    let error = read(&graph, &cut(&[], &["other"])).unwrap_err();
    assert!(error.to_string().contains("a branch that is never taken"));
}

#[test]
fn recursion_and_cycles_are_refused() {
    let recursive = [
        vector("x", 2),
        call("y", "f", "x"),
        function("f", &[call("y", "f", "x")]),
    ];
    assert!(refusal(&recursive).contains(r#""f" calls itself"#));
    let cyclic = [
        node("a = Neg b", &[]),
        node("b = Neg a", &[]),
        node("y = Neg b", &[]),
    ];
    assert!(refusal(&cyclic).contains("depends on itself"));
}

#[test]
fn what_the_graph_lacks_is_named() {
    assert!(refusal(&[node("y = Neg gone", &[])]).contains(r#"refers to "gone""#));
    assert!(refusal(&[vector("x", 2), call("y", "gone", "x")]).contains(r#"the function "gone""#));
    let past_the_last = [
        vector("x", 2),
        node("e = Exp x", &[]),
        node("y = Neg e:3", &[]),
    ];
    assert!(refusal(&past_the_last).contains("no result number 3"));
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    let chain = (0..20_000).map(|i| node(&format!("n{} = Identity n{i}", i + 1), &[]));
    let graph: Vec<_> = chain.rev().chain([vector("n0", 2)]).collect();
    let model = read(&graph, &Selection::default()).unwrap();
    assert_eq!(model.entries[0].outputs, ["n20000"]);
}

#[test]
fn a_placeholder_left_out_of_the_inputs_is_asked_for() {
    let graph = [vector("a", 2), vector("b", 2), node("y = AddV2 a b", &[])];
    let error = read(&graph, &cut(&["a"], &[])).unwrap_err().to_string();
    assert!(error.contains(r#"name it with --input too, in "b""#));
}

#[test]
fn a_cut_takes_its_type_from_the_graph_above() {
    let graph = [
        vector("x", 2),
        node("middle = Exp x", &[]),
        node("y = Neg middle", &[]),
    ];
    let model = read(&graph, &cut(&["middle:0"], &[])).unwrap();
    assert_eq!(model.entries[0].inputs, ["middle"]);
    assert_eq!(
        answer(&model, [1.0, 3.0]),
        Tensor::vector(vec![-1.0_f32, -3.0])
    );
}

#[test]
fn a_cut_reaches_into_functions_and_leaves_effects_above_it_behind() {
    let shape = ("_output_shapes", "list { shape { dim { size: 2 } } }");
    let body = [
        node("decoded = Decode x", &[("T", "type: DT_FLOAT"), shape]),
        node("logged = Record x", &[]),
        node("negated = Neg decoded:output:0 ^logged", &[]),
        node("y = Encode negated:y:0", &[]),
    ];
    let graph = [vector("x", 2), call("y", "f", "x"), function("f", &body)];
    let model = read(&graph, &cut(&["decoded"], &["negated"])).unwrap();
    assert_eq!(
        answer(&model, [1.0, 3.0]),
        Tensor::vector(vec![-1.0_f32, -3.0])
    );
    let error = read(&graph, &cut(&[], &["negate"])).unwrap_err();
    assert!(error.to_string().contains(r#"it has "negated""#), "{error}");
}

#[test]
fn the_first_replica_is_kept_and_the_others_are_refused() {
    let graph = [
        vector("x", 2),
        node("inside = TPUReplicatedInput x x", &[]),
        node("negated = Neg inside", &[]),
        node(
            "y = TPUReplicatedOutput negated",
            &[("num_replicas", "i: 2")],
        ),
    ];
    let model = read(&graph, &cut(&[], &["y"])).unwrap();
    assert_eq!(
        answer(&model, [1.0, 3.0]),
        Tensor::vector(vec![-1.0_f32, -3.0])
    );
    let error = read(&graph, &cut(&[], &["y:1"])).unwrap_err();
    assert!(error.to_string().contains("needs all 2 replicas"));
}

#[test]
fn calls_that_nest_too_deep_are_refused() {
    let level = |i: usize| function(&format!("f{i}"), &[call("y", &format!("f{}", i + 1), "x")]);
    let graph: Vec<_> = (0..500)
        .map(level)
        .chain([vector("x", 2), call("y", "f0", "x")])
        .collect();
    assert!(refusal(&graph).contains("calls nest more than 100 deep"));
}

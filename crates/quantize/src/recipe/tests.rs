//! Which choices recipes give the operators of a small graph.

use litesmith_engine::fold;
use litesmith_ir::ops::Tanh;
use litesmith_ir::{Builder, Type};
use litesmith_tensor::{DType, Tensor};

use super::*;
use crate::Activations::{Dynamic, Float, Int8, Int16};
use crate::Granularity::{Block, Channel};

const ALONE: Choice = Choice::new(Float, Weights::Float32);
const INT8: Choice = Choice::new(Int8, Weights::Int8);

/// Of "body/dense" with 4096 weights, "body/tanh", and "head/dense" with 128.
fn choices(recipe: &Recipe) -> [Choice; 3] {
    let mut graph = Graph::default();
    let builder = Builder::new(&mut graph, fold);
    let dense = |name: &str, input, units: usize| {
        builder.locate(Location::new(name, None));
        let weights =
            builder.constant(Tensor::new([units, 64], vec![0.5_f32; units * 64]).unwrap());
        let operands = [input, weights, litesmith_ir::Value::ABSENT];
        builder.op(FullyConnected::default(), operands).unwrap()
    };
    let hidden = dense(
        "body/dense",
        builder.input(Type::fixed(DType::F32, &[1, 64])),
        64,
    );
    builder.locate(Location::new("body/tanh", None));
    let output = dense("head/dense", builder.op(Tanh, [hidden]).unwrap(), 2);
    builder.finish(&[output]);
    let nodes = graph.nodes(graph.body());
    let all = Vec::from_iter(nodes.map(|node| recipe.choice(&graph, node)));
    all.try_into().unwrap()
}

fn ours(rules: &str) -> Result<Recipe, Flaw> {
    Recipe::parse(format!("\u{feff}{{\"version\": 1, \"rules\": [{rules}]}}").as_bytes())
}

fn with(granularity: Granularity, activations: Activations, weights: Weights) -> Choice {
    Choice {
        activations,
        weights,
        granularity,
    }
}

#[test]
fn later_rules_override_only_what_they_state() {
    let recipe = ours(
        r#"{"name": "^head/", "granularity": "tensor"},
           {"operators": ["fully_connected"], "name": "body", "weight_bits": 4, "weights_only": true},
           {"operators": ["TANH"], "precision": "int16x8"}"#,
    );
    let expected = [
        with(Channel, Float, Weights::Int4),
        with(Channel, Int16, Weights::Int8),
        with(Granularity::Tensor, Int8, Weights::Int8),
    ];
    assert_eq!(
        choices(&recipe.unwrap().starting_from(Precision::Int8)),
        expected
    );
}

#[test]
fn small_weights_are_left_alone() {
    let dynamic = Choice::new(Dynamic, Weights::Int8);
    let of = |rules| choices(&ours(rules).unwrap());
    assert_eq!(of(r#"{"precision": "dynamic"}"#), [dynamic, dynamic, ALONE]);
    assert_eq!(
        of(r#"{"precision": "dynamic", "min_weight_elements": 128}"#),
        [dynamic; 3]
    );
    assert_eq!(
        of(r#"{"precision": "int8", "min_weight_elements": 129}"#),
        [INT8, INT8, ALONE]
    );
}

#[test]
fn a_rule_overrules_a_targets_wish_for_one_scale() {
    let recipe = ours(r#"{"precision": "int8"}, {"name": "head", "granularity": "channel"}"#);
    let found = choices(&recipe.unwrap().with_dense_per_tensor(true));
    assert_eq!(
        found,
        [with(Granularity::Tensor, Int8, Weights::Int8), INT8, INT8]
    );
}

#[test]
fn flaws_are_named() {
    for (rules, phrase) in [
        (r#"{"precison": "int8"}"#, "unknown field `precison`"),
        (r#"{"precision": "int7"}"#, "unknown variant `int7`"),
        (
            r#"{"precision": "int8"}, {"operators": ["Conv2D"], "weight_bits": 4}"#,
            "did you mean CONV_2D",
        ),
        (
            r#"{"name": "*dense", "precision": "int8"}"#,
            "in rule 1: \"*dense\" is not a regular",
        ),
        (r#"{"weight_bits": 2}"#, "choose 4 or 8"),
        (r#"{"granularity": {"block": 20}}"#, "multiple of 32"),
        (
            r#"{"precision": "fp16", "granularity": "tensor"}"#,
            "for integer weights",
        ),
        (r#"{"name": "dense"}"#, "sets nothing"),
    ] {
        let Flaw { cause, help } = ours(rules).unwrap_err();
        assert!(format!("{cause} {help}").contains(phrase), "{cause} {help}");
    }
    let newer = Recipe::parse(br#"{"version": 2, "passes": []}"#).unwrap_err();
    assert_eq!(newer.help, "upgrade litesmith");
}

/// The expected choices are what `RecipeManager` of ai-edge-quantizer 0.10 gives for these rules.
#[test]
fn ai_edge_quantizers_rules_keep_their_meaning() {
    let rule = |regex: &str, operation: &str, configuration: &str| {
        let algorithm = match configuration {
            "" => "no_quantize",
            _ => "min_max_uniform_quantize",
        };
        format!(
            r#"{{"regex": "{regex}", "operation": "{operation}", "algorithm_key": "{algorithm}", "op_config": {{{configuration}}}}}"#
        )
    };
    let full = r#""activation_tensor_config": {"num_bits": 8, "symmetric": false, "dtype": "INT"},
        "weight_tensor_config": {"num_bits": 8, "granularity": "CHANNELWISE"},
        "compute_precision": "INTEGER", "explicit_dequantize": false, "skip_checks": false"#;
    let blocks = r#""weight_tensor_config": {"num_bits": 4, "granularity": "BLOCKWISE_64"},
        "compute_precision": "INTEGER""#;
    let narrow = r#""weight_tensor_config": {"num_bits": 8}, "explicit_dequantize": true"#;
    let of = |rules: &[String]| {
        choices(&Recipe::parse(format!("[{}]", rules.join(",")).as_bytes()).unwrap())
    };
    let in_blocks = with(Block(64), Dynamic, Weights::Int4);
    assert_eq!(
        of(&[rule(".*", "*", full), rule("body", "*", blocks)]),
        [in_blocks, INT8, INT8]
    );
    let weights_only = with(Granularity::Tensor, Float, Weights::Int8);
    assert_eq!(
        of(&[rule(".*", "*", full), rule(".*", "*", narrow)]),
        [weights_only, ALONE, weights_only]
    );
    // The third rule joins the first, and so the second overrides it.
    let rules = [
        rule(".*", "TANH", full),
        rule("head/dense;", "*", ""),
        rule(".*", "FULLY_CONNECTED", full),
    ];
    assert_eq!(of(&rules), [INT8, INT8, ALONE]);
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipe.schema.json");
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(file::File)).unwrap() + "\n";
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == schema,
        "run .ci/snapshots"
    );
}

use litesmith_tensor::{DType, Tensor};

use super::{is_text, parse};
use crate::{Attribute, Operation};

fn body(lines: &str) -> crate::Result<Vec<Operation>> {
    let text = format!("func.func @main(%x: tensor<?x4xf32>) {{\n{lines}\nreturn\n}}");
    Ok(parse(text.as_bytes())?
        .operations
        .remove(0)
        .regions
        .remove(0)
        .operations)
}

fn constant(literal: &str) -> Tensor {
    match body(&format!("%0 = arith.constant {literal}")).unwrap()[0].attribute("value") {
        Some(Attribute::Elements(constant)) => constant.tensor(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn constants_have_the_values_that_they_spell() {
    let numbers = |literal| constant(literal).to_f64s().unwrap();
    assert_eq!(
        numbers("dense<[[1.5, -2.0e+01], [0xFF800000, 3.]]> : tensor<2x2xf32>"),
        [1.5, -20.0, f64::NEG_INFINITY, 3.0]
    );
    assert_eq!(
        numbers("dense<\"0x0000803F00000040\"> : tensor<2xf32>"),
        [1.0, 2.0]
    );
    assert_eq!(numbers("dense<\"0x003C\"> : tensor<3xf16>"), [1.0; 3]);
    assert_eq!(numbers("dense<true> : tensor<3xi1>"), [1.0; 3]);
    assert_eq!(numbers("dense<\"0x05\"> : tensor<3xi1>"), [1.0, 0.0, 1.0]);
    assert_eq!(
        **constant("dense<[-8, 7, -1]> : tensor<3xi4>")
            .storage()
            .unwrap(),
        [0x78, 0x0f]
    );
    assert_eq!(numbers("dense<255> : tensor<i8>"), [-1.0]);
    assert_eq!(
        constant("dense<> : tensor<0x3xui8>"),
        Tensor::zeros(DType::U8, [0, 3]).unwrap()
    );
    assert_eq!(
        constant(r#"dense<["a>", "\C3\A9"]> : tensor<2x!tf_type.string>"#)
            .strings()
            .unwrap(),
        ["a>", "é"]
    );
}

#[test]
fn resources_and_locations_may_follow_their_uses() {
    let text = "func.func @f() {\n  %0 = arith.constant dense_resource<w> : tensor<1xi32> loc(#loc2)\n  return\n}\n\
        #loc1 = loc(\"a.py\":1:2 to :9)\n#loc2 = loc(\"dense/kernel\"(#loc1))\n\
        {-#\n dialect_resources: { builtin: { w: \"0x0400000007000000\" } }\n#-}";
    let module = parse(text.as_bytes()).unwrap();
    let operation = module.operations[0].descendants().next().unwrap();
    assert_eq!(operation.origin.name, "dense/kernel");
    assert_eq!(
        operation.attribute("value"),
        Some(&Attribute::Elements(Tensor::vector(vec![7]).into()))
    );
}

#[test]
fn a_custom_form_is_its_generic_one() {
    let both = body(
        "%0 = stablehlo.slice %x [0:1, 1:4:2] : (tensor<?x4xf32>) -> tensor<1x2xf32>
         %1 = \"stablehlo.slice\"(%x) <{start_indices = array<i64: 0, 1>, limit_indices = array<i64: 1, 4>,
             strides = array<i64: 1, 2>}> : (tensor<?x4xf32>) -> tensor<1x2xf32>",
    );
    let [custom, generic, _] = &both.unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (&custom.name, &custom.operands, &custom.attributes),
        (&generic.name, &generic.operands, &generic.attributes)
    );
}

#[test]
fn errors_point_at_their_line_and_column() {
    for (line, message) in [
        (
            "%0 = tfl.add %x, %y : tensor<f32>",
            "column 18: %y is not defined",
        ),
        ("%x = arith.constant 1", "column 1: %x is defined twice"),
        (
            "%0 = arith.constant dense<[1, 2]> : tensor<3xi32>",
            "column 27: this list has 2 elements, but its type says 3",
        ),
        (
            "%0 = arith.constant dense<300> : tensor<i8>",
            "column 27: int8 has no such number",
        ),
        (
            "%0 = \"é\"(%x) : (tensor<4xf32>) -> f32",
            "column 16: operand 0 is float32[?, 4], but the type says float32[4]",
        ),
        (
            "%0 = tfl.abs %x : tensor<4xfloat>",
            "column 28: \"float\" is not a type",
        ),
        (
            "%0 = “tfl.abs”(%x)",
            "column 6: expected an operation, but found the character U+201C",
        ),
    ] {
        assert_eq!(
            body(line).unwrap_err().to_string(),
            format!("line 2, {message}")
        );
    }
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["[", "{a = ", "tensor<", "(", "#tfl<a ["] {
        let error = body(&format!("\"a.b\"() {{a = {}", opening.repeat(100_000))).unwrap_err();
        assert!(error.message.contains("nested more than"), "{error}");
    }
}

#[test]
fn text_is_recognized_after_comments_and_aliases() {
    for text in [
        "\u{feff}// note\r\nmodule {}",
        "#loc = loc(unknown)",
        "\"builtin.module\"() ({",
    ] {
        assert!(is_text(text.as_bytes()), "{text}");
    }
    for text in ["# a = comment\nnode {}", "modules: 3", ""] {
        assert!(!is_text(text.as_bytes()), "{text}");
    }
}

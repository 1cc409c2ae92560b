//! Writes small GraphDefs as text, and reads them.

use litesmith_ir::{Model, Selection};
use litesmith_tensorflow::{Error, read_graph_def};

/// A node from `NAME = OPERATOR INPUT...`, and attributes as `KEY` and the text of a value.
pub fn node(line: &str, attributes: &[(&str, &str)]) -> String {
    let words: Vec<_> = line.split(' ').collect();
    let inputs = words[3..].iter().map(|input| format!("input: '{input}' "));
    let attribute =
        |(key, value): &(&str, &str)| format!("attr {{ key: '{key}' value {{ {value} }} }} ");
    let fields: String = inputs.chain(attributes.iter().map(attribute)).collect();
    format!(
        "node {{ name: '{}' op: '{}' {fields}}}\n",
        words[0], words[2]
    )
}

/// A float32 placeholder that is a vector.
pub fn vector(name: &str, size: usize) -> String {
    let shape = format!("shape {{ dim {{ size: {size} }} }}");
    node(
        &format!("{name} = Placeholder"),
        &[("dtype", "type: DT_FLOAT"), ("shape", &shape)],
    )
}

/// A call of the function `callee`.
pub fn call(name: &str, callee: &str, input: &str) -> String {
    node(
        &format!("{name} = PartitionedCall {input}"),
        &[("f", &format!("func {{ name: '{callee}' }}"))],
    )
}

/// A function of one parameter, `x`, that returns the result of its node `y`.
pub fn function(name: &str, nodes: &[String]) -> String {
    let signature = format!("name: '{name}' input_arg {{ name: 'x' }} output_arg {{ name: 'y' }}");
    let nodes = nodes.concat().replace("node {", "node_def {");
    let result = "ret { key: 'y' value: 'y:output:0' }";
    format!("library {{ function {{ signature {{ {signature} }} {nodes} {result} }} }}\n")
}

pub fn read(parts: &[String], selection: &Selection) -> Result<Model, Error> {
    read_graph_def(
        &parts.concat().into_bytes().into(),
        selection,
        litesmith_engine::fold,
    )
}

pub fn refusal(parts: &[String]) -> String {
    read(parts, &Selection::default()).unwrap_err().to_string()
}

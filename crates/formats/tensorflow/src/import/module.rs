//! Imports the StableHLO that an `XlaCallModule` node holds, as a function of the node's inputs.

use litesmith_lower::source::{Attribute, Draft, FromAttribute, FunctionId, Node, Operand};
use litesmith_stablehlo::Plain;
use litesmith_syntax::{Error, Result, Type};
use litesmith_tensor::{Bytes, Tensor};

use super::Importer;

/// The newest calling convention that is known.
const NEWEST: i64 = 10;

fn attribute<T: FromAttribute + Default>(node: &Node, name: &str) -> T {
    node.attribute(name)
        .and_then(T::from_attribute)
        .unwrap_or_default()
}

impl Importer<'_> {
    pub(super) fn module(&mut self, node: &Node) -> Attribute {
        self.called_module(node).map_or_else(
            |error| Attribute::Unreadable(error.to_string()),
            Attribute::Function,
        )
    }

    /// The module's `main` takes the number of its platform if it has several, then some of the
    /// inputs' sizes in the oldest files, then the inputs among any tokens.
    fn called_module(&mut self, node: &Node) -> Result<FunctionId> {
        let version: i64 = attribute(node, "version");
        if version > NEWEST {
            return Err(Error::new(format!(
                "it has version {version}, and litesmith reads up to {NEWEST}"
            )));
        }
        let module =
            litesmith_syntax::parse(&self.graph.file.adopt(attribute::<Bytes>(node, "module")))?;
        let main = module
            .functions()
            .find(|function| function.symbol() == "main");
        let main = main.ok_or_else(|| Error::new("it has no function named main"))?;
        let callee = litesmith_stablehlo::Importer::new(&module, &Plain, &mut self.functions)
            .import(main)?;

        let mut draft = Draft::default();
        let mut add = |domain: &str, operator: &str, inputs, attributes: Vec<(&str, Attribute)>| {
            let attributes = attributes
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect();
            let (name, domain, operator) = (node.name.clone(), domain.into(), operator.into());
            draft.nodes.push(Node {
                name,
                domain,
                operator,
                inputs,
                attributes,
                ..Node::default()
            });
            draft.nodes.len() - 1
        };
        let (platforms, mut arguments) = (attribute::<Vec<String>>(node, "platforms"), Vec::new());
        if platforms.len() > 1 {
            let number = platforms
                .iter()
                .position(|name| name.eq_ignore_ascii_case("cpu"))
                .unwrap_or(0);
            let value = Attribute::Tensor(Tensor::scalar(number as i32).into());
            arguments.push(Operand::first(add(
                "",
                "Const",
                Vec::new(),
                vec![("value", value)],
            )));
        }
        for size in attribute::<Vec<String>>(node, "dim_args_spec") {
            let place = size
                .split_once('.')
                .and_then(|(input, axis)| input.parse().ok().zip(axis.parse().ok()));
            let (input, axis) =
                place.ok_or_else(|| Error::new(format!("{size:?} names no axis of an input")))?;
            let (inputs, attributes) = (
                vec![Operand::Parameter(input)],
                vec![("dimension", Attribute::Int(axis))],
            );
            arguments.push(Operand::first(add(
                "stablehlo",
                "get_dimension_size",
                inputs,
                attributes,
            )));
        }
        let (body, mut parameters) = (main.body()?, 0);
        for &parameter in body.parameters.iter().skip(arguments.len()) {
            arguments.push(if module.ty(parameter).is(Type::TOKEN) {
                Operand::first(add("stablehlo", "create_token", Vec::new(), Vec::new()))
            } else {
                parameters += 1;
                Operand::Parameter(parameters - 1)
            });
        }
        let call = add(
            "func",
            "call",
            arguments,
            vec![("callee", Attribute::Function(callee))],
        );
        let results = body.split(main)?.0.operands.iter().enumerate();
        let results = results.filter(|(_, value)| !module.ty(**value).is(Type::TOKEN));
        draft.results = results
            .map(|(index, _)| Operand::Result { node: call, index })
            .collect();
        self.add(Draft {
            parameters,
            effects: vec![call],
            ..draft
        })
        .map_err(Error::new)
    }
}

//! Lowers functions in which TensorFlow's, StableHLO's and LiteRT's operators may be mixed.

use litesmith_ir::ops::{Custom, Effect, Role};
use litesmith_ir::{Folder, Model, Selection, Value, ensure, fault};
use litesmith_lower::source::{Attribute, Declared, Draft, FromAttribute, Function, Node, Program};
use litesmith_lower::{Context, Item, Lowering, Table};
use litesmith_stablehlo::{Dialects, Importer, OPERANDS, RESULTS};
use litesmith_syntax::{self as syntax, Module, Type};
use litesmith_tensor::Constant;

use crate::interface::{INITIALIZER, Interface};
use crate::{Result, operators};

pub(crate) fn lower(
    module: &Module,
    interfaces: &[Interface],
    selection: &Selection,
    folder: Folder,
) -> Result<Model> {
    if let Some(initializer) = module
        .functions()
        .find(|function| function.attribute(INITIALIZER).is_some())
    {
        return Err(initializer
            .error("a module with an initializer may have only tfl and litesmith operators")
            .into());
    }
    let mut program = Program::default();
    let mut importer = Importer::new(module, &Mixed(&[]), &mut program.functions);
    for interface in interfaces {
        let function = interface.function;
        if function
            .body()?
            .parameters
            .iter()
            .any(|&input| module.ty(input).quantized().is_some())
        {
            return Err(function.error("only a function of tfl operators may take quantized inputs; take floats, and quantize them").into());
        }
        let entry = interface.entry(importer.import(function)?);
        let aliases = interface
            .aliases
            .iter()
            .map(|alias| litesmith_lower::source::Entry {
                name: alias.clone(),
                ..interface.entry(entry.function)
            });
        let aliases: Vec<_> = aliases.collect();
        program.entries.extend([entry].into_iter().chain(aliases));
    }
    Ok(litesmith_lower::lower(
        &program,
        &table().defining(&selection.allowed.defined),
        folder,
    )?)
}

/// The lowerings of every dialect.
pub(crate) fn table() -> Table {
    const CORE: &[Lowering] = &[
        Lowering::multiple(Lowering::ANY, core)
            .ignoring(operators::HARMLESS)
            .on_any_rank(),
        Lowering::general("no_value", |_| Ok(vec![Item::Unused])).ignoring(&["value"]),
        Lowering::general("if", |cx| {
            litesmith_stablehlo::branch(cx, &own_inputs(cx)?[1..])
        })
        .despite_failures(),
        Lowering::general("while", litesmith_stablehlo::repeat)
            .ignoring(operators::HARMLESS)
            .despite_failures(),
    ];
    /// What the printer adds is inferred anew.
    const NOTES: &[&str] = &[
        RESULTS,
        OPERANDS,
        "litesmith.names",
        "litesmith.sizes",
        "litesmith.parameter_sizes",
    ];
    let dialects = ["tfl", "litesmith", "quant", "quantfork"].into_iter();
    dialects.fold(litesmith_tensorflow::table(), |table, dialect| {
        table.with_domain(dialect, &[CORE], NOTES)
    })
}

fn own_inputs<'c>(cx: &'c Context) -> litesmith_ir::Result<&'c [Item]> {
    let count: usize = cx.attribute(OPERANDS)?;
    ensure!(count > 0, "it needs a condition");
    Ok(&cx.items()[..count])
}

fn core(cx: &Context) -> litesmith_ir::Result<Vec<Value>> {
    let name = format!("{}.{}", cx.node().domain, cx.node().operator);
    let results: Vec<Declared> = cx.attribute(RESULTS)?;
    if operators::CONSTANTS.contains(&&*name) {
        let (constant, mut graph) = (cx.attribute::<Constant>("value")?, cx.graph_mut());
        return Ok(vec![
            match results.first().and_then(|ty| ty.quantization.clone()) {
                None => graph.add_constant(constant),
                how => graph.add_quantized(constant, how),
            },
        ]);
    }
    let op = operators::operator(
        operators::spec(&name)?,
        &mut |name| cx.optional(name),
        &results,
    )?;
    let holds_state = op
        .spec()
        .operands
        .iter()
        .any(|operand| operand.role == Role::State);
    if holds_state
        || op.spec().effect != Effect::None && !op.is::<Custom>() && !op.spec().is_inferred()
    {
        return Err(fault!(
            "it has state, so its function may have only tfl operators"
        ));
    }
    let operand = |item: &Item| {
        if *item == Item::Unused {
            Ok(Value::ABSENT)
        } else {
            cx.tensor(item)
        }
    };
    let operands: Vec<_> = cx
        .items()
        .iter()
        .map(operand)
        .collect::<litesmith_ir::Result<_>>()?;
    let types = operators::result_types(cx, &op, cx.infer(&op, &operands)?, &results)?;
    cx.fold(&op, &operands, &types)
        .map_or_else(|| cx.declare(op, &operands, &[], types), Ok)
}

/// The `tf` dialect, and the attributes of an operator that is being defined.
pub(crate) struct Mixed<'a>(pub &'a [(String, Attribute)]);

impl Dialects for Mixed<'_> {
    fn adapt(&self, node: &mut Node, result: Option<&Type>) {
        if node.domain != "tf" {
            return;
        }
        let hints = [
            "device",
            "is_stateless",
            "shape_invariant",
            "arg_attrs",
            "args_attrs",
            "res_attrs",
        ];
        node.attributes
            .retain(|(name, _)| !hints.contains(&&**name));
        if let Some(operator @ ("If" | "While" | "Case")) = node.operator.strip_suffix("Region") {
            (node.domain, node.operator) = ("stablehlo".into(), operator.to_lowercase());
            return node
                .attributes
                .retain(|(name, _)| name != "parallel_iterations");
        }
        if node.operator == "LegacyCall" {
            node.operator = "PartitionedCall".into();
        }
        let results = node
            .attribute(RESULTS)
            .and_then(Vec::<Declared>::from_attribute)
            .unwrap_or_default();
        let mut implied = litesmith_tensorflow::result_attributes(
            &node.operator,
            &Vec::from_iter(results.iter().map(|ty| ty.dtype)),
        );
        if let (Some(Type::Handle(_, dtype)), "TensorListReserve" | "EmptyTensorList") =
            (result.map(Type::element), &*node.operator)
        {
            implied.push(("element_dtype".into(), Attribute::Type(*dtype)));
        }
        node.domain.clear();
        node.attributes.retain(|(name, _)| name != RESULTS);
        for (_, value) in &mut node.attributes {
            let spelled = String::from_attribute(value);
            if let Some(dtype) = spelled
                .and_then(|text| litesmith_tensorflow::named_dtype(text.strip_prefix("tfdtype$")?))
            {
                *value = Attribute::Type(dtype);
            }
        }
        for (name, value) in implied {
            if node.attribute(&name).is_none() {
                node.attributes.push((name, value));
            }
        }
    }

    fn order(&self, draft: Draft, functions: &mut Vec<Function>) -> syntax::Result<Function> {
        litesmith_tensorflow::raise(draft, functions).map_err(syntax::Error::new)
    }

    fn given(&self, name: &str) -> Option<Attribute> {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.clone())
    }
}

//! Builds functions of core operators exactly as they are written: nothing is folded, dropped or
//! renamed, and what the printer has noted of sizes and names is restored.

mod leaves;
mod sizes;

use litesmith_ir::ops::{Opaque, Role};
use litesmith_ir::{
    Builder, Entry, Folder, Graph, Location, Model, Op, Type, Value, ensure, fault,
};
use litesmith_lower::Error as Refusal;
use litesmith_lower::source::{self, Declared, Input};
use litesmith_stablehlo::{declared, plain_attribute};
use litesmith_syntax::{self as syntax, Attribute, Module, Operation, Region, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use self::sizes::Sizes;
use crate::interface::{INITIALIZER, Interface, is_printed, strings, tensors};
use crate::{Result, operators};

/// The printer's notes on an operator, which are read apart from its own attributes.
const NOTES: &[&str] = &[
    "names",
    "offsets",
    "opaque",
    "parameter_shapes",
    "parameter_sizes",
    "shapes",
    "sizes",
];

/// Whether a function has nothing but core operators.
pub(crate) fn can_build(function: &Operation) -> bool {
    function.descendants().all(|operation| {
        let dialect = operation.dialect_and_operator().0;
        matches!(dialect, "tfl" | "litesmith" | "quant" | "quantfork")
            || matches!(&*operation.name, "arith.constant" | "func.return")
    })
}

pub(crate) fn build(module: &Module, interfaces: &[Interface], folder: Folder) -> Result<Model> {
    let entry = |interface: &Interface| {
        let unranked = interface
            .inputs
            .iter()
            .find(|input| input.shape.0.is_none());
        if let Some(input) = unranked.filter(|_| !is_printed(interface.function)) {
            return Err(Refusal::UnknownRank(input.name.clone()).into());
        }
        let names = |ports: &[Input]| ports.iter().map(|port| port.name.clone()).collect();
        Ok(Entry {
            name: interface.name.clone(),
            aliases: interface.aliases.clone(),
            inputs: names(&interface.inputs),
            outputs: names(&interface.outputs),
            graph: graph(module, interface.function, &interface.inputs, folder)?,
        })
    };
    let initializer = module
        .functions()
        .find(|function| function.attribute(INITIALIZER).is_some());
    Ok(Model {
        entries: interfaces.iter().map(entry).collect::<Result<_>>()?,
        initializer: initializer
            .map(|function| graph(module, function, &[], folder))
            .transpose()?,
        ..Model::default()
    })
}

/// Gives a model the metadata and the archive that its module lists.
pub(crate) fn add_attachments(module: &Module, model: &mut Model) -> syntax::Result<()> {
    let blob = |value: &Attribute| match value {
        Attribute::Text(bytes) => Some(bytes.clone().into()),
        _ => None,
    };
    let named = |pair: &Attribute| match pair.each(Some)?[..] {
        [name, contents] => Some((name.text()?.to_owned(), blob(contents)?)),
        _ => None,
    };
    for (name, value) in &module.attributes {
        let wrong = || {
            syntax::Error::new(format!(
                "the module's {name} must be given in full, as strings"
            ))
        };
        match &**name {
            "litesmith.metadata" => model.metadata = value.each(named).ok_or_else(wrong)?,
            "litesmith.archive" => model.archive = Some(blob(value).ok_or_else(wrong)?),
            _ => {}
        }
    }
    Ok(())
}

fn graph(
    module: &Module,
    function: &Operation,
    inputs: &[Input],
    folder: Folder,
) -> syntax::Result<Graph> {
    let (mut graph, body) = (Graph::default(), function.body()?);
    let at = |fault| function.error(fault);
    // The reader of .tflite files follows no sizes through slices, so neither does this for one.
    let is_from_file = function.attribute("litesmith.tensor_names").is_some();
    let builder = Builder::new(
        &mut graph,
        if is_from_file { |_, _, _| None } else { folder },
    );
    let mut scope = Scope {
        module,
        builder: &builder,
        values: FxHashMap::default(),
        constants: FxHashSet::default(),
        sizes: Sizes::default(),
        is_printed: is_printed(function)
            || inputs.is_empty() && function.attribute(INITIALIZER).is_some(),
    };
    let taken = tensors(module, &body.parameters);
    if inputs.len() != taken.len() {
        return Err(function.error("an initializer takes no inputs"));
    }
    let stated = scope.declared(&taken).map_err(at)?;
    let types = scope
        .sizes
        .of_inputs(&builder, function, &stated, inputs)
        .map_err(at)?;
    let parameters: Vec<_> = types.into_iter().map(|ty| builder.input(ty)).collect();
    let mut given = parameters.iter().copied();
    let argument = |&id: &ValueId| {
        (!module.ty(id).is("none"))
            .then(|| given.next())
            .flatten()
            .unwrap_or(Value::ABSENT)
    };
    let outputs = scope.region(
        function,
        body,
        &Vec::from_iter(body.parameters.iter().map(argument)),
    )?;
    scope.sizes.offer_defaults(&builder, function).map_err(at)?;
    builder.finish(&outputs);

    let names = strings(function, "litesmith.tensor_names")?;
    if names.len() == parameters.len() + outputs.len() {
        graph.set_port_names(names);
    }
    let step = |step: &Attribute| source::FromAttribute::from_attribute(&plain_attribute(step));
    let steps = function
        .attribute("litesmith.trained_steps")
        .map_or(Some(Vec::new()), |steps| steps.each(step));
    graph.note_trained_steps(
        &steps.ok_or_else(|| function.error("litesmith.trained_steps must be a list of floats"))?,
    );
    graph.verify().map_err(|fault| function.error(fault))?;
    Ok(graph)
}

struct Scope<'a, 'g> {
    module: &'a Module,
    builder: &'a Builder<'g>,
    values: FxHashMap<ValueId, Value>,
    /// The constants that an operation has defined.
    constants: FxHashSet<Value>,
    sizes: Sizes,
    is_printed: bool,
}

impl Scope<'_, '_> {
    fn declared(&self, values: &[ValueId]) -> litesmith_ir::Result<Vec<Declared>> {
        values
            .iter()
            .map(|&value| declared(self.module.ty(value)))
            .collect()
    }

    fn bind(&mut self, id: ValueId, value: Value, name: &str) {
        self.values.insert(id, value);
        if !name.is_empty() && value != Value::ABSENT {
            self.builder.graph_mut().offer_name(value, name);
        }
    }

    fn operands(&self, operation: &Operation) -> syntax::Result<Vec<Value>> {
        let operands: Option<_> = operation
            .operands
            .iter()
            .map(|id| self.values.get(id).copied())
            .collect();
        operands.ok_or_else(|| operation.error("an operand is defined outside the function"))
    }

    /// Builds a region's operations, and gives its results.
    fn region(
        &mut self,
        owner: &Operation,
        region: &Region,
        parameters: &[Value],
    ) -> syntax::Result<Vec<Value>> {
        for (&id, &value) in region.parameters.iter().zip(parameters) {
            self.bind(id, value, &self.module.values[id.0].name);
        }
        let (end, body) = region.split(owner)?;
        for operation in body {
            match self
                .leaf(operation)
                .map_err(|fault| operation.error(fault))?
            {
                Some((id, value)) => self.bind(id, value, &operation.origin.name),
                None => self.operation(operation)?,
            }
        }
        let results = self.operands(end)?;
        if results.contains(&Value::ABSENT) {
            Err(end.error("a result must be a tensor"))
        } else {
            Ok(results)
        }
    }

    fn operation(&mut self, operation: &Operation) -> syntax::Result<()> {
        let (b, at) = (self.builder, |fault| operation.error(fault));
        let (mut operands, stated) = (
            self.operands(operation)?,
            self.declared(&operation.results).map_err(at)?,
        );
        let op = operator(operation, &stated, b).map_err(at)?;
        for (position, operand) in operands.iter_mut().enumerate() {
            // LiteRT's converter writes a recurrent layer's state as a constant.
            let is_state = op
                .spec()
                .operand(position)
                .is_some_and(|operand| operand.role == Role::State);
            if is_state && b.graph().constant(*operand).is_some() {
                if b.graph().uniform(*operand) != Some(0.0) {
                    return Err(operation.error("a recurrent layer's state must start as zeros"));
                }
                let ty = b.ty(*operand);
                *operand = b.graph_mut().add_state(ty);
            }
        }
        let inferred = b.infer(&op, &operands).map_err(at)?;

        let parameters: Vec<_> = operation
            .regions
            .iter()
            .flat_map(|region| &region.parameters)
            .copied()
            .collect();
        let parameters = self.declared(&parameters).map_err(at)?;
        let mut types: Vec<_> = parameters
            .iter()
            .map(|ty| operators::completed(b, ty, None))
            .collect();
        self.sizes
            .restore(b, operation, "parameter_", &parameters, &mut types)
            .map_err(at)?;
        let (mut types, mut regions) = (types.into_iter(), Vec::new());
        for region in &operation.regions {
            let own: Vec<_> = types.by_ref().take(region.parameters.len()).collect();
            regions.push(b.region(&own, |parameters| {
                self.region(operation, region, parameters)
            })?);
        }
        if regions.len() != op.spec().regions.len() && op.spec().region_list.is_none() {
            return Err(operation.error(format!("{op} needs {} regions", op.spec().regions.len())));
        }

        let mut types = operators::result_types(b, &op, inferred, &stated).map_err(at)?;
        self.sizes
            .restore(b, operation, "", &stated, &mut types)
            .map_err(at)?;
        let origin = &operation.origin;
        let name = match operation
            .place
            .filter(|_| origin.name.is_empty() && !self.is_printed)
        {
            Some(place) => place.to_string(),
            None => origin.name.clone(),
        };
        let function = (!origin.function.is_empty()).then(|| origin.function.as_str().into());
        b.locate(if name.is_empty() && function.is_none() {
            Location::default()
        } else {
            Location::new(name, function)
        });
        let results = b.declare(op, &operands, &regions, types).map_err(at)?;
        let names = strings(operation, "litesmith.names")?;
        for (position, (&id, value)) in operation.results.iter().zip(results).enumerate() {
            self.bind(id, value, names.get(position).unwrap_or(&origin.name));
        }
        Ok(())
    }
}

/// The operator, which must account for every attribute.
fn operator(operation: &Operation, results: &[Declared], b: &Builder) -> litesmith_ir::Result<Op> {
    let mut taken = Vec::new();
    let mut take = |name: &str| {
        taken.push(name.to_owned());
        Ok(operation.attribute(name).map(|value| {
            match value.each(|each| Some(plain_attribute(each))) {
                Some(list) => source::Attribute::List(list),
                None => plain_attribute(value),
            }
        }))
    };
    let op = operators::operator(operators::spec(&operation.name)?, &mut take, results)?;
    for (name, _) in &operation.attributes {
        let is_note = name
            .strip_prefix("litesmith.")
            .map_or(name.starts_with('_') || name.contains('.'), |note| {
                NOTES.contains(&note)
            });
        ensure!(
            is_note || taken.contains(name) || operators::HARMLESS.contains(&&**name),
            "{} has no attribute {name:?}",
            operation.name
        );
    }
    let Some(opaque) = operation.attribute("litesmith.opaque") else {
        return Ok(op);
    };
    let ty = |value: &Attribute| -> Option<Type> {
        let Attribute::Type(ty) = value else {
            return None;
        };
        Some(operators::completed(b, &declared(ty).ok()?, None))
    };
    let offset = |offset: &Attribute| Some(u32::try_from(offset.int()?).ok());
    let read = || {
        Some(Opaque {
            op,
            version: opaque.get("version")?.int()?.try_into().ok()?,
            intermediates: opaque.get("intermediates")?.each(ty)?,
            updated: opaque.get("updated")?.each(|position| {
                position
                    .int()?
                    .try_into()
                    .ok()
                    .filter(|&at| at < operation.operands.len())
            })?,
            offsets: operation
                .attribute("litesmith.offsets")
                .map_or(Some(Vec::new()), |offsets| offsets.each(offset))?,
        })
    };
    read()
        .map(|opaque| Op::Opaque(opaque.into()))
        .ok_or_else(|| fault!("litesmith.opaque is not as `litesmith opt` writes it"))
}

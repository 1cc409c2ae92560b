//! Turns functions and their regions into source functions, whatever their dialects.
//!
//! A node's domain is its dialect. A region becomes a function that takes the values from around
//! it as further parameters, and its owner passes those after its own operands.

mod attributes;
mod spelling;
mod types;

use litesmith_lower::source::{Attribute, Draft, Function, FunctionId, Node, Operand};
use litesmith_syntax::{self as syntax, Error, Module, Operation, Region, Result, Type, ValueId};
use litesmith_tensor::limits;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::attributes::plain_attribute;
pub use self::types::declared;

/// The attribute that lists the declared types of a node's results.
pub const RESULTS: &str = "_results";
/// The attribute that lists the functions that a node's regions have become.
pub const REGIONS: &str = "_regions";
/// The attribute that says how many inputs of a node with regions are its own operands.
pub const OPERANDS: &str = "_operands";

/// What further dialects need of an import.
pub trait Dialects {
    /// Respells a node for the table that will lower it. `result` is the type of its first result.
    fn adapt(&self, _node: &mut Node, _result: Option<&Type>) {}

    /// Puts a function's nodes in order. Any new functions join `functions`.
    fn order(&self, draft: Draft, _functions: &mut Vec<Function>) -> Result<Function> {
        draft.sorted().map_err(Error::new)
    }

    /// What `#litesmith.attribute<"name">` stands for.
    fn given(&self, _name: &str) -> Option<Attribute> {
        None
    }
}

/// No further dialects.
pub struct Plain;

impl Dialects for Plain {}

/// Imports functions of one module.
pub struct Importer<'m> {
    module: &'m Module,
    dialects: &'m dyn Dialects,
    functions: &'m mut Vec<Function>,
    /// `None` for a name that several functions have.
    by_name: FxHashMap<&'m str, Option<&'m Operation>>,
    named: FxHashMap<&'m str, FunctionId>,
    pending: Vec<(FunctionId, &'m Operation)>,
    /// The operation that defines each constant, which a region repeats and need not be given.
    constants: FxHashMap<ValueId, &'m Operation>,
    /// How many more values the attributes may hold. Aliases could make them any number.
    budget: usize,
}

impl<'m> Importer<'m> {
    /// What is imported joins `functions`.
    pub fn new(
        module: &'m Module,
        dialects: &'m dyn Dialects,
        functions: &'m mut Vec<Function>,
    ) -> Self {
        let mut by_name = FxHashMap::default();
        for function in module.functions() {
            by_name
                .entry(function.symbol())
                .and_modify(|first| *first = None)
                .or_insert(Some(function));
        }
        let (named, pending, constants) = Default::default();
        Self {
            module,
            dialects,
            functions,
            by_name,
            named,
            pending,
            constants,
            budget: limits::OPERATORS,
        }
    }

    /// Imports a function, and all that it calls.
    pub fn import(&mut self, function: &'m Operation) -> Result<FunctionId> {
        let first = self.reserve(function);
        while let Some((FunctionId(position), function)) = self.pending.pop() {
            let constants = function
                .descendants()
                .filter(|each| each.dialect_and_operator().1 == "constant");
            self.constants = constants
                .filter_map(|each| Some((*each.results.first()?, each)))
                .collect();
            self.functions[position] =
                self.region(function.symbol(), function, function.body()?, &[])?;
        }
        Ok(first)
    }

    fn reserve(&mut self, function: &'m Operation) -> FunctionId {
        *self.named.entry(function.symbol()).or_insert_with(|| {
            let id = FunctionId(self.functions.len());
            self.functions.push(Function::default());
            self.pending.push((id, function));
            id
        })
    }

    fn callee(&mut self, name: &str) -> Attribute {
        Attribute::Unreadable(match self.by_name.get(name) {
            Some(Some(function)) if function.body().is_ok() => {
                return Attribute::Function(self.reserve(function));
            }
            Some(None) => format!("several functions are named {name:?}"),
            _ => format!("the function {name:?} is not in the module"),
        })
    }

    fn is_control(&self, value: ValueId) -> bool {
        self.module.ty(value).is(Type::CONTROL)
    }

    fn region(
        &mut self,
        name: &str,
        owner: &Operation,
        region: &'m Region,
        captured: &[ValueId],
    ) -> Result<Function> {
        let (end, body) = region.split(owner)?;
        let parameters = region.parameters.iter().chain(captured).zip(0..);
        let mut scope = Scope {
            operands: parameters
                .map(|(&value, index)| (value, Operand::Parameter(index)))
                .collect(),
            draft: Draft {
                name: name.into(),
                parameters: region.parameters.len() + captured.len(),
                ..Draft::default()
            },
        };
        // A loop of TensorFlow 1 uses a value before it is defined.
        for (node, operation) in body.iter().enumerate() {
            let results = operation.results.iter().zip(0..);
            scope
                .operands
                .extend(results.map(|(&value, index)| (value, Operand::Result { node, index })));
        }
        scope.draft.nodes.resize_with(body.len(), Node::default);
        for (position, operation) in body.iter().enumerate() {
            self.place(operation, position, &mut scope)?;
            let gives_nothing = operation.results.is_empty();
            let may_hold_effects =
                operation.name.ends_with("call") || operation.name.ends_with("Call");
            let steers = [
                "if",
                "while",
                "case",
                "If",
                "While",
                "Case",
                "IfRegion",
                "WhileRegion",
                "CaseRegion",
            ];
            if gives_nothing
                || may_hold_effects
                || steers.contains(&operation.dialect_and_operator().1)
            {
                scope.draft.effects.push(position);
            }
        }
        for &value in &end.operands {
            let operand = self.operand(value, end, &mut scope)?;
            match self.is_control(value) {
                true => scope.draft.effects.extend(operand.node()),
                false => scope.draft.results.push(operand),
            }
        }
        let ordered = self.dialects.order(scope.draft, self.functions);
        ordered.map_err(|error| owner.error(error.message))
    }

    fn operand(&mut self, value: ValueId, user: &Operation, scope: &mut Scope) -> Result<Operand> {
        if let Some(&operand) = scope.operands.get(&value) {
            return Ok(operand);
        }
        let constant = self
            .constants
            .get(&value)
            .copied()
            .filter(|constant| constant.operands.is_empty() && constant.regions.is_empty());
        let constant =
            constant.ok_or_else(|| user.error("an operand is defined outside the function"))?;
        let position = scope.add(Node::default());
        self.place(constant, position, scope)?;
        scope.operands.insert(value, Operand::first(position));
        Ok(Operand::first(position))
    }

    /// Makes the node at `position`.
    fn place(
        &mut self,
        operation: &'m Operation,
        position: usize,
        scope: &mut Scope,
    ) -> Result<()> {
        let (dialect, operator) = operation.dialect_and_operator();
        let mut node = Node {
            name: label(operation, position),
            domain: dialect.into(),
            operator: operator.into(),
            attributes: self.attributes(&operation.attributes),
            ..Node::default()
        };
        for &value in &operation.operands {
            let operand = self.operand(value, operation, scope)?;
            match self.is_control(value) {
                true => node.after.extend(operand.node()),
                false => node.inputs.push(operand),
            }
        }
        if !operation.regions.is_empty() {
            let (captured, mut regions) = (self.captures(operation), Vec::new());
            for region in &operation.regions {
                let function = self.region(&scope.draft.name, operation, region, &captured)?;
                regions.push(Attribute::Function(FunctionId(self.functions.len())));
                self.functions.push(function);
            }
            node.attributes
                .push((REGIONS.into(), Attribute::List(regions)));
            node.attributes
                .push((OPERANDS.into(), Attribute::Int(node.inputs.len() as i64)));
            for value in captured {
                node.inputs.push(self.operand(value, operation, scope)?);
            }
        }
        let results = operation
            .results
            .iter()
            .filter(|&&value| !self.is_control(value));
        let results = results.map(|&value| types::attribute(self.module.ty(value)));
        node.attributes
            .push((RESULTS.into(), Attribute::List(results.collect())));
        spelling::normalize(&mut node);
        self.dialects.adapt(
            &mut node,
            operation
                .results
                .first()
                .map(|&value| self.module.ty(value)),
        );
        scope.draft.nodes[position] = spelling::in_floats(node, operation, self.module, scope);
        Ok(())
    }

    /// The values from outside that an operation's regions use, in the order of their first use.
    fn captures(&self, owner: &Operation) -> Vec<ValueId> {
        let regions = owner
            .descendants()
            .chain([owner])
            .flat_map(|each| &each.regions);
        let results = owner.descendants().flat_map(|each| &each.results);
        let mut known: FxHashSet<_> = regions
            .flat_map(|region| &region.parameters)
            .chain(results)
            .collect();
        let used = owner.descendants().flat_map(|each| &each.operands);
        used.filter(|value| !self.constants.contains_key(value) && known.insert(value))
            .copied()
            .collect()
    }
}

/// A function as far as it has been imported.
struct Scope {
    draft: Draft,
    operands: FxHashMap<ValueId, Operand>,
}

impl Scope {
    fn add(&mut self, node: Node) -> usize {
        self.draft.nodes.push(node);
        self.draft.nodes.len() - 1
    }
}

/// What errors, recipes and tensors call an operation.
fn label(operation: &syntax::Operation, position: usize) -> String {
    match (operation.origin.name.trim_end_matches(':'), operation.place) {
        ("", Some(place)) => place.to_string(),
        (name, Some(place)) => format!("{name} ({place})"),
        ("", None) => format!("{}_{position}", operation.dialect_and_operator().1),
        (name, None) => format!("{name}_{position}"),
    }
}

//! What a lowering sees: its node's inputs and attributes, and the builder.

use std::cell::Cell;
use std::ops::Deref;

use litesmith_ir::{Builder, Dim, Fault, Location, Notice, Region, Result, Type, Value};
use litesmith_ir::{ensure, fault, resolve_axis};
use litesmith_tensor::{Storage, limits};

use crate::driver::Driver;
use crate::failure::Problem;
use crate::fallback::require_ranks;
use crate::source::{Attribute, FromAttribute, Function, FunctionId, Node};
use crate::{Item, Lowering};

/// The node that is being lowered. It dereferences to the [`Builder`].
pub struct Context<'a, 'g> {
    builder: &'a Builder<'g>,
    node: &'a Node,
    /// A bit for each of the node's attributes that has been read.
    consumed: Cell<u128>,
    pub(crate) driver: &'a Driver<'a>,
    pub(crate) location: Location,
    pub(crate) inputs: Vec<Item>,
    pub(crate) wanted: &'a dyn Fn(usize) -> bool,
}

impl<'g> Deref for Context<'_, 'g> {
    type Target = Builder<'g>;

    fn deref(&self) -> &Builder<'g> {
        self.builder
    }
}

impl<'a, 'g> Context<'a, 'g> {
    pub(crate) fn new(
        builder: &'a Builder<'g>,
        driver: &'a Driver<'a>,
        node: &'a Node,
        location: Location,
        wanted: &'a dyn Fn(usize) -> bool,
    ) -> Self {
        let (consumed, inputs) = Default::default();
        Self {
            builder,
            node,
            consumed,
            driver,
            location,
            inputs,
            wanted,
        }
    }

    /// Runs a lowering, and checks that it has taken every attribute into account.
    pub(crate) fn apply(&self, lowering: &Lowering) -> Result<Vec<Item>> {
        let results = lowering.apply(self)?;
        let harmless = self.driver.table.harmless(self.node);
        for (position, (name, _)) in self.node.attributes.iter().enumerate() {
            let listed = || {
                harmless
                    .iter()
                    .chain(lowering.harmless)
                    .any(|known| known == name)
            };
            let consumed = self.consumed.get() & bit(position) != 0;
            ensure!(
                consumed || listed(),
                "the attribute {name:?} is not supported"
            );
        }
        let is_named = !self.node.name.is_empty() && self.driver.place.is_none();
        for value in results.iter().filter_map(Item::value).filter(|_| is_named) {
            self.graph_mut().offer_name(value, &*self.node.name);
        }
        Ok(results)
    }

    /// Lowers a node that is a part of this one, such as the layer in a wrapper, on `inputs`.
    pub fn lower_part(&self, part: &Node, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let operator = part.operator.escape_debug();
        let lowering = self.driver.table.find(part);
        let lowering = lowering.ok_or_else(|| fault!("{operator} is not supported"))?;
        let location = self.location.clone();
        let mut context = Context::new(self.builder, self.driver, part, location, &|_| true);
        context.inputs = inputs;
        let results = context.apply(lowering);
        let results = results.map_err(|fault| fault!("{operator}: {fault}"))?;
        self.require(&results).map(|()| results)
    }

    /// Fails if any of the results of a part has. What failed is reported in its own place.
    pub fn require(&self, results: &[Item]) -> Result<()> {
        self.driver.require(results);
        let has_failed = results.iter().any(|item| item.failure().is_some());
        ensure!(!has_failed, "a part of it cannot be converted");
        Ok(())
    }

    pub(crate) fn problem(&self, fault: Fault) -> Problem {
        let operator = self.node.operator.escape_debug();
        Problem::Fault(fault!("{operator}: {fault}").at(&self.location))
    }

    /// Stands for one result that cannot be lowered, which is an error only if it is needed.
    pub fn failed(&self, fault: Fault) -> Item {
        let problem = Some(self.problem(fault));
        Item::Failed(self.driver.failures.borrow_mut().add(problem, Vec::new()))
    }

    /// Stands for a result that depends on `items`, if any of those has failed.
    pub fn failed_with<'i>(&self, items: impl IntoIterator<Item = &'i Item>) -> Option<Item> {
        let causes: Vec<_> = items.into_iter().filter_map(Item::failure).collect();
        let mut failures = self.driver.failures.borrow_mut();
        (!causes.is_empty()).then(|| Item::Failed(failures.add(None, causes)))
    }

    /// The source node. Reading an attribute through it does not count as consuming it.
    pub fn node(&self) -> &'a Node {
        self.node
    }

    /// The node's place in the source.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Whether anything needs the result at this position.
    pub fn is_wanted(&self, result: usize) -> bool {
        (self.wanted)(result)
    }

    /// The inputs, whatever they are.
    pub fn items(&self) -> &[Item] {
        &self.inputs
    }

    /// An input, whatever it is.
    pub fn item(&self, position: usize) -> Result<&Item> {
        let item = self.inputs.get(position);
        item.ok_or_else(|| fault!("input {position} is missing"))
    }

    /// An input that must be a tensor.
    pub fn operand(&self, position: usize) -> Result<Value> {
        self.tensor(self.item(position)?)
    }

    /// The inputs, which must be exactly `N` tensors.
    pub fn operands<const N: usize>(&self) -> Result<[Value; N]> {
        let operands = self.all_operands()?.try_into();
        operands.map_err(|_| fault!("it takes {N} inputs, not {}", self.inputs.len()))
    }

    /// The inputs, which must all be tensors.
    pub fn all_operands(&self) -> Result<Vec<Value>> {
        self.inputs.iter().map(|item| self.tensor(item)).collect()
    }

    /// The tensor that an item is, or refers to.
    pub fn tensor(&self, item: &Item) -> Result<Value> {
        match item {
            Item::Tensor(value) | Item::Masked { value, .. } => Ok(*value),
            Item::Reference(variable) => self.read_variable(*variable),
            _ => Err(fault!("it takes a tensor, not {}", item.kind())),
        }
    }

    /// An attribute that may be absent.
    pub fn optional<T: FromAttribute>(&self, name: &str) -> Result<Option<T>> {
        let attributes = &self.node.attributes;
        let Some(position) = attributes.iter().position(|(known, _)| known == name) else {
            return Ok(None);
        };
        self.consumed.set(self.consumed.get() | bit(position));
        match &attributes[position].1 {
            Attribute::Unreadable(reason) => Err(fault!("the attribute {name:?}: {reason}")),
            value => T::from_attribute(value)
                .map(Some)
                .ok_or_else(|| fault!("the attribute {name:?} has a wrong type or value")),
        }
    }

    /// An attribute that must be present.
    pub fn attribute<T: FromAttribute>(&self, name: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| fault!("the attribute {name:?} is missing"))
    }

    /// An attribute, or its default.
    pub fn attribute_or<T: FromAttribute>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// What a text attribute stands for, among `choices`. The first is its default.
    pub fn choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text: String = self.attribute_or(name, choices[0].0.into())?;
        let choice = choices.iter().find(|(known, _)| *known == text);
        let unknown = || fault!("{name} = {text:?} is not supported");
        Ok(choice.ok_or_else(unknown)?.1.clone())
    }

    /// The elements of a small integer operand that must be constant. `what` names it.
    pub fn constant_ints(&self, value: Value, what: &str) -> Result<Vec<i64>> {
        let count = self.shape(value).count().size();
        let small = count.filter(|&count| count <= limits::RESULTS);
        let ints = small.and_then(|_| self.graph().ints(value));
        ints.ok_or_else(|| fault!("{what} must be constant integers"))
    }

    /// The one element of an integer operand that must be constant. `what` names it.
    pub fn constant_int(&self, value: Value, what: &str) -> Result<i64> {
        match self.constant_ints(value, what)?[..] {
            [only] => Ok(only),
            _ => Err(fault!("{what} must be one number")),
        }
    }

    /// The axis of `of` that a constant operand names, counted from the front.
    pub fn constant_axis(&self, axis: Value, of: Value) -> Result<usize> {
        resolve_axis(self.constant_int(axis, "the axis")?, self.rank(of))
    }

    /// Tells the user that the converted model differs from its source here.
    pub fn notice(&self, message: impl Into<String>) {
        let (message, location) = (message.into(), self.location.clone());
        let notice = Notice { message, location };
        self.driver.findings.borrow_mut().notices.push(notice);
    }

    /// The contents of a file that came with the model.
    pub fn asset(&self, name: &[u8]) -> Result<&'a Storage> {
        let assets = &self.driver.program.assets;
        let asset = assets.iter().find(|(known, _)| known.as_bytes() == name);
        let unknown = || {
            fault!(
                "\"{}\" is not among the model's assets",
                name.escape_ascii()
            )
        };
        Ok(&asset.ok_or_else(unknown)?.1)
    }

    /// A function of the program.
    pub fn function(&self, id: FunctionId) -> &'a Function {
        &self.driver.program.functions[id.0]
    }

    /// Lowers a function in place, as one whose results are this node's.
    pub fn call(&self, function: FunctionId, arguments: &[Item]) -> Result<Vec<Item>> {
        self.driver.inline(self, function, arguments, self.wanted)
    }

    /// Lowers a function in place. Results that are not `wanted` are [`Item::Unused`].
    pub fn call_for(
        &self,
        function: FunctionId,
        arguments: &[Item],
        wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Item>> {
        self.driver.inline(self, function, arguments, wanted)
    }

    /// Whether the node is in a branch or a loop.
    pub fn is_in_region(&self) -> bool {
        self.driver.regions.get() > 0
    }

    /// Builds a region whose results are set later, and gives what `body` made in it.
    pub(crate) fn open_region(
        &self,
        parameters: &[Type],
        body: &mut dyn FnMut(&[Value]) -> Result<Vec<Item>>,
    ) -> Result<(Region, Vec<Item>)> {
        let mut items = Vec::new();
        let depth = self.driver.regions.replace(self.driver.regions.get() + 1);
        let region = self.region(parameters, |parameters| {
            items = body(parameters)?;
            require_ranks(self, &items).map(|()| Vec::new())
        });
        self.driver.regions.set(depth);
        Ok((region?, items))
    }

    /// A shape with a new symbol for each unknown size.
    pub(crate) fn instantiate(&self, sizes: &[Option<Dim>]) -> Vec<Dim> {
        let size = |size: &Option<Dim>| size.clone().unwrap_or_else(|| self.fresh_dim());
        sizes.iter().map(size).collect()
    }
}

fn bit(position: usize) -> u128 {
    1_u128.checked_shl(position as u32).unwrap_or(0)
}

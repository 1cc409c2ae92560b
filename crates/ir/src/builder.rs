//! Adds operators to a graph, inferring their types and folding constants on the way.

mod arithmetic;
mod axes;
mod contents;
mod fold;
mod layout;
mod sizes;

use std::cell::{Cell, Ref, RefCell, RefMut};

use litesmith_tensor::{Constant, DType, Tensor, limits};

use crate::ops::Arity;
use crate::{Dim, Graph, Location, Node, Op, Region, Result, Shape, Type, Value, ensure, fault};

pub use arithmetic::Argument;

/// Computes one operator's results from its operands, given the inferred result types; or
/// declines. The engine supplies it.
pub type Folder = fn(&Op, &[Option<Tensor>], &[Type]) -> Option<Vec<Tensor>>;

/// Adds operators at one place in a graph.
///
/// Its methods take `&self`, so that calls nest as the mathematics does:
/// `b.mul(x, b.logistic(x)?)`. What they return may be a constant or an existing value.
pub struct Builder<'g> {
    graph: RefCell<&'g mut Graph>,
    before: Cell<Node>,
    location: RefCell<Location>,
    folder: Folder,
}

impl<'g> Builder<'g> {
    /// Builds at the end of the graph's body.
    pub fn new(graph: &'g mut Graph, folder: Folder) -> Self {
        let end = graph.terminator(graph.body());
        Self::before(graph, end, folder)
    }

    /// Builds just before an operator, with its place in the source.
    pub fn before(graph: &'g mut Graph, node: Node, folder: Folder) -> Self {
        Self {
            location: graph.location(node).clone().into(),
            graph: graph.into(),
            before: node.into(),
            folder,
        }
    }

    /// Sets the source place of the operators that follow, and returns the one it replaces.
    pub fn locate(&self, location: Location) -> Location {
        self.location.replace(location)
    }

    /// What folds its constants.
    pub fn folder(&self) -> Folder {
        self.folder
    }

    /// The graph. It must be let go before anything more is built.
    pub fn graph(&self) -> Ref<'_, Graph> {
        Ref::map(self.graph.borrow(), |graph| &**graph)
    }

    /// The graph. It must be let go before anything more is built.
    pub fn graph_mut(&self) -> RefMut<'_, Graph> {
        RefMut::map(self.graph.borrow_mut(), |graph| &mut **graph)
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> Type {
        self.graph().ty(value).clone()
    }

    /// A value's shape.
    pub fn shape(&self, value: Value) -> Shape {
        self.graph().shape(value).clone()
    }

    /// The number of a value's axes.
    pub fn rank(&self, value: Value) -> usize {
        self.graph().rank(value)
    }

    /// The type of a value's elements.
    pub fn dtype(&self, value: Value) -> DType {
        self.graph().dtype(value)
    }

    /// A dimension that equals no other, as far as anything can prove.
    pub fn fresh_dim(&self) -> Dim {
        self.graph_mut().fresh_dim()
    }

    /// Gives the graph one more input.
    pub fn input(&self, ty: Type) -> Value {
        let mut graph = self.graph_mut();
        let body = graph.body();
        graph.add_parameter(body, ty)
    }

    /// Sets the graph's outputs.
    pub fn finish(self, outputs: &[Value]) {
        let graph = self.graph.into_inner();
        graph.set_yields(graph.body(), outputs);
    }

    /// A value for a constant.
    pub fn constant(&self, constant: impl Into<Constant>) -> Value {
        self.graph_mut().add_constant(constant.into())
    }

    /// Adds an operator that has one result. Optional operands may be left off the end.
    pub fn op(&self, op: impl Into<Op>, operands: impl AsRef<[Value]>) -> Result<Value> {
        match self.apply(op.into(), operands.as_ref())?[..] {
            [result] => Ok(result),
            _ => Err(fault!("expected an operator with one result")),
        }
    }

    /// Adds an operator that has any number of results.
    pub fn multi(&self, op: impl Into<Op>, operands: impl AsRef<[Value]>) -> Result<Vec<Value>> {
        self.apply(op.into(), operands.as_ref())
    }

    fn apply(&self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        let types = self.infer(&op, operands)?;
        let types = types.ok_or_else(|| fault!("the results of {op} must be declared"))?;
        match self.fold(&op, operands, &types) {
            Some(constants) => Ok(constants),
            None => self.declare(op, operands, &[], types),
        }
    }

    /// The types that an operator's results would have, unless they must be declared.
    pub fn infer(&self, op: &Op, operands: &[Value]) -> Result<Option<Vec<Type>>> {
        let mut graph = self.graph_mut();
        let known: Vec<_> = operands.iter().map(|&value| graph.known(value)).collect();
        let mut symbols = graph.symbol_count();
        let types = op.infer(&known, &mut symbols)?;
        graph.reserve_symbols(symbols);
        Ok(types)
    }

    /// Adds an operator as it is, with these regions and result types. Nothing is folded.
    pub fn declare(
        &self,
        op: impl Into<Op>,
        operands: &[Value],
        regions: &[Region],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        let op = op.into();
        let contents = self.contents(&op, operands, &types).unwrap_or_default();
        let mut graph = self.graph_mut();
        ensure!(
            graph.node_bound() < limits::OPERATORS,
            "the graph has more than {} operators",
            limits::OPERATORS
        );
        let declared = op.spec().operands.iter();
        let missing = declared
            .skip(operands.len())
            .filter(|o| o.arity == Arity::Optional);
        let missing = missing.count();
        let node = graph.insert(
            self.before.get(),
            op,
            operands,
            self.location.borrow().clone(),
        );
        for _ in 0..missing {
            graph.add_operand(node, Value::ABSENT);
        }
        for &region in regions {
            graph.adopt_region(node, region);
        }
        let results: Vec<_> = types
            .into_iter()
            .map(|ty| graph.add_result(node, ty))
            .collect();
        for (&result, contents) in results.iter().zip(contents) {
            graph.set_contents(result, contents.into());
        }
        Ok(results)
    }

    /// Builds a region with `body`, which gets the parameters and gives the results. The region
    /// must then be given to [`Builder::declare`] or to [`Graph::erase_region`].
    pub fn region<E>(
        &self,
        parameters: &[Type],
        body: impl FnOnce(&[Value]) -> Result<Vec<Value>, E>,
    ) -> Result<Region, E> {
        let mut graph = self.graph_mut();
        let region = graph.add_region();
        let parameters = parameters
            .iter()
            .map(|ty| graph.add_parameter(region, ty.clone()));
        let parameters: Vec<_> = parameters.collect();
        let outside = self.before.replace(graph.terminator(region));
        drop(graph);
        let results = body(&parameters);
        self.before.set(outside);
        match &results {
            Ok(results) => self.graph_mut().set_yields(region, results),
            Err(_) => self.graph_mut().erase_region(region),
        }
        results.map(|_| region)
    }
}

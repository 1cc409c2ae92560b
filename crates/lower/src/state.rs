//! Variables and lookup tables.
//!
//! The source's initializer runs while converting, and leaves each of them constant contents. A
//! variable is then frozen to that constant, unless some entry writes it.

use litesmith_ir::ops::{AssignVariable, Hashtable, HashtableImport, ReadVariable, VarHandle};
use litesmith_ir::{Builder, Folder, Graph, Result, Type, Value, ensure, fault};
use litesmith_tensor::{Constant, DType};
use rustc_hash::FxHashMap;

use crate::source::PartialShape;
use crate::{Context, FailureId, Item};

/// A variable, shared by all entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct VariableId(usize);

/// A lookup table, shared by all entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TableId(usize);

struct Variable {
    name: String,
    shape: PartialShape,
    initial: Option<Constant>,
    is_written: bool,
    /// What went wrong where the initializer used it.
    failure: Option<FailureId>,
}

struct Table {
    /// The types of the keys and the values.
    dtypes: [DType; 2],
    /// The keys and the values.
    contents: Option<[Constant; 2]>,
    failure: Option<FailureId>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Whether the source's initializer is done.
    pub(crate) is_serving: bool,
    variables: Vec<Variable>,
    variable_ids: FxHashMap<String, VariableId>,
    tables: Vec<Table>,
    table_ids: FxHashMap<String, TableId>,
    /// The keys and values of each table that the converted model keeps.
    hashtables: Vec<[Constant; 2]>,
}

impl State {
    pub(crate) fn written_count(&self) -> usize {
        self.variables
            .iter()
            .filter(|variable| variable.is_written)
            .count()
    }

    /// Notes that the initializer failed on `items`. That matters only if an entry uses them.
    pub(crate) fn spoil(&mut self, items: &[Item], failure: FailureId) {
        for item in items.iter().filter(|_| !self.is_serving) {
            let slot = match item {
                Item::Variable(id) | Item::Reference(id) => &mut self.variables[id.0].failure,
                Item::Table(id) => &mut self.tables[id.0].failure,
                _ => continue,
            };
            slot.get_or_insert(failure);
        }
    }

    /// The graph that gives written variables and kept tables their contents, if there are any.
    pub(crate) fn initializer(&self, folder: Folder) -> Result<Option<Graph>> {
        let mut graph = Graph::default();
        let builder = Builder::new(&mut graph, folder);
        for variable in self.variables.iter().filter(|variable| variable.is_written) {
            let initial = builder.constant(variable.initial()?.clone());
            builder.multi(AssignVariable, [variable.handle(&builder)?, initial])?;
        }
        for (number, contents) in self.hashtables.iter().enumerate() {
            let [keys, values] = contents.clone().map(|constant| builder.constant(constant));
            builder.multi(
                HashtableImport,
                [hashtable(&builder, number, contents)?, keys, values],
            )?;
        }
        builder.finish(&[]);
        Ok((self.written_count() + self.hashtables.len() > 0).then_some(graph))
    }
}

fn hashtable(builder: &Builder, number: usize, [keys, values]: &[Constant; 2]) -> Result<Value> {
    let (key_type, value_type) = (keys.dtype(), values.dtype());
    builder.op(
        Hashtable {
            table_id: number as i32,
            key_type,
            value_type,
        },
        [],
    )
}

impl Variable {
    fn handle(&self, builder: &Builder) -> Result<Value> {
        let (container, shared_name) = (String::new(), self.name.clone());
        builder.op(
            VarHandle {
                container,
                shared_name,
            },
            [],
        )
    }

    fn initial(&self) -> Result<&Constant> {
        let name = &self.name;
        let missing = || {
            fault!(
                "the model holds no value for the variable {name:?}; save it with its weights, or freeze it"
            )
        };
        self.initial.as_ref().ok_or_else(missing)
    }

    /// The type that every value of the variable has. LiteRT's kernels never resize one.
    fn ty(&self) -> Result<Type> {
        self.initial()
            .map(|initial| Type::fixed(initial.dtype(), initial.shape()))
    }

    /// Whether the source lets the variable have only the shape that it starts with.
    fn keeps_its_shape(&self) -> bool {
        self.shape
            .0
            .as_ref()
            .is_some_and(|sizes| !sizes.contains(&None))
    }
}

impl Context<'_, '_> {
    /// The variable called `name`. The first mention gives its declared shape and stored value.
    pub fn variable(
        &self,
        name: &str,
        dtype: DType,
        shape: PartialShape,
        stored: Option<Constant>,
    ) -> Result<VariableId> {
        if let Some(stored) = &stored {
            let found = PartialShape(Some(stored.shape().iter().copied().map(Some).collect()));
            ensure!(
                stored.dtype() == dtype && shape.merge(&found).is_some(),
                "the variable is {dtype}{shape}, but its stored value is {}{found}",
                stored.dtype()
            );
        }
        let state = &mut *self.driver.state.borrow_mut();
        let next = VariableId(state.variables.len());
        let id = *state.variable_ids.entry(name.into()).or_insert(next);
        if id == next {
            let name = name.into();
            state.variables.push(Variable {
                name,
                shape,
                initial: None,
                is_written: false,
                failure: None,
            });
        }
        let initial = &mut state.variables[id.0].initial;
        *initial = initial.take().or(stored);
        Ok(id)
    }

    /// Whether a variable has a value.
    pub fn is_initialized(&self, id: VariableId) -> bool {
        self.driver.state.borrow().variables[id.0].initial.is_some()
    }

    /// A variable's value at this point.
    pub fn read_variable(&self, id: VariableId) -> Result<Value> {
        let variable = &self.driver.state.borrow().variables[id.0];
        self.driver.require(&variable.failure.map(Item::Failed));
        if !variable.is_written {
            return Ok(self.constant(variable.initial()?.clone()));
        }
        let ty = variable.ty()?;
        Ok(self.declare(ReadVariable, &[variable.handle(self)?], &[], vec![ty])?[0])
    }

    /// Sets a variable's value from this point on.
    pub fn write_variable(&self, id: VariableId, value: Value) -> Result<()> {
        let state = &mut *self.driver.state.borrow_mut();
        let variable = &mut state.variables[id.0];
        if !state.is_serving {
            variable.initial = Some(self.initial_contents(value)?);
            return Ok(());
        }
        let (ty, given) = (variable.ty()?, self.ty(value));
        let fits = ty == given || variable.keeps_its_shape() && ty.is_compatible(&given);
        ensure!(
            fits,
            "a variable keeps its type and shape in LiteRT, so one of {ty} cannot take {given}"
        );
        let value = self.reshape(value, &ty.shape)?;
        variable.is_written = true;
        self.multi(AssignVariable, [variable.handle(self)?, value])
            .map(drop)
    }

    fn initial_contents(&self, value: Value) -> Result<Constant> {
        let constant = self.graph().constant(value).cloned();
        let constant = constant.filter(|_| self.driver.regions.get() == 0);
        constant.ok_or_else(|| fault!("initial contents must be constant"))
    }

    /// The table called `name`, with keys and values of these types.
    pub fn table(&self, name: &str, dtypes: [DType; 2]) -> TableId {
        let state = &mut *self.driver.state.borrow_mut();
        *state.table_ids.entry(name.into()).or_insert_with(|| {
            state.tables.push(Table {
                dtypes,
                contents: None,
                failure: None,
            });
            TableId(state.tables.len() - 1)
        })
    }

    /// The types of a table's keys and values.
    pub fn table_dtypes(&self, id: TableId) -> [DType; 2] {
        self.driver.state.borrow().tables[id.0].dtypes
    }

    /// Fills a table, which can happen only once.
    pub fn fill_table(&self, id: TableId, keys: Value, values: Value) -> Result<()> {
        let (keys, values) = (self.initial_contents(keys)?, self.initial_contents(values)?);
        let are_paired = keys.shape().len() == 1 && keys.shape() == values.shape();
        ensure!(
            are_paired,
            "the keys and the values must be vectors of one length"
        );
        let contents = Some([keys, values]);
        let table = &mut self.driver.state.borrow_mut().tables[id.0];
        let is_new = table.contents.is_none() || table.contents == contents;
        ensure!(is_new, "LiteRT cannot change a table once it is filled");
        table.contents = contents;
        Ok(())
    }

    /// A table's keys and values.
    pub fn table_contents(&self, id: TableId) -> Result<[Constant; 2]> {
        let table = &self.driver.state.borrow().tables[id.0];
        self.driver.require(&table.failure.map(Item::Failed));
        let empty = || fault!("nothing in the model fills the table");
        table.contents.clone().ok_or_else(empty)
    }

    /// The handle of a run-time table with these keys and values, which the model will fill.
    pub fn hashtable(&self, contents: [Constant; 2]) -> Result<Value> {
        let tables = &mut self.driver.state.borrow_mut().hashtables;
        let number = tables.iter().position(|known| *known == contents);
        let number = number.unwrap_or_else(|| {
            tables.push(contents);
            tables.len() - 1
        });
        hashtable(self, number, &tables[number])
    }
}

//! The variables and hash tables that a model's entries share.

use litesmith_ir::ops::State;
use litesmith_ir::{ensure, fault};
use litesmith_tensor::{Bytes, Tensor};
use rustc_hash::FxHashMap;

use crate::Cause;
use crate::call::Call;
use crate::error::Result;

/// The keys of a table, and a value for each.
struct Table {
    positions: FxHashMap<Bytes, usize>,
    keys: Tensor,
    values: Tensor,
}

/// Variables and tables, by the number that stands for their handle.
#[derive(Default)]
pub(crate) struct Resources {
    handles: FxHashMap<(String, String), i32>,
    variables: FxHashMap<i32, Tensor>,
    tables: FxHashMap<i32, Table>,
}

/// The bytes of each element.
fn elements(tensor: &Tensor) -> Vec<Bytes> {
    let (Some(storage), Some(width)) = (tensor.storage(), tensor.dtype().size()) else {
        return tensor.strings().unwrap_or_default().to_vec();
    };
    let bytes = storage.to_bytes();
    bytes
        .chunks(width)
        .map(|element| bytes.slice_ref(element))
        .collect()
}

impl Resources {
    pub fn evaluate(&mut self, op: &State, call: &Call) -> Result<Vec<Tensor>> {
        let handle = || Ok::<_, Cause>(call.number(0)? as i32);
        Ok(match op {
            State::VarHandle(op) => {
                let next = self.handles.len() as i32;
                let name = (op.container.clone(), op.shared_name.clone());
                vec![Tensor::scalar(*self.handles.entry(name).or_insert(next))]
            }
            State::ReadVariable(_) => {
                vec![
                    self.variables
                        .get(&handle()?)
                        .ok_or(Cause::Uninitialized)?
                        .clone(),
                ]
            }
            State::AssignVariable(_) => {
                self.variables.insert(handle()?, call.tensor(1)?.clone());
                Vec::new()
            }
            State::Hashtable(op) => vec![Tensor::vector(vec![op.table_id])],
            State::HashtableImport(_) => {
                let table = Table::new(call.tensor(1)?, call.tensor(2)?)?;
                self.tables.entry(handle()?).or_insert(table);
                Vec::new()
            }
            State::HashtableFind(_) => {
                let table = self.tables.get(&handle()?).ok_or(Cause::Uninitialized)?;
                vec![table.find(call.tensor(1)?, call.tensor(2)?)?]
            }
            State::HashtableSize(_) => {
                let size = self
                    .tables
                    .get(&handle()?)
                    .map(|table| table.positions.len());
                vec![Tensor::vector(vec![size.unwrap_or(0) as i64])]
            }
        })
    }
}

impl Table {
    /// Of equal keys the first counts.
    fn new(keys: &Tensor, values: &Tensor) -> Result<Self> {
        ensure!(keys.len() == values.len(), "each key must have one value");
        let positions = elements(keys).into_iter().enumerate().rev();
        Ok(Self {
            positions: positions.map(|(position, key)| (key, position)).collect(),
            keys: keys.clone(),
            values: values.clone(),
        })
    }

    fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        let (from, to) = (self.keys.dtype(), self.values.dtype());
        ensure!(
            keys.dtype() == from && default.dtype() == to,
            "the table maps {from} to {to}"
        );
        let default = elements(default).into_iter().next();
        let default = default.ok_or_else(|| fault!("the default is empty"))?;
        let value = |position: usize| match (self.values.strings(), self.values.storage()) {
            (Some(strings), _) => strings.get(position).cloned(),
            (_, storage) => {
                let width = default.len();
                Some(
                    storage?
                        .slice(position * width..(position + 1) * width)?
                        .to_bytes(),
                )
            }
        };
        let find = |key: &Bytes| value(*self.positions.get(key)?);
        let found = elements(keys).into_iter();
        let found: Vec<_> = found
            .map(|key| find(&key).unwrap_or(default.clone()))
            .collect();
        Ok(match self.values.strings() {
            Some(_) => Tensor::from_strings(keys.shape(), found),
            None => Tensor::from_storage(to, keys.shape(), found.concat().into()),
        }?)
    }
}

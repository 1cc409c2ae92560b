//! Turns the graphs and islands of `tf_executor` into plain TensorFlow operators with control edges.

use litesmith_syntax::{Module, Operation, Result, Type, ValueId};
use rustc_hash::FxHashMap;

struct Flattener<'m> {
    module: &'m mut Module,
    /// What each result of a graph or an island stands for.
    aliases: FxHashMap<ValueId, ValueId>,
}

pub(crate) fn flatten(module: &mut Module) -> Result<()> {
    let functions = std::mem::take(&mut module.operations);
    let mut flattener = Flattener {
        module,
        aliases: FxHashMap::default(),
    };
    module.operations = flattener.all(functions)?;
    Ok(())
}

impl Flattener<'_> {
    fn all(&mut self, operations: Vec<Operation>) -> Result<Vec<Operation>> {
        let mut flat: Vec<Operation> = Vec::with_capacity(operations.len());
        // Where the start of each loop's back edge stands, by the token that names it.
        let mut sources = FxHashMap::default();
        for mut operation in operations {
            for operand in &mut operation.operands {
                *operand = *self.aliases.get(operand).unwrap_or(operand);
            }
            for region in &mut operation.regions {
                region.operations = self.all(std::mem::take(&mut region.operations))?;
            }
            let name = match operation.name.strip_prefix("tf_executor.") {
                None | Some("yield" | "fetch") => operation.name.clone(),
                Some("graph" | "island") => {
                    self.dissolve(operation, &mut flat)?;
                    continue;
                }
                Some("NextIteration.Sink") => {
                    let source = operation
                        .operands
                        .split_first()
                        .and_then(|(token, rest)| Some((*sources.get(token)?, rest)));
                    let (source, rest): (usize, _) = source.ok_or_else(|| {
                        operation.error("its token comes from no NextIteration.Source")
                    })?;
                    flat[source].operands = rest.to_vec();
                    continue;
                }
                Some("NextIteration.Source") => {
                    sources.extend(operation.results.get(1).map(|&token| (token, flat.len())));
                    "tf.NextIteration".into()
                }
                Some("ControlTrigger") => "tf.NoOp".into(),
                Some(operator) => format!("tf.{operator}"),
            };
            flat.push(Operation { name, ..operation });
        }
        Ok(flat)
    }

    /// Appends what a graph or an island holds.
    fn dissolve(&mut self, mut owner: Operation, flat: &mut Vec<Operation>) -> Result<()> {
        let region = owner.regions.pop().unwrap_or_default();
        let is_control = |value: &ValueId| self.module.ty(*value).is(Type::CONTROL);
        let (mut awaited, given): (Vec<_>, Vec<_>) = region
            .split(&owner)?
            .0
            .operands
            .iter()
            .copied()
            .partition(is_control);
        let (done, results): (Vec<_>, Vec<_>) = owner.results.iter().copied().partition(is_control);
        if given.len() != results.len() {
            return Err(owner.error(format!(
                "its region gives {} results, not {}",
                given.len(),
                results.len()
            )));
        }
        self.aliases.extend(results.into_iter().zip(given));
        let mut inner = region.operations;
        inner.pop();
        if !done.is_empty() {
            for operation in &mut inner {
                let control = self.module.add_value(Type::Other(Type::CONTROL.into()));
                operation.operands.extend(&owner.operands);
                operation.results.push(control);
                awaited.push(control);
            }
        }
        flat.extend(inner);
        match (&done[..], &awaited[..]) {
            (&[done], &[only]) => drop(self.aliases.insert(done, only)),
            _ => {
                let operands = [awaited, owner.operands].concat();
                flat.push(Operation {
                    name: "tf.NoOp".into(),
                    operands,
                    results: done,
                    place: owner.place,
                    ..Operation::default()
                });
            }
        }
        Ok(())
    }
}

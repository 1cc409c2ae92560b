//! Finds the functions that callers run, and names their inputs and outputs.

use litesmith_ir::{Entry, Selection};
use litesmith_lower::Error as Refusal;
use litesmith_lower::source::{self, FunctionId, Input, Program};
use litesmith_stablehlo::declared;
use litesmith_syntax::{self as syntax, Attribute, Module, Operation, ValueId};
use rustc_hash::FxHashSet;

use crate::Result;

/// The attribute that marks the function which runs once, before any other.
pub(crate) const INITIALIZER: &str = "litesmith.initializer";

pub(crate) struct Interface<'m> {
    pub function: &'m Operation,
    pub name: String,
    pub aliases: Vec<String>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Input>,
}

/// A list of strings, which is empty if it is absent.
pub(crate) fn strings(owner: &Operation, name: &str) -> syntax::Result<Vec<String>> {
    let list = owner.attribute(name).map_or(Some(Vec::new()), |list| {
        list.each(|each| each.text().map(String::from))
    });
    list.ok_or_else(|| owner.error(format!("{name} must be a list of strings")))
}

/// Whether litesmith has printed a function as a signature.
pub(crate) fn is_printed(function: &Operation) -> bool {
    function.attribute("litesmith.outputs").is_some()
}

fn key(function: &Operation) -> &str {
    match function.symbol() {
        "main" if !is_printed(function) => Entry::DEFAULT_NAME,
        name => name,
    }
}

impl<'m> Interface<'m> {
    /// Those of all public functions.
    pub fn all(module: &'m Module) -> Vec<syntax::Result<Self>> {
        callable(module)
            .filter(|function| !function.is_private())
            .map(|function| Self::of(module, function))
            .collect()
    }

    /// The functions that are named, or else the printed signatures, `main`, or the only one.
    pub fn select(module: &'m Module, selection: &Selection) -> Result<Vec<Self>> {
        let refused = |words: &str| Err(Refusal::Selection(words.into()).into());
        if !selection.tags.is_empty() {
            return refused("only a SavedModel has tags; leave out --tags");
        }
        if !selection.inputs.is_empty() || !selection.outputs.is_empty() {
            return refused(
                "--input and --output do not cut MLIR; edit the function's arguments and its return instead",
            );
        }
        let having = |test: &dyn Fn(&Operation) -> bool| {
            Vec::from_iter(callable(module).filter(|&function| test(function)))
        };
        let known = || callable(module).map(|function| function.symbol().to_owned());
        let has_key = |function: &Operation, name: &str| {
            let is_alias = || {
                strings(function, "litesmith.aliases")
                    .is_ok_and(|aliases| aliases.iter().any(|alias| alias == name))
            };
            [function.symbol(), key(function)].contains(&name) || is_alias()
        };
        if let Some(unknown) = selection
            .signatures
            .iter()
            .find(|name| !callable(module).any(|function| has_key(function, name)))
        {
            return Err(Refusal::unknown_name("function", unknown, known()).into());
        }
        let choices = [
            having(&|function| {
                selection
                    .signatures
                    .iter()
                    .any(|name| has_key(function, name))
            }),
            having(&is_printed),
            having(&|function| function.symbol() == "main"),
            Some(having(&|function| !function.is_private()))
                .filter(|all| all.len() == 1)
                .unwrap_or_default(),
        ];
        let Some(chosen) = choices.into_iter().find(|functions| !functions.is_empty()) else {
            return refused(&match known().next() {
                Some(first) => format!(
                    "the module has no function named main; choose one, as in --signature {}",
                    first.escape_debug()
                ),
                None => "the module has no function".to_owned(),
            });
        };
        let mut keys = FxHashSet::default();
        if let Some(twin) = chosen.iter().find(|function| !keys.insert(key(function))) {
            return Err(twin
                .error(format!("another function is named {:?} too", twin.symbol()))
                .into());
        }
        let mut interfaces: Vec<_> = chosen
            .into_iter()
            .map(|function| Self::of(module, function))
            .collect::<syntax::Result<_>>()?;

        let mut program = Program {
            entries: interfaces
                .iter()
                .map(|each| each.entry(FunctionId(0)))
                .collect(),
            ..Program::default()
        };
        program.fix_input_shapes(selection)?;
        if let Some(name) = program.wrapped_scalars.first() {
            return refused(&format!(
                "input {name:?} is a scalar; give its shape as {}=",
                name.escape_debug()
            ));
        }
        for (interface, entry) in interfaces.iter_mut().zip(program.entries) {
            interface.inputs = entry.inputs;
        }
        Ok(interfaces)
    }

    fn of(module: &'m Module, function: &'m Operation) -> syntax::Result<Self> {
        let body = function.body()?;
        let ports = |side: &str, values: &[ValueId], stem: &str| {
            let mut names = strings(function, &format!("litesmith.{side}"))?;
            let listed = function
                .attribute("tf.entry_function")
                .and_then(|lists| lists.get(side))
                .and_then(Attribute::text);
            let listed = listed
                .unwrap_or_default()
                .split_terminator(',')
                .map(str::trim);
            if names.is_empty() {
                names.extend(listed.map(|name| name.strip_suffix(":0").unwrap_or(name).to_owned()));
            }
            if names.is_empty() {
                names.extend((0..values.len()).map(|position| format!("{stem}{position}")));
            }
            if names.len() != values.len() {
                return Err(function.error(format!(
                    "the function has {} {side}, but {} names for them",
                    values.len(),
                    names.len()
                )));
            }
            let mut seen = FxHashSet::default();
            if let Some(twin) = names.iter().find(|name| !seen.insert(*name)) {
                return Err(
                    function.error(format!("two of the function's {side} are named {twin:?}"))
                );
            }
            let port = |(name, &value): (String, &ValueId)| match declared(module.ty(value)) {
                Ok(ty) => Ok(Input {
                    name,
                    dtype: ty.dtype,
                    shape: ty.shape,
                }),
                Err(fault) => Err(function.error(format!("{name:?}: {fault}"))),
            };
            names.into_iter().zip(values).map(port).collect()
        };
        Ok(Self {
            function,
            name: key(function).into(),
            aliases: strings(function, "litesmith.aliases")?,
            inputs: ports("inputs", &tensors(module, &body.parameters), "arg")?,
            outputs: ports("outputs", &body.split(function)?.0.operands, "output_")?,
        })
    }

    pub fn entry(&self, function: FunctionId) -> source::Entry {
        let outputs = self
            .outputs
            .iter()
            .map(|output| output.name.clone())
            .collect();
        source::Entry {
            name: self.name.clone(),
            function,
            inputs: self.inputs.clone(),
            outputs,
        }
    }
}

/// The parameters that are inputs. One of type `none` stands for an operand that is left out.
pub(crate) fn tensors(module: &Module, parameters: &[ValueId]) -> Vec<ValueId> {
    parameters
        .iter()
        .copied()
        .filter(|&value| !module.ty(value).is("none"))
        .collect()
}

fn callable(module: &Module) -> impl Iterator<Item = &Operation> {
    module
        .functions()
        .filter(|function| function.attribute(INITIALIZER).is_none())
}

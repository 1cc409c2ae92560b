//! The user's definitions of operators: functions that are built wherever a model uses their names.

mod call;
mod customs;

use litesmith_ir::{Builder, Definitions, Foreign, Value, fault};
use litesmith_lower::source::Attribute as Plain;
use litesmith_stablehlo::{Importer, declared, plain_attribute};
use litesmith_syntax::{Attribute, Error, Module, Operation, Result, Type, entry};
use litesmith_tensor::{Constant, DType, Storage};

pub use self::customs::define_customs;
use crate::interface::strings;
use crate::mixed::Mixed;
use crate::{executor, operators};

/// The module's attribute that gives the version of this format.
const VERSION: &str = "litesmith.ops";
const NEWEST: i64 = 1;

/// What a definition may say of itself, after `litesmith.`.
const SETTINGS: [&str; 6] = [
    "aliases",
    "custom",
    "defaults",
    "ignores",
    "quantized",
    "range",
];

/// Every definition of some files.
#[derive(Debug)]
pub struct Library {
    /// Each with its name for messages.
    files: Vec<(String, Module)>,
    definitions: Vec<Definition>,
    /// Whether a definition may stay one custom operator.
    keeps_customs: bool,
}

#[derive(Debug)]
struct Definition {
    file: usize,
    /// Its position among the file's operations.
    function: usize,
    names: Vec<String>,
    /// For each parameter, the attribute that it is given, unless it is an operand.
    parameters: Vec<Option<String>>,
    /// The attributes that the body names.
    named: Vec<String>,
    ignored: Vec<String>,
    defaults: Vec<(String, Constant)>,
    custom: Option<String>,
    /// The width of each integer type that the custom operator's kernel takes.
    integers: Vec<i32>,
    range: Vec<f32>,
}

impl Library {
    /// An empty one. Only with `keeps_customs` does a definition stay the custom operator it names.
    pub fn new(keeps_customs: bool) -> Self {
        Self {
            files: Vec::new(),
            definitions: Vec::new(),
            keeps_customs,
        }
    }

    /// Adds the public functions of a file, which messages will call `name`.
    pub fn add(&mut self, name: String, contents: &Storage) -> crate::Result<()> {
        let mut module = litesmith_syntax::parse(contents)?;
        executor::flatten(&mut module)?;
        match entry(&module.attributes, VERSION).map(Attribute::int) {
            Some(Some(1..=NEWEST)) => {}
            Some(Some(version)) if version > NEWEST => {
                return Err(Error::new(format!("it has version {version}, and this litesmith reads up to {NEWEST}; install a newer litesmith")).into());
            }
            _ => return Err(Error::new(format!("it does not state its version; put the functions inside module attributes {{{VERSION} = {NEWEST}}} {{ … }}")).into()),
        }
        let (file, known) = (self.files.len(), self.definitions.len());
        for (position, function) in module.operations.iter().enumerate() {
            if function.name != "func.func" || function.is_private() {
                continue;
            }
            let definition = Definition::read(&module, function, file, position)?;
            let body = |each: &Definition| {
                let module = self
                    .files
                    .get(each.file)
                    .map_or(&module, |(_, module)| module);
                Vec::from_iter(each.operands(module).map(Type::dtype))
            };
            let shared = |earlier: &Definition| {
                definition
                    .names
                    .iter()
                    .find(|name| earlier.names.contains(name))
                    .filter(|_| body(earlier) == body(&definition))
            };
            if let Some(name) = self.definitions.iter().find_map(shared) {
                return Err(function
                    .error(format!("{name:?} is already defined for these types"))
                    .into());
            }
            self.definitions.push(definition);
        }
        if self.definitions.len() == known {
            return Err(Error::new(
                "it defines nothing; name a public function after each operator",
            )
            .into());
        }
        self.files.push((name, module));
        Ok(())
    }

    fn matching(&self, domain: &str, operator: &str) -> impl Iterator<Item = &Definition> {
        // Some formats give the operator's name with its domain in front, and some apart from it.
        let matches = move |name: &String| {
            let is_bare = operator
                .strip_suffix(name)
                .is_some_and(|front| front.is_empty() || front.ends_with('.'));
            is_bare
                || name
                    .strip_suffix(operator)
                    .and_then(|front| front.strip_suffix('.'))
                    == Some(domain)
        };
        self.definitions
            .iter()
            .filter(move |definition| definition.names.iter().any(matches))
    }
}

impl Definitions for Library {
    fn has(&self, domain: &str, operator: &str) -> bool {
        self.matching(domain, operator).next().is_some()
    }

    fn build(&self, builder: &Builder, call: &Foreign) -> litesmith_ir::Result<Vec<Value>> {
        let module = |definition: &Definition| &self.files[definition.file].1;
        let fitting = self
            .matching(call.domain, call.operator)
            .find(|each| each.check_operands(module(each), builder, call).is_ok());
        let definition = fitting.or_else(|| self.matching(call.domain, call.operator).next());
        let definition = definition.ok_or_else(|| fault!("it is not defined"))?;
        let built = definition.build(module(definition), builder, call, self.keeps_customs);
        built.map_err(|fault| {
            fault!(
                "its definition in {:?}: {fault}",
                self.files[definition.file].0
            )
        })
    }
}

impl Definition {
    fn read(module: &Module, function: &Operation, file: usize, position: usize) -> Result<Self> {
        let mut own = function
            .attributes
            .iter()
            .filter_map(|(name, _)| name.strip_prefix("litesmith."));
        if let Some(unknown) = own.find(|name| !SETTINGS.contains(name)) {
            return Err(function.error(format!(
                "a definition has no setting {unknown:?}; it may have {}",
                SETTINGS.join(", ")
            )));
        }
        let body = function.body()?;
        for &value in body
            .parameters
            .iter()
            .chain(&body.split(function)?.0.operands)
        {
            declared(module.ty(value)).map_err(|fault| function.error(fault))?;
        }
        // A misspelling shows now, whether or not a model uses the definition.
        let core = function.descendants().filter(|each| matches!(each.dialect_and_operator(), ("tfl", name) if !matches!(name, "yield" | "no_value")));
        for operation in core.filter(|each| !operators::CONSTANTS.contains(&&*each.name)) {
            operators::spec(&operation.name).map_err(|fault| operation.error(fault))?;
        }
        Importer::new(module, &Mixed(&[]), &mut Vec::new()).import(function)?;

        let wrong =
            |name: &str, kind: &str| function.error(format!("litesmith.{name} must be {kind}"));
        let setting = |name: &str| function.attribute(&format!("litesmith.{name}"));
        let width = |ty: &Attribute| match ty {
            Attribute::Type(Type::Scalar(dtype @ (DType::I8 | DType::I16))) => {
                Some(dtype.bits() as i32)
            }
            _ => None,
        };
        let integers = setting("quantized").map_or(Some(Vec::new()), |types| types.each(width));
        let range = setting("range").map_or(Some(Vec::new()), |range| {
            let ends = tensor(range)?.tensor().to_f64s().ok()?;
            matches!(ends[..], [low, high] if low <= 0.0 && 0.0 <= high && low < high && (high - low) < f32::MAX.into()).then(|| ends.into_iter().map(|end| end as f32).collect())
        });
        let defaults = match setting("defaults") {
            None => Some(Vec::new()),
            Some(Attribute::Dictionary(entries)) => entries
                .iter()
                .map(|(name, value)| Some((name.clone(), tensor(value)?)))
                .collect(),
            _ => None,
        };
        let custom = setting("custom").map(|code| {
            code.text()
                .filter(|code| !code.is_empty())
                .map(String::from)
                .ok_or_else(|| wrong("custom", "the operator's name"))
        });
        if custom.is_none() && (setting("quantized").is_some() || setting("range").is_some()) {
            return Err(function.error("litesmith.quantized and litesmith.range describe a kernel, so they need litesmith.custom"));
        }
        Ok(Self {
            file,
            function: position,
            names: [
                vec![function.symbol().to_owned()],
                strings(function, "litesmith.aliases")?,
            ]
            .concat(),
            parameters: attribute_parameters(function, body.parameters.len())?,
            named: named_attributes(module, function),
            ignored: strings(function, "litesmith.ignores")?,
            defaults: defaults.ok_or_else(|| {
                wrong(
                    "defaults",
                    "a dictionary of numbers, strings, lists or tensors",
                )
            })?,
            custom: custom.transpose()?,
            integers: integers.ok_or_else(|| wrong("quantized", "a list of i8 and i16"))?,
            range: range.ok_or_else(|| {
                wrong(
                    "range",
                    "a lowest and a highest number, with 0 between them",
                )
            })?,
        })
    }

    /// The types of the parameters that are operands.
    fn operands<'m>(&self, module: &'m Module) -> impl Iterator<Item = &'m Type> {
        let parameters = module.operations[self.function].regions[0]
            .parameters
            .iter()
            .zip(&self.parameters);
        parameters
            .filter(|(_, attribute)| attribute.is_none())
            .map(|(&value, _)| module.ty(value))
    }
}

/// A number, a string, a list of one kind of those, or a tensor.
fn tensor(value: &Attribute) -> Option<Constant> {
    let Some(list) = value.each(|each| Some(plain_attribute(each))) else {
        return plain_attribute(value).to_tensor();
    };
    let has_reals = list.iter().any(|each| matches!(each, Plain::Float(_)));
    let alike = list.into_iter().map(|each| match each {
        Plain::Int(int) if has_reals => Plain::Float(int as f32),
        other => other,
    });
    Plain::List(alike.collect()).to_tensor()
}

fn attribute_parameters(function: &Operation, count: usize) -> Result<Vec<Option<String>>> {
    let all = function
        .attribute("arg_attrs")
        .and_then(|all| all.each(Some))
        .unwrap_or_default();
    let parameter = |position: usize| {
        let Some(Attribute::Dictionary(entries)) = all.get(position) else {
            return Ok(None);
        };
        match Vec::from_iter(
            entries
                .iter()
                .filter(|(name, _)| name.starts_with("litesmith.")),
        )[..]
        {
            [] => Ok(None),
            [(name, value)] if name == "litesmith.attribute" && value.text().is_some() => {
                Ok(value.text().map(String::from))
            }
            _ => Err(function.error(format!(
                "argument {position} may have only litesmith.attribute = \"name\""
            ))),
        }
    };
    (0..count).map(parameter).collect()
}

/// The names in each `#litesmith.attribute<…>` of a function and of the functions that it calls.
fn named_attributes(module: &Module, function: &Operation) -> Vec<String> {
    let (mut names, mut functions, mut done) = (Vec::new(), vec![function], 0);
    while let Some(function) = functions.get(done).copied() {
        let values = function
            .descendants()
            .flat_map(|operation| &operation.attributes)
            .map(|(_, value)| value);
        for value in values.flat_map(|value| value.each(Some).unwrap_or_else(|| vec![value])) {
            match value {
                Attribute::Given(name) => names.push(name.clone()),
                Attribute::Symbol(name) if functions.iter().all(|known| known.symbol() != name) => {
                    functions.extend(module.functions().find(|callee| callee.symbol() == name));
                }
                _ => {}
            }
        }
        done += 1;
    }
    names
}

//! Core operators from their names and attributes in `tfl`, all derived from the operator table.

use std::sync::LazyLock;

use litesmith_ir::ops::{Attribute as Setting, Spec};
use litesmith_ir::{Builder, Dim, Op, Result, Type, ensure, fault, names};
use litesmith_lower::source::{Attribute, Declared, FromAttribute};
use rustc_hash::FxHashMap;

/// Attributes that repeat what the types say, or that steer only the tools which wrote them.
pub(crate) const HARMLESS: &[&str] = &[
    "device",
    "idx_out_type",
    "is_stateless",
    "out_type",
    "output_type",
    "qtype",
    "volatile",
];

/// The operators that give a constant in their attribute `value`.
pub(crate) const CONSTANTS: [&str; 3] = ["arith.constant", "tfl.pseudo_const", "tfl.pseudo_qconst"];

/// The operator that stands for an operand that is left out.
pub(crate) const NO_VALUE: &str = "tfl.no_value";

static SPECS: LazyLock<FxHashMap<String, &'static Spec>> = LazyLock::new(|| {
    Op::specs()
        .map(|spec| (names::operator(spec), spec))
        .collect()
});

/// The table's entry for a name with its dialect.
pub(crate) fn spec(name: &str) -> Result<&'static Spec> {
    let name = match name {
        "quant.qcast" | "quantfork.qcast" => "tfl.quantize",
        "quant.dcast" | "quantfork.dcast" => "tfl.dequantize",
        name => name,
    };
    let found = SPECS.get(name).filter(|spec| spec.name != "Yield");
    found
        .copied()
        .ok_or_else(|| fault!("there is no operator {name:?}"))
}

/// The operator with the attributes that `take` gives. `results` are the types of its results.
pub(crate) fn operator(
    spec: &Spec,
    take: &mut dyn FnMut(&str) -> Result<Option<Attribute>>,
    results: &[Declared],
) -> Result<Op> {
    let mut values = (spec.default)().attributes();
    for (position, declared) in spec.attributes.iter().enumerate() {
        let name = names::attribute(spec, declared.name);
        values[position] = match (take(&name)?, declared.name, results.last()) {
            (Some(given), ..) => {
                let value = setting(spec, position, &values[position], &given);
                value.ok_or_else(|| fault!("the attribute {name:?} has a wrong type or value"))?
            }
            (None, "to" | "output_type" | "index_type", Some(result)) => {
                Setting::DType(result.dtype)
            }
            _ if name.starts_with(names::OURS)
                || may_be_left_out(declared.name, &values[position]) =>
            {
                continue;
            }
            _ => return Err(fault!("the attribute {name:?} is missing")),
        };
    }
    (spec.build)(&mut values.into_iter()).ok_or_else(|| fault!("an attribute is out of range"))
}

/// Whether the table's default is what a reader would take an absent attribute for.
fn may_be_left_out(name: &str, default: &Setting) -> bool {
    match default {
        Setting::Bool(_) | Setting::Bytes(_) => true,
        Setting::Choice(..) => !matches!(name, "padding" | "mode"),
        Setting::I32s(_) => name == "axes",
        _ => {
            ["_mask", "_clip", "batch_dims", "container"]
                .iter()
                .any(|end| name.ends_with(end))
                || name.starts_with("seed")
                || name.starts_with("dilation")
        }
    }
}

fn setting(spec: &Spec, position: usize, default: &Setting, given: &Attribute) -> Option<Setting> {
    fn read<T: FromAttribute>(given: &Attribute) -> Option<T> {
        T::from_attribute(given)
    }
    let narrow = |int: i64| i32::try_from(int).ok();
    let real = |given: &Attribute| read::<f32>(given).or_else(|| Some(read::<i64>(given)? as f32));
    Some(match default {
        Setting::Bool(_) => Setting::Bool(read(given).or_else(|| {
            read::<i64>(given)
                .filter(|bit| matches!(bit, 0 | 1))
                .map(|bit| bit == 1)
        })?),
        Setting::I32(_) => Setting::I32(narrow(read(given)?)?),
        Setting::I64(_) => Setting::I64(read(given)?),
        Setting::F32(_) => Setting::F32(real(given)?),
        Setting::DType(_) => Setting::DType(read(given)?),
        Setting::Text(_) => Setting::Text(read(given)?),
        Setting::Bytes(_) => Setting::Bytes(read(given)?),
        Setting::Bools(_) => Setting::Bools(read(given)?),
        Setting::I32s(_) => Setting::I32s(
            read::<Vec<i64>>(given)?
                .into_iter()
                .map(narrow)
                .collect::<Option<_>>()?,
        ),
        Setting::I64s(_) => Setting::I64s(read(given)?),
        Setting::F32s(_) => Setting::F32s(
            read::<Vec<Attribute>>(given)?
                .iter()
                .map(real)
                .collect::<Option<_>>()?,
        ),
        // An operator that is built with a choice's code knows its name.
        Setting::Choice(..) => {
            let name: String = read(given)?;
            let with_code = |code| {
                let mut values = (spec.default)().attributes();
                values[position] = Setting::Choice(code, "");
                Some(
                    (spec.build)(&mut values.into_iter())?
                        .attributes()
                        .swap_remove(position),
                )
            };
            (0..=i8::MAX)
                .map_while(with_code)
                .find(|choice| matches!(choice, Setting::Choice(_, own) if *own == name))?
        }
    })
}

/// The type of each result: what is declared, and where that is open, what follows from the operands.
pub(crate) fn result_types(
    b: &Builder,
    op: &Op,
    inferred: Option<Vec<Type>>,
    declared: &[Declared],
) -> Result<Vec<Type>> {
    let count = inferred.as_ref().map_or(declared.len(), Vec::len);
    ensure!(
        count == declared.len(),
        "{op} gives {count} results, not {}",
        declared.len()
    );
    let mut inferred = inferred.into_iter().flatten();
    let ty = |declared: &Declared| {
        let inferred = inferred.next();
        let ty = completed(b, declared, inferred.as_ref());
        if let Some(inferred) = inferred {
            let is_free = ty.is_quantized() || inferred.is_quantized();
            let comparable = Type {
                dtype: if is_free { ty.dtype } else { inferred.dtype },
                ..inferred.clone()
            };
            ensure!(
                comparable.is_compatible(&ty),
                "{op} gives {inferred}, but the type says {ty}"
            );
        }
        Ok(ty)
    };
    declared.iter().map(ty).collect()
}

/// A declared type, with the sizes that it leaves open taken from `known`, or else new.
pub(crate) fn completed(b: &Builder, declared: &Declared, known: Option<&Type>) -> Type {
    let known = known.filter(|known| known.ranked).map(|known| &known.shape);
    let size = |(axis, size): (usize, &Option<usize>)| {
        let stated = size.map(Dim::from).or_else(|| known?.get(axis).cloned());
        stated.unwrap_or_else(|| b.fresh_dim())
    };
    let shape = declared
        .shape
        .0
        .as_ref()
        .map(|sizes| sizes.iter().enumerate().map(size).collect())
        .or_else(|| known.cloned());
    Type {
        dtype: declared.dtype,
        ranked: shape.is_some(),
        shape: shape.unwrap_or_default(),
        quantization: declared.quantization.clone(),
    }
}

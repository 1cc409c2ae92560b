//! Makes an operator of the table from its code and its options.

use std::sync::LazyLock;

use litesmith_ir::Op;
use litesmith_ir::ops::{Attribute, Bitcast, Cast, Custom, Operator as _, Options, Spec};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::decode::{self, File, Operator};
use crate::flatbuffer::Table;
use crate::{Error, schema};

static SPECS: LazyLock<FxHashMap<i32, &Spec>> = LazyLock::new(|| {
    let builtins = Op::specs().filter_map(|spec| Some((spec.tflite?.code, spec)));
    builtins.collect()
});

/// The table's entry for a builtin's code.
pub(crate) fn spec_of(code: i32) -> Option<&'static Spec> {
    SPECS.get(&code).copied()
}

/// The subgraph that a CALL_ONCE runs.
pub fn initializer(file: &File, operator: &Operator) -> Result<usize, Error> {
    let options = operator.options(Options::First(schema::CALL_ONCE_OPTIONS))?;
    let subgraph = options.map_or(Ok(0), |options| options.scalar::<i32>(0))?;
    decode::index(subgraph, file.subgraphs.len(), "subgraph")
}

/// An operator with its attributes, and the subgraph of each of its regions. `result` is the
/// element type of its first result.
pub fn operator(
    file: &File,
    operator: &Operator,
    result: DType,
) -> Result<(Op, Vec<usize>), Error> {
    let code = &file.codes[operator.code];
    let unknown = || Error::Unsupported(format!("the builtin operator with code {}", code.builtin));
    let spec = spec_of(code.builtin).ok_or_else(unknown)?;
    let table = operator.options(spec.tflite.map_or(Options::None, |builtin| builtin.options))?;

    let op = if spec.name == Custom::SPEC.name {
        Op::from(Custom {
            code: code.custom.clone(),
            options: operator.custom_options.clone(),
            version: code.version,
            stateless: false,
        })
    } else if spec.name == Cast::SPEC.name {
        Cast { to: result }.into()
    } else if spec.name == Bitcast::SPEC.name {
        Bitcast { to: result }.into()
    } else {
        let defaults = spec.attributes.iter().zip((spec.default)().attributes());
        let values = defaults.map(|(attribute, default)| match table.zip(attribute.slot) {
            Some((table, slot)) => field(table, slot, default),
            // Without a table LiteRT leaves every option false, whatever its default.
            None if default == Attribute::Bool(true) => Ok(Some(Attribute::Bool(false))),
            None => Ok(Some(default)),
        });
        let values: Option<Vec<_>> = values.collect::<Result<_, _>>()?;
        let op = values.and_then(|values| (spec.build)(&mut values.into_iter()));
        op.ok_or_else(|| Error::Unsupported(format!("an option of {}", (spec.default)())))?
    };

    let mut subgraphs = Vec::new();
    if let Some(table) = table {
        for &(_, slot) in spec.regions {
            subgraphs.push(table.scalar::<i32>(slot)?);
        }
        if let Some(slot) = spec.region_list {
            subgraphs.extend(table.vector::<i32>(slot)?);
        }
    }
    if subgraphs.len() < spec.regions.len() {
        return Err(Error::Invalid(format!("{op} names no subgraph")));
    }
    let checked = |subgraph| decode::index(subgraph, file.subgraphs.len(), "subgraph");
    Ok((
        op,
        subgraphs
            .into_iter()
            .map(checked)
            .collect::<Result<_, _>>()?,
    ))
}

/// A field of the same kind as `default`, unless it is an element type that does not exist.
fn field(table: Table, slot: u16, default: Attribute) -> Result<Option<Attribute>, Error> {
    use Attribute::*;
    Ok(Some(match default {
        Bool(default) => Bool(
            table
                .optional::<u8>(slot)?
                .map_or(default, |byte| byte != 0),
        ),
        I32(default) => I32(table.optional(slot)?.unwrap_or(default)),
        I64(default) => I64(table.optional(slot)?.unwrap_or(default)),
        F32(default) => F32(table.optional(slot)?.unwrap_or(default)),
        Choice(default, name) => Choice(table.optional(slot)?.unwrap_or(default), name),
        DType(default) => {
            let dtype = table.optional(slot)?.map_or(Some(default), schema::dtype);
            return Ok(dtype.map(DType));
        }
        Text(_) => Text(table.string(slot)?),
        Bytes(_) => Bytes(table.vector::<u8>(slot)?.into()),
        Bools(_) => Bools(
            table
                .vector::<u8>(slot)?
                .iter()
                .map(|&byte| byte != 0)
                .collect(),
        ),
        I32s(_) => I32s(table.vector(slot)?),
        I64s(_) => I64s(table.vector(slot)?),
        F32s(_) => F32s(table.vector(slot)?),
    }))
}

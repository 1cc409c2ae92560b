//! Lookup tables whose contents are fixed when the model loads.

use litesmith_lower::TableId;
use litesmith_tensor::{Constant, Tensor};

use super::prelude::*;
use super::variable::resource_name;
use super::vocabulary::Vocabulary;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("HashTable", declare).ignoring(&["use_node_name_sharing"]),
    Lowering::general("HashTableV2", declare).ignoring(&["use_node_name_sharing"]),
    Lowering::multiple("InitializeTable", fill).ignoring(&["Tkey", "Tval"]),
    Lowering::multiple("InitializeTableV2", fill).ignoring(&["Tkey", "Tval"]),
    Lowering::multiple("LookupTableImport", fill).ignoring(&["Tout"]),
    Lowering::multiple("LookupTableImportV2", fill).ignoring(&["Tout"]),
    Lowering::multiple("InitializeTableFromTextFile", fill_from_file),
    Lowering::multiple("InitializeTableFromTextFileV2", fill_from_file),
    Lowering::single("LookupTableFind", find).ignoring(&["Tout"]),
    Lowering::single("LookupTableFindV2", find).ignoring(&["Tout"]),
    Lowering::single("LookupTableSize", size),
    Lowering::single("LookupTableSizeV2", size),
];

fn declare(cx: &Context) -> Result<Vec<Item>> {
    let dtypes = [cx.attribute("key_dtype")?, cx.attribute("value_dtype")?];
    Ok(vec![Item::Table(cx.table(&resource_name(cx)?, dtypes))])
}

fn table(cx: &Context) -> Result<TableId> {
    match cx.item(0)? {
        Item::Table(table) => Ok(*table),
        other => Err(fault!("it takes a table, not {}", other.kind())),
    }
}

fn fill(cx: &Context) -> Result<Vec<Value>> {
    cx.fill_table(table(cx)?, cx.operand(1)?, cx.operand(2)?)
        .map(|()| Vec::new())
}

fn fill_from_file(cx: &Context) -> Result<Vec<Value>> {
    let (table, name) = (table(cx)?, cx.operand(1)?);
    let name = cx
        .graph()
        .constant(name)
        .filter(|name| name.len() == 1)
        .map(Constant::tensor);
    let name = name.as_ref().and_then(|name| name.strings()?.first());
    let vocabulary = Vocabulary {
        file: cx.asset(name.ok_or_else(|| fault!("the file's name must be constant"))?)?,
        lines: cx.attribute_or("vocab_size", -1_i64)?.try_into().ok(),
        delimiter: cx.attribute_or("delimiter", String::from("\t"))?,
        first_number: cx.attribute_or("offset", 0)?,
    };
    let [key_type, value_type] = cx.table_dtypes(table);
    let keys = vocabulary.column(cx.attribute("key_index")?, key_type)?;
    let values = vocabulary.column(cx.attribute("value_index")?, value_type)?;
    cx.fill_table(table, cx.constant(keys), cx.constant(values))
        .map(|()| Vec::new())
}

fn size(cx: &Context) -> Result<Value> {
    let [keys, _] = cx.table_contents(table(cx)?)?;
    let keys = keys.tensor();
    let count = match keys.strings() {
        Some(strings) => strings.iter().collect::<rustc_hash::FxHashSet<_>>().len(),
        None => keys
            .to_i64s()?
            .into_iter()
            .collect::<rustc_hash::FxHashSet<_>>()
            .len(),
    };
    Ok(cx.constant(Tensor::scalar(count as i64)))
}

/// LiteRT's tables map strings to int64, or the reverse. For other types the keys lead to rows of
/// the values, after which comes the default.
fn find(cx: &Context) -> Result<Value> {
    let [keys, values] = cx.table_contents(table(cx)?)?;
    let (queries, default) = (cx.operand(1)?, cx.operand(2)?);
    ensure!(
        cx.dtype(queries) == keys.dtype(),
        "the table's keys are {}",
        keys.dtype()
    );
    let default = cx.reshape(default, &[Dim::new(1)])?;
    let count = keys.len() as i64;
    let in_hashtable = |values, default| {
        let handle = cx.hashtable([keys.clone(), values])?;
        cx.op(ops::HashtableFind, [handle, queries, default])
    };
    let rows = match (keys.dtype(), values.dtype()) {
        _ if count == 0 => cx.op(ops::Fill, [cx.shape_of(queries)?, cx.int(0)])?,
        (DType::String, DType::I64) | (DType::I64, DType::String) => {
            return in_hashtable(values, default);
        }
        (DType::String, _) => {
            let rows = Tensor::vector((0..count).collect());
            in_hashtable(rows.into(), cx.constant(Tensor::vector(vec![count])))?
        }
        _ => search(cx, &keys.tensor(), queries)?,
    };
    cx.gather(cx.concatenate(&[cx.constant(values), default], 0)?, rows, 0)
}

/// The row of each query among integer `keys`, or else their number, by a binary search.
fn search(cx: &Context, keys: &Tensor, queries: Value) -> Result<Value> {
    let mut entries: Vec<(i64, i32)> = keys.to_i64s()?.into_iter().zip(0..).collect();
    entries.sort_unstable();
    // With a power of two of them, no step can leave the list.
    entries.resize(keys.len().next_power_of_two(), entries[keys.len() - 1]);
    let (sorted, rows): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    let steps = (0..sorted.len().ilog2()).rev();
    let sorted = cx.constant(Tensor::from_i64s(keys.dtype(), [sorted.len()], &sorted)?);
    let mut position = cx.int(0);
    for step in steps {
        let further = cx.add(position, f64::from(1_u32 << step))?;
        let is_reached = cx.less_equal(cx.gather(sorted, further, 0)?, queries)?;
        position = cx.select(is_reached, further, position)?;
    }
    let is_found = cx.equal(cx.gather(sorted, position, 0)?, queries)?;
    let row = cx.gather(cx.constant(Tensor::vector(rows)), position, 0)?;
    cx.select(is_found, row, keys.len() as f64)
}

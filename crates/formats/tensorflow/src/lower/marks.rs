//! Functions whose `_implements` attribute marks them as standing for an operator.

use litesmith_ir::Type;
use litesmith_lower::source::{Function, FunctionId, Operand};
use litesmith_tensor::Bytes;

use super::kept::options::{self, Field};
use super::prelude::*;
use super::{RESULT_TYPES, detection, kept};
use crate::proto::NodeDef;

/// The operator that stands for a marked function. Its encoded node is the mark.
pub(crate) const MARKED: &str = "_Implements";
/// LiteRT's custom operator for the last steps of a single-shot detector.
pub(crate) const DETECTION: &str = "TFLite_Detection_PostProcess";

const FUSABLE: &str = "tfl_fusable_op";

pub(super) const LOWERINGS: &[Lowering] = &[Lowering::general(MARKED, marked)
    .ignoring(&["mark"])
    .despite_failures()
    .on_any_rank()];

/// What a marked function stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Detection,
    EmbeddingLookup,
    PaddedSuppression,
    /// A custom operator of the user's own.
    Fusable,
    /// A custom operator of TensorFlow Text, with the attributes that are its options.
    Text(&'static [&'static str]),
    MaxUnpooling,
    DenseImageWarp,
}

impl Mark {
    /// The mark that has the node's operator as its name, and the node's attributes.
    pub(crate) fn of(node: &NodeDef) -> Option<Self> {
        let is_fusable = node.attribute(FUSABLE).and_then(|value| value.b) == Some(true);
        Some(match &*node.op {
            // TensorFlow stores a mark that it cannot parse as one name.
            name if name.split('"').any(|part| part == DETECTION) => Self::Detection,
            "embedding_matmul" => Self::EmbeddingLookup,
            "non_max_suppression_padded_v2" => Self::PaddedSuppression,
            "addons:MaxUnpooling2D" => Self::MaxUnpooling,
            "addons:DenseImageWarp" => Self::DenseImageWarp,
            "tftext:WhitespaceTokenizer" => Self::Text(&[]),
            "tftext:Ngrams" => Self::Text(&["axis", "reduction_type", "string_separator", "width"]),
            "tftext:custom:SgnnProjection" => Self::Text(&["buckets", "hash_seed"]),
            _ => return is_fusable.then_some(Self::Fusable),
        })
    }
}

fn marked(cx: &Context) -> Result<Vec<Item>> {
    let (node, body): (_, FunctionId) = (kept::source(cx)?, cx.attribute("body")?);
    let mark = Mark::of(&node).ok_or_else(|| fault!("it has no mark"))?;
    let function = cx.function(body);
    let operands = cx.all_operands().ok();
    let has_ranks = |values: &&[Value]| values.iter().all(|&value| cx.ty(value).ranked);
    let ranked = operands.as_deref().filter(has_ranks);
    let fused = match (mark, ranked, function.results.len()) {
        (Mark::EmbeddingLookup, Some(&[table, indices]), 1) => lookup(cx, table, indices)?,
        (Mark::PaddedSuppression, Some(operands), 2) => detection::padded(cx, operands)?,
        (Mark::EmbeddingLookup | Mark::PaddedSuppression, ..) => None,
        _ if cx.allowed().custom && operands.is_some() => Some(custom(cx, mark, &node, function)?),
        _ => None,
    };
    if let Some(results) = fused {
        return Ok(results.into_iter().map(Item::from).collect());
    }
    let name = &node.op;
    ensure!(
        !is_dummy(function),
        "the function stands for the custom operator {name:?}, and its body ignores its inputs; \
         convert with --allow-custom"
    );
    if mark == Mark::Fusable {
        cx.notice(format!(
            "a function's body is used in place of the custom operator {name:?}"
        ));
    }
    cx.call(body, cx.items())
}

fn lookup(cx: &Context, table: Value, indices: Value) -> Result<Option<Vec<Value>>> {
    let fits = cx.rank(table) >= 2 && cx.rank(indices) == 1 && cx.dtype(indices).is_integer();
    let rows = fits.then(|| cx.gather(table, indices, 0)).transpose()?;
    Ok(rows.map(|rows| vec![rows]))
}

/// Whether no result follows from the elements of any argument.
fn is_dummy(function: &Function) -> bool {
    const READ_ONLY_SIZES: &[&str] = &["OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"];
    let mut follows = Vec::with_capacity(function.nodes.len());
    let any_follows = |operands: &[Operand], follows: &[bool]| {
        (operands.iter()).any(|operand| operand.node().is_none_or(|node| follows[node]))
    };
    for node in &function.nodes {
        let reads_elements = !READ_ONLY_SIZES.contains(&&*node.operator);
        follows.push(reads_elements && any_follows(&node.inputs, &follows));
    }
    !any_follows(&function.results, &follows)
}

fn custom(cx: &Context, mark: Mark, node: &NodeDef, body: &Function) -> Result<Vec<Value>> {
    let mut fields = options::fields(cx, node)?;
    let options = match mark {
        Mark::MaxUnpooling => pool_parameters(node)?,
        Mark::DenseImageWarp | Mark::Text([]) => Bytes::new(),
        Mark::Text(names) => {
            fields.retain(|key, _| names.iter().any(|name| key == name));
            ensure!(fields.len() == names.len(), "the mark needs {names:?}");
            options::encode(fields)
        }
        _ => {
            fields.remove(FUSABLE.as_bytes());
            for field in fields.values_mut() {
                // Kernels are written for TensorFlow's converter, which gives a signed 1-bit integer.
                if let Field::Bool(truth) = *field {
                    *field = Field::Int(-i64::from(truth));
                }
            }
            options::encode(fields)
        }
    };
    let dtypes = kept::dtypes(&kept::list(node, RESULT_TYPES).r#type)?;
    let mut types = kept::result_types(cx, node, dtypes, Vec::new());
    if is_dummy(body) {
        // A dummy often returns a scalar in place of a tensor of any shape.
        for ty in types.iter_mut().filter(|ty| ty.rank() == 0) {
            *ty = Type::unranked(ty.dtype);
        }
    }
    let code = node.op.strip_prefix("addons:").unwrap_or(&node.op);
    kept::custom(cx, code.into(), options, mark != Mark::Fusable, types)
}

/// The bytes of LiteRT's `TfLitePoolParams`, which the kernel takes as they are.
fn pool_parameters(node: &NodeDef) -> Result<Bytes> {
    let padding = match node.attribute("padding").and_then(|value| value.s) {
        Some(padding) if padding == "SAME" => 1,
        Some(padding) if padding == "VALID" => 2,
        _ => return Err(fault!("the mark needs a padding of SAME or VALID")),
    };
    let mut words = vec![padding];
    for name in ["strides", "pool_size"] {
        let sizes = kept::list(node, name).i.into_iter().map(i32::try_from);
        let [Ok(height), Ok(width)] = sizes.collect::<Vec<_>>()[..] else {
            return Err(fault!("the mark needs two numbers as {name}"));
        };
        words.extend([width, height]);
    }
    // No activation, and room for the four paddings that the kernel computes.
    words.extend([0; 5]);
    Ok(words.into_iter().flat_map(i32::to_le_bytes).collect())
}

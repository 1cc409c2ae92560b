//! Runs an operator on another element type than its own, which its kernel lacks.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Type, Value};
use litesmith_tensor::DType::{self, *};

use super::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "narrow-indices",
        rewrite: narrow_indices,
        #[cfg(test)]
        matches: &[
            |e| e.op(Reshape, [e.input(&[2, 3]), e.cast(e.ints(&[3, -1]), I64)?]),
            |e| e.gather(e.input(&[3, 2]), e.typed(U8, &[4]), 0),
        ],
        #[cfg(test)]
        leaves: &[|e| e.gather(e.input(&[3, 2]), e.typed(I64, &[4]), 0)],
    },
    Rule {
        name: "cast-in-steps",
        rewrite: cast_in_steps,
        #[cfg(test)]
        matches: &[
            |e| e.cast(e.typed(U64, &[4]), I32),
            |e| e.cast(e.typed(I8, &[4]), U64),
            |e| e.op(Real, [e.cast(e.input(&[4]), C128)?]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.cast(e.typed(U32, &[4]), F64)],
    },
    Rule {
        name: "reinterpret-elements",
        rewrite: reinterpret_elements,
        #[cfg(test)]
        matches: &[
            |e| e.transpose(e.typed(F64, &[2, 3]), &[1, 0]),
            |e| e.border(e.typed(C64, &[3]), &[[1, 2]]),
            |e| e.add(e.typed(U64, &[3]), 5.0),
        ],
        #[cfg(test)]
        leaves: &[|e| e.add(e.typed(F64, &[3]), 5.0)],
    },
    Rule {
        name: "copy-by-position",
        rewrite: copy_by_position,
        #[cfg(test)]
        matches: &[|e| {
            let words = ["a", "b", "c"].map(Into::into).into();
            let words = e.constant(litesmith_tensor::Tensor::from_strings([3], words)?);
            let square = e.gather(words, e.typed(I32, &[4, 4]), 0)?;
            e.equal(square, e.transpose(square, &[1, 0])?)
        }],
        #[cfg(test)]
        leaves: &[|e| e.transpose(e.input(&[2, 3]), &[1, 0])],
    },
    Rule {
        name: "convert-elements",
        rewrite: convert_elements,
        #[cfg(test)]
        matches: &[
            |e| e.sub(e.typed(U8, &[9]), e.typed(U8, &[9])),
            |e| e.pack(&[e.typed(Bool, &[3]), e.typed(Bool, &[3])], 1),
            |e| e.less(e.typed(U32, &[9]), 1.0),
            |e| e.tanh(e.typed(F64, &[9])),
            |e| e.add(e.typed(BF16, &[9]), 1.0),
            |e| {
                e.op(
                    UnsortedSegmentMax,
                    [e.typed(I8, &[4]), e.typed(I32, &[4]), e.int(5)],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.sub(e.typed(I64, &[9]), 1.0)],
    },
];

/// Tried once nothing else fits a quantized operator.
pub(super) const LAST_RESORT: &[Rule] = &[Rule {
    name: "dequantize-operator",
    rewrite: dequantize_operator,
    #[cfg(test)]
    matches: &[|e| e.op(Dequantize, [e.sin(e.quantized(e.input(&[9]))?)?])],
    #[cfg(test)]
    leaves: &[|e| e.op(Dequantize, [e.relu(e.quantized(e.input(&[9]))?)?])],
}];

/// Sizes and positions fit in int32, as LiteRT's tensors do.
fn narrow_indices(g: Matcher, node: Node) -> Option<Patch> {
    let Misfit::Index(position) = g.misfit(node)? else {
        return None;
    };
    let mut site = Site::of(g, node);
    Patch::multi(move |b| {
        let mut index = site.operands[position];
        // The end of a slice may lie anywhere past the end of its axis.
        let is_size = b.graph().constant(index).is_none() && b.graph().dims_in(index).is_some();
        if site.op.is::<StridedSlice>() && b.dtype(index) == I64 && !is_size {
            index = b.clamp(index, -f64::from(i32::MAX), f64::from(i32::MAX))?;
        }
        site.operands[position] = b.cast(index, I32)?;
        if site.op.is::<BroadcastArgs>() {
            site.operands[1] = b.cast(site.operands[1], I32)?;
        }
        let results = site
            .again(b, &site.operands)?
            .into_iter()
            .zip(&site.results);
        results.map(|(value, ty)| b.cast(value, ty.dtype)).collect()
    })
}

pub(super) fn bitcast(b: &Builder, value: Value, to: DType) -> Result<Value> {
    let graph = b.graph();
    let earlier = graph
        .producer(value)
        .filter(|&node| graph.op(node).is::<Bitcast>());
    let source = earlier.map(|node| graph.operands(node)[0]);
    let undone = source.filter(|&source| graph.dtype(source) == to);
    drop(graph);
    match undone {
        Some(source) => Ok(source),
        None if b.dtype(value) == to => Ok(value),
        None => b.op(Bitcast { to }, [value]),
    }
}

fn computed_in(own: DType, used: DType) -> Option<std::string::String> {
    Some(match (own, used) {
        (U64, I64) => "uint64 is computed as int64, which is wrong from 2^63 up".into(),
        _ => format!("{own} is computed in {used}, since LiteRT lacks the kernel"),
    })
}

/// CAST knows neither uint64 nor complex128.
fn cast_in_steps(g: Matcher, node: Node) -> Option<Patch> {
    let (to, x) = (g.get::<Cast>(node)?.to, g.operands(node)[0]);
    let from = g.dtype(x);
    g.misfit(node)?;
    let pairs = |b: &Builder, x, [from, to]: [DType; 2]| b.cast(bitcast(b, x, from)?, to);
    let (patch, notice) = match (from, to) {
        _ if from == to => (Patch::forward(x), None),
        (U64, _) => {
            let notice = computed_in(U64, I64).filter(|_| to.is_float() || to.is_complex());
            (Patch::new(move |b| b.cast(bitcast(b, x, I64)?, to)), notice)
        }
        (C128, C64) => (
            Patch::new(move |b| bitcast(b, pairs(b, x, [F64, F32])?, C64)),
            None,
        ),
        (C128, Bool) => (
            Patch::new(move |b| b.cast(b.op(ComplexAbs, [x])?, to)),
            None,
        ),
        (C128, _) => (Patch::new(move |b| b.cast(b.op(Real, [x])?, to)), None),
        (_, U64) => {
            let notice = computed_in(U64, I64).filter(|_| from.is_float() || from.is_complex());
            (
                Patch::new(move |b| bitcast(b, b.cast(x, I64)?, U64)),
                notice,
            )
        }
        (C64, C128) => (
            Patch::new(move |b| bitcast(b, pairs(b, x, [F32, F64])?, C128)),
            None,
        ),
        (_, C128) => {
            let parts = move |b: &Builder| {
                let margins = [
                    vec![(0.into(), 0.into()); b.rank(x)],
                    vec![(0.into(), 1.into())],
                ];
                let real = b.expand_dims(b.cast(x, F64)?, &[b.rank(x)])?;
                bitcast(b, b.pad(real, &margins.concat())?, C128)
            };
            (Patch::new(parts), None)
        }
        _ => return None,
    };
    Some(Patch { notice, ..patch? })
}

fn only_copies(op: &Op) -> bool {
    op.spec().quantize == Quantizing::Copies
        || op.is::<OneHot>()
        || op.is::<ResizeNearestNeighbor>()
}

/// Whether an operator gives the same bits for signed and unsigned integers.
fn ignores_sign(op: &Op) -> bool {
    let plain = op
        .activation()
        .is_none_or(|activation| activation == Activation::None);
    let wraps = match op {
        Op::Unary(op) => matches!(op, Unary::Neg(_) | Unary::Square(_)),
        Op::Binary(op) => {
            use Binary::*;
            matches!(
                op,
                Add(_)
                    | Sub(_)
                    | Mul(_)
                    | SquaredDifference(_)
                    | BitwiseXor(_)
                    | Equal(_)
                    | NotEqual(_)
            )
        }
        Op::Reduction(op) => {
            use Reduction::*;
            matches!(op, Sum(_) | ReduceProd(_) | Cumsum(_) | AddN(_) | Unique(_))
        }
        _ => op.is::<Where>() || op.is::<ScatterNd>(),
    };
    plain && wraps
}

/// Runs the operator with each operand of type `own` changed to `used`, and changes results back.
fn retyped(
    site: Site,
    [own, used]: [DType; 2],
    change: fn(&Builder, Value, DType) -> Result<Value>,
) -> Option<Patch> {
    Patch::multi(move |b| {
        let is_index = |at| {
            site.op
                .spec()
                .operand(at)
                .is_some_and(|o| o.role == Role::Index)
        };
        let is_condition = |at| at == 0 && (site.op.is::<Select>() || site.op.is::<SelectV2>());
        let mut operands = site.operands.clone();
        for (at, operand) in operands.iter_mut().enumerate() {
            if operand.present().is_some()
                && b.dtype(*operand) == own
                && !is_index(at)
                && !is_condition(at)
            {
                *operand = change(b, *operand, used)?;
            }
        }
        let restored = |(value, ty): (Value, &Type)| {
            // A segment without elements gives the extreme of the type that it was computed in.
            let extreme = site.op.is::<UnsortedSegmentMax>() || site.op.is::<UnsortedSegmentMin>();
            let value = match extreme && own.is_integer() && own.bits() < used.bits() {
                true => {
                    let half = f64::from(own.is_signed()) * 2_f64.powi(own.bits() as i32 - 1);
                    b.clamp(value, -half, 2_f64.powi(own.bits() as i32) - half - 1.0)?
                }
                false => value,
            };
            change(b, value, ty.dtype)
        };
        site.again(b, &operands)?
            .into_iter()
            .zip(&site.results)
            .map(restored)
            .collect()
    })
}

/// Eight bytes that are only copied, or whose sign does not matter, may as well be an int64.
fn reinterpret_elements(g: Matcher, node: Node) -> Option<Patch> {
    let (site, dtype) = Site::mistyped(g, node)?;
    let copied = only_copies(&site.op) && g.is_bare(node) && matches!(dtype, F64 | C64 | U64);
    require!(copied && site.takes(I64) || dtype == U64 && ignores_sign(&site.op));
    retyped(site, [dtype, I64], bitcast)
}

/// Copies each element's position instead, and then gathers the elements.
fn copy_by_position(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.misfit(node)?, Misfit::Type(_) | Misfit::Form(_)));
    let site = Site::of(g, node);
    let data: Vec<_> = site.data().iter().map(|&at| site.operands[at]).collect();
    // Strings can be joined only ahead of time.
    require!(data.len() == 1 || data.iter().all(|&x| g.constant(x).is_some()));
    let dtype = g.dtype(*data.first()?);
    let adds_zeros =
        site.op.is::<Pad>() || site.op.is::<SpaceToBatchNd>() || site.op.is::<MatrixDiag>();
    require!(only_copies(&site.op) && !adds_zeros && site.takes(I32));
    require!(dtype == String || dtype.bits() == 64 && !site.takes(I64));
    Patch::multi(move |b| {
        let (mut parts, mut start) = (Vec::new(), Dim::new(0));
        let positions = site.map_data(|x| {
            let dims = b.shape(x);
            parts.push(view(b, x, &[dims.count()])?);
            let own = b.iota(&dims.count(), &parts)?;
            let positions = match start == 0 {
                true => own,
                false => b.add(own, b.dim_value(&start, &[])?)?,
            };
            start = &start + dims.count();
            b.reshape(positions, &dims)
        })?;
        let flat = b.concatenate(&parts, 0)?;
        let copied = site.again(b, &positions)?.into_iter();
        copied
            .map(|positions| b.gather(flat, positions, 0))
            .collect()
    })
}

/// The types that hold every value of `dtype`, and then those that are a last resort.
fn substitutes(dtype: DType) -> [&'static [DType]; 2] {
    match dtype {
        Bool => [&[I8, U8, I32, F32], &[]],
        I8 | U8 | I16 | U16 => [&[I32, I64, F32], &[]],
        I32 => [&[I64], &[F32]],
        U32 => [&[I64], &[I32, F32]],
        I64 => [&[], &[I32, F32]],
        F16 | BF16 => [&[F32], &[]],
        F64 => [&[], &[F32]],
        _ => [&[], &[]],
    }
}

fn convert_elements(g: Matcher, node: Node) -> Option<Patch> {
    let (site, own) = Site::mistyped(g, node)?;
    require!(!matches!(site.op, Op::Conversion(_) | Op::Recurrent(_)));
    let [exact, lossy] = substitutes(own);
    let taken = |among: &[DType]| among.iter().copied().find(|&dtype| site.takes(dtype));
    // These go on to be respelled.
    let staged = match own {
        U32 if super::integers::is_respelled(&site.op) => Some(I64),
        I8 | U8 | I16 | U16 if super::integers::is_respelled(&site.op) => Some(I32),
        U64 => Some(I64),
        C128 => Some(C64),
        _ => None,
    };
    let used = staged.or_else(|| taken(exact)).or_else(|| taken(lossy))?;
    let averages = site.op.is::<AveragePool2d>() || site.op.is::<ResizeBilinear>();
    require!(!averages || own.is_float());
    let holds = exact.contains(&used) || own.is_integer() && own.bits() < used.bits();
    let same_arithmetic = own.is_float() == used.is_float() && !own.is_float();
    let picks =
        only_copies(&site.op) || site.op.spec().quantize == Quantizing::SameScale && !averages;
    let notice = computed_in(own, used).filter(|_| !(holds && (same_arithmetic || picks)));
    let patch = retyped(site, [own, used], |b, value, to| b.cast(value, to))?;
    Some(Patch { notice, ..patch })
}

fn dequantize_operator(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.misfit(node)?, Misfit::Type(_) | Misfit::Form(_)));
    require!(
        g.ty(g.subject(node)?).is_quantized()
            && !matches!(g.op(node), Op::Conversion(_) | Op::Recurrent(_))
    );
    let site = Site::of(g, node);
    Patch::multi(move |b| {
        let real = |&x: &Value| match b.ty(x).is_quantized() {
            true => b.op(Dequantize, [x]),
            false => Ok(x),
        };
        let operands: Vec<_> = site.operands.iter().map(real).collect::<Result<_>>()?;
        let stored = |(value, ty): (Value, &Type)| match ty.is_quantized() {
            true => Ok(b.declare(Quantize, &[value], &[], vec![ty.with_shape(b.shape(value))])?[0]),
            false => Ok(value),
        };
        b.multi(site.op.clone(), operands)?
            .into_iter()
            .zip(&site.results)
            .map(stored)
            .collect()
    })
}

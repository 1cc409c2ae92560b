//! Follows sizes through the small integer tensors that models compute shapes with.

use litesmith_tensor::{DType, Tensor};

use crate::ops::{
    Activation, Binary, Conversion, Generation, Indexing, Quantizing, Reduction, Role, Unary,
};
use crate::{Builder, Dim, Op, Type, Value};

/// Larger tensors are not shapes.
const MOST_ELEMENTS: usize = 64;

type Elements = Vec<Option<Dim>>;

fn is_tracked(ty: &Type) -> bool {
    let small = || {
        ty.shape
            .count()
            .size()
            .is_some_and(|count| count <= MOST_ELEMENTS)
    };
    matches!(ty.dtype, DType::I32 | DType::I64 | DType::Bool)
        && ty.ranked
        && !ty.is_quantized()
        && small()
}

impl Builder<'_> {
    /// What is known of each element of each result of an operator.
    pub(super) fn contents(
        &self,
        op: &Op,
        operands: &[Value],
        types: &[Type],
    ) -> Option<Vec<Elements>> {
        let plain = || {
            op.activation()
                .is_none_or(|activation| activation == Activation::None)
        };
        if types.is_empty()
            || !types.iter().all(is_tracked)
            || matches!(op, Op::Opaque(_))
            || !plain()
        {
            return None;
        }
        let count = types[0].shape.count().size()?;
        let operand = |position: usize| self.elements(*operands.get(position)?);
        let spread = |position: usize| {
            let elements = operand(position)?;
            let fits = elements.len() == count || elements.len() == 1;
            fits.then(|| elements.into_iter().cycle().take(count))
        };
        let mut elements: Elements = match op {
            Op::Generation(Generation::ShapeOf(_)) => self
                .shape(*operands.first()?)
                .iter()
                .cloned()
                .map(Some)
                .collect(),
            Op::Generation(Generation::RankOf(_)) => {
                vec![Some(self.rank(*operands.first()?).into())]
            }
            Op::Generation(Generation::BroadcastArgs(_)) => {
                let dims = |position| operand(position)?.into_iter().collect::<Option<Vec<_>>>();
                crate::broadcast(&dims(0)?, &dims(1)?)
                    .ok()?
                    .into_iter()
                    .map(Some)
                    .collect()
            }
            Op::Conversion(Conversion::Cast(cast)) if cast.to != DType::Bool => operand(0)?,
            Op::Unary(Unary::Neg(_)) => spread(0)?.map(|a| Some(-&a?)).collect(),
            Op::Binary(op) => spread(0)?
                .zip(spread(1)?)
                .map(|(a, b)| combine(op, a, b))
                .collect(),
            Op::Reduction(op) if count == 1 => vec![reduce(op, operand(0)?)],
            Op::Indexing(Indexing::SelectV2(_)) => {
                let choices = spread(0)?.zip(spread(1)?.zip(spread(2)?));
                choices
                    .map(|(condition, (a, b))| if condition?.fixed()? == 0 { b } else { a })
                    .collect()
            }
            _ if op.spec().quantize == Quantizing::Copies => {
                return self.copied(op, operands, types);
            }
            _ => return None,
        };
        // What does not fit the element type would wrap at run time.
        let overflows =
            |dim: &Dim| types[0].dtype != DType::I64 && i32::try_from(dim.offset()).is_err();
        for element in &mut elements {
            element.take_if(|dim| {
                dim.is_unwieldy() || overflows(dim) || dim.offset().unsigned_abs() >= 1 << 62
            });
        }
        (elements.len() == count).then(|| vec![elements])
    }

    fn elements(&self, value: Value) -> Option<Elements> {
        let graph = self.graph();
        graph
            .known(value)
            .filter(|known| is_tracked(known.ty))?
            .elements()
    }

    /// Runs an operator that only copies elements on their positions in a list of all of them.
    fn copied(&self, op: &Op, operands: &[Value], types: &[Type]) -> Option<Vec<Elements>> {
        let mut listed = vec![Some(Dim::new(0))];
        let mut tensors = Vec::new();
        for (position, &value) in operands.iter().enumerate() {
            tensors.push(Some(if op.spec().operand(position)?.role == Role::Data {
                let start = listed.len() as i32;
                listed.extend(self.elements(value)?);
                let positions = (start..listed.len() as i32).collect();
                Tensor::new(self.shape(value).fixed()?, positions).ok()?
            } else {
                self.graph().constant(value)?.tensor()
            }));
        }
        let types: Vec<_> = types.iter().map(|ty| ty.with_dtype(DType::I32)).collect();
        let results = (self.folder)(op, &tensors, &types)?
            .into_iter()
            .map(|result| {
                let positions = result.to_i64s().ok()?.into_iter();
                positions
                    .map(|position| listed.get(position as usize).cloned())
                    .collect()
            });
        results.collect()
    }
}

fn combine(op: &Binary, a: Option<Dim>, b: Option<Dim>) -> Option<Dim> {
    let (a, b) = (a?, b?);
    let decided = |yes: bool, no: bool| (yes || no).then(|| Dim::new(yes.into()));
    let less = |a: &Dim, b: &Dim| decided((a + 1).is_at_most(b), b.is_at_most(a));
    match op {
        Binary::Add(_) => Some(a + b),
        Binary::Sub(_) => Some(a - b),
        Binary::Mul(_) | Binary::LogicalAnd(_) => Some(a * b),
        Binary::FloorDiv(_) if b != 0 => Some(a.floor_div(b)),
        Binary::FloorMod(_) if b != 0 => Some(a.floor_mod(b)),
        Binary::Div(_) if a.bounds().0 >= 0 && b.bounds().0 > 0 => Some(a.floor_div(b)),
        Binary::Maximum(_) | Binary::LogicalOr(_) => Some(a.maximum(&b)),
        Binary::Minimum(_) => Some(a.minimum(&b)),
        Binary::Equal(_) => decided(a == b, a.differs_from(&b)),
        Binary::NotEqual(_) => decided(a.differs_from(&b), a == b),
        Binary::Less(_) => less(&a, &b),
        Binary::LessEqual(_) => less(&a, &(b + 1)),
        Binary::Greater(_) => less(&b, &a),
        Binary::GreaterEqual(_) => less(&b, &(a + 1)),
        _ => None,
    }
}

/// All the elements, reduced to one.
fn reduce(op: &Reduction, elements: Elements) -> Option<Dim> {
    let step: fn(Dim, Dim) -> Dim = match op {
        Reduction::Sum(_) => |a, b| a + b,
        Reduction::ReduceProd(_) | Reduction::ReduceAll(_) => |a, b| a * b,
        Reduction::ReduceMax(_) | Reduction::ReduceAny(_) => |a, b| a.maximum(&b),
        Reduction::ReduceMin(_) => |a, b| a.minimum(&b),
        _ => return None,
    };
    let tame = |dim: &Dim| !dim.is_unwieldy();
    elements
        .into_iter()
        .reduce(|a, b| Some(step(a?, b?)).filter(tame))?
}

//! Planning elementwise operators, which join the instruction before them where they can.

use litesmith_ir::Op;
use litesmith_ir::ops::{Activation, Binary, Conversion, Unary};
use litesmith_kernels::tuned::elementwise::{self as tuned, Pairing, Side};
use litesmith_kernels::tuned::quantized::{arithmetic, conversion};
use litesmith_kernels::tuned::{Update, movement};
use litesmith_tensor::{DType, Storage, Tensor};

use super::Place;
use super::listing::Listing;
use super::site::{Fact, Kind, Site};
use crate::program::Step;

/// With fewer 16-bit elements than this, a table takes longer to fill than it saves.
const WORTH_A_TABLE: usize = 1 << 11;

pub(super) fn plan(site: &Site, listing: &mut Listing) -> Option<Place> {
    let (input, node) = (site.operand(0)?, site.step.node);
    let kernel = match (&site.step.op, site.kind(0)?, site.result_kind()?) {
        (Op::Binary(op), ..) => return binary(site, op, listing),
        (Op::Unary(op), Kind::Real, Kind::Real) => {
            return update(site, site.step, 0, (Box::new(unary(op)?), None), listing);
        }
        (Op::Conversion(Conversion::Quantize(_)), Kind::Real, Kind::Quantized(output)) => {
            conversion::quantize(output, input.len())?
        }
        (Op::Conversion(Conversion::Dequantize(_)), Kind::Quantized(coding), Kind::Real) => {
            conversion::dequantize(coding, input.len())?
        }
        (
            Op::Unary(_) | Op::Conversion(Conversion::Quantize(_)),
            Kind::Quantized(_),
            Kind::Quantized(_),
        ) => {
            let results = tabulate(site, vec![Some(every_element(input)?)])?;
            let widths = [input.dtype.size()?, results.dtype().size()?];
            if widths[0] == widths[1] {
                return update(
                    site,
                    site.step,
                    0,
                    (conversion::table(results.storage()?)?, None),
                    listing,
                );
            }
            conversion::recode(results.storage()?.to_vec(), widths, input.len())?
        }
        _ => return None,
    };
    Some(listing.emit(node, kernel, vec![input.place()?]))
}

/// Applies a change, which may have another operand, to the operand of `site` at `position`: in
/// the instruction that sets it if `last` is the last step to need it, and else in a copy.
fn update(
    site: &Site,
    last: &Step,
    position: usize,
    (change, other): (Box<dyn Update>, Option<Place>),
    listing: &mut Listing,
) -> Option<Place> {
    let operand = site.operand(position)?;
    let place = match can_update(site, last, position, other.as_ref(), listing) {
        true => operand.place()?,
        false => {
            let copy =
                movement::broadcast(operand.dtype.size()?, &operand.shape, &site.result().shape)?;
            listing.emit(site.step.node, copy, vec![operand.place()?])
        }
    };
    listing.update(&place, change, other.unwrap_or(Place::Nowhere));
    Some(place)
}

fn can_update(
    site: &Site,
    last: &Step,
    position: usize,
    other: Option<&Place>,
    listing: &Listing,
) -> bool {
    let is_spent = site.step.operands[position].is_some_and(|slot| last.last_uses.contains(&slot));
    let place = site.operand(position).and_then(Fact::computed);
    is_spent
        && is_whole(site, position)
        && place.is_some_and(|place| listing.can_update(place, other))
}

/// Whether an operand has an element for each of the result's.
fn is_whole(site: &Site, position: usize) -> bool {
    site.operand(position).map(Fact::len) == Some(site.result().shape.iter().product())
}

fn binary(site: &Site, op: &Binary, listing: &mut Listing) -> Option<Place> {
    let operands = [site.operand(0)?, site.operand(1)?];
    let rank = |position: usize| {
        let fuses = can_update(
            site,
            site.step,
            position,
            operands[1 - position].computed(),
            listing,
        );
        (fuses, operands[position].len())
    };
    let own = usize::from(rank(1) > rank(0));
    let other = operands[1 - own];
    let pairing = Pairing {
        side: [Side::Left, Side::Right][own],
        other: &other.shape,
        shape: &site.result().shape,
    };
    let change = match (site.kind(0)?, site.kind(1)?, site.result_kind()?) {
        (Kind::Real, Kind::Real, Kind::Real) => {
            tuned::binary(function(op)?, site.bounds(), pairing)?
        }
        (Kind::Quantized(left), Kind::Quantized(right), Kind::Quantized(output)) => {
            let dtypes = [operands[own].dtype, site.result().dtype];
            if let Some(scalar) = other.tensor().filter(|other| other.len() == 1)
                && dtypes.iter().all(|dtype| dtype.bits() == 8)
            {
                let mut tensors = vec![every_element(operands[own]), scalar.reshaped([]).ok()];
                tensors.rotate_left(own);
                let table = conversion::table(tabulate(site, tensors)?.storage()?)?;
                return update(site, site.step, own, (table, None), listing);
            }
            arithmetic::binary(function(op)?, [left, right, output], site.bounds(), pairing)?
        }
        _ => return None,
    };
    update(
        site,
        site.step,
        own,
        (change, Some(other.place()?)),
        listing,
    )
}

/// Whether `next` multiplies a logistic function's input by its result, which nothing else needs.
pub(super) fn is_swish(site: &Site, next: &Step) -> bool {
    let (Op::Unary(Unary::Logistic(_)), Op::Binary(Binary::Mul(_)), &[input], &[result]) = (
        &site.step.op,
        &next.op,
        &site.step.operands[..],
        &site.step.results[..],
    ) else {
        return false;
    };
    let pairs = [[input, Some(result)], [Some(result), input]];
    pairs.iter().any(|pair| next.operands == pair) && next.last_uses.contains(&result)
}

/// Plans two steps that [`is_swish`] accepts as one function.
pub(super) fn swish(site: &Site, next: &Step, listing: &mut Listing) -> Option<Place> {
    let input = site.operand(0).filter(|input| input.computed().is_some())?;
    let &[result] = &next.results[..] else {
        return None;
    };
    let outcome = site.program.outcome(result);
    let change: Box<dyn Update> = match site.kind(0)? {
        _ if outcome.dtype != input.dtype || site.result().dtype != input.dtype => return None,
        Kind::Real if next.op.activation().and_then(Activation::bounds).is_none() => {
            Box::new(tuned::Unary::Swish)
        }
        Kind::Real => return None,
        Kind::Quantized(_) => {
            let inputs = every_element(input)?;
            let mut factors = vec![
                Some(inputs.clone()),
                Some(tabulate(site, vec![Some(inputs)])?),
            ];
            factors.rotate_left((next.operands[0] != site.step.operands[0]).into());
            let product = Site {
                step: next,
                operands: Vec::new(),
                outcomes: vec![outcome],
                ..*site
            };
            conversion::table(tabulate(&product, factors)?.storage()?)?
        }
    };
    update(site, next, 0, (change, None), listing)
}

/// Each element of an operand's type, in the order of their bits.
fn every_element(operand: &Fact) -> Option<Tensor> {
    let storage = match operand.dtype {
        DType::I8 | DType::U8 => Storage::from_vec(Vec::from_iter(0..=u8::MAX)),
        DType::I16 if operand.len() >= WORTH_A_TABLE => {
            Storage::from_vec(Vec::from_iter(0..=u16::MAX))
        }
        _ => return None,
    };
    Tensor::from_storage(operand.dtype, [1 << operand.dtype.bits()], storage).ok()
}

/// What the reference kernel makes of vectors and scalars, which a table then repeats exactly.
fn tabulate(site: &Site, tensors: Vec<Option<Tensor>>) -> Option<Tensor> {
    let count = tensors.iter().flatten().map(Tensor::len).max()?;
    site.evaluate(tensors, vec![site.result().with_shape([count])])?
        .pop()
}

fn function(op: &Binary) -> Option<tuned::Binary> {
    Some(match op {
        Binary::Add(_) => tuned::Binary::Add,
        Binary::Div(_) => tuned::Binary::Div,
        Binary::Maximum(_) => tuned::Binary::Maximum,
        Binary::Minimum(_) => tuned::Binary::Minimum,
        Binary::Mul(_) => tuned::Binary::Mul,
        Binary::Prelu(_) => tuned::Binary::Prelu,
        Binary::SquaredDifference(_) => tuned::Binary::SquaredDifference,
        Binary::Sub(_) => tuned::Binary::Sub,
        _ => return None,
    })
}

fn unary(op: &Unary) -> Option<tuned::Unary> {
    Some(match op {
        Unary::Abs(_) => tuned::Unary::Abs,
        Unary::Elu(_) => tuned::Unary::Elu,
        Unary::Erf(_) => tuned::Unary::Erf,
        Unary::Erfc(_) => tuned::Unary::Erfc,
        Unary::Exp(_) => tuned::Unary::Exp,
        Unary::Gelu(op) if op.approximate => tuned::Unary::ApproximateGelu,
        Unary::Gelu(_) => tuned::Unary::Gelu,
        Unary::HardSwish(_) => tuned::Unary::HardSwish,
        Unary::LeakyRelu(op) => tuned::Unary::LeakyRelu(op.alpha),
        Unary::Logistic(_) => tuned::Unary::Logistic,
        Unary::Neg(_) => tuned::Unary::Neg,
        Unary::Relu(_) => tuned::Unary::Clamp([0.0, f32::INFINITY]),
        Unary::Relu0To1(_) => tuned::Unary::Clamp([0.0, 1.0]),
        Unary::Relu6(_) => tuned::Unary::Clamp([0.0, 6.0]),
        Unary::ReluN1To1(_) => tuned::Unary::Clamp([-1.0, 1.0]),
        Unary::Rsqrt(_) => tuned::Unary::Rsqrt,
        Unary::Sqrt(_) => tuned::Unary::Sqrt,
        Unary::Square(_) => tuned::Unary::Square,
        Unary::Tanh(_) => tuned::Unary::Tanh,
        _ => return None,
    })
}

//! Planning convolutions, matrix products and pools.

use std::sync::Arc;

use litesmith_ir::Op;
use litesmith_ir::ops::{Convolution, Image, Matrix, WeightsFormat};
use litesmith_kernels::tuned::product::{self, Filtering, Numbers, Product, Strides};
use litesmith_kernels::tuned::quantized::{Dynamic, Integer, Weights};
use litesmith_kernels::tuned::windowed::{self, Images, Pooling};
use litesmith_kernels::tuned::{Cpu, Kernel, Memory, UNBOUNDED, movement};
use litesmith_tensor::DType;

use super::listing::Listing;
use super::site::{Fact, Kind, Site};
use super::{PackedWeights, Place};
use crate::operators::convolution::Geometry;
use crate::operators::product::{Habits, Signature};
use crate::operators::window::placed;
use crate::scaling::Granularity;
use crate::storage::stored_as;

/// Where the weights stand among the operands.
const WEIGHTS: usize = 1;

pub(super) fn plan(
    site: &Site,
    cpu: &Cpu,
    packed: &mut PackedWeights,
    listing: &mut Listing,
) -> Option<Place> {
    let (input, bias) = match &site.step.op {
        Op::Convolution(op) => (Geometry::of(op).input, Geometry::of(op).bias),
        _ => (0, 2),
    };
    let (product, turning) = match &site.step.op {
        Op::Convolution(op) => (convolution(site, op, cpu)?, None),
        Op::Image(op) => (pooling(site, op)?, None),
        Op::Matrix(op) => matrices(site, op, cpu)?,
        _ => return None,
    };
    let bias = match site.operand(bias) {
        Some(bias) if site.result().dtype == DType::F32 => bias.place()?,
        _ => Place::Nowhere,
    };
    let (node, mut prepared) = (site.step.node, site.operand(input)?.place()?);
    let weights = match (site.operand(WEIGHTS), product.packing) {
        (None, _) => Place::Nowhere,
        (Some(weights), None) => weights.place()?,
        (Some(weights), Some(packing)) => match weights.computed() {
            Some(place) => listing.emit(node, packing, vec![place.clone()]),
            None => Place::Constant(packed.pack(site.step.number, weights, &*packing, cpu)?),
        },
    };
    if let Some(turning) = turning {
        prepared = listing.emit(node, turning, vec![prepared]);
    }
    let mut first = Place::Nowhere;
    for (number, kernel) in product.preparation.into_iter().enumerate() {
        prepared = listing.emit(node, kernel, vec![prepared]);
        // Only rounded floats have scales for the kernel to read there.
        if number == 0 && site.kind(input) == Some(Kind::Real) {
            first = prepared.clone();
        }
    }
    Some(listing.emit(node, product.kernel, vec![prepared, weights, bias, first]))
}

impl PackedWeights {
    /// Packs the known weights of a step, unless that has been done.
    fn pack(
        &mut self,
        step: usize,
        weights: &Fact,
        packing: &dyn Kernel,
        cpu: &Cpu,
    ) -> Option<Arc<Memory>> {
        let key = [step, packing.size()];
        if let Some(packed) = self.packed.get(&key) {
            return Some(Arc::clone(packed));
        }
        let mut packed = match weights.is_fixed {
            true => self.stock.take(packing.size()).ok()?,
            false => Memory::zeros(packing.size()).ok()?,
        };
        let tensor = weights.tensor()?;
        match tensor.dtype() {
            DType::F32 => packing.run(
                cpu,
                &[bytemuck::cast_slice(&tensor.values::<f32>().ok()?)],
                &mut packed,
                None,
            ),
            _ => packing.run(cpu, &[tensor.storage()?], &mut packed, None),
        }
        weights.constant()?.release();
        let packed = Arc::new(packed);
        if weights.is_fixed {
            self.packed.insert(key, Arc::clone(&packed));
        }
        Some(packed)
    }
}

/// What a product multiplies. If it rounds floats, it does so in `parts`.
fn numbers(site: &Site, [input, bias]: [usize; 2], parts: usize) -> Option<Numbers> {
    let (weights, bias) = (site.operand(WEIGHTS)?, site.operand(bias));
    let kinds = (site.kind(input)?, site.result_kind()?);
    let has_real_bias = bias.is_none_or(|bias| bias.dtype == DType::F32);
    let channels = match &site.step.op {
        Op::Matrix(Matrix::FullyConnected(_)) => weights.shape.first(),
        _ => site.result().shape.last(),
    };
    if bias.is_some_and(|bias| Some(&bias.len()) != channels) {
        return None;
    }
    let Some(scaling) = site.scaling(WEIGHTS) else {
        let real = kinds == (Kind::Real, Kind::Real) && weights.dtype == DType::F32;
        return (real && has_real_bias).then_some(Numbers::Real);
    };
    if matches!(scaling.granularity, Granularity::Block(_)) || scaling.grid(&weights.shape).is_err()
    {
        return None;
    }
    let signature = Signature {
        input: site.operand(input)?.dtype,
        weights: stored_as(weights.dtype),
        bias: bias.map(|bias| bias.dtype),
        weight_scales: &scaling.scales,
        ungrouped: site.shape(input)?.last() == weights.shape.last(),
    };
    let habits = Habits::new(&site.step.op, site.rounding, &signature);
    let weights = Weights::new(signature.weights, &scaling.scales, &scaling.zero_points)?;
    match kinds {
        (Kind::Real, Kind::Real) if has_real_bias => Some(Numbers::Dynamic(Dynamic {
            weights,
            range: habits.range,
            parts,
        })),
        (Kind::Quantized(input), Kind::Quantized(output)) => Some(Numbers::Integer(Integer {
            input,
            weights,
            bias: match bias {
                Some(bias) => bias
                    .tensor()
                    .filter(|bias| bias.dtype().is_integer())?
                    .to_i64s()
                    .ok()?,
                None => Vec::new(),
            },
            requantization: habits.requantization,
            wide: habits.wide,
            output,
        })),
        _ => None,
    }
}

fn convolution(site: &Site, op: &Convolution, cpu: &Cpu) -> Option<Product> {
    let (geometry, filter, result) = (Geometry::of(op), site.shape(WEIGHTS)?, &site.result().shape);
    let input = site.shape(geometry.input)?;
    let window = geometry.window(op, input, filter, result).ok()?;
    let (batch, inputs, outputs) = (input[0], *input.last()?, *result.last()?);
    let numbers =
        numbers(site, [geometry.input, geometry.bias], batch).filter(|_| result[0] == batch)?;
    let (depth, len, bounds) = (
        *filter.last()?,
        filter.iter().product::<usize>(),
        site.bounds(),
    );
    let (groups, [output, tap, input]) = match op {
        Convolution::DepthwiseConv2d(_) if inputs == outputs => {
            let images = Images {
                window,
                batch,
                channels: inputs,
                bounds,
            };
            return windowed::depthwise(&numbers, images);
        }
        Convolution::DepthwiseConv2d(_) => (inputs, [1, outputs, outputs]),
        Convolution::Conv2d(_) | Convolution::TransposeConv(_) => {
            (inputs / depth, [len / outputs, depth, 1])
        }
        Convolution::Conv3d(_) => (1, [1, inputs * outputs, outputs]),
        Convolution::Conv3dTranspose(_) => (1, [inputs, inputs * outputs, 1]),
    };
    let sizes = Filtering {
        window,
        batch,
        inputs,
        outputs,
        strides: Strides { output, tap, input },
        bounds,
    };
    match geometry.transposed {
        true => product::transposed_convolution(cpu, &numbers, sizes).filter(|_| groups == 1),
        false => product::convolution(cpu, &numbers, sizes, groups),
    }
}

/// The product, and what must first be done to a left operand that is stored by columns.
fn matrices(site: &Site, op: &Matrix, cpu: &Cpu) -> Option<(Product, Option<Box<dyn Kernel>>)> {
    let (input, mut right) = (site.operand(0)?, site.shape(WEIGHTS)?.to_vec());
    match op {
        Matrix::FullyConnected(op) if op.weights_format == WeightsFormat::Default => {
            let rows = input.len() / right[1];
            let shapes = [&[rows, right[1]], &right[..], &[rows, right[0]]];
            let numbers = numbers(site, [0, 2], rows)?;
            Some((
                product::matrices(cpu, &numbers, shapes, true, site.bounds())?,
                None,
            ))
        }
        Matrix::BatchMatMul(op) => {
            let (mut left, mut turning, result) = (input.shape.clone(), None, &site.result().shape);
            if op.adj_x {
                let mut order = Vec::from_iter(0..left.len());
                order.last_chunk_mut::<2>()?.reverse();
                turning = Some(movement::transpose(input.dtype.size()?, &left, &order)?);
                left.last_chunk_mut::<2>()?.reverse();
            }
            if !op.adj_y {
                right.last_chunk_mut::<2>()?.reverse();
            }
            let [rows, results] = [&left, result].map(|shape| shape.iter().rev().skip(1).product());
            let numbers = numbers(site, [0, 2], rows)?;
            if matches!(numbers, Numbers::Dynamic(_)) && rows != results {
                return None;
            }
            let product =
                product::matrices(cpu, &numbers, [&left, &right, result], op.adj_y, UNBOUNDED)?;
            Some((product, turning))
        }
        _ => None,
    }
}

fn pooling(site: &Site, op: &Image) -> Option<Product> {
    let (pooling, windows) = match op {
        Image::AveragePool2d(op) => (Pooling::Average, op.windows()),
        Image::MaxPool2d(op) => (Pooling::Maximum, op.windows()),
        _ => return None,
    };
    let result = site.result();
    let coding = match site
        .result_kind()
        .filter(|_| site.operand(0).is_some_and(|x| x.dtype == result.dtype))?
    {
        Kind::Real => None,
        Kind::Quantized(coding) => Some(coding),
    };
    let images = Images {
        window: placed(&windows, site.shape(0)?, &result.shape).ok()?,
        batch: result.shape[0],
        channels: result.shape[3],
        bounds: site.bounds(),
    };
    windowed::pool(pooling, coding, images)
}

//! What a reference kernel takes from the arena when it is prepared, by its operands.

use flexbuffers::Reader;
use litesmith_ir::Op;
use litesmith_ir::ops::*;
use litesmith_tensor::DType;
use litesmith_tflite::outline::{Operator, Subgraph, Tensor};

/// The bytes of a tensor as kernels see it while they run.
pub const EVALUATED_TENSOR: u64 = 24;

/// The bytes of a table of a function of 16-bit integers.
const TABLE: u64 = 2 * 513;

pub fn elements(tensor: &Tensor) -> u64 {
    tensor.shape.iter().map(|&size| size as u64).product()
}

/// The runtime counts a whole byte for a narrower element, and four for a handle.
pub fn bytes(tensor: &Tensor) -> u64 {
    let each = match tensor.dtype {
        DType::Resource => 4,
        dtype => dtype.size().unwrap_or(1),
    };
    elements(tensor) * each as u64
}

/// The bytes of a list of 32-bit integers that holds its own length.
pub fn list(length: usize) -> u64 {
    4 + 4 * length as u64
}

/// The sizes of the buffers that a kernel asks for.
#[derive(Default)]
pub struct Demand {
    /// Those that it keeps.
    pub lasting: Vec<u64>,
    /// Those that it needs only while it runs.
    pub scratch: Vec<u64>,
}

impl Demand {
    /// A kernel that lacks an operand asks for nothing, since it fails first.
    pub fn of(subgraph: &Subgraph, operator: &Operator) -> Self {
        let mut demand = Self::default();
        if let Some(op) = &operator.op {
            demand.add(op, Site { subgraph, operator });
        }
        demand
    }

    fn add(&mut self, op: &Op, site: Site) -> Option<()> {
        let (input, result) = (site.operand(0)?, site.result()?);
        let Self { lasting, scratch } = self;
        let is_integer = matches!(result.dtype, DType::I8 | DType::I16);
        let rank = 4 * input.shape.len() as u64;
        match op {
            Op::Convolution(op) => {
                let filter = site.operand(1)?;
                let axis = if matches!(op, Convolution::DepthwiseConv2d(_)) {
                    3
                } else {
                    0
                };
                lasting.extend([4 * size(filter, axis)?; 2]);
                scratch.extend((filter.dtype == DType::I4).then(|| elements(filter)));
                if matches!(op, Convolution::TransposeConv(_)) && is_integer {
                    scratch.push(4 * bytes(result));
                    let narrow = site.operand(3).filter(|bias| bias.dtype == DType::I16);
                    scratch.extend(narrow.map(|bias| 8 * elements(bias)));
                }
            }
            Op::Matrix(Matrix::FullyConnected(_)) => {
                let weights = site.operand(1)?;
                scratch.extend((weights.dtype == DType::I4).then(|| elements(weights)));
                if weights.scales > 1 {
                    lasting.extend([4 * weights.scales as u64; 2]);
                }
            }
            Op::Matrix(Matrix::BatchMatMul(op)) => {
                lasting.extend(is_integer.then_some(28));
                for (operand, transposed) in [(input, op.adj_x), (site.operand(1)?, !op.adj_y)] {
                    if transposed {
                        lasting.extend([
                            EVALUATED_TENSOR,
                            list(operand.shape.len()),
                            bytes(operand),
                        ]);
                    }
                }
            }
            Op::Normalization(Normalization::Softmax(_)) if input.dtype == DType::I16 => {
                lasting.extend([TABLE; 2]);
            }
            Op::Normalization(Normalization::LogSoftmax(_)) if is_integer => lasting.push(40),
            Op::Reduction(Reduction::Cumsum(_)) if is_integer => lasting.push(36),
            Op::Reduction(Reduction::AddN(_)) => {
                lasting.extend(is_integer.then_some(40));
                scratch.push(8 * site.operator.inputs.len() as u64);
            }
            Op::Reduction(Reduction::Mean(_) | Reduction::Sum(_)) => {
                scratch.extend(is_integer.then(|| 4 * elements(result)));
                scratch.extend([rank, 4 * elements(site.operand(1)?)]);
            }
            Op::Reduction(
                Reduction::ReduceMax(_) | Reduction::ReduceMin(_) | Reduction::ReduceAll(_),
            ) => scratch.extend([rank, 4 * elements(site.operand(1)?)]),
            Op::Bordering(Bordering::MirrorPad(_)) => scratch.extend([rank; 2]),
            Op::Recurrent(Recurrent::UnidirectionalSequenceLstm(_)) => {
                scratch.extend([bytes(site.operand(19)?); 4]);
            }
            Op::Carried(Carried::Svdf(_)) => {
                scratch.push(
                    4 * size(input, 0)?
                        .saturating_mul(size(site.operand(1)?, 0)?)
                        .min(1 << 40),
                );
                scratch.extend(is_integer.then(|| 4 * elements(result)));
            }
            Op::Control(Control::Custom(op)) if op.code == "ethos-u" => {
                let tensors = site.operator.inputs.len() + site.operator.outputs.len();
                scratch.extend([8 * tensors as u64; 2]);
            }
            Op::Control(Control::Custom(op)) if op.code == "TFLite_Detection_PostProcess" => {
                scratch.extend(detection(&op.options, size(input, 1)?, site.operand(1)?)?);
            }
            _ => {}
        }
        // These work out their result's shape again, in a copy.
        let looks_up = op.is::<EmbeddingLookup>();
        if looks_up
            || op.is::<BatchMatMul>()
            || op.is::<Gather>()
            || op.is::<GatherNd>()
            || op.is::<DepthToSpace>()
            || op.is::<SpaceToDepth>()
            || op.is::<L2Pool2d>()
        {
            lasting.push(list(result.shape.len()));
            lasting.extend(looks_up.then_some(16));
        }
        Some(())
    }
}

#[derive(Clone, Copy)]
struct Site<'a> {
    subgraph: &'a Subgraph,
    operator: &'a Operator,
}

impl<'a> Site<'a> {
    fn operand(self, position: usize) -> Option<&'a Tensor> {
        Some(&self.subgraph.tensors[(*self.operator.inputs.get(position)?)?])
    }

    fn result(self) -> Option<&'a Tensor> {
        Some(&self.subgraph.tensors[*self.operator.outputs.first()?])
    }
}

fn size(tensor: &Tensor, axis: usize) -> Option<u64> {
    Some((*tensor.shape.get(axis)?) as u64)
}

/// The scratch buffers that choosing among `boxes` takes.
fn detection(options: &[u8], boxes: u64, scores: &Tensor) -> Option<[u64; 11]> {
    let map = Reader::get_root(options).ok()?.get_map().ok();
    let map = map.filter(|map| map.len() < options.len())?;
    let count = |key: &str| u64::from(map.idx(key).as_u32());
    let (detections, classes) = (count("max_detections"), count("num_classes"));
    let words = |each: u64| (4 * boxes).saturating_mul(each).min(1 << 40);
    let (one, all) = (words(1), words(detections));
    let (most, least) = (words(classes.max(detections)), words(boxes.min(detections)));
    Some([
        boxes,
        words(4),
        4 * elements(scores),
        one,
        one,
        all,
        all,
        one,
        all,
        most,
        least,
    ])
}

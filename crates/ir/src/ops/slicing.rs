//! Operators that cut regular parts out of a tensor.

use litesmith_tensor::limits;

use super::declare::prelude::*;

operators! {
    /// An operator that cuts regular parts out of a tensor.
    Slicing;

    /// A block, by its start and size. A size of -1 reaches the end.
    Slice(input, begin: Index, size: Index) {
        infer: slice,
        quantize: Quantizing::Copies,
        tflite: builtin(65, "SLICE"),
        kernel: takes(COPIED | I16 | U32 | BOOL | STRING | Q16).rank(5).never_empty().unless(scalar),
        versions: [
            1 "1.14",
            2 "1.14" if On(I8),
            3 "1.14" if On(STRING),
            4 "2.4" if On(I16),
            5 "2.5" if RankAbove(4),
            6 "2.14" if On(U32),
        ],
    }

    /// Indexes as Python does. Bit `i` of each mask belongs to element `i` of the operands.
    StridedSlice(input, begin: Index, end: Index, strides: Index) {
        attributes {
            begin_mask: i32 => 0,
            end_mask: i32 => 1,
            ellipsis_mask: i32 => 2,
            new_axis_mask: i32 => 3,
            shrink_axis_mask: i32 => 4,
            /// Whether `end` counts from `begin`.
            offset: bool => 5,
        }
        infer: strided_slice,
        quantize: Quantizing::Copies,
        tflite: builtin_with(45, "STRIDED_SLICE", First(32)),
        kernel: takes(COPIED | I16 | U32 | BOOL | STRING | Q16).rank(5).never_empty().unless(irregular),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "2.1" if On(BOOL),
            4 "2.2" if RankAbove(4),
            5 "2.5" if On(STRING),
            7 "2.14" if On(U32),
            8 "2.14" if When(|x| x.op::<StridedSlice>().offset),
        ],
    }

    /// Equal parts along an axis.
    Split(axis: Index, input) {
        attributes {
            count: i32 => 0,
        }
        infer: split,
        quantize: Quantizing::Copies,
        tflite: builtin_with(49, "SPLIT", First(35)),
        kernel: takes(COPIED | I16 | Q16),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "1.14" if On(I32), 4 "2.3" if On(I16 | I64)],
    }

    /// Parts of given sizes along an axis. One size may be -1.
    SplitV(input, sizes: Index, axis: Index) {
        attributes {
            count: i32 => 0,
        }
        infer: split_v,
        quantize: Quantizing::Copies,
        tflite: builtin_with(102, "SPLIT_V", First(79)),
        kernel: takes(COPIED | I16 | Q16).any_rank(),
        versions: [1 "1.13.1", 2 "2.3" if On(I8)],
    }

    /// Each slice along an axis, without that axis.
    Unpack(input) {
        attributes {
            count: i32 => 0,
            axis: i32 => 1,
        }
        infer: unpack,
        quantize: Quantizing::Copies,
        tflite: builtin_with(88, "UNPACK", First(64)),
        kernel: takes(F32 | I8 | U8 | I16 | I32 | BOOL | QUANTIZED).any_rank().never_empty(),
        versions: [1 "1.11", 2 "1.14" if On(I8 | U8), 3 "2.2" if On(BOOL), 4 "2.3" if On(I16)],
    }
}

/// What a strided slice does at one place. All but `NewAxis` take the input's next axis. What
/// is unknown until run time is `None`.
#[derive(Debug, Clone, PartialEq)]
pub enum Cut {
    /// Adds an axis of size 1.
    NewAxis,
    /// Takes one position, counted from the front, and drops the axis.
    Index(Option<Dim>),
    /// Takes evenly spaced positions.
    Range(Option<Steps>),
}

/// Evenly spaced positions along an axis.
#[derive(Debug, Clone, PartialEq)]
pub struct Steps {
    /// The first, counted from the front.
    pub start: Dim,
    /// The distance from each to the next, which may be negative.
    pub stride: i64,
    /// How many.
    pub count: Dim,
}

impl Steps {
    /// Every position of an axis, in order.
    pub fn all(size: &Dim) -> Self {
        Self {
            start: Dim::new(0),
            stride: 1,
            count: size.clone(),
        }
    }
}

/// An index counted from the front, if its sign is known.
fn from_front(index: Dim, size: &Dim) -> Option<Dim> {
    match index.bounds() {
        (0.., _) => Some(index),
        (_, ..0) => Some(index + size),
        _ => (index == *size).then_some(index),
    }
}

impl StridedSlice {
    /// What the slice does to an input of shape `dims`, given its other three operands.
    pub fn cuts(
        &self,
        dims: &[Dim],
        [begin, end, strides]: [&[Option<Dim>]; 3],
    ) -> Result<Vec<Cut>> {
        let count = begin.len();
        ensure!(
            end.len() == count && strides.len() == count && count <= 32,
            "begin, end and strides must have one length"
        );
        let set = |mask: i32, place: usize| mask >> place & 1 == 1;
        let ellipses = (0..count).filter(|&place| set(self.ellipsis_mask, place));
        ensure!(ellipses.count() <= 1, "there may be only one ellipsis");
        let named =
            (0..count).filter(|&place| !set(self.ellipsis_mask | self.new_axis_mask, place));
        let unnamed = dims.len().checked_sub(named.count());
        let unnamed = unnamed.ok_or_else(|| fault!("there are more indices than axes"))?;

        let whole = |size| Cut::Range(Some(Steps::all(size)));
        let (mut sizes, mut cuts) = (dims.iter(), Vec::new());
        for place in 0..count {
            if set(self.ellipsis_mask, place) {
                cuts.extend(sizes.by_ref().take(unnamed).map(whole));
            } else if set(self.new_axis_mask, place) {
                cuts.push(Cut::NewAxis);
            } else if let Some(size) = sizes.next() {
                let stride = strides[place].as_ref().and_then(Dim::fixed);
                ensure!(stride != Some(0), "a stride cannot be 0");
                let (begin, end) = (begin[place].clone(), end[place].clone());
                cuts.push(if set(self.shrink_axis_mask, place) {
                    let index = begin.and_then(|index| from_front(index, size));
                    let outside = |index: &Dim| index.bounds().1 < 0 || size.is_at_most(index);
                    ensure!(
                        !index.as_ref().is_some_and(outside),
                        "an index is out of range"
                    );
                    Cut::Index(index)
                } else {
                    let open = [self.begin_mask, self.end_mask].map(|mask| set(mask, place));
                    Cut::Range(
                        stride.and_then(|stride| self.steps(size, [begin, end], open, stride)),
                    )
                });
            }
        }
        cuts.extend(sizes.map(whole));
        Ok(cuts)
    }

    fn steps(
        &self,
        size: &Dim,
        [begin, end]: [Option<Dim>; 2],
        open: [bool; 2],
        stride: i64,
    ) -> Option<Steps> {
        let (low, high) = match stride > 0 {
            true => (Dim::new(0), size.clone()),
            false => (Dim::new(-1), size - 1),
        };
        let clamp = |index: Dim| index.maximum(&low).minimum(&high);
        let (first, last) = if stride > 0 {
            (&low, &high)
        } else {
            (&high, &low)
        };
        let start = match open[0] {
            true => first.clone(),
            false => clamp(from_front(begin?, size)?),
        };
        let stop = match (open[1], self.offset) {
            (true, _) => last.clone(),
            (false, true) => clamp(&start + end?),
            (false, false) => clamp(from_front(end?, size)?),
        };
        let distance = match (stop - &start) * stride.signum() {
            whole if whole == *size => whole,
            part => part.maximum(&Dim::new(0)),
        };
        let count = distance.ceil_div(stride.saturating_abs());
        Some(Steps {
            start,
            stride,
            count,
        })
    }
}

fn strided_slice(op: &StridedSlice, x: &Inference) -> Result<Vec<Type>> {
    let cuts = op.cuts(
        x.dims(0),
        [&x.elements(1)?, &x.elements(2)?, &x.elements(3)?],
    )?;
    let dims = cuts.into_iter().filter_map(|cut| match cut {
        Cut::NewAxis => Some(Dim::new(1)),
        Cut::Index(_) => None,
        Cut::Range(steps) => Some(x.or_fresh(steps.map(|steps| steps.count))),
    });
    x.like(0, dims.collect::<Vec<_>>())
}

fn slice(_: &Slice, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    let operands = x
        .exactly(1, dims.len())?
        .into_iter()
        .zip(x.exactly(2, dims.len())?);
    for (dim, (begin, size)) in dims.iter_mut().zip(operands) {
        let size = match size {
            Some(size) if size == -1 => begin.as_ref().map(|begin| &*dim - begin),
            size => {
                size.filter(|size| size == dim || size.fixed().is_some() || size.bounds().0 >= 0)
            }
        };
        if let (Some(begin), Some(size)) = (&begin, &size) {
            let outside = begin.bounds().1 < 0 || (&*dim + 1).is_at_most(&(begin + size));
            ensure!(!outside, "{size} elements from {begin} do not fit in {dim}");
        }
        *dim = x.or_fresh(size);
    }
    x.like(0, dims)
}

fn part_count(count: i32) -> Result<usize> {
    let valid = usize::try_from(count)
        .ok()
        .filter(|count| (1..=limits::RESULTS).contains(count));
    valid.ok_or_else(|| fault!("it cannot have {count} results"))
}

fn split(op: &Split, x: &Inference) -> Result<Vec<Type>> {
    let (mut dims, count) = (x.dims(1).to_vec(), part_count(op.count)?);
    match x.axis(0, dims.len())? {
        Some(axis) => {
            let even = !dims[axis].floor_mod(count).differs_from(&Dim::new(0));
            ensure!(even, "{} does not split into {count} parts", dims[axis]);
            dims[axis] = dims[axis].floor_div(count);
        }
        None => dims = x.fresh_dims(dims.len()),
    }
    Ok(vec![x.ty(1).with_shape(dims); count])
}

fn split_v(op: &SplitV, x: &Inference) -> Result<Vec<Type>> {
    let (input, mut sizes) = (x.ty(0), x.exactly(1, part_count(op.count)?)?);
    let Some(axis) = x.axis(2, input.rank())? else {
        let unknown = sizes
            .iter()
            .map(|_| input.with_shape(x.fresh_dims(input.rank())));
        return Ok(unknown.collect());
    };
    for size in &mut sizes {
        size.take_if(|size| size.bounds().0 < 0);
    }
    let rest = &input.shape[axis] - sizes.iter().flatten().sum::<Dim>();
    let open = sizes.iter().filter(|size| size.is_none()).count();
    let fits = open > 0 || !rest.differs_from(&Dim::new(0));
    ensure!(fits, "the sizes do not add up to {}", input.shape[axis]);
    let parts = sizes.into_iter().map(|size| {
        let mut dims = input.shape.to_vec();
        dims[axis] = x.or_fresh(size.or((open == 1).then(|| rest.clone())));
        input.with_shape(dims)
    });
    Ok(parts.collect())
}

fn unpack(op: &Unpack, x: &Inference) -> Result<Vec<Type>> {
    let (mut dims, count) = (x.dims(0).to_vec(), part_count(op.count)?);
    unify(
        &dims.remove(resolve_axis(op.axis, x.dims(0).len())?),
        &count.into(),
    )?;
    Ok(vec![x.ty(0).with_shape(dims); count])
}

/// The kernel lets the begin mask override a single index, and steps from it by the stride.
fn irregular(x: Instance) -> Option<&'static str> {
    let (op, rank) = (x.op::<StridedSlice>(), x.ty(0).rank());
    let backward =
        |(axis, &stride): (usize, &i64)| op.shrink_axis_mask >> axis & 1 == 1 && stride < 0;
    let regular = op.ellipsis_mask | op.new_axis_mask | op.shrink_axis_mask & op.begin_mask == 0
        && rank > 0
        && *x.ty(1).shape == [Dim::from(rank)]
        && !x
            .ints(3)
            .is_some_and(|strides| strides.iter().enumerate().any(backward));
    (!regular).then_some("needs one plain range or index for each axis")
}

//! Shorthand for operators that move elements. Each adds nothing where it would change nothing.

use crate::ops::*;
use crate::{Builder, Dim, Result, Shape, Value, ensure};

impl Builder<'_> {
    /// The same elements in another shape, with constant operands wherever that is possible.
    pub fn reshape(&self, input: Value, dims: &[Dim]) -> Result<Value> {
        let from = self.shape(input);
        if *from == *dims {
            return Ok(input);
        }
        let result = if Shape::from(dims).has_constant_form() {
            let sizes: Vec<_> = dims.iter().map(|dim| dim.fixed().unwrap_or(-1)).collect();
            self.op(Reshape, [input, self.ints(&sizes)])?
        } else if let Some(axes) = extra_ones(&from, dims) {
            let axes = axes.into_iter().map(|axis| axis as i32).collect();
            self.op(Squeeze { axes }, [input])?
        } else if let Some(axes) = extra_ones(dims, &from) {
            let expand = |input, axis| self.op(ExpandDims, [input, self.int(axis as i64)]);
            axes.into_iter().try_fold(input, expand)?
        } else {
            self.op(Reshape, [input, self.dims_value(dims, &[input])?])?
        };
        // Inference cannot always divide what the caller multiplied.
        if self.graph().producer(result).is_some() {
            let inferred = self.shape(result);
            let better = |(a, b): (&Dim, &Dim)| if a.fixed().is_some() { a } else { b }.clone();
            let shape = inferred.iter().zip(dims).map(better).collect();
            self.graph_mut().set_shape(result, shape);
        }
        Ok(result)
    }

    /// Adds axes of size 1, at these ascending positions of the result.
    pub fn expand_dims(&self, input: Value, axes: &[usize]) -> Result<Value> {
        let mut dims = self.shape(input).to_vec();
        for &axis in axes {
            ensure!(axis <= dims.len(), "axis {axis} is out of range");
            dims.insert(axis, Dim::new(1));
        }
        self.reshape(input, &dims)
    }

    /// Removes these axes of size 1.
    pub fn squeeze(&self, input: Value, axes: &[usize]) -> Result<Value> {
        let shape = self.shape(input);
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        self.reshape(
            input,
            &kept.map(|axis| shape[axis].clone()).collect::<Vec<_>>(),
        )
    }

    /// Axis `i` of the result is the input's axis `order[i]`.
    pub fn transpose(&self, input: Value, order: &[usize]) -> Result<Value> {
        match order.iter().copied().eq(0..self.rank(input)) {
            true => Ok(input),
            false => self.op(Transpose, [input, self.axes(order)]),
        }
    }

    /// Joins values along an axis.
    pub fn concatenate(&self, parts: &[Value], axis: usize) -> Result<Value> {
        let (axis, activation) = (axis as i32, Activation::None);
        match parts {
            [only] => Ok(*only),
            _ => self.op(Concatenation { axis, activation }, parts),
        }
    }

    /// Stacks values along a new axis.
    pub fn pack(&self, parts: &[Value], axis: usize) -> Result<Value> {
        let (count, axis) = (parts.len() as i32, axis as i32);
        self.op(Pack { count, axis }, parts)
    }

    /// Parts of these sizes along an axis.
    pub fn split(&self, input: Value, axis: usize, sizes: &[usize]) -> Result<Vec<Value>> {
        let (count, axis) = (sizes.len() as i32, self.int(axis as i64));
        match sizes {
            [_] => Ok(vec![input]),
            [first, rest @ ..] if rest.iter().all(|size| size == first) => {
                self.multi(Split { count }, [axis, input])
            }
            _ => self.multi(SplitV { count }, [input, self.axes(sizes), axis]),
        }
    }

    /// `size` positions along an axis, from `start`. They must lie inside it.
    pub fn slice(
        &self,
        input: Value,
        axis: usize,
        start: impl Into<Dim>,
        size: impl Into<Dim>,
    ) -> Result<Value> {
        let mut steps: Vec<_> = self.shape(input).iter().map(Steps::all).collect();
        ensure!(axis < steps.len(), "axis {axis} is out of range");
        (steps[axis].start, steps[axis].count) = (start.into(), size.into());
        self.strided_slice(input, &steps)
    }

    /// Evenly spaced positions along each axis. They must lie inside it.
    pub fn strided_slice(&self, input: Value, steps: &[Steps]) -> Result<Value> {
        let shape = self.shape(input);
        ensure!(
            steps.len() == shape.len(),
            "a slice needs steps for each axis"
        );
        if steps
            .iter()
            .zip(shape.iter())
            .all(|(steps, size)| *steps == Steps::all(size))
        {
            return Ok(input);
        }
        let mut op = StridedSlice::default();
        let (mut begin, mut end, mut strides) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, (steps, size)) in steps.iter().zip(shape.iter()).enumerate() {
            let stride = steps.stride;
            // Just past the last position. Where there may be none, that could be negative, and so
            // count from the end.
            let stop = match steps.count.fixed() {
                Some(_) => &steps.start + (&steps.count - 1) * stride + stride.signum(),
                None => &steps.start + &steps.count * stride,
            };
            let to_the_end = match stride > 0 {
                true => steps.count == (size - &steps.start).ceil_div(stride),
                false => steps.count == (&steps.start + 1).ceil_div(stride.saturating_neg()),
            };
            // An index a fixed distance from the end of a dynamic axis is a constant too.
            let index = |index: &Dim| match (index - size).fixed() {
                Some(back @ ..0) if size.fixed().is_none() => Dim::new(back),
                _ => index.clone(),
            };
            // A whole axis is left open too, so that it stays whole if an app resizes it.
            let whole = *steps == Steps::all(size);
            let open = whole || (to_the_end && stop.fixed().is_none_or(|stop| stop < 0));
            op.end_mask |= i32::from(open && steps.count != 0) << axis;
            begin.push(index(&steps.start));
            end.push(match open {
                _ if steps.count == 0 => index(&steps.start),
                true => Dim::new(0),
                // Going backwards it may lie before the front, which only this spelling can say.
                false if stride < 0 && stop.fixed().is_none() => stop - size,
                false => index(&stop),
            });
            strides.push(stride);
        }
        let (begin, end) = (
            self.dims_value(&begin, &[input])?,
            self.dims_value(&end, &[input])?,
        );
        let result = self.op(op, [input, begin, end, self.ints(&strides)])?;
        if self.graph().producer(result).is_some() {
            let shape = steps.iter().map(|steps| steps.count.clone()).collect();
            self.graph_mut().set_shape(result, shape);
        }
        Ok(result)
    }

    /// An int32 matrix of the sizes before and after each axis of `input`.
    pub fn paddings(&self, input: Value, margins: &[(Dim, Dim)]) -> Result<Value> {
        let sizes: Vec<_> = margins
            .iter()
            .flat_map(|(a, b)| [a.clone(), b.clone()])
            .collect();
        self.reshape(
            self.dims_value(&sizes, &[input])?,
            &[margins.len().into(), Dim::new(2)],
        )
    }

    /// Pads with zeros, before and after each axis.
    pub fn pad(&self, input: Value, margins: &[(Dim, Dim)]) -> Result<Value> {
        match margins
            .iter()
            .all(|(before, after)| *before == 0 && *after == 0)
        {
            true => Ok(input),
            false => self.op(Pad, [input, self.paddings(input, margins)?]),
        }
    }

    /// Broadcasts to a shape, whose dynamic sizes may be read from one of `near`.
    pub fn broadcast_to(&self, input: Value, dims: &[Dim], near: &[Value]) -> Result<Value> {
        match *self.shape(input) == *dims {
            true => Ok(input),
            false => self.op(
                BroadcastTo,
                [input, self.dims_value(dims, &[near, &[input]].concat())?],
            ),
        }
    }

    /// One number in the type and shape of `like`.
    pub fn full_like(&self, like: Value, number: f64) -> Result<Value> {
        let shape = self.dims_value(&self.shape(like), &[like])?;
        self.op(Fill, [shape, self.scalar(self.dtype(like), number)?])
    }

    /// The int32 numbers from 0 up to a size, which may be read from one of `near`.
    pub fn iota(&self, size: &Dim, near: &[Value]) -> Result<Value> {
        self.count_to(self.dim_value(size, near)?)
    }

    /// The int32 numbers from 0 up to an int32 scalar.
    pub fn count_to(&self, limit: Value) -> Result<Value> {
        self.op(Range, [self.int(0), limit, self.int(1)])
    }

    /// Slices along an axis, by index.
    pub fn gather(&self, input: Value, indices: Value, axis: usize) -> Result<Value> {
        let (axis, batch_dims) = (axis as i32, 0);
        self.op(Gather { axis, batch_dims }, [input, indices])
    }
}

/// The axes of size 1 that `long` has beyond `short`, if it differs in nothing else.
fn extra_ones(long: &[Dim], short: &[Dim]) -> Option<Vec<usize>> {
    let mut wanted = short.iter().peekable();
    let extra = (0..long.len()).filter(|&axis| wanted.next_if_eq(&&long[axis]).is_none());
    let extra: Vec<_> = extra.collect();
    (wanted.next().is_none() && extra.iter().all(|&axis| long[axis] == 1)).then_some(extra)
}

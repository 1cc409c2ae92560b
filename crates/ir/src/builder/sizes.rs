//! Turns dimensions into tensors, with as little run-time arithmetic as it can.

use litesmith_tensor::{DType, Tensor};

use crate::ops::{Pack, ShapeOf, StridedSlice};
use crate::{Atom, Builder, Dim, Result, Value, fault};

fn saturate(value: i64) -> i32 {
    value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

impl Builder<'_> {
    /// An int32 constant with no axes.
    pub fn int(&self, value: i64) -> Value {
        self.constant(Tensor::scalar(saturate(value)))
    }

    /// An int32 constant with one axis.
    pub fn ints(&self, values: &[i64]) -> Value {
        self.constant(Tensor::vector(
            values.iter().copied().map(saturate).collect(),
        ))
    }

    /// An int32 constant that lists axes.
    pub fn axes(&self, axes: &[usize]) -> Value {
        self.ints(&axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
    }

    /// A value's shape, as int32.
    pub fn shape_of(&self, value: Value) -> Result<Value> {
        let output_type = DType::I32;
        self.op(ShapeOf { output_type }, [value])
    }

    /// An int32 vector of `dims`.
    ///
    /// A dynamic size is read from an input of the graph where one has it, so that shape
    /// arithmetic can run first; else from one of `near`; else it is computed from its symbols.
    pub fn dims_value(&self, dims: &[Dim], near: &[Value]) -> Result<Value> {
        if let Some(fixed) = dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>() {
            return Ok(self.ints(&fixed));
        }
        let inputs = self.graph().inputs().to_vec();
        let whole = |values: &[Value]| values.iter().copied().find(|&v| *self.shape(v) == *dims);
        let from_inputs = |dim: &Dim| dim.fixed().is_some() || self.find(dim, &inputs).is_some();
        let nearby = || whole(near).filter(|_| !dims.iter().all(from_inputs));
        if let Some(value) = whole(&inputs).or_else(nearby) {
            return self.shape_of(value);
        }
        let sizes = dims.iter().map(|dim| self.dim_value(dim, near));
        let count = dims.len() as i32;
        self.op(Pack { count, axis: 0 }, sizes.collect::<Result<Vec<_>>>()?)
    }

    /// An int32 scalar of `dim`, found as [`Builder::dims_value`] says.
    pub fn dim_value(&self, dim: &Dim, near: &[Value]) -> Result<Value> {
        if let Some(fixed) = dim.fixed() {
            return Ok(self.int(fixed));
        }
        let found = self
            .find(dim, self.graph().inputs())
            .or_else(|| self.find(dim, near));
        if let Some((value, axis)) = found {
            return self.size_of(value, axis);
        }
        if let Some(atom) = dim.atom() {
            return self.atom_value(atom, near);
        }
        let mut sum = (dim.offset() != 0).then(|| self.int(dim.offset()));
        for (atoms, coefficient) in dim.terms() {
            let mut product = (*coefficient != 1).then(|| self.int(*coefficient));
            for atom in atoms {
                let factor = self.dim_value(&atom.clone().into(), near)?;
                product = Some(product.map_or(Ok(factor), |product| self.mul(factor, product))?);
            }
            sum = match sum.zip(product) {
                Some((sum, product)) => Some(self.add(product, sum)?),
                None => product,
            };
        }
        Ok(sum.unwrap_or_else(|| self.int(0)))
    }

    /// `dim` as a scalar of any numeric type, found as [`Builder::dims_value`] says.
    pub fn dim_as(&self, dtype: DType, dim: &Dim, near: &[Value]) -> Result<Value> {
        self.cast(self.dim_value(dim, near)?, dtype)
    }

    /// The sizes that a small integer tensor holds. Each that data decides gets a symbol.
    pub fn sizes_in(&self, value: Value) -> Result<Vec<Dim>> {
        let known = self.graph().known(value).and_then(|known| known.elements());
        let known = known.ok_or_else(|| fault!("{} is no list of sizes", self.ty(value)))?;
        let size = |(position, size): (usize, Option<Dim>)| match size {
            Some(size) if size.bounds().1 < 0 => Err(fault!("a size cannot be {size}")),
            Some(size) => Ok(size),
            None => {
                let list = self.flatten(self.cast(value, DType::I32)?)?;
                let numbers = self.count_to(self.at(list, 0, position)?)?;
                Ok(self.shape(numbers)[0].clone())
            }
        };
        known.into_iter().enumerate().map(size).collect()
    }

    /// The `N` sizes that an integer tensor holds, as [`Builder::sizes_in`] finds them.
    pub fn sizes<const N: usize>(&self, value: Value) -> Result<[Dim; N]> {
        let value = match self.shape(value).fixed() {
            Some(_) => value,
            None => self.reshape(value, &[N.into()])?,
        };
        let sizes = self.sizes_in(value)?.try_into();
        sizes.map_err(|_| fault!("{} must hold {N} sizes", self.ty(value)))
    }

    fn atom_value(&self, atom: &Atom, near: &[Value]) -> Result<Value> {
        let value = |dim| self.dim_value(dim, near);
        match atom {
            Atom::Symbol(symbol) => {
                let carrier = self.graph().carrier(*symbol);
                let (carrier, axis) =
                    carrier.ok_or_else(|| fault!("a dynamic size is not available here"))?;
                self.size_of(carrier, axis)
            }
            Atom::Floor(a, b) => self.floor_div(value(a)?, value(b)?),
            Atom::Min(a, b) => self.minimum(value(a)?, value(b)?),
            Atom::Max(a, b) => self.maximum(value(a)?, value(b)?),
            Atom::Broadcast(parts) => {
                parts[1..].iter().try_fold(value(&parts[0])?, |size, part| {
                    self.select(self.equal(size, 1.0)?, value(part)?, size)
                })
            }
        }
    }

    fn find(&self, dim: &Dim, among: &[Value]) -> Option<(Value, usize)> {
        among.iter().find_map(|&value| {
            let axis = self
                .graph()
                .shape(value)
                .iter()
                .position(|own| own == dim)?;
            Some((value, axis))
        })
    }

    fn size_of(&self, value: Value, axis: usize) -> Result<Value> {
        let element = StridedSlice {
            shrink_axis_mask: 1,
            ..Default::default()
        };
        let [begin, end, stride] = [axis, axis + 1, 1].map(|index| self.axes(&[index]));
        self.op(element, [self.shape_of(value)?, begin, end, stride])
    }
}

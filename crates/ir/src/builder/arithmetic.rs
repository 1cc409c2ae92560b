//! Shorthand for elementwise operators and reductions.

use litesmith_tensor::{DType, Tensor};

use crate::ops::*;
use crate::{Builder, Result, Value, fault};

/// An operand of an elementwise operator: a value, or a number that takes the other's type.
#[derive(Debug, Clone, Copy)]
pub enum Argument {
    /// A value.
    Value(Value),
    /// A number.
    Number(f64),
}

impl From<Value> for Argument {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<f64> for Argument {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

macro_rules! unary {
    ($($method:ident $op:ident),* $(,)?) => {$(
        #[doc = concat!("Adds a [`", stringify!($op), "`].")]
        pub fn $method(&self, input: Value) -> Result<Value> {
            self.op($op, [input])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $op:ident),* $(,)?) => {$(
        #[doc = concat!("Adds a [`", stringify!($op), "`].")]
        pub fn $method(&self, left: impl Into<Argument>, right: impl Into<Argument>) -> Result<Value> {
            self.op(<$op>::default(), self.pair(left.into(), right.into())?)
        }
    )*};
}

macro_rules! reductions {
    ($($method:ident $op:ident),* $(,)?) => {$(
        #[doc = concat!("Adds a [`", stringify!($op), "`].")]
        pub fn $method(&self, input: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
            self.op($op { keep_dims }, [input, self.axes(axes)])
        }
    )*};
}

impl Builder<'_> {
    unary! {
        abs Abs, neg Neg, sign Sign, square Square, sqrt Sqrt, rsqrt Rsqrt, exp Exp, log Log,
        sin Sin, cos Cos, floor Floor, ceil Ceil, round Round, not LogicalNot,
        relu Relu, logistic Logistic, tanh Tanh,
    }

    binary! {
        add Add, sub Sub, mul Mul, div Div, floor_div FloorDiv, floor_mod FloorMod, pow Pow,
        maximum Maximum, minimum Minimum, squared_difference SquaredDifference, atan2 Atan2,
        xor BitwiseXor, right_shift RightShift,
        and LogicalAnd, or LogicalOr, equal Equal, not_equal NotEqual,
        less Less, less_equal LessEqual, greater Greater, greater_equal GreaterEqual,
    }

    reductions! {
        mean Mean, sum Sum, reduce_prod ReduceProd, reduce_max ReduceMax, reduce_min ReduceMin,
        reduce_any ReduceAny, reduce_all ReduceAll,
    }

    /// A constant with no axes.
    pub fn scalar(&self, dtype: DType, number: f64) -> Result<Value> {
        Ok(self.constant(Tensor::from_f64s(dtype, [], &[number])?))
    }

    /// A constant with one axis.
    pub fn vector(&self, dtype: DType, numbers: &[f64]) -> Result<Value> {
        Ok(self.constant(Tensor::from_f64s(dtype, [numbers.len()], numbers)?))
    }

    fn pair(&self, left: Argument, right: Argument) -> Result<[Value; 2]> {
        match (left, right) {
            (Argument::Value(a), Argument::Value(b)) => Ok([a, b]),
            (Argument::Value(a), Argument::Number(b)) => Ok([a, self.scalar(self.dtype(a), b)?]),
            (Argument::Number(a), Argument::Value(b)) => Ok([self.scalar(self.dtype(b), a)?, b]),
            _ => Err(fault!("two plain numbers have no element type")),
        }
    }

    /// Picks from two operands by a condition. All three broadcast.
    pub fn select(
        &self,
        condition: Value,
        then: impl Into<Argument>,
        otherwise: impl Into<Argument>,
    ) -> Result<Value> {
        let [then, otherwise] = self.pair(then.into(), otherwise.into())?;
        self.op(SelectV2, [condition, then, otherwise])
    }

    /// Limits each element to a range.
    pub fn clamp(
        &self,
        input: Value,
        low: impl Into<Argument>,
        high: impl Into<Argument>,
    ) -> Result<Value> {
        self.maximum(self.minimum(input, high)?, low)
    }

    /// Converts to an element type, unless the value has it.
    pub fn cast(&self, input: Value, to: DType) -> Result<Value> {
        match self.dtype(input) == to {
            true => Ok(input),
            false => self.op(Cast { to }, [input]),
        }
    }

    /// Reads the same bytes as an element type, unless the value has it.
    pub fn bitcast(&self, input: Value, to: DType) -> Result<Value> {
        match self.dtype(input) == to {
            true => Ok(input),
            false => self.op(Bitcast { to }, [input]),
        }
    }

    /// Whether each element lies between two bounds, both included.
    pub fn within(
        &self,
        input: Value,
        low: impl Into<Argument>,
        high: impl Into<Argument>,
    ) -> Result<Value> {
        self.and(
            self.greater_equal(input, low)?,
            self.less_equal(input, high)?,
        )
    }

    /// Multiplies matrices. Leading axes broadcast.
    pub fn matmul(&self, left: Value, right: Value) -> Result<Value> {
        self.op(BatchMatMul::default(), [left, right])
    }
}

//! Each tuned kernel against its reference, with every instruction set that this processor has.

mod floats;
mod integers;
mod moves;

use std::sync::LazyLock;

use litesmith_tensor::{DType, Storage, Tensor};
use proptest::prelude::*;

use super::product::Product;
use super::vector::Instructions;
use super::{Bounds, Cpu, Kernel, Memory, Update, movement};
use crate::{View, WindowAxis};

const BOUNDS: Bounds = [-1.0, 6.0];

/// Each instruction set on one thread, and then on three.
static CPUS: LazyLock<Vec<[Cpu; 2]>> = LazyLock::new(|| {
    let each = |instructions| [1, 3].map(|threads| Cpu::with_instructions(instructions, threads));
    Instructions::available().map(each).collect()
});

/// Numbers between -2 and 2 in no simple order.
fn numbers(shape: &[usize]) -> Tensor {
    let count = shape.iter().product::<usize>();
    let number = |at: usize| ((at * at + 31 * at + count) % 1009) as f32 / 252.0 - 2.0;
    Tensor::new(shape, (0..count).map(number).collect()).unwrap()
}

fn view(tensor: &Tensor) -> View<'_> {
    View::of(tensor).unwrap()
}

fn bytes(tensor: &Tensor) -> &[u8] {
    tensor.storage().unwrap()
}

/// What each instruction set gives, which must not depend on the number of threads.
fn on_every_path(dtype: DType, compute: impl Fn(&Cpu) -> Memory) -> Vec<Tensor> {
    let result = |cpus: &[Cpu; 2]| {
        let [alone, shared] = cpus.each_ref().map(&compute);
        assert!(*alone == *shared, "threads change the result");
        let count = alone.len() / dtype.size().unwrap();
        Tensor::from_storage(dtype, [count], Storage::copy_of(&alone)).unwrap()
    };
    CPUS.iter().map(result).collect()
}

/// Runs a kernel over stale memory, and checks that each byte is handed on once, when it is set.
fn run(cpu: &Cpu, kernel: &dyn Kernel, inputs: &[&[u8]]) -> Memory {
    let [mut plain, mut flipped] =
        [(); 2].map(|()| Memory::copy_of(&vec![0x5a; kernel.size()]).unwrap());
    kernel.run(cpu, inputs, &mut plain, None);
    let flip = |start: usize, piece: &mut [u8]| {
        (start..)
            .zip(piece)
            .for_each(|(at, byte)| *byte ^= at as u8 | 1);
    };
    kernel.run(cpu, inputs, &mut flipped, Some(&flip));
    flip(0, &mut flipped);
    assert!(*plain == *flipped, "pieces are not each handed on once");
    plain
}

fn run_kernel(dtype: DType, kernel: Option<Box<dyn Kernel>>, inputs: &[&Tensor]) -> Vec<Tensor> {
    let (kernel, inputs) = (
        kernel.unwrap(),
        Vec::from_iter(inputs.iter().map(|x| bytes(x))),
    );
    on_every_path(dtype, |cpu| run(cpu, &*kernel, &inputs))
}

/// Updates a copy of `input` that has been broadcast to `shape`.
fn run_update(update: &dyn Update, input: &Tensor, other: &[u8], shape: &[usize]) -> Vec<Tensor> {
    let copy = movement::broadcast(input.dtype().size().unwrap(), input.shape(), shape).unwrap();
    on_every_path(input.dtype(), |cpu| {
        let mut output = Memory::zeros(copy.size()).unwrap();
        let then = |start, piece: &mut [u8]| update.apply(cpu, other, start, piece);
        copy.run(cpu, &[bytes(input)], &mut output, Some(&then));
        output
    })
}

fn run_product(
    dtype: DType,
    product: impl Fn(&Cpu) -> Option<Product>,
    operands: [&[u8]; 3],
) -> Vec<Tensor> {
    /// Puts a kernel through [`run`].
    struct Checked(Box<dyn Kernel>);

    impl Kernel for Checked {
        fn size(&self) -> usize {
            self.0.size()
        }

        fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], _: super::Then) {
            output.copy_from_slice(&run(cpu, &*self.0, inputs));
        }
    }

    let checked = |kernel| Box::new(Checked(kernel)) as _;
    on_every_path(dtype, |cpu| {
        let product = product(cpu).unwrap();
        let product = Product {
            preparation: product.preparation.into_iter().map(checked).collect(),
            packing: product.packing.map(checked),
            kernel: checked(product.kernel),
        };
        product.compute(cpu, operands).unwrap()
    })
}

#[track_caller]
fn assert_same(found: Vec<Tensor>, expected: &Tensor) {
    let expected = expected.to_f64s().unwrap();
    for (path, found) in found.iter().enumerate() {
        assert_eq!(found.len(), expected.len());
        for (at, (found, expected)) in found.to_f64s().unwrap().iter().zip(&expected).enumerate() {
            assert_eq!(found, expected, "element {at} on path {path}");
        }
    }
}

/// An axis that is padded so that the window stops at every stride.
fn axis() -> impl Strategy<Value = WindowAxis> {
    (1..14_usize, 1..5_usize, 1..4_usize, 1..3_usize).prop_map(|(input, size, stride, dilation)| {
        let output = input.div_ceil(stride);
        let reach = (output - 1) * stride + (size - 1) * dilation + 1;
        WindowAxis {
            input,
            output,
            size,
            stride,
            dilation,
            before: reach.saturating_sub(input) / 2,
        }
    })
}

/// The axis as a pool has it.
fn undilated(axis: &WindowAxis) -> WindowAxis {
    let before = axis.before.min(axis.size - 1);
    WindowAxis {
        dilation: 1,
        before,
        ..*axis
    }
}

/// `[first, the size of each axis…, last]`.
fn shape(
    first: usize,
    axes: &[WindowAxis],
    size: fn(&WindowAxis) -> usize,
    last: usize,
) -> Vec<usize> {
    [first]
        .into_iter()
        .chain(axes.iter().map(size))
        .chain([last])
        .collect()
}

/// The shapes of two operands that broadcast, and of their result.
fn broadcasting() -> impl Strategy<Value = [Vec<usize>; 3]> {
    proptest::collection::vec((1..20_usize, 0..4_usize), 0..4).prop_map(|axes| {
        let side = |lacking| {
            axes.iter()
                .map(|&(size, which)| if which == lacking { 1 } else { size })
                .collect()
        };
        [0, 1, 4].map(side)
    })
}

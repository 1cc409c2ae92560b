//! Calls that allocate nothing.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::plans::network;
use super::*;

thread_local! {
    /// Each thread counts its own, so that other tests do not disturb this one. Workers run only
    /// kernels, and with one thread the caller runs all of those.
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_the_first_call_at_a_shape_allocates() {
    for (dtype, threads) in [
        (DType::F32, 1),
        (DType::F32, 2),
        (DType::I8, 1),
        (DType::I8, 2),
        (DType::I16, 1),
    ] {
        let (model, options) = (
            network(dtype),
            Options {
                threads,
                ..Options::default()
            },
        );
        let (mut engine, mut outputs) =
            (Engine::with_options(&model, &options).unwrap(), Vec::new());
        for batch in [1, 4] {
            let shape = [batch, 24, 24, 3];
            let inputs = [
                Tensor::zeros(DType::F32, shape).unwrap(),
                ramp(&shape),
                ramp(&shape),
            ];
            let counts = inputs.each_ref().map(|input| {
                let before = ALLOCATIONS.get();
                engine
                    .run_into(0, std::slice::from_ref(input), &mut outputs)
                    .unwrap();
                ALLOCATIONS.get() - before
            });
            assert!(
                counts[0] > 0 && counts[1..] == [0, 0],
                "{counts:?} in {dtype}"
            );
            assert_eq!(
                outputs,
                Engine::new(&model).unwrap().run(0, &inputs[2..]).unwrap()
            );
        }
    }
}

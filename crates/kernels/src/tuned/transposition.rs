//! Exchanging the rows and columns of a matrix of 32-bit words.

use super::vector::{Instructions, MOST_LANES, Vector, dispatch, unroll};

/// A matrix inside a slice.
#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// How far apart its rows lie.
    pub from: usize,
    /// How far apart its columns come to lie in the output.
    pub to: usize,
}

/// The words are only moved, so they need not be floats.
pub(super) fn transpose(
    instructions: Instructions,
    matrix: Matrix,
    input: &[f32],
    output: &mut [f32],
) {
    dispatch!(instructions, V => in_squares::<V>(matrix, input, output));
}

#[inline(always)]
fn in_squares<V: Vector>(matrix: Matrix, input: &[f32], output: &mut [f32]) {
    let Matrix { from, to, .. } = matrix;
    for column in (0..matrix.columns).step_by(V::LANES) {
        for row in (0..matrix.rows).step_by(V::LANES) {
            let (input, output) = (
                &input[row * from + column..],
                &mut output[column * to + row..],
            );
            let rows = V::LANES.min(matrix.rows - row);
            let columns = V::LANES.min(matrix.columns - column);
            let mut square = [V::splat(0.0); MOST_LANES];
            unroll!(at < V::LANES => if at < rows {
                square[at] = V::read(&input[at * from..][..columns]);
            });
            // Each perfect shuffle moves one bit of a word's row number into its column number.
            for _ in 0..V::LANES.ilog2() {
                let before = square;
                unroll!(at < V::LANES / 2 => {
                    [square[2 * at], square[2 * at + 1]] = before[at].zip(before[V::LANES / 2 + at]);
                });
            }
            unroll!(at < V::LANES => if at < columns {
                square[at].write(&mut output[at * to..][..rows]);
            });
        }
    }
}

//! Expands a constant that is stored without its zeros.

use litesmith_ir::{Level, Sparsity};
use litesmith_tensor::{Storage, Tensor, limits, strides};

use super::decode;
use crate::Error;
use crate::flatbuffer::Table;
use crate::schema::{index_width, level, sparsity};

pub fn expand(
    tensor: &decode::Tensor,
    table: Table,
    data: &Storage,
) -> Result<(Tensor, Sparsity), Error> {
    let unfit = || tensor.invalid("its sparse form does not fit its shape");
    let (dtype, shape) = (tensor.dtype, tensor.shape()?);
    let (width, count) = (
        dtype.size().ok_or_else(unfit)?,
        shape.iter().product::<usize>(),
    );
    if count * width > limits::FOLDED_GROWTH + data.len() * limits::SPARSE_GROWTH {
        let what = format!("a tensor as sparse as {:?}", tensor.name);
        return Err(Error::Unsupported(what));
    }
    let traversal_order = table.vector(sparsity::TRAVERSAL_ORDER)?;
    let block_map = table.vector(sparsity::BLOCK_MAP)?;
    let levels = table.tables(sparsity::LEVELS, level)?;
    let axes = axes(&shape, &traversal_order, &block_map, &levels).ok_or_else(unfit)?;
    let positions = positions(&levels, &axes).ok_or_else(unfit)?;
    let stored = data.slice(0..positions.len() * width).ok_or_else(unfit)?;

    let mut dense = vec![0; count * width];
    for (position, element) in positions.iter().zip(stored.chunks(width)) {
        dense[position * width..][..width].copy_from_slice(element);
    }
    let values = Tensor::from_storage(dtype, [positions.len()], stored).map_err(|_| unfit())?;
    let dense = Tensor::from_storage(dtype, shape, dense.into()).map_err(|_| unfit())?;
    let sparsity = Sparsity {
        traversal_order,
        block_map,
        levels,
        values: values.into(),
    };
    Ok((dense, sparsity))
}

fn level(table: Table) -> Result<Level, Error> {
    if !table.flag(level::FORMAT)? {
        return Ok(Level::Dense(
            table.scalar::<u32>(level::DENSE_SIZE)? as usize
        ));
    }
    fn widened<T: Into<u32>>(values: Vec<T>) -> Vec<u32> {
        values.into_iter().map(T::into).collect()
    }
    let vector = |tag, slot| -> Result<_, Error> {
        Ok(match (table.scalar(tag)?, table.table(slot)?) {
            (index_width::WORD, Some(values)) => values.vector(0)?,
            (index_width::HALF, Some(values)) => widened::<u16>(values.vector(0)?),
            (index_width::BYTE, Some(values)) => widened::<u8>(values.vector(0)?),
            _ => Vec::new(),
        })
    };
    Ok(Level::Compressed {
        segments: vector(level::SEGMENTS_TAG, level::SEGMENTS)?,
        indices: vector(level::INDICES_TAG, level::INDICES)?,
    })
}

/// What one level runs along.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// How far one step moves in the dense tensor.
    stride: usize,
}

/// The axis of each level, unless the levels do not cover the shape.
fn axes(shape: &[usize], order: &[i32], block_map: &[i32], levels: &[Level]) -> Option<Vec<Axis>> {
    let rank = shape.len() + block_map.len();
    (order.len() == rank && levels.len() == rank && rank <= 2 * limits::RANK).then_some(())?;
    let whole = shape.iter().zip(strides(shape));
    let mut axes: Vec<_> = whole.map(|(&size, stride)| Axis { size, stride }).collect();
    for &divided in block_map {
        let inner = order.iter().position(|&axis| axis as usize == axes.len())?;
        let Level::Dense(size) = levels[inner] else {
            return None;
        };
        let outer = axes[..shape.len()].get_mut(divided as usize)?;
        (outer.size.checked_rem(size)? == 0).then_some(())?;
        let stride = outer.stride;
        (outer.size, outer.stride) = (outer.size / size, stride.checked_mul(size)?);
        axes.push(Axis { size, stride });
    }
    let mut unused: Vec<_> = axes.into_iter().map(Some).collect();
    order
        .iter()
        .map(|&axis| unused.get_mut(axis as usize)?.take())
        .collect()
}

/// Where each stored element lies in the dense tensor.
fn positions(levels: &[Level], axes: &[Axis]) -> Option<Vec<usize>> {
    // Without elements, the outer levels alone could be huge.
    axes.iter().all(|axis| axis.size > 0).then_some(())?;
    let mut outer = vec![0];
    for (level, axis) in levels.iter().zip(axes) {
        let mut inner = Vec::new();
        for (number, start) in outer.into_iter().enumerate() {
            let at = |index: usize| start + index * axis.stride;
            match level {
                Level::Dense(size) if *size == axis.size => inner.extend((0..*size).map(at)),
                Level::Dense(_) => return None,
                Level::Compressed { segments, indices } => {
                    let [from, to] = *segments.get(number..)?.first_chunk()?;
                    let run = indices.get(from as usize..to as usize)?;
                    let inside = run.iter().all(|&index| (index as usize) < axis.size);
                    (inside && run.len() <= axis.size).then_some(())?;
                    inner.extend(run.iter().map(|&index| at(index as usize)));
                }
            }
        }
        outer = inner;
    }
    Some(outer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_land_where_their_indices_say() {
        // Of a 4 by 4 matrix in 2 by 2 blocks, the top right and the bottom left are stored.
        let (segments, indices) = (vec![0, 1, 2], vec![1, 0]);
        let rows = Level::Compressed { segments, indices };
        let levels = [Level::Dense(2), rows, Level::Dense(2), Level::Dense(2)];
        let axes = axes(&[4, 4], &[0, 1, 2, 3], &[0, 1], &levels).unwrap();
        assert_eq!(
            positions(&levels, &axes).unwrap(),
            [2, 3, 6, 7, 8, 9, 12, 13]
        );
    }

    #[test]
    fn an_index_past_its_axis_is_refused() {
        let (segments, indices) = (vec![0, 1], vec![3]);
        let levels = [Level::Compressed { segments, indices }];
        assert_eq!(
            positions(&levels, &axes(&[3], &[0], &[], &levels).unwrap()),
            None
        );
    }
}

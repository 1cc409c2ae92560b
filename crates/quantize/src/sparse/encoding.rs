//! LiteRT's sparse encoding: along the last axis, only the blocks that are not all zeros.

use litesmith_ir::{Level, Sparsity};
use litesmith_tensor::{Constant, DType, Tensor, TensorError};

/// Elements that are stored or left out together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Block {
    /// How many along the first axis.
    pub height: usize,
    /// How many along the last axis.
    pub width: usize,
}

impl Block {
    /// The shapes that pruning tools make.
    pub fn all() -> impl Iterator<Item = Self> {
        const SIZES: [usize; 5] = [1, 2, 4, 8, 16];
        SIZES
            .into_iter()
            .flat_map(|height| SIZES.map(|width| Self { height, width }))
    }
}

/// Which elements of a tensor with two axes or more are not zero.
pub(super) struct Pattern {
    shape: Vec<usize>,
    element_bytes: usize,
    kept: Vec<bool>,
}

impl Pattern {
    /// The pattern of a tensor, unless it has too few zeros for any encoding to pay.
    pub fn of(tensor: &Tensor) -> Option<Self> {
        let element_bytes = tensor.dtype().size()?;
        // A pruning mask turns a negative float into -0.
        let top = if tensor.dtype() == DType::I8 {
            0xff
        } else {
            0x7f
        };
        let is_kept = |element: &[u8]| {
            let (last, rest) = (element[element_bytes - 1], &element[..element_bytes - 1]);
            last & top != 0 || rest.iter().any(|&byte| byte != 0)
        };
        let kept: Vec<bool> = tensor
            .storage()?
            .chunks_exact(element_bytes)
            .map(is_kept)
            .collect();
        let zeros = kept.iter().filter(|&&kept| !kept).count();
        let shape = tensor.shape().to_vec();
        // LiteRT takes a tensor with no stored elements for one that is not constant.
        (zeros * 32 >= kept.len() && zeros < kept.len()).then_some(Self {
            shape,
            element_bytes,
            kept,
        })
    }

    /// The size of the last axis, and how far apart neighbours along the first are.
    fn extents(&self) -> (usize, usize) {
        (
            self.shape[self.shape.len() - 1],
            self.kept.len() / self.shape[0],
        )
    }

    /// Where each row of blocks starts, in the order of traversal.
    fn rows(&self, block: Block) -> impl Iterator<Item = usize> {
        let (columns, stride) = self.extents();
        let bands = (0..self.kept.len()).step_by(stride * block.height);
        bands.flat_map(move |band| (band..band + stride).step_by(columns))
    }

    /// Where each line of a block starts.
    fn lines(&self, start: usize, block: Block) -> impl Iterator<Item = usize> {
        let (_, stride) = self.extents();
        (0..block.height).map(move |line| start + line * stride)
    }

    /// The positions in a row of the blocks that are stored.
    fn stored(&self, row: usize, block: Block) -> impl Iterator<Item = usize> {
        (0..self.extents().0 / block.width).filter(move |index| {
            let mut lines = self.lines(row + index * block.width, block);
            lines.any(|line| self.kept[line..][..block.width].contains(&true))
        })
    }

    /// The bytes of the elements and the indices, if the blocks tile the tensor.
    pub fn bytes(&self, block: Block) -> Option<usize> {
        let columns = self.extents().0;
        (self.shape[0].is_multiple_of(block.height) && columns.is_multiple_of(block.width))
            .then_some(())?;
        let count: usize = self
            .rows(block)
            .map(|row| self.stored(row, block).count())
            .sum();
        let width = |largest: usize| match largest {
            ..0x100 => 1,
            0x100..0x1_0000 => 2,
            _ => 4,
        };
        let each =
            block.height * block.width * self.element_bytes + width(columns / block.width - 1);
        Some(count * each + (self.rows(block).count() + 1) * width(count))
    }

    /// The sparse form of the constant that has this pattern.
    pub fn encode(&self, constant: &Constant, block: Block) -> Sparsity {
        let (mut segments, mut indices) = (vec![0], Vec::new());
        for row in self.rows(block) {
            indices.extend(self.stored(row, block).map(|index| index as u32));
            segments.push(indices.len() as u32);
        }
        let count = indices.len() * block.height * block.width;
        // Finding the pattern again spares keeping that of every constant until the file is written.
        let gather = move |dense: &Tensor| {
            let pattern = Self::of(dense).expect("the same elements have the same pattern");
            pattern.values(dense, block)
        };
        let values = constant.derived(constant.dtype(), [count], block, gather);

        let last = self.shape.len() - 1;
        let mut levels = vec![Level::Dense(self.shape[0] / block.height)];
        levels.extend(self.shape[1..last].iter().copied().map(Level::Dense));
        levels.push(Level::Compressed { segments, indices });
        let divided = [(0, block.height), (last, block.width)]
            .into_iter()
            .filter(|&(_, size)| size > 1);
        levels.extend(divided.clone().map(|(_, size)| Level::Dense(size)));
        Sparsity {
            traversal_order: (0..levels.len() as i32).collect(),
            block_map: divided.map(|(axis, _)| axis as i32).collect(),
            levels,
            values,
        }
    }

    fn values(&self, dense: &Tensor, block: Block) -> Result<Tensor, TensorError> {
        let (size, mut bytes) = (self.element_bytes, Vec::new());
        let all = dense.storage().map_or(&[][..], |storage| storage);
        for row in self.rows(block) {
            let blocks = self.stored(row, block);
            for line in blocks.flat_map(|index| self.lines(row + index * block.width, block)) {
                bytes.extend_from_slice(&all[line * size..][..block.width * size]);
            }
        }
        Tensor::from_storage(dense.dtype(), [bytes.len() / size], bytes.into())
    }
}

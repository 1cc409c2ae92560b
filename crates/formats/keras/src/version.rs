//! The releases of Keras in which a layer's meaning changed.

/// A release of Keras, as a thousand times its major number plus its minor one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32);

impl Version {
    pub const KERAS_2: Self = Self::new(2, 0);
    pub const KERAS_3: Self = Self::new(3, 0);
    /// A step of a merge counts if it does in any input, no longer only if it does in all.
    pub const MERGES_UNITE_MASKS: Self = Self::new(3, 4);
    /// `MultiHeadAttention` takes the masks off the tensors that it is given, for later layers too.
    pub const ATTENTION_TAKES_MASKS: Self = Self::new(3, 8);
    /// `RandomCrop` no longer resizes at inference.
    pub const RANDOM_CROP_IS_IDLE: Self = Self::new(3, 8);
    /// `Resizing` rounds integer pixels back to their type.
    pub const RESIZING_KEEPS_INTEGERS: Self = Self::new(3, 6);
    /// What `Softmax` masks is 0 even where it masks everything.
    pub const SOFTMAX_ZEROES: Self = Self::new(3, 10);
    /// What `Attention` masks is 0 even where it masks everything.
    pub const ATTENTION_ZEROES: Self = Self::new(3, 16);
    /// Recurrent layers and their wrappers heed a mask, and no longer pass it on.
    pub const SEQUENCES_DROP_MASKS: Self = Self::new(3, 16);
    /// `predict` no longer overrides a call's own `training=True`.
    pub const TRAINING_IS_KEPT: Self = Self::new(3, 16);

    const fn new(major: u32, minor: u32) -> Self {
        Self(major * 1000 + minor)
    }

    /// Reads text such as `2.2.4-tf`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse::<u8>().ok());
        Some(Self::new(numbers.next()??.into(), numbers.next()??.into()))
    }
}

//! Every limit on size, nesting and count. Each lies well above real models.

/// The most axes that a tensor may have.
pub const RANK: usize = 32;

/// The most elements that a tensor may have.
pub const ELEMENTS: usize = 1 << 36;

/// How deep functions, branches, loops and messages may nest.
pub const NESTING: usize = 100;

/// The most operators that a graph may have once its functions are inlined.
pub const OPERATORS: usize = 5_000_000;

/// The most nodes that copying shared functions may add, where that is done as a file is read.
pub const COPIED: usize = 300_000;

/// The most results that one operator may have.
pub const RESULTS: usize = 1 << 16;

/// How many bytes larger than its operands a folded constant may be.
pub const FOLDED_GROWTH: usize = 1 << 20;

/// The most multiply-adds that folding spends on each byte that the constant may take.
pub const FOLDED_WORK: u64 = 1 << 10;

/// The most bytes that a constant of one repeated string may take.
pub const REPEATED_STRING: usize = 256 << 20;

/// The most bytes of a tensor of one number that are stored, where it can be filled at run time.
pub const UNIFORM_BYTES: usize = 16 << 20;

/// The most bytes in a checkpoint's key. Keys share prefixes, so a small index could hold huge ones.
pub const CHECKPOINT_KEY: usize = 4096;

/// How many times the size of its HDF5 file a compressed weight may take.
pub const HDF5_GROWTH: usize = 1000;

/// The most bytes in the header of a NumPy array.
pub const ARRAY_HEADER: usize = 1 << 20;

/// The most bytes that an archive may unpack to.
pub const UNPACKED: u64 = 16 << 30;

/// How many times its size a model's archive may unpack to, beyond 256 MiB.
pub const UNPACKED_GROWTH: u64 = 50;

/// The most bytes that a model's archive of this size may unpack to.
pub fn unpacked(bytes: usize) -> u64 {
    UNPACKED.min((256 << 20) + UNPACKED_GROWTH * bytes as u64)
}

/// The most files in a model's archive.
pub const MEMBERS: usize = 10_000;

/// The most bytes that a tensor which the engine computes or reads may take.
pub const COMPUTED_BYTES: usize = 1 << 34;

/// The most times that the engine runs the bodies of loops in one call.
pub const ITERATIONS: usize = 10_000_000;

/// How many times its size a flatbuffer may take once it is decoded. Its tables may share parts.
pub const DECODED_GROWTH: usize = 64;

/// How many times its stored size a sparse constant may take, beyond [`FOLDED_GROWTH`].
pub const SPARSE_GROWTH: usize = 1000;

/// The most elements in a table that the compiler computes, such as the roots of a Fourier
/// transform, or in a list of indices that repeats one.
pub const TABLE: usize = 1 << 24;

/// The most detections that the engine reports for one image.
pub const DETECTIONS: usize = 1 << 20;

/// The most calibration samples that are kept for each signature, for the methods that run the
/// model again. Ranges come from all samples.
pub const KEPT_SAMPLES: usize = 256;

/// The most bytes that those samples take, unless they are very few.
pub const KEPT_BYTES: usize = 64 << 20;

/// The most bytes of a run of calls that are kept. Later calls count towards the ranges only.
pub const KEPT_RUN: usize = 4 << 20;

/// The most bytes in a recipe file.
pub const RECIPE: usize = 16 << 20;

/// The most work that a self-check spends on the source model, counted in multiply-adds.
pub const CHECKED_WORK: u64 = 1 << 37;

/// The most bytes of weights that a self-check runs. A computed tensor may take a quarter of that.
pub const CHECKED_BYTES: usize = 1 << 30;

/// The most fields in a dump of a file.
pub const DUMPED: usize = 2_000_000;

/// The most threads that the engine starts.
pub const THREADS: usize = 256;

/// The most tensors, or operators, in a model whose TFLite Micro arena is worked out.
pub const ARENA_TENSORS: usize = 1 << 14;

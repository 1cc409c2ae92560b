//! Plans TFLite Micro's arena for a model, and says how large it is.

use std::cmp::Reverse;
use std::path::Path;

use litesmith_deploy::micro::{self, TooLarge};
use litesmith_ir::Model;
use litesmith_tensor::{Storage, limits};
use litesmith_tflite::outline::Outline;
use serde::Serialize;

use crate::convert::write_to_memory;
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::explain;
use crate::source::IN_MEMORY;

/// The memory that TFLite Micro needs for a model, with its reference kernels on a 64-bit host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Arena {
    /// All of it. The three parts that follow add up to this.
    pub bytes: u64,
    /// What computed tensors and the kernels' scratch buffers share.
    pub tensor_bytes: u64,
    /// What variables and recurrent layers keep from one call to the next.
    pub state_bytes: u64,
    /// What the runtime and its kernels keep for themselves.
    pub overhead_bytes: u64,
    /// Whether the file has a memory plan.
    pub planned: bool,
    /// The result of the operator during which the tensors take most room.
    pub fullest_at: Option<String>,
    /// The operators whose kernels' needs are not known, and so not counted.
    pub uncounted: Vec<String>,
}

impl Arena {
    /// The arena of a `.tflite` file as it is.
    pub(crate) fn of_file(contents: &Storage, path: &Path) -> Result<Self> {
        let (outline, arena) = measure(contents, path)?;
        Ok(Self::new(&outline, &arena))
    }

    pub(crate) fn new(outline: &Outline, arena: &micro::Arena) -> Self {
        let main = &outline.subgraphs[0];
        let turns = main.operators.iter().zip(&arena.timeline);
        let fullest = turns.min_by_key(|&(_, bytes)| Reverse(bytes));
        let result = fullest.and_then(|(operator, _)| operator.outputs.first());
        Self {
            bytes: arena.bytes,
            tensor_bytes: arena.tensor_bytes,
            state_bytes: arena.state_bytes,
            overhead_bytes: arena.bytes - arena.tensor_bytes - arena.state_bytes,
            planned: arena.is_planned,
            fullest_at: result.map(|&tensor| main.tensors[tensor].name.clone()),
            uncounted: arena.uncounted.clone(),
        }
    }
}

/// Decodes a `.tflite` file, and works out its arena.
pub(crate) fn measure(contents: &Storage, path: &Path) -> Result<(Outline, micro::Arena)> {
    let outline = Outline::of(contents).map_err(|error| explain::tflite(error, path))?;
    let arena = micro::Arena::of(&outline).map_err(too_large)?;
    Ok((outline, arena))
}

/// Gives a model a memory plan. That goes by the writer's numbering of tensors, so nothing but
/// other metadata may change afterwards.
pub(crate) fn plan(model: &mut Model) -> Result<Arena> {
    check_one_signature(model)?;
    let contents = write_to_memory(model)?.0.into();
    let outline = Outline::of(&contents);
    let mut outline = outline.map_err(|error| explain::tflite(error, Path::new(IN_MEMORY)))?;
    if let Some(offsets) = micro::plan(&outline).map_err(too_large)? {
        model.metadata.push(outline.adopt_plan(&offsets));
    }
    let arena = micro::Arena::of(&outline).map_err(too_large)?;
    Ok(Arena::new(&outline, &arena))
}

/// TFLite Micro runs the first subgraph only, yet prepares and finds room for all.
pub(crate) fn check_one_signature(model: &Model) -> Result<()> {
    if let [_] = model.entries[..] {
        return Ok(());
    }
    let keys = abridged(model.entries.iter().map(|entry| quoted(&entry.name)));
    let count = model.entries.len();
    let message = format!("TFLite Micro runs one signature, and the model has {count}");
    let help = format!("choose one with --signature: {keys}");
    Err(Error::new(ErrorKind::Options, message).with_help(help))
}

fn too_large(error: TooLarge) -> Error {
    let most = limits::ARENA_TENSORS;
    Error::new(ErrorKind::Unsupported, error.to_string())
        .with_detail(format!(
            "the limits are {most} tensors or operators, and an arena of 2 GB"
        ))
        .with_help("give smaller sizes with --input-shape, or cut it with --input or --output")
}

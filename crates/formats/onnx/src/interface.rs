//! Chooses a model's inputs and outputs, and gives them their types.

use litesmith_ir::{Folder, Selection};
use litesmith_lower::Error::Selection as Misfit;
use litesmith_lower::source::{Entry, Input, NamedSize, PartialShape, Program};
use litesmith_tensor::DType;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::external::Files;
use crate::import::Importer;
use crate::tensor::dtype;
use crate::{lower, proto};

/// The values at which a graph starts and ends.
pub(crate) struct Interface {
    pub inputs: Vec<Input>,
    /// Each with the type that the model states for it.
    pub outputs: Vec<(String, Option<DType>)>,
    /// What the user says of the inputs' shapes.
    shapes: Selection,
}

/// The inputs that a caller must give. Old models list their weights among the inputs too.
pub(crate) fn fed(graph: &proto::Graph) -> impl Iterator<Item = &proto::ValueInfo> {
    let weights: FxHashSet<_> = initializer_names(graph).collect();
    graph
        .inputs
        .iter()
        .filter(move |input| !weights.contains(&input.name))
}

fn initializer_names(graph: &proto::Graph) -> impl Iterator<Item = &String> {
    let sparse = graph
        .sparse_initializers
        .iter()
        .flat_map(|tensor| &tensor.values);
    graph
        .initializers
        .iter()
        .chain(sparse)
        .map(|tensor| &tensor.name)
}

/// A value as the model declares it.
pub(crate) fn declared(value: &proto::ValueInfo) -> Result<Input> {
    let name = value.name.clone();
    let Some(tensor) = value.tensor() else {
        return Err(Error::Unsupported(format!(
            "{name:?} is not declared as a tensor, and LiteRT takes nothing else; cut the graph with --input"
        )));
    };
    // Exporters write an unknown size as a name, as nothing, or as -1.
    let size = |dim: &proto::Dimension| dim.size.and_then(|size| size.try_into().ok());
    let sizes = tensor
        .shape
        .as_ref()
        .map(|shape| shape.dims.iter().map(size).collect());
    Ok(Input {
        name,
        dtype: dtype(tensor.data_type.into())?,
        shape: PartialShape(sizes),
    })
}

fn declaration(graph: &proto::Graph, name: &str) -> Option<Input> {
    let all = graph
        .inputs
        .iter()
        .chain(&graph.outputs)
        .chain(&graph.values);
    all.filter(|value| value.name == name)
        .find_map(|value| declared(value).ok())
}

impl Interface {
    /// The part of the model that the user asked for.
    pub(crate) fn select(
        model: &proto::Model,
        files: &Files,
        selection: &Selection,
        folder: Folder,
    ) -> Result<Self> {
        let graph = model.main()?;
        check_names(graph, selection)?;
        let outputs = match selection.outputs.is_empty() {
            true => graph
                .outputs
                .iter()
                .map(|output| output.name.clone())
                .collect(),
            false => selection.outputs.clone(),
        };
        let mut cuts = Vec::new();
        for name in &selection.inputs {
            let is_shaped = selection
                .input_shapes
                .iter()
                .any(|(shaped, _)| shaped == name);
            cuts.push(match declaration(graph, name) {
                Some(input) if input.shape.0.is_some() || is_shaped => input,
                _ => inferred(model, files, name, folder)?,
            });
        }
        let is_whole = selection.inputs.is_empty() && selection.outputs.is_empty();
        Self::between(graph, cuts, outputs, is_whole).map(|part| Self {
            shapes: selection.clone(),
            ..part
        })
    }

    /// From `cuts`, and from those of the model's own inputs that are still needed, to `outputs`.
    fn between(
        graph: &proto::Graph,
        mut inputs: Vec<Input>,
        outputs: Vec<String>,
        is_whole: bool,
    ) -> Result<Self> {
        let cuts: FxHashSet<_> = inputs.iter().map(|input| input.name.clone()).collect();
        let needed = (!is_whole).then(|| needed(graph, &cuts, &outputs));
        for input in fed(graph).filter(|input| !cuts.contains(&input.name)) {
            if needed
                .as_ref()
                .is_none_or(|needed| needed.contains(&input.name))
            {
                inputs.push(declared(input)?);
            }
        }
        if outputs.is_empty() {
            return Err(litesmith_lower::Error::unclear_outputs([]).into());
        }
        let mut seen = FxHashSet::default();
        if let Some(twice) = inputs.iter().find(|input| !seen.insert(&input.name)) {
            return Err(Misfit(format!("the input {:?} is named twice", twice.name)).into());
        }
        let mut seen = FxHashSet::default();
        let distinct = outputs.into_iter().filter(|name| seen.insert(name.clone()));
        let typed = |name: String| {
            let dtype = declaration(graph, &name).map(|output| output.dtype);
            (name, dtype)
        };
        Ok(Self {
            inputs,
            outputs: distinct.map(typed).collect(),
            shapes: Selection::default(),
        })
    }

    /// The program that computes the outputs from the inputs.
    pub(crate) fn program(self, model: &proto::Model, files: &Files) -> Result<Program> {
        let mut importer = Importer::new(model, files);
        let function = importer.main(&self)?;
        let entry = Entry {
            name: litesmith_ir::Entry::DEFAULT_NAME.into(),
            function,
            inputs: self.inputs,
            outputs: self.outputs.into_iter().map(|(name, _)| name).collect(),
        };
        let mut program = Program {
            functions: importer.functions,
            entries: vec![entry],
            named_sizes: named_sizes(model.main()?),
            ..Program::default()
        };
        program.fix_input_shapes(&self.shapes)?;
        Ok(program)
    }
}

fn check_names(graph: &proto::Graph, selection: &Selection) -> Result<()> {
    let unknown = litesmith_lower::Error::unknown_name;
    let key = litesmith_ir::Entry::DEFAULT_NAME;
    if let Some(other) = selection.signatures.iter().find(|other| *other != key) {
        return Err(unknown("signature", other, vec![key.to_owned()]).into());
    }
    if !selection.tags.is_empty() {
        return Err(Misfit("an ONNX model has no tags; leave out --tags".into()).into());
    }
    let values = || {
        let results = graph.nodes.iter().flat_map(|node| &node.outputs);
        let inputs = graph.inputs.iter().map(|input| &input.name);
        inputs
            .chain(results)
            .chain(initializer_names(graph))
            .filter(|name| !name.is_empty())
    };
    let mut named = selection.inputs.iter().chain(&selection.outputs);
    match named.find(|&name| !values().any(|value| value == name)) {
        Some(name) => Err(unknown("value", name, values().cloned().collect()).into()),
        None => Ok(()),
    }
}

/// The type of a value that the model does not declare, from the part that computes it.
fn inferred(model: &proto::Model, files: &Files, name: &str, folder: Folder) -> Result<Input> {
    let above = Interface::between(model.main()?, Vec::new(), vec![name.into()], false);
    let above = above.and_then(|above| {
        Ok(lower::lower(
            &above.program(model, files)?,
            &Default::default(),
            folder,
        )?)
    });
    let Ok(above) = above else {
        return Err(Misfit(format!(
            "the model does not state the type of {name:?}, and it cannot be inferred; \
             add it with onnx.shape_inference.infer_shapes"
        ))
        .into());
    };
    let graph = &above.entries[0].graph;
    let ty = graph.ty(graph.outputs()[0]);
    let sizes = ty.shape.iter().map(|dim| dim.size()).collect();
    Ok(Input {
        name: name.into(),
        dtype: ty.dtype,
        shape: PartialShape(Some(sizes)),
    })
}

/// The names of the values that `outputs` depend on, up to `cuts`.
fn needed<'a>(
    graph: &'a proto::Graph,
    cuts: &FxHashSet<String>,
    outputs: &'a [String],
) -> FxHashSet<&'a String> {
    let results = graph
        .nodes
        .iter()
        .flat_map(|node| node.outputs.iter().map(move |name| (name, node)));
    let producers: rustc_hash::FxHashMap<_, _> = results.collect();
    let (mut needed, mut pending) = (FxHashSet::default(), Vec::from_iter(outputs));
    while let Some(name) = pending.pop() {
        if name.is_empty() || !needed.insert(name) || cuts.contains(name) {
            continue;
        }
        let mut nodes = Vec::from_iter(producers.get(name).copied());
        while let Some(node) = nodes.pop() {
            pending.extend(&node.inputs);
            for inner in node.graphs() {
                nodes.extend(&inner.nodes);
                pending.extend(inner.outputs.iter().map(|output| &output.name));
            }
        }
    }
    needed
}

/// Sizes with one name are equal. But some exporters give every unknown size the same name, so a
/// name counts only if it is a word other than theirs, and no input has it twice.
fn named_sizes(graph: &proto::Graph) -> Vec<NamedSize> {
    const ANONYMOUS: &[&str] = &["dyn", "dynamic", "none", "null", "unk", "unknown"];
    let (mut sizes, mut repeated) = (Vec::new(), FxHashSet::default());
    for input in fed(graph) {
        let shape = input.tensor().and_then(|tensor| tensor.shape.as_ref());
        let mut own = FxHashSet::default();
        for (axis, proto::Dimension { name, .. }) in
            shape.iter().flat_map(|shape| &shape.dims).enumerate()
        {
            if !own.insert(name) {
                repeated.insert(name);
            }
            if name.starts_with(char::is_alphabetic) && !ANONYMOUS.contains(&&*name.to_lowercase())
            {
                sizes.push(NamedSize {
                    input: input.name.clone(),
                    axis,
                    name: name.clone(),
                });
            }
        }
    }
    sizes.retain(|size| !repeated.contains(&size.name));
    sizes
}

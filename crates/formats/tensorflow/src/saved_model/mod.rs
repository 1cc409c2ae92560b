//! Reads a SavedModel: picks a meta graph and its signatures, and binds variables and assets.

mod assets;
mod bindings;
mod signatures;
pub(crate) mod survey;

use std::borrow::Cow;
use std::path::Path;

use litesmith_ir::{Folder, Model, Selection};
use litesmith_lower::Error as LowerError;
use litesmith_lower::source::{Attribute, Draft, Program};
use litesmith_tensor::Storage;
use rustc_hash::FxHashMap;

use self::assets::Assets;
use crate::checkpoint::Checkpoint;
use crate::definitions::Definitions;
use crate::directory::{self, Directory};
use crate::graph::Graph;
use crate::import::{Cut, Importer};
use crate::lower::{self, STORED_VALUE};
use crate::proto::{CollectionDef, MetaGraphDef, SavedModel, decode};
use crate::{Error, Flaw, sniff};

/// Converts the SavedModel at `path`, which is its folder or the `saved_model.pb` in it.
pub fn read_saved_model(
    path: &Path,
    selection: &Selection,
    folder: Folder,
) -> Result<Model, Error> {
    let (directory, path) = match sniff::saved_model_file(path) {
        Some(file) => (path, file),
        None => (path.parent().unwrap_or(path), path.to_owned()),
    };
    let directory = Directory(directory.to_owned());
    let file = directory::map(&path)?;
    let (program, definitions) =
        program(&file, &directory, selection, folder).map_err(|error| match error {
            Error::Graph(flaw) => flaw.in_file(path),
            error => error,
        })?;
    lower::lower(&program, definitions, &selection.allowed, folder)
}

fn program(
    file: &Storage,
    directory: &Directory,
    selection: &Selection,
    folder: Folder,
) -> Result<(Program, Definitions), Error> {
    let saved: SavedModel = decode(&sniff::binary::<SavedModel>(file)?)?;
    let meta_graph = select_meta_graph(&saved.meta_graphs, &selection.tags)?;
    let mut stored = Graph::decode(&meta_graph.graph_def, file)?;
    let info = meta_graph.meta_info_def.as_ref();
    if let Some(list) = info.and_then(|info| info.stripped_op_list.as_ref()) {
        stored.definitions = Definitions::decode(&list.op)?;
    }
    let mut graph = Cow::Borrowed(&stored);
    let interfaces = signatures::select(meta_graph, &mut graph, selection, folder)?;

    let mut importer = Importer::new(&graph);
    let mut cuts: Vec<_> = interfaces.iter().map(|interface| interface.cut()).collect();
    let targets = initializers(meta_graph, &graph)?;
    cuts.push(Cut {
        targets,
        ..Cut::default()
    });
    let drafts = cuts.iter().map(|cut| importer.draft(cut));
    let mut drafts = drafts.collect::<Result<Vec<_>, _>>()?;
    bind_variables(&mut drafts, meta_graph, &stored, directory)?;
    let assets = Assets::list(meta_graph, &graph)?.bind(&mut drafts, directory)?;

    let functions = drafts.into_iter().map(|draft| importer.add(draft));
    let mut functions = functions.collect::<Result<Vec<_>, _>>()?;
    let initializer = functions.pop();
    let entries = interfaces.into_iter().zip(functions);
    let mut program = Program {
        entries: entries
            .map(|(interface, function)| interface.entry(function))
            .collect(),
        functions: importer.finish()?,
        initializer,
        assets,
        ..Program::default()
    };
    program.fix_input_shapes(selection)?;
    Ok((program, stored.definitions))
}

fn select_meta_graph<'a>(
    all: &'a [MetaGraphDef],
    tags: &[String],
) -> Result<&'a MetaGraphDef, Error> {
    let joined = |tags: &[String]| {
        let mut tags = tags.to_vec();
        tags.sort();
        tags.dedup();
        tags.join(",")
    };
    let tags_of =
        |graph: &MetaGraphDef| joined(graph.meta_info_def.as_ref().map_or(&[], |info| &info.tags));
    let wanted = match (all, tags) {
        ([], _) => return Err(Flaw::Invalid("it holds no graph".into()).into()),
        ([only], []) => return Ok(only),
        (_, []) => "serve".into(),
        _ => joined(tags),
    };
    let found = all.iter().find(|graph| tags_of(graph) == wanted);
    let unknown = || LowerError::unknown_name("set of tags", &wanted, all.iter().map(tags_of));
    Ok(found.ok_or_else(unknown)?)
}

fn collection(meta_graph: &MetaGraphDef, key: &str) -> Result<CollectionDef, Flaw> {
    let entry = meta_graph
        .collection_def
        .iter()
        .find(|entry| entry.key == key);
    entry.map_or(Ok(CollectionDef::default()), |entry| decode(&entry.value))
}

/// The nodes that TensorFlow runs once it has restored the variables.
fn initializers(meta_graph: &MetaGraphDef, graph: &Graph) -> Result<Vec<usize>, Flaw> {
    let mut names = signatures::initializer(meta_graph);
    for key in ["saved_model_main_op", "legacy_init_op"] {
        if names.is_empty() {
            names = collection(meta_graph, key)?
                .node_list
                .unwrap_or_default()
                .value;
        }
    }
    names
        .iter()
        .map(|name| Ok(graph.listed_port(name)?.node))
        .collect()
}

fn is_variable(operator: &str) -> bool {
    matches!(operator, "VarHandleOp" | "VariableV2" | "Variable")
}

/// Gives each variable's node the value that the checkpoint has for it.
fn bind_variables(
    drafts: &mut [Draft],
    meta_graph: &MetaGraphDef,
    graph: &Graph,
    directory: &Directory,
) -> Result<(), Error> {
    let nodes = drafts.iter_mut().flat_map(|draft| &mut draft.nodes);
    let variables: Vec<_> = nodes.filter(|node| is_variable(&node.operator)).collect();
    if variables.is_empty() || meta_graph.saver_def.is_none() {
        return Ok(());
    }
    let checkpoint = Checkpoint::open(directory)?;
    let mut keys = bindings::from_object_graph(meta_graph, graph, &checkpoint)?;
    if variables.iter().any(|node| !keys.contains_key(&node.name)) {
        let restored = bindings::from_saver(meta_graph, graph)?;
        keys = restored.into_iter().chain(keys).collect();
    }
    let mut values = FxHashMap::default();
    for node in variables {
        let Some(key) = keys.get(&node.name) else {
            continue;
        };
        if !values.contains_key(key) {
            values.insert(key, checkpoint.read(key)?);
        }
        node.attributes
            .push((STORED_VALUE.into(), Attribute::Tensor(values[key].clone())));
    }
    Ok(())
}

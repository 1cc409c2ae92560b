//! The model's inputs and outputs, as the file has them or as the user cuts them.

use std::collections::BTreeMap;
use std::path::Path;

use litesmith_ir::{Folder, Location, Model, Notice, Selection};
use litesmith_lower::Error as Refusal;
use litesmith_lower::source::{Entry, Input, PartialShape, Program};
use litesmith_tensor::{DType, Storage};
use litesmith_tensorflow::DeclaredSignature;
use rustc_hash::FxHashSet;

use crate::error::{Result, unsupported};
use crate::file::Container;
use crate::import::{Ends, Importer};
use crate::model::{INPUT_LAYER, Layer, Source, Wiring, dtype_named};
use crate::version::Version;
use crate::{lower, weights};

const SIGNATURE: &str = "serving_default";

/// What a Keras file holds, found without converting it.
#[derive(Debug)]
pub struct Survey {
    /// The model's inputs and outputs. The file does not state the outputs' shapes.
    pub signature: DeclaredSignature,
    /// How many layers and operations of each class it has, at any depth.
    pub classes: BTreeMap<String, usize>,
}

/// Describes a model. See [`read`] for the arguments.
pub fn survey(path: &Path, contents: &Storage) -> Result<Survey> {
    let description = Container::open(path, contents)?.describe()?;
    let version = description.version;
    let layer = Layer::model(description)?;
    let model = Whole::new(&layer, version);
    let mut classes = BTreeMap::new();
    for part in &layer.parts {
        part.layer
            .visit(&mut |inner| *classes.entry(inner.class.clone()).or_default() += 1);
    }
    let ports = |sources: &[Source]| {
        let named = sources.iter().zip(model.names(sources));
        named
            .map(|(&source, name)| Input {
                name,
                ..model.declared(source)
            })
            .collect()
    };
    let signature = DeclaredSignature {
        key: SIGNATURE.into(),
        inputs: ports(&model.wiring.inputs),
        outputs: ports(&model.wiring.outputs),
    };
    Ok(Survey { signature, classes })
}

/// Reads the `.keras` or `.h5` file at `path`, which has `contents`, and lowers it to core
/// operators. For an unzipped model, that is its [`CONFIGURATION`](crate::CONFIGURATION).
pub fn read(
    path: &Path,
    contents: &Storage,
    selection: &Selection,
    folder: Folder,
) -> Result<Model> {
    if let Some(key) = selection.signatures.iter().find(|key| *key != SIGNATURE) {
        return Err(Refusal::unknown_name("signature", key, [SIGNATURE.into()]).into());
    }
    if let Some(tag) = selection.tags.first() {
        return Err(Refusal::unknown_name("tag", tag, []).into());
    }
    let container = Container::open(path, contents)?;
    let description = container.describe()?;
    let version = description.version;
    let mut layer = Layer::model(description)?;
    weights::attach(&mut layer, &container, version)?;
    let mut model = Whole::new(&layer, version).lower(selection, folder)?;
    model.notices.extend(precision_notice(&layer));
    Ok(model)
}

fn precision_notice(model: &Layer) -> Option<Notice> {
    let mut other = None;
    model.visit(&mut |layer| {
        let dtype = layer
            .policy
            .dtype
            .filter(|dtype| dtype.is_float() && *dtype != DType::F32);
        other = other.or(dtype.filter(|_| layer.class != INPUT_LAYER));
    });
    Some(Notice {
        message: format!(
            "layers that Keras computes in {} are computed in float32",
            other?
        ),
        location: Location::default(),
    })
}

/// The outermost model.
struct Whole<'a> {
    layer: &'a Layer,
    wiring: &'a Wiring,
    version: Version,
}

impl<'a> Whole<'a> {
    fn new(layer: &'a Layer, version: Version) -> Self {
        let wiring = layer
            .wiring
            .as_ref()
            .expect("a model is a layer with wiring");
        Self {
            layer,
            wiring,
            version,
        }
    }

    fn maker(&self, source: Source) -> &'a Layer {
        &self.layer.parts[self.wiring.calls[source.call].layer].layer
    }

    /// Each result's layer, with a number where a name would repeat, as Keras 2 has them.
    fn names(&self, sources: &[Source]) -> Vec<String> {
        let mut taken = FxHashSet::default();
        let name = |&source: &Source| {
            let name = &self.maker(source).name;
            let numbered = (1..).map(|number| format!("{name}_{number}"));
            let mut candidates = [name.clone()].into_iter().chain(numbered);
            candidates
                .find(|candidate| taken.insert(candidate.clone()))
                .unwrap_or_default()
        };
        sources.iter().map(name).collect()
    }

    fn declared(&self, source: Source) -> Input {
        let layer = self.maker(source);
        let is_input = layer.class == INPUT_LAYER;
        let sizes = layer.setting("batch_shape").as_array().filter(|_| is_input);
        let size = |size: &serde_json::Value| size.as_u64().map(|size| size as usize);
        let dtype = layer.setting("dtype").as_str().filter(|_| is_input);
        Input {
            name: layer.name.clone(),
            dtype: dtype.and_then(dtype_named).unwrap_or(DType::F32),
            shape: PartialShape(sizes.map(|sizes| sizes.iter().map(size).collect())),
        }
    }

    /// What `NAME` or `NAME:N` refers to. The results of a shared layer's calls are numbered on.
    fn find(&self, reference: &str) -> Result<Source> {
        let numbered = reference.rsplit_once(':');
        let numbered =
            numbered.and_then(|(name, number)| Some((name, number.parse::<u16>().ok()?)));
        let (name, number) = numbered.unwrap_or((reference, 0));
        let firsts = (0..self.wiring.calls.len()).map(|call| Source { call, result: 0 });
        let calls: Vec<_> = firsts
            .clone()
            .filter(|&first| self.maker(first).name == name)
            .collect();
        let found = match calls[..] {
            [only] => Some(Source {
                result: number.into(),
                ..only
            }),
            _ => calls.get(usize::from(number)).copied(),
        };
        let known = || firsts.map(|first| self.maker(first).name.clone());
        Ok(found.ok_or_else(|| Refusal::unknown_name("layer", reference, known()))?)
    }

    fn lower(&self, selection: &Selection, folder: Folder) -> Result<Model> {
        let find = |names: &[String]| -> Result<Vec<_>> {
            names.iter().map(|name| self.find(name)).collect()
        };
        let label = |name: &String| name.strip_suffix(":0").unwrap_or(name).to_owned();
        let (outputs, names) = match &selection.outputs[..] {
            [] => (
                self.wiring.outputs.clone(),
                self.names(&self.wiring.outputs),
            ),
            names => (find(names)?, names.iter().map(label).collect()),
        };
        let mut sources = find(&selection.inputs)?;
        let cuts = sources.iter().zip(&selection.inputs);
        let cut = |(&source, name)| Input {
            name: label(name),
            ..self.inferred(source, folder)
        };
        let mut inputs: Vec<_> = cuts.map(cut).collect();

        let is_whole = sources.is_empty() && selection.outputs.is_empty();
        let needed = self.needed(&outputs, &sources);
        for &source in &self.wiring.inputs {
            if is_whole || needed.contains(&source) {
                inputs.push(self.declared(source));
                sources.push(source);
            }
        }
        for layer in sources.iter().map(|&source| self.maker(source)) {
            if let Some(kind) = ["sparse", "ragged"]
                .iter()
                .find(|kind| layer.flag(kind, false))
            {
                return Err(unsupported(format!("the {kind} input {:?}", layer.name)));
            }
        }
        let ends = Ends {
            inputs: &sources,
            outputs: &outputs,
        };
        let mut program = self.program(&ends, inputs, names)?;
        program.fix_input_shapes(selection)?;
        let table = lower::table().defining(&selection.allowed.defined);
        Ok(litesmith_lower::lower(&program, &table, folder)?)
    }

    fn program(&self, ends: &Ends, inputs: Vec<Input>, outputs: Vec<String>) -> Result<Program> {
        let mut importer = Importer {
            version: self.version,
            functions: Vec::new(),
        };
        let function = importer.entry(self.layer, self.wiring, ends)?;
        Ok(Program {
            functions: importer.functions,
            entries: vec![Entry {
                name: SIGNATURE.into(),
                function,
                inputs,
                outputs,
            }],
            ..Program::default()
        })
    }

    /// The results that `outputs` depend on, short of `cuts`.
    fn needed(&self, outputs: &[Source], cuts: &[Source]) -> FxHashSet<Source> {
        let (mut needed, mut pending) = (FxHashSet::default(), outputs.to_vec());
        while let Some(source) = pending.pop() {
            if !cuts.contains(&source) && needed.insert(source) {
                pending.extend(&self.wiring.calls[source.call].sources);
            }
        }
        needed
    }

    /// The type of a result, where the layers before it can be lowered. Else the user must say.
    fn inferred(&self, source: Source, folder: Folder) -> Input {
        let declared = self.declared(source);
        let ends = Ends {
            inputs: &self.wiring.inputs,
            outputs: &[source],
        };
        let inputs = ends
            .inputs
            .iter()
            .map(|&input| self.declared(input))
            .collect();
        let program = self
            .program(&ends, inputs, vec![declared.name.clone()])
            .ok();
        let model = program
            .and_then(|program| litesmith_lower::lower(&program, &lower::table(), folder).ok());
        let Some(graph) = model.as_ref().map(|model| &model.entries[0].graph) else {
            return declared;
        };
        let ty = graph.ty(graph.yields(graph.body())[0]);
        Input {
            dtype: ty.dtype,
            shape: PartialShape(Some(ty.shape.iter().map(|dim| dim.size()).collect())),
            ..declared
        }
    }
}

//! Where a model starts and ends in the main graph, and what types it takes there.

use std::borrow::Cow;

use litesmith_ir::{Dim, Folder, Selection};
use litesmith_lower::Error as LowerError;
use litesmith_lower::source::{Entry, FunctionId, Input, PartialShape, Program};
use litesmith_tensor::DType;

use crate::graph::{Graph, Port};
use crate::import::{Cut, Importer};
use crate::{Error, Flaw, lower, tensor};

pub(crate) const DEFAULT_SIGNATURE: &str = litesmith_ir::Entry::DEFAULT_NAME;

pub(crate) struct Interface {
    pub(crate) name: String,
    pub(crate) inputs: Vec<(Input, Port)>,
    pub(crate) outputs: Vec<(String, Port)>,
}

impl Default for Interface {
    fn default() -> Self {
        Self {
            name: DEFAULT_SIGNATURE.into(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }
}

impl Interface {
    pub(crate) fn cut(&self) -> Cut {
        Cut {
            inputs: self.inputs.iter().map(|&(_, port)| port).collect(),
            outputs: self.outputs.iter().map(|&(_, port)| port).collect(),
            targets: Vec::new(),
        }
    }

    pub(crate) fn entry(self, function: FunctionId) -> Entry {
        Entry {
            name: self.name,
            function,
            inputs: self.inputs.into_iter().map(|(input, _)| input).collect(),
            outputs: self.outputs.into_iter().map(|(name, _)| name).collect(),
        }
    }

    /// Moves the ends to the inputs and outputs that `selection` names, which are this interface's
    /// own or nodes of the graph. The graph changes if they lie within the functions that it calls.
    pub(crate) fn narrowed(
        mut self,
        graph: &mut Cow<Graph>,
        selection: &Selection,
        folder: Folder,
    ) -> Result<Self, Error> {
        let own_inputs = self
            .inputs
            .iter()
            .map(|(input, port)| (input.name.clone(), *port));
        let own_inputs: Vec<_> = own_inputs.collect();
        let ends = |graph: &Graph| -> Result<_, LowerError> {
            let inputs = find_all(&selection.inputs, &own_inputs, graph)?;
            Ok((inputs, find_all(&selection.outputs, &self.outputs, graph)?))
        };
        let (mut inputs, outputs) = match ends(graph) {
            Ok(ends) => ends,
            Err(_) => {
                *graph = Cow::Owned(graph.with_calls_inlined(&self.cut().outputs)?);
                let (inputs, outputs) = ends(graph)?;
                graph
                    .to_mut()
                    .leave_effects_behind(inputs.iter().map(|&(_, port)| port));
                (inputs, outputs)
            }
        };
        if !outputs.is_empty() {
            self.outputs = outputs;
        }
        if inputs.is_empty() {
            let needed = placeholders(graph, &self.cut().outputs)?.into_iter();
            let own = |port| own_inputs.iter().find(|(_, known)| *known == port).cloned();
            inputs.extend(needed.map(|port| own(port).unwrap_or((graph.name(port), port))));
            inputs.sort_by_key(|input| own_inputs.iter().position(|known| known == input));
        }
        let typed = |(name, port)| match self.inputs.iter().find(|(_, known)| *known == port) {
            Some((own, _)) => Ok((
                Input {
                    name,
                    ..own.clone()
                },
                port,
            )),
            None => Ok((typed_input(name, graph, port, folder)?, port)),
        };
        self.inputs = inputs
            .into_iter()
            .map(typed)
            .collect::<Result<_, Error>>()?;
        Ok(self)
    }
}

/// What each of `names` stands for: one of `own`, or else a node.
fn find_all(
    names: &[String],
    own: &[(String, Port)],
    graph: &Graph,
) -> Result<Vec<(String, Port)>, LowerError> {
    let mut found: Vec<(String, Port)> = Vec::new();
    for name in names {
        let (label, port) = find(name, own, graph)?;
        if found.iter().any(|(_, earlier)| *earlier == port) {
            return Err(LowerError::Selection(format!("{name:?} is named twice")));
        }
        found.push((label, port));
    }
    Ok(found)
}

fn find(name: &str, own: &[(String, Port)], graph: &Graph) -> Result<(String, Port), LowerError> {
    let listed = own.iter().find(|(known, _)| known == name).cloned();
    let node = || graph.port(name).map(|port| (graph.name(port), port));
    listed.or_else(node).ok_or_else(|| {
        let nodes = graph.nodes.iter().map(|node| node.name.clone());
        let known = own.iter().map(|(name, _)| name.clone()).chain(nodes);
        LowerError::unknown_name("node", name, known)
    })
}

/// The placeholders without a default that `outputs` depend on, in the graph's order.
pub(crate) fn placeholders(graph: &Graph, outputs: &[Port]) -> Result<Vec<Port>, Flaw> {
    let nodes = graph
        .ancestors(outputs)?
        .into_iter()
        .filter(|&node| graph.nodes[node].must_be_fed());
    Ok(nodes.map(|node| Port { node, index: 0 }).collect())
}

/// The type at `port`: what lowering the graph above it gives, or else what its node declares.
fn typed_input(name: String, graph: &Graph, port: Port, folder: Folder) -> Result<Input, Error> {
    let is_computed = !graph.nodes[port.node].op.starts_with("Placeholder");
    let inferred = is_computed
        .then(|| inferred_type(graph, port, folder))
        .flatten();
    let declared = || Some((declared_dtype(graph, port)?, declared_shape(graph, port)));
    let unknown =
        || LowerError::Selection(format!("the graph does not say what type {name:?} has"));
    let (dtype, shape) = inferred.or_else(declared).ok_or_else(unknown)?;
    Ok(Input { name, dtype, shape })
}

fn inferred_type(graph: &Graph, port: Port, folder: Folder) -> Option<(DType, PartialShape)> {
    let mut above = Interface::default();
    above.outputs.push((graph.name(port), port));
    for port in placeholders(graph, &[port]).ok()? {
        let (dtype, shape) = (declared_dtype(graph, port)?, declared_shape(graph, port));
        let name = graph.name(port);
        above.inputs.push((Input { name, dtype, shape }, port));
    }
    let model = lower::lower(
        &above.program(graph, Vec::new()).ok()?,
        Default::default(),
        &Default::default(),
        folder,
    )
    .ok()?;
    let graph = &model.entries.first()?.graph;
    let ty = graph.ty(*graph.outputs().first()?);
    Some((
        ty.dtype,
        PartialShape(Some(ty.shape.iter().map(Dim::size).collect())),
    ))
}

impl Interface {
    /// The program that computes this interface in a graph without variables or assets, once the
    /// nodes in `initializers` have run.
    pub(crate) fn program(self, graph: &Graph, initializers: Vec<usize>) -> Result<Program, Flaw> {
        let mut importer = Importer::new(graph);
        let main = importer.draft(&self.cut())?;
        let initializer = importer.draft(&Cut {
            targets: initializers,
            ..Cut::default()
        })?;
        Ok(Program {
            entries: vec![self.entry(importer.add(main)?)],
            initializer: Some(importer.add(initializer)?),
            functions: importer.finish()?,
            ..Program::default()
        })
    }
}

/// The element type at `port`, from the attributes by which operators conventionally state it.
pub(crate) fn declared_dtype(graph: &Graph, port: Port) -> Option<DType> {
    const KEYS: &[&str] = &[
        "dtype",
        "DstT",
        "out_type",
        "output_type",
        "Tout",
        "output_types",
        "component_types",
        "Tparams",
        "T",
    ];
    let node = &graph.nodes[port.node];
    match node.op.as_str() {
        "Less" | "LessEqual" | "Greater" | "GreaterEqual" | "Equal" | "NotEqual" | "IsNan"
        | "IsInf" | "IsFinite" | "LogicalAnd" | "LogicalOr" | "LogicalNot" | "All" | "Any" => {
            return Some(DType::Bool);
        }
        "DecodeJpeg" | "DecodeGif" | "DecodeBmp" => return Some(DType::U8),
        "Where" | "StringToHashBucketFast" => return Some(DType::I64),
        "ResizeBilinear" | "ResizeBicubic" | "ResizeArea" | "CropAndResize" | "Mfcc"
        | "AudioSpectrogram" => return Some(DType::F32),
        "DecodeWav" | "TopKV2" if port.index == 1 => return Some(DType::I32),
        "DecodeWav" => return Some(DType::F32),
        operator if operator.starts_with("FakeQuant") => return Some(DType::F32),
        _ => {}
    }
    let value = KEYS.iter().find_map(|key| node.attribute(key))?;
    let number = value
        .r#type
        .or_else(|| value.list?.r#type.get(port.index).copied())?;
    tensor::dtype(number).ok()
}

/// The shape that a placeholder declares, or that TensorFlow cached on another node.
pub(crate) fn declared_shape(graph: &Graph, port: Port) -> PartialShape {
    /// Before this version of GraphDef, a placeholder's empty shape meant any shape.
    const SCALAR_PLACEHOLDERS: u32 = 22;
    let node = &graph.nodes[port.node];
    let declared = || {
        let shape = node
            .attribute("shape")
            .filter(|_| node.op.starts_with("Placeholder"));
        let sizes = shape?.shape?.sizes()?;
        (graph.producer >= SCALAR_PLACEHOLDERS || !sizes.is_empty()).then_some(sizes)
    };
    let cached = || {
        node.attribute("_output_shapes")?
            .list?
            .shape
            .get(port.index)?
            .sizes()
    };
    PartialShape(declared().or_else(cached))
}

//! Reads a frozen graph, and guesses its ends where the user names none.

use std::borrow::Cow;
use std::collections::BTreeMap;

use litesmith_ir::{Folder, Model, Selection};
use litesmith_lower::Error as LowerError;
use litesmith_lower::source::Input;
use litesmith_tensor::Storage;

use crate::graph::{Graph, Port};
use crate::interface::{
    DEFAULT_SIGNATURE, Interface, declared_dtype, declared_shape, placeholders,
};
use crate::proto::{FunctionDef, GraphDef, NodeDef, decode};
use crate::{Error, Flaw, lower, sniff};

/// What can be said of a frozen graph without converting it.
#[derive(Debug)]
pub struct Survey {
    /// The placeholders that the likely outputs depend on.
    pub inputs: Vec<Input>,
    /// The names of the values that nothing uses.
    pub outputs: Vec<String>,
    /// How often each operator occurs, in the graph and in its functions.
    pub operators: BTreeMap<String, usize>,
}

/// Converts a GraphDef, binary or text.
pub fn read_graph_def(
    file: &Storage,
    selection: &Selection,
    folder: Folder,
) -> Result<Model, Error> {
    if let Some(wrong) = selection
        .signatures
        .iter()
        .find(|key| *key != DEFAULT_SIGNATURE)
    {
        return Err(
            LowerError::unknown_name("signature", wrong, [DEFAULT_SIGNATURE.into()]).into(),
        );
    }
    let graph = Graph::decode(&sniff::binary::<GraphDef>(file)?, file)?;
    let mut interface = Interface::default();
    if selection.outputs.is_empty() {
        let ends = Ends::of(&graph);
        interface.outputs = ends
            .outputs
            .iter()
            .map(|&port| (graph.name(port), port))
            .collect();
        if ends.outputs.is_empty() || ends.outputs.len() > 1 && ends.has_leftovers {
            let names = interface.outputs.into_iter().map(|(name, _)| name);
            return Err(LowerError::unclear_outputs(names).into());
        }
    }
    let fills_table = |node: &NodeDef| {
        node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport")
    };
    let initializers = (0..graph.nodes.len()).filter(|&node| fills_table(&graph.nodes[node]));
    let mut graph = Cow::Borrowed(&graph);
    let interface = interface.narrowed(&mut graph, selection, folder)?;
    let mut program = interface.program(&graph, initializers.collect())?;
    program.fix_input_shapes(selection)?;
    lower::lower(
        &program,
        graph.definitions.clone(),
        &selection.allowed,
        folder,
    )
}

/// Finds the likely inputs and outputs of a GraphDef, and counts its operators.
pub fn survey_graph_def(file: &Storage) -> Result<Survey, Error> {
    let graph = Graph::decode(&sniff::binary::<GraphDef>(file)?, file)?;
    let outputs = Ends::of(&graph).outputs;
    let input = |port| {
        let (name, shape) = (graph.name(port), declared_shape(&graph, port));
        declared_dtype(&graph, port).map(|dtype| Input { name, dtype, shape })
    };
    Ok(Survey {
        inputs: placeholders(&graph, &outputs)?
            .into_iter()
            .filter_map(input)
            .collect(),
        outputs: outputs.iter().map(|&port| graph.name(port)).collect(),
        operators: census(&graph)?,
    })
}

pub(crate) fn census(graph: &Graph) -> Result<BTreeMap<String, usize>, Flaw> {
    let mut counts = BTreeMap::new();
    let mut count = |operator| *counts.entry(operator).or_default() += 1;
    graph.nodes.iter().for_each(|node| count(node.op.clone()));
    for function in graph.library.values() {
        for node in decode::<FunctionDef>(function)?.node_def {
            count(decode::<NodeDef>(&node)?.op);
        }
    }
    Ok(counts)
}

/// What a graph's unused nodes suggest.
struct Ends {
    outputs: Vec<Port>,
    /// Whether training or saving left nodes behind, so that an unused value may be one of theirs.
    has_leftovers: bool,
}

impl Ends {
    fn of(graph: &Graph) -> Self {
        const BOOKKEEPING: &[&str] = &["Assign", "Apply", "Save", "Restore", "Summary", "Variable"];
        const NOT_COMPUTED: &[&str] = &[
            "Const",
            "NoOp",
            "Placeholder",
            "Assert",
            "InitializeTable",
            "LookupTableImport",
        ];
        let mut used = vec![false; graph.nodes.len()];
        let mut computed = vec![true; graph.nodes.len()];
        let mut outputs = Vec::new();
        let mut has_leftovers = false;
        for (position, node) in graph.nodes.iter().enumerate() {
            let inputs: Vec<_> = node
                .input
                .iter()
                .filter_map(|name| graph.port(name))
                .collect();
            inputs.iter().for_each(|port| used[port.node] = true);
            let is_any = |words: &[&str]| words.iter().any(|word| node.op.contains(word));
            // An unused copy of a Switch's output is a pivot, which only control edges would use.
            let is_pivot = |port: &Port| graph.nodes[port.node].op == "Switch";
            let is_pivot = node.op == "Identity" && inputs.iter().any(is_pivot);
            let is_exit = node.op == "Exit";
            computed[position] =
                !(is_any(BOOKKEEPING) || is_any(NOT_COMPUTED) || is_pivot || is_exit);
            has_leftovers |= is_any(BOOKKEEPING);
            if node.op == "_Retval" {
                outputs.extend(inputs.first());
            }
        }
        if outputs.is_empty() {
            let nodes = (0..used.len()).filter(|&node| computed[node] && !used[node]);
            for node in nodes {
                let is_detector = graph.nodes[node].op == lower::marks::DETECTION;
                let results = 0..if is_detector { 4 } else { 1 };
                outputs.extend(results.map(|index| Port { node, index }));
            }
        }
        Self {
            outputs,
            has_leftovers,
        }
    }
}

//! Finds the inputs, outputs and operators of each entry that the user asked for.

use litesmith_ir::{Entry, Selection};
use litesmith_lower::Error as Refusal;
use litesmith_lower::source::PartialShape;
use litesmith_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::{File, Port, Signature, Subgraph};
use crate::Error;
use crate::names::Names;

/// The part of a subgraph that becomes an entry.
pub struct Interface {
    pub name: String,
    pub aliases: Vec<String>,
    pub subgraph: usize,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Whether each operator of the subgraph belongs to it.
    pub kept: Vec<bool>,
    /// Whether the user chose its inputs or outputs.
    pub is_cut: bool,
    /// The shapes that the user gave, by tensor.
    pub shapes: FxHashMap<usize, Vec<Option<usize>>>,
}

pub fn interfaces(file: &File, selection: &Selection) -> Result<Vec<Interface>, Error> {
    if !selection.tags.is_empty() {
        return Err(
            Refusal::Selection("only a SavedModel has tags; leave out --tags".into()).into(),
        );
    }
    let mut all: Vec<_> = file
        .signatures
        .iter()
        .map(|each| Interface::new(file, each))
        .collect();
    // Callers that know no signatures run the first subgraph.
    if all.iter().all(|each| each.subgraph != 0) {
        let mut keys = Names::default();
        all.iter().for_each(|each| drop(keys.claim(&each.name)));
        let unnamed = Signature {
            key: keys.claim(Entry::DEFAULT_NAME),
            subgraph: 0,
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        all.push(Interface::new(file, &unnamed));
    }
    all.sort_by_key(|each| each.subgraph);

    for key in &selection.signatures {
        if all.iter().all(|each| each.name != *key) {
            let known = all.into_iter().map(|each| each.name);
            return Err(Refusal::unknown_name("signature", key, known).into());
        }
    }
    all.retain(|each| selection.signatures.is_empty() || selection.signatures.contains(&each.name));
    all.dedup_by(|later, first| {
        let same = (later.subgraph, &later.inputs, &later.outputs)
            == (first.subgraph, &first.inputs, &first.outputs);
        first.aliases.extend(same.then(|| later.name.clone()));
        same
    });
    if !selection.inputs.is_empty() || !selection.outputs.is_empty() {
        let [only] = &mut all[..] else {
            let request = "--input and --output cut one signature; choose it with --signature";
            return Err(Refusal::Selection(request.into()).into());
        };
        only.cut(&file.subgraphs[only.subgraph], selection)?;
    }
    for (name, sizes) in &selection.input_shapes {
        let mut found = false;
        for each in &mut all {
            if let Some(port) = find(&file.subgraphs[each.subgraph], &each.inputs, name) {
                each.shapes.insert(port.tensor, sizes.clone());
                found = true;
            }
        }
        if !found {
            let known = all
                .into_iter()
                .flat_map(|each| each.inputs)
                .map(|port| port.name);
            return Err(Refusal::unknown_name("input", name, known).into());
        }
    }
    for each in all.iter_mut().filter(|_| selection.single_batch) {
        each.fix_batches(&file.subgraphs[each.subgraph]);
    }
    Ok(all)
}

/// The port that has a name, or whose tensor has it, with or without a final `:0`.
fn find<'p>(subgraph: &Subgraph, ports: &'p [Port], name: &str) -> Option<&'p Port> {
    let tensor = |port: &Port| subgraph.tensors[port.tensor].name.as_str();
    let bare = |name| str::strip_suffix(name, ":0").unwrap_or(name);
    let exact = ports
        .iter()
        .find(|port| port.name == name || tensor(port) == name);
    exact.or_else(|| ports.iter().find(|port| bare(tensor(port)) == bare(name)))
}

/// A port for each tensor, in order, then the signature's other ports. Where the signature has no
/// name for a tensor, the port takes the tensor's.
fn ports(subgraph: &Subgraph, tensors: &[usize], named: &[Port], kind: &str) -> Vec<Port> {
    let mut names = Names::default();
    let mut spare = FxHashMap::<usize, Vec<String>>::default();
    for port in named.iter().rev() {
        spare
            .entry(port.tensor)
            .or_default()
            .push(names.claim(&port.name));
    }
    let mut take = |tensor| spare.get_mut(&tensor).and_then(Vec::pop);
    let mut ports = Vec::new();
    for (position, &tensor) in tensors.iter().enumerate() {
        let name = take(tensor).unwrap_or_else(|| match subgraph.tensors[tensor].name.as_str() {
            "" => names.claim(&format!("{kind}_{position}")),
            name => names.claim(name),
        });
        ports.push(Port { name, tensor });
    }
    for &Port { tensor, .. } in named {
        ports.extend(take(tensor).map(|name| Port { name, tensor }));
    }
    ports
}

impl Interface {
    fn new(file: &File, signature: &Signature) -> Self {
        let subgraph = &file.subgraphs[signature.subgraph];
        let mut inputs = ports(subgraph, &subgraph.inputs, &signature.inputs, "input");
        // Old files list constants among the inputs, though nothing can be written to them.
        let mut seen = FxHashSet::default();
        inputs.retain(|port| {
            subgraph.tensors[port.tensor].data.is_none() && seen.insert(port.tensor)
        });
        Self {
            name: signature.key.clone(),
            aliases: Vec::new(),
            subgraph: signature.subgraph,
            inputs,
            outputs: ports(subgraph, &subgraph.outputs, &signature.outputs, "output"),
            kept: vec![true; subgraph.operators.len()],
            is_cut: false,
            shapes: FxHashMap::default(),
        }
    }

    fn fix_batches(&mut self, subgraph: &Subgraph) {
        for port in &self.inputs {
            let stated = PartialShape(subgraph.tensors[port.tensor].stated());
            let given = PartialShape(self.shapes.get(&port.tensor).cloned());
            // Shapes in conflict stay as they were given, for the reader to refuse.
            let merged = stated.merge(&given).and_then(|merged| merged.0);
            let dynamic = merged.filter(|sizes| sizes.first() == Some(&None));
            self.shapes
                .extend(dynamic.map(|sizes| (port.tensor, sizes)));
        }
        litesmith_lower::fix_batches(self.shapes.values_mut());
    }

    fn cut(&mut self, subgraph: &Subgraph, selection: &Selection) -> Result<(), Refusal> {
        let tensors: Vec<_> = (0..subgraph.tensors.len()).collect();
        let all = [
            &self.inputs[..],
            &self.outputs,
            &ports(subgraph, &tensors, &[], "tensor"),
        ]
        .concat();
        let resolve = |names: &[String]| {
            let mut found: Vec<Port> = Vec::new();
            for name in names {
                let known = || all.iter().map(|port| port.name.clone());
                let port = find(subgraph, &all, name);
                let port = port.ok_or_else(|| Refusal::unknown_name("tensor", name, known()))?;
                if found.iter().any(|earlier| earlier.tensor == port.tensor) {
                    return Err(Refusal::Selection(format!("{name:?} is named twice")));
                }
                found.push(port.clone());
            }
            Ok(found)
        };
        let mut inputs = resolve(&selection.inputs)?;
        if !selection.outputs.is_empty() {
            self.outputs = resolve(&selection.outputs)?;
        }
        let needed = self.keep_needed(subgraph, &inputs);
        inputs.extend(self.inputs.drain(..).filter(|port| needed[port.tensor]));
        (self.inputs, self.is_cut) = (inputs, true);
        Ok(())
    }

    /// Keeps the operators that the outputs need, and says which tensors beyond `given` those use.
    fn keep_needed(&mut self, subgraph: &Subgraph, given: &[Port]) -> Vec<bool> {
        let mut writers = vec![Vec::new(); subgraph.tensors.len()];
        let mut resource_writers = Vec::new();
        for (number, operator) in subgraph.operators.iter().enumerate() {
            operator
                .outputs
                .iter()
                .for_each(|&tensor| writers[tensor].push(number));
            if operator.outputs.is_empty() {
                resource_writers.push(number);
            }
        }
        self.kept.fill(false);
        let mut needed = vec![false; subgraph.tensors.len()];
        let mut pending: Vec<_> = self.outputs.iter().map(|port| port.tensor).collect();
        while let Some(tensor) = pending.pop() {
            if needed[tensor] || given.iter().any(|port| port.tensor == tensor) {
                continue;
            }
            needed[tensor] = true;
            if subgraph.tensors[tensor].dtype == DType::Resource {
                writers[tensor].append(&mut resource_writers);
            }
            for &number in &writers[tensor] {
                if !std::mem::replace(&mut self.kept[number], true) {
                    pending.extend(subgraph.operators[number].inputs.iter().flatten());
                }
            }
        }
        needed
    }
}

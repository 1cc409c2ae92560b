//! Refuses a model that its target cannot run, and says what would let it.

use std::collections::BTreeMap;

use litesmith_ir::ops::{Conv2d, Custom, FullyConnected};
use litesmith_ir::{Dim, Location, Model, Notice, Op};
use litesmith_optimize::target::{Element, Refusal, Target};
use litesmith_quantize::Request;
use litesmith_tensor::DType;

use crate::census;
use crate::error::{Error, ErrorKind, Result, abridged};

/// Refuses integer activations in which the target computes nothing.
pub(crate) fn check_precision(request: &Request, target: &Target) -> Result<()> {
    let choices = request.recipe.iter().flat_map(|recipe| recipe.choices());
    let mut integers = choices.filter_map(|choice| choice.activations.integers());
    let is_lacking = |&dtype: &DType| !computes_in(target, Element::quantized(dtype));
    let Some(dtype) = integers.find(is_lacking) else {
        return Ok(());
    };
    let help = match computes_in(target, Element::quantized(DType::I8)) {
        true => "use --quantize int8, or another target",
        false => "use --quantize fp16 or dynamic, or another target",
    };
    let message = format!("the target {} does not compute in {dtype}", target.name);
    Err(Error::new(ErrorKind::Options, message).with_help(help))
}

/// Whether a target has a layer on such elements, or has no layers to tell by.
fn computes_in(target: &Target, element: Element) -> bool {
    let layers = [
        Op::from(Conv2d::default()),
        FullyConnected::default().into(),
    ];
    let tables = target.operators.iter();
    let mut forms = tables
        .flat_map(|table| layers.iter().filter_map(|op| table.get(op.file_name())))
        .flatten()
        .peekable();
    forms.peek().is_none() || forms.any(|form| form.takes(element, None))
}

/// Refuses inputs with a dynamic size, where the target needs all sizes beforehand.
pub(crate) fn check_sizes(model: &Model, target: &Target) -> Result<()> {
    let mut dynamic = BTreeMap::new();
    for entry in model.entries.iter().filter(|_| !target.dynamic_sizes) {
        let inputs = entry.inputs.iter().zip(entry.graph.inputs());
        let types = inputs.map(|(name, &value)| (name, entry.graph.ty(value)));
        dynamic.extend(types.filter(|(_, ty)| ty.shape.fixed().is_none()));
    }
    if dynamic.is_empty() {
        return Ok(());
    }
    let size = |dim: &Dim| dim.size().map_or("N".to_owned(), |size| size.to_string());
    let flags = dynamic.iter().map(|(name, ty)| {
        let sizes = Vec::from_iter(ty.shape.iter().map(size)).join(",");
        format!("--input-shape {name}={sizes}")
    });
    let flags = Vec::from_iter(flags).join(" ");
    let message = format!("the target {} needs every size fixed", target.name);
    let inputs = dynamic
        .iter()
        .map(|(name, ty)| format!("input {name:?} is {ty}"));
    Err(Error::new(ErrorKind::Options, message)
        .with_details(inputs)
        .with_help(format!("give {flags}, with a size for each N")))
}

/// Refuses operators that neither the target nor a fallback runs. A custom operator is the
/// application's to supply.
pub(crate) fn check_operators(model: &Model, target: &Target) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (graph, node) in census::nodes(model) {
        let op = graph.op(node);
        let is_custom = op.inner().get::<Custom>().is_some_and(|op| !op.is_flex());
        // What LiteRT itself refuses, the writer reports.
        if let Some(refusal) = target.obstacle(graph, node)
            && !is_custom
            && graph.misfit(node).is_none()
        {
            let group = groups.entry((op.file_name(), refusal)).or_default();
            group.push(graph.location(node));
        }
    }
    let needed = groups.keys().map(|(_, refusal)| match refusal {
        Refusal::Release(release) => Some(*release),
        _ => None,
    });
    let Some(help) = groups.keys().map(|&(_, refusal)| remedy(refusal)).next() else {
        return Ok(());
    };
    let count: usize = groups.values().map(Vec::len).sum();
    let operators = format!("{count} operator{}", if count == 1 { "" } else { "s" });
    let (message, help) = match (needed.collect::<Option<Vec<_>>>(), target.release) {
        (Some(needed), Some(oldest)) => {
            let newest = needed.into_iter().fold(oldest, Ord::max);
            let help = format!("raise --runtime-version to {newest}, or {CUT}");
            (format!("runtime {oldest} lacks {operators}"), help)
        }
        _ => (
            format!("the target {} cannot run {operators}", target.name),
            help,
        ),
    };
    let details = groups.iter().map(|((name, refusal), places)| {
        let places = abridged(places.iter().map(ToString::to_string));
        format!("{name} {refusal}, in {places}")
    });
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_details(details)
        .with_help(help))
}

const CUT: &str = "cut that part off with --input or --output, and do its work in the application";

fn remedy(refusal: Refusal) -> String {
    match refusal {
        Refusal::Type(element) | Refusal::Weights(element)
            if element.quantized || element.dtype == DType::F16 =>
        {
            format!("choose another --quantize, such as int8, or {CUT}")
        }
        _ => format!("{CUT}; `litesmith ops --target` lists what a target takes"),
    }
}

/// Tells the user of a float model that its target computes only on integers.
pub(crate) fn lack_of_integers(model: &Model, target: &Target) -> Option<Notice> {
    let takes_floats = computes_in(target, Element::plain(DType::F32));
    let is_taken = |(graph, node)| target.refusal(graph, node).is_none();
    (!takes_floats && !census::nodes(model).any(is_taken)).then(|| Notice {
        message: format!(
            "{} takes none of the operators; it needs --quantize int8",
            target.name
        ),
        location: Location::default(),
    })
}

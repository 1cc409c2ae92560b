//! `litesmith ops`.

use std::path::PathBuf;

use clap::Args;
use litesmith::{Builtin, ElementType, Result, Support, TargetSupport};
use serde::Serialize;

use crate::page::{Page, Report, counted};

#[derive(Args)]
pub struct Arguments {
    /// Print the operator reference, with types and ranks
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// List what this target takes: a built-in one's name, or a file
    #[arg(long, value_name = "TARGET", conflicts_with = "markdown")]
    target: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Listing {
    Names(Support),
    Reference(Support),
    Target(TargetSupport),
}

pub fn run(arguments: Arguments) -> Result<Listing> {
    Ok(match arguments.target {
        Some(target) => Listing::Target(litesmith::target_support(target)?),
        None if arguments.markdown => Listing::Reference(litesmith::support()),
        None => Listing::Names(litesmith::support()),
    })
}

impl Report for Listing {
    fn write(&self, page: &mut Page) {
        match self {
            Self::Names(support) => write_names(page, support),
            Self::Reference(support) => write_reference(page, support),
            Self::Target(target) => write_target(page, target),
        }
    }
}

fn write_names(page: &mut Page, support: &Support) {
    let (tensorflow, litert, rules) = (&support.tensorflow, &support.litert, &support.rules);
    page.line(format!("{} TensorFlow operators", tensorflow.len()));
    page.list(tensorflow);
    for (kind, names) in keras_lists(support) {
        page.heading(format!("{} {kind}", names.len()));
        page.list(names);
    }
    page.heading(format!("{} ONNX operators", support.onnx.len()));
    page.list(&support.onnx);
    page.heading(format!("{} StableHLO operators", support.stablehlo.len()));
    page.list(&support.stablehlo);
    page.heading(format!("{} LiteRT builtins", litert.len()));
    page.list(litert.iter().map(|builtin| builtin.name));
    page.heading(format!("{} targets, for --target", support.targets.len()));
    page.list(&support.targets);
    page.heading(format!("{} rules, for --disable", rules.len()));
    page.list(rules);
}

fn keras_lists(support: &Support) -> [(&str, &[&'static str]); 3] {
    [
        ("Keras layers", &support.keras_layers),
        ("Keras 3 operations", &support.keras_operations),
        (
            "TensorFlow functions in Keras 2 models",
            &support.keras_functions,
        ),
    ]
}

fn write_by_initial(page: &mut Page, names: &[&str]) {
    let initial = |name: &str| name.chars().next();
    page.line("");
    for names in names.chunk_by(|a, b| initial(a) == initial(b)) {
        page.line(format!("- `{}`", names.join("`, `")));
    }
}

fn write_target(page: &mut Page, target: &TargetSupport) {
    let share = match &target.operators {
        Some(operators) => counted(operators.len(), "operator"),
        None => "all of LiteRT's builtins".to_owned(),
    };
    let rank = target
        .highest_rank
        .map(|rank| format!(" up to rank {rank}"));
    let rest = target
        .fallback
        .as_ref()
        .map(|name| format!(", and leaves the rest to {name}"));
    let limits = rank.unwrap_or_default() + &rest.unwrap_or_default();
    page.line(format!("{} takes {share}{limits}", target.name));
    let operators = target.operators.iter().flatten();
    page.table(
        operators.flat_map(|(name, forms)| forms.iter().map(|form| [name.clone(), form.clone()])),
    );
}

fn write_reference(page: &mut Page, support: &Support) {
    page.line("# Operators");
    page.heading("`litesmith ops --markdown` writes this page from the compiler's own tables.");

    page.heading("## TensorFlow");
    page.heading("These convert from SavedModels and frozen graphs.");
    write_by_initial(page, &support.tensorflow);

    page.heading("## Keras");
    page.heading("These convert from [`.keras` and `.h5` files](keras.md).");
    for (kind, names) in keras_lists(support) {
        page.heading(format!("### {kind}"));
        write_by_initial(page, names);
    }

    page.heading("## ONNX");
    page.heading("These convert from [ONNX models](onnx.md).");
    write_by_initial(page, &support.onnx);

    page.heading("## StableHLO");
    page.heading("These convert from [JAX models and MLIR](mlir.md).");
    write_by_initial(page, &support.stablehlo);

    page.heading("## LiteRT");
    page.heading("These builtins are read from `.tflite` files and written to them. The types and ranks are those");
    page.line("that litesmith gives LiteRT's kernels; it rewrites or refuses any others. No types are listed where it");
    page.line("checks none, as for an operator that is only carried over from a `.tflite` file.");
    page.heading("| operator | computes | types | quantized types | highest rank |");
    page.line("|---|---|---|---|---|");
    for builtin in &support.litert {
        page.line(format!("| {} |", row(builtin).join(" | ")));
    }

    page.heading("## Rules");
    page.heading("`convert --disable RULE` switches one of these rewrites off.");
    page.line("");
    for rule in &support.rules {
        page.line(format!("- `{rule}`"));
    }
}

fn row(builtin: &Builtin) -> [String; 5] {
    let names = |types: &[ElementType]| Vec::from_iter(types.iter().map(|ty| ty.name())).join(", ");
    let rank = builtin.highest_rank.map(|rank| rank.to_string());
    [
        format!("`{}`", builtin.name),
        builtin.description.replace('|', "\\|"),
        names(&builtin.types),
        names(&builtin.quantized_types),
        rank.unwrap_or_default(),
    ]
}

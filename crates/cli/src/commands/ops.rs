//! `litesmith ops`.

use clap::Args;
use litesmith::{Builtin, ElementType, Support};
use serde::Serialize;

use crate::page::{Page, Report};

#[derive(Args)]
pub struct Arguments {
    /// Print the operator reference, with types and ranks
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Listing {
    Names(Support),
    Reference(Support),
}

pub fn run(arguments: Arguments) -> Listing {
    match arguments.markdown {
        true => Listing::Reference(litesmith::support()),
        false => Listing::Names(litesmith::support()),
    }
}

impl Report for Listing {
    fn write(&self, page: &mut Page) {
        match self {
            Self::Names(support) => write_names(page, support),
            Self::Reference(support) => write_reference(page, support),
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
    page.heading(format!("{} LiteRT builtins", litert.len()));
    page.list(litert.iter().map(|builtin| builtin.name));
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

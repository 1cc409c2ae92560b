//! One HTML page about a model, which works offline.
//!
//! The facts go into the page as JSON, and its script draws them through the DOM alone, so that no
//! name from a model is ever read as markup.

mod facts;

use litesmith_check::Layers;
use litesmith_ir::Model;
use litesmith_optimize::target::Target;
use serde::Serialize;

use self::facts::Sheet;

/// What a report is about.
pub struct Subject<'a> {
    /// The model's name.
    pub title: &'a str,
    /// The size of its file.
    pub bytes: u64,
    /// The model, as it is in that file.
    pub model: &'a Model,
    /// The target whose partitions are shown.
    pub target: &'a Target,
    /// How its layers compare with its source's, on one call of each signature that was run.
    pub layers: &'a [Layers<'a>],
    /// What the reader should know about that comparison.
    pub comparison: Option<String>,
}

#[derive(Serialize)]
struct Facts<'a> {
    title: &'a str,
    bytes: u64,
    target: &'a str,
    comparison: Option<&'a str>,
    sheets: Vec<Sheet>,
}

/// The text of the page.
pub fn page(subject: &Subject) -> String {
    const SCRIPTS: [&str; 3] = [
        include_str!("report/layout.js"),
        include_str!("report/draw.js"),
        include_str!("report/page.js"),
    ];

    let facts = Facts {
        title: subject.title,
        bytes: subject.bytes,
        target: &subject.target.name,
        comparison: subject.comparison.as_deref(),
        sheets: facts::sheets(subject),
    };
    let facts = serde_json::to_string(&facts).expect("the facts have only string keys");
    include_str!("report/page.html")
        .replacen("/* style */", include_str!("report/page.css"), 1)
        .replacen("/* scripts */", &SCRIPTS.concat(), 1)
        // Nothing else can end a script element, or open a comment in one.
        .replacen("/* facts */", &facts.replace('<', "\\u003c"), 1)
}

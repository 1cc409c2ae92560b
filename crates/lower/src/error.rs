//! Why a source model could not be lowered.

use std::fmt;

use litesmith_ir::{Located, Location, Type};

use crate::source::PartialShape;

/// How many names or faults a message lists.
const LISTED: usize = 8;

/// Why a source model could not be lowered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nodes that the model needs could not be lowered.
    #[error("{0}")]
    Nodes(Problems),
    /// The user named something that the model lacks.
    #[error("the model has no {kind} {name:?}; {}", alternatives(closest, *total))]
    UnknownName {
        /// What was named, such as `signature`.
        kind: &'static str,
        /// The name as it was given.
        name: String,
        /// The model's names that are most like it.
        closest: Vec<String>,
        /// How many such names the model has.
        total: usize,
    },
    /// An input's rank is known neither from the model nor from the user.
    #[error("the model gives no shape for input {0:?}; state one, as in --input-shape {name}=1,224,224,3", name = .0.escape_debug())]
    UnknownRank(String),
    /// The user's shape for an input contradicts the model's.
    #[error(
        "input {input:?} has shape {declared} in the model, which contradicts the given {given}"
    )]
    ShapeConflict {
        /// The input's name.
        input: String,
        /// The model's shape.
        declared: PartialShape,
        /// The user's shape.
        given: PartialShape,
    },
    /// What the user selected is incomplete or inconsistent.
    #[error("{0}")]
    Selection(String),
}

impl Error {
    /// Says that there is no `kind` called `name`, and which of those `known` come closest.
    pub fn unknown_name(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = String>,
    ) -> Self {
        // Comparing takes time in the product of the lengths.
        let folded = |text: &str| text.chars().take(200).collect::<String>().to_lowercase();
        let wanted = folded(name);
        let ranked = known.into_iter().map(|known| {
            let text = folded(&known);
            (
                !text.contains(&wanted),
                strsim::levenshtein(&text, &wanted),
                known,
            )
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort();
        ranked.dedup();
        let (name, total) = (name.into(), ranked.len());
        let closest = ranked
            .into_iter()
            .take(LISTED)
            .map(|(.., name)| name)
            .collect();
        Self::UnknownName {
            kind,
            name,
            closest,
            total,
        }
    }

    /// Asks for the outputs of a graph that names none, of which `candidates` are likely.
    pub fn unclear_outputs(candidates: impl IntoIterator<Item = String>) -> Self {
        let candidates: Vec<_> = candidates.into_iter().take(LISTED).collect();
        let request =
            "the graph does not say which values are its outputs; name them with --output";
        Self::Selection(match candidates.is_empty() {
            true => request.into(),
            false => format!("{request}. Likely ones are {}", quoted(&candidates)),
        })
    }
}

fn quoted(names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
    names.join(", ")
}

fn alternatives(closest: &[String], total: usize) -> String {
    match total {
        0 => "it has none".into(),
        1..=LISTED => format!("it has {}", quoted(closest)),
        _ => format!("the closest of its {total} are {}", quoted(closest)),
    }
}

/// Everything that keeps a model's nodes from being lowered.
#[derive(Debug, Default)]
pub struct Problems {
    /// The operators that have no lowering.
    pub unsupported: Vec<Unsupported>,
    /// The nodes whose operands or attributes are wrong, or beyond what their lowering covers.
    pub faults: Vec<Located>,
}

/// An operator that has no lowering.
#[derive(Debug)]
pub struct Unsupported {
    /// Its name.
    pub operator: String,
    /// Where it is first used.
    pub location: Location,
    /// The type of its first tensor operand there, where that is known.
    pub operand: Option<Type>,
    /// How many nodes use it.
    pub count: usize,
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = match self.unsupported.len() {
            0 => Vec::new(),
            1 => vec!["1 operator has no LiteRT equivalent".to_owned()],
            count => vec![format!("{count} operators have no LiteRT equivalent")],
        };
        let name = |entry: &Unsupported| entry.operator.escape_debug().to_string();
        let width = self.unsupported.iter().map(|entry| name(entry).len()).max();
        let width = width.unwrap_or(0).min(60);
        for entry in &self.unsupported {
            let operand = entry.operand.as_ref().map(|ty| format!(", on {ty}"));
            let others = match entry.count {
                0 | 1 => String::new(),
                2 => ", and 1 more place".into(),
                count => format!(", and {} more places", count - 1),
            };
            let (name, location, operand) =
                (name(entry), &entry.location, operand.unwrap_or_default());
            lines.push(format!("  {name:width$}   in {location}{operand}{others}"));
        }
        lines.extend(self.faults.iter().take(LISTED).map(Located::to_string));
        if self.faults.len() > LISTED {
            lines.push(format!("and {} more faults", self.faults.len() - LISTED));
        }
        f.write_str(&lines.join("\n"))
    }
}

//! Matches named arrays to a signature's inputs, and deals them out as calls.

use std::path::PathBuf;

use litesmith_tensor::numpy::{NumpyError, Rows};
use litesmith_tensor::{DType, Tensor, TensorError};

use super::layout::{Intent, Layout, Parts, advice, agreed, layouts};
use crate::arguments::stated;
use crate::array::misfit;
use crate::arrays::unreadable;
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::{Port, Signature};

/// An array that is read along axis 0.
pub(super) enum Stack {
    File { rows: Box<Rows>, path: PathBuf },
    Memory { tensor: Tensor, done: usize },
}

impl Stack {
    fn shape(&self) -> &[usize] {
        match self {
            Self::File { rows, .. } => rows.shape(),
            Self::Memory { tensor, .. } => tensor.shape(),
        }
    }

    fn dtype(&self) -> DType {
        match self {
            Self::File { rows, .. } => rows.dtype(),
            Self::Memory { tensor, .. } => tensor.dtype(),
        }
    }

    fn read(&mut self, count: usize) -> Result<Tensor> {
        match self {
            Self::File { rows, path } => {
                (rows.read(count)).map_err(|error: NumpyError| unreadable(path, &error))
            }
            Self::Memory { tensor, done } => {
                let Some(&all) = tensor.shape().first() else {
                    return Ok(tensor.clone());
                };
                let start = std::mem::replace(done, all.min(*done + count));
                tensor.rows(start..*done).map_err(misfit)
            }
        }
    }
}

/// Arrays by name. One that cannot be read is an error only if an input takes it.
pub(super) type Named = Vec<(String, Result<Stack>)>;

/// For each input, which of `names` is its array.
fn positions(signature: &Signature, names: &[&str]) -> Vec<Option<usize>> {
    let find = |wanted: &str| names.iter().position(|name| *name == wanted);
    let inputs = signature.inputs.iter().enumerate();
    let by_order = |position| find(&format!("arr_{position}"));
    // Unnamed arrays beyond the inputs would be labels, and nothing says which those are.
    let is_ordered = names.len() == signature.inputs.len();
    let place = |(position, port): (_, &Port)| {
        find(&port.name).or(by_order(position).filter(|_| is_ordered))
    };
    inputs.map(place).collect()
}

/// The inputs of one signature, ready to be dealt out.
pub(super) struct Deck {
    pub parts: Parts,
    /// The names of the arrays that no input takes.
    pub unused: Vec<String>,
    hands: Vec<Hand>,
    dealt: usize,
}

struct Hand {
    stack: Stack,
    layout: Layout,
    /// The calls of the part that was read last, along a new axis 0.
    part: Option<Tensor>,
}

impl Deck {
    /// `what` says where the arrays are, as in `the arrays of "data.npz"`.
    pub fn new(
        signature: &Signature,
        arrays: Named,
        intent: Intent,
        has_state: bool,
        what: &str,
    ) -> Result<Self> {
        let refusal = |problems: Vec<String>, help: String| {
            let message = format!(
                "{what} cannot calibrate signature {}",
                quoted(&signature.key)
            );
            (Error::new(ErrorKind::Arrays, message).with_details(problems)).with_help(help)
        };
        let ports = &signature.inputs;
        let (names, stacks): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
        let places = positions(signature, &Vec::from_iter(names.iter().map(String::as_str)));
        let unused = (0..names.len()).filter(|place| !places.contains(&Some(*place)));
        let unused = Vec::from_iter(unused.map(|place| names[place].clone()));
        if places.contains(&None) {
            let missing = ports
                .iter()
                .zip(&places)
                .filter(|(_, place)| place.is_none());
            let missing =
                missing.map(|(port, _)| format!("{}, and no array has that name", stated(port)));
            let strays = (!unused.is_empty())
                .then(|| format!("no input is named {}", abridged(unused.iter().map(quoted))));
            let is_unnamed = !names.is_empty() && names.iter().all(|name| name.starts_with("arr_"));
            let strays = match is_unnamed {
                true => Some(format!(
                    "arrays with no names go to the inputs in order, but their count is {} and that of the inputs {}",
                    names.len(),
                    ports.len()
                )),
                false => strays,
            };
            let keywords = abridged(ports.iter().map(|port| format!("{}=…", port.name)));
            let help =
                format!("name the arrays after the inputs, as in numpy.savez(path, {keywords})");
            return Err(refusal(missing.chain(strays).collect(), help));
        }
        let mut stacks = Vec::from_iter(stacks.into_iter().map(Some));
        let taken = places
            .iter()
            .flatten()
            .filter_map(|&place| stacks[place].take());
        let stacks = taken.collect::<Result<Vec<_>>>()?;

        let inputs = || ports.iter().zip(&stacks);
        let candidates =
            inputs().map(|(port, stack)| layouts(port, stack.shape(), intent, has_state));
        let candidates = Vec::from_iter(candidates);
        let Some((parts, layouts)) = agreed(&candidates) else {
            let is_misshapen = candidates.iter().any(Vec::is_empty);
            let at_fault = inputs()
                .zip(&candidates)
                .filter(|(_, all)| all.is_empty() == is_misshapen);
            let problem = |((port, stack), _): ((&Port, &Stack), _)| {
                let (ty, shape) = (stack.dtype(), stack.shape());
                let advice = advice(port, shape, has_state).filter(|_| is_misshapen);
                let advice = advice
                    .map(|advice| format!("; {advice}"))
                    .unwrap_or_default();
                format!("{}, and its array is {ty}{shape:?}{advice}", stated(port))
            };
            let help = match (is_misshapen, intent) {
                (false, _) => "give each input the same number of samples, along axis 0",
                (true, Intent::Stacked) => "stack samples of the input's shape along axis 0",
                (true, Intent::OneCall) => "give each call an array of the input's shape",
            };
            return Err(refusal(at_fault.map(problem).collect(), help.into()));
        };
        if parts.calls() == 0 {
            let empty = inputs().map(|(port, stack)| {
                format!(
                    "{}, and its array is {}{:?}, which holds no samples",
                    stated(port),
                    stack.dtype(),
                    stack.shape()
                )
            });
            return Err(refusal(
                empty.collect(),
                "give some 100 samples like those that the model will see".into(),
            ));
        }
        let hand = |(stack, layout)| Hand {
            stack,
            layout,
            part: None,
        };
        Ok(Self {
            parts,
            unused,
            hands: stacks.into_iter().zip(layouts).map(hand).collect(),
            dealt: 0,
        })
    }

    /// The inputs of the next of [`Parts::calls`], as they are stored.
    pub fn deal(&mut self) -> Result<Vec<Tensor>> {
        let calls = self.parts.run.unwrap_or(1);
        let position = self.dealt % calls;
        self.dealt += 1;
        let deal = |Hand {
                        stack,
                        layout,
                        part,
                    }: &mut Hand| {
            let (calls, position) = layout.parts.map_or((1, 0), |_| (calls, position));
            let held = match part.take() {
                Some(held) if position > 0 || layout.parts.is_none() => held,
                _ => {
                    let rows = filled(stack.read(layout.rows)?, layout.rows);
                    let shape = [&[calls], &layout.shape[..]].concat();
                    rows.and_then(|rows| rows.reshaped(shape)).map_err(misfit)?
                }
            };
            let call = part.insert(held).rows(position..position + 1);
            (call.and_then(|call| call.reshaped(layout.shape.clone()))).map_err(misfit)
        };
        self.hands.iter_mut().map(deal).collect()
    }

    /// Where the call at a position is in the arrays, counting from 0 as NumPy does.
    pub fn describe(&self, position: usize) -> String {
        let rows = self.hands.iter().map(|hand| hand.layout.rows).max();
        match (self.parts.run, rows) {
            (Some(calls), _) => format!("call {} of sample {}", position % calls, position / calls),
            (None, Some(rows @ 2..)) if self.parts.count > 1 => {
                format!("the batch from sample {}", position * rows)
            }
            (None, _) => format!("sample {position}"),
        }
    }
}

/// A last batch that is too small repeats its rows, which changes no range.
fn filled(rows: Tensor, wanted: usize) -> Result<Tensor, TensorError> {
    match rows.shape().first() {
        Some(&found @ 1..) if found < wanted => {
            let shape = [&[wanted.next_multiple_of(found)], &rows.shape()[1..]].concat();
            rows.repeated(shape)?.rows(0..wanted)
        }
        _ => Ok(rows),
    }
}

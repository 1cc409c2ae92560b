//! Decides whether a model's answers agree with a trial's.

use fastrand::Rng;
use litesmith_engine::{Error, Options};
use litesmith_ir::Model;
use litesmith_ir::trace::stage;
use litesmith_tensor::limits;

use crate::flow::follows_chance;
use crate::noise::{Noise, nudged};
use crate::search::LARGEST_TENSOR;
use crate::trial::{Call, Trial};
use crate::{Difference, Gap, Numbers};

/// How many pairs of shaken runs may fail to explain a difference before it stands.
const MOST_SHAKES: usize = 4;

/// What a check that passed has compared.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Coverage {
    /// How many calls.
    pub calls: usize,
    /// What it left out.
    pub gaps: Vec<Gap>,
}

/// What is wrong with an answer.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// The output at a position differs.
    Differs(usize, Difference),
    /// There is none, though the reference gave one.
    Fails(Error),
}

/// A call on which two models differ by more than rounding explains.
#[derive(Debug, Clone)]
pub struct Mismatch<'a> {
    /// That call, after those that set up its state.
    pub trial: Trial<'a>,
    /// How they differ.
    pub fault: Fault,
    noise: Noise,
}

/// Compares two models on generated inputs, within the limits on a check's work.
pub fn check<'a>(
    reference: &'a Model,
    candidate: &Model,
    threads: usize,
) -> Result<Coverage, Box<Mismatch<'a>>> {
    let options = Options {
        threads,
        budget: Some(limits::CHECKED_WORK),
        largest: Some(LARGEST_TENSOR),
        ..Options::default()
    };
    let (mut trial, gaps) = stage("run the reference", || {
        Trial::generate(reference, candidate, options)
    });
    // What the reference has just done within the budget may take other operators more.
    trial.options.budget = Some(4 * limits::CHECKED_WORK);
    trial.options.largest = Some(4 * LARGEST_TENSOR);
    let mut coverage = stage("run the result", || {
        trial.judge_generated(candidate, &trial.replay(candidate))
    })?;
    coverage.gaps.splice(..0, gaps);
    Ok(coverage)
}

impl<'a> Trial<'a> {
    /// Judges the answers to the calls, as [`Self::replay`] gives them.
    pub fn judge(
        &self,
        answers: &[Result<Vec<Numbers>, Error>],
    ) -> Result<Coverage, Box<Mismatch<'a>>> {
        self.judge_with(answers, Some)
    }

    /// Judges the reference's own answer to its one call by the answer that it should give.
    pub fn expecting(&self, expected: Vec<Numbers>) -> Result<Coverage, Box<Mismatch<'a>>> {
        // Only the reference can be shaken, so the two change places and then change back.
        self.judge(&[Ok(expected.clone())]).map_err(|mut mismatch| {
            if let Fault::Differs(output, difference) = &mut mismatch.fault
                && let Some(reversed) =
                    Difference::between(&expected[*output], &self.calls[0].outputs[*output])
            {
                *difference = reversed;
            }
            mismatch
        })
    }

    /// Judges a model's answers to inputs that are nothing special, so that a difference counts only if
    /// inputs near them show one too. That of a tie does not.
    pub fn judge_generated(
        &self,
        model: &Model,
        answers: &[Result<Vec<Numbers>, Error>],
    ) -> Result<Coverage, Box<Mismatch<'a>>> {
        self.judge_with(answers, |mismatch| {
            let (mut random, calls) = (Rng::with_seed(0), mismatch.trial.calls.iter());
            let calls = calls.map(|call| (call.entry, nudged(&call.inputs, &mut random)));
            match Trial::record(self.reference, self.options.clone(), calls) {
                Ok(near) if near.judge(&near.replay(model)).is_ok() => None,
                _ => Some(mismatch),
            }
        })
    }

    fn judge_with(
        &self,
        answers: &[Result<Vec<Numbers>, Error>],
        confirm: impl Fn(Box<Mismatch<'a>>) -> Option<Box<Mismatch<'a>>>,
    ) -> Result<Coverage, Box<Mismatch<'a>>> {
        let (mut coverage, mut doubts) = (Coverage::default(), Vec::new());
        for (position, answer) in answers.iter().enumerate().take(self.calls.len()) {
            if let Some(gap) = answer.as_ref().err().and_then(Gap::of) {
                coverage.gaps.push(gap);
                break;
            }
            match self.judge_call(position, answer) {
                Ok(drowned) => doubts.push((self.calls[position].entry, drowned)),
                Err(mismatch) => confirm(mismatch).map_or(Ok(()), Err)?,
            }
            coverage.calls += 1;
        }
        // An output counts as compared if any one call has shown it clearly.
        for (position, entry) in self.reference.entries.iter().enumerate() {
            let calls = Vec::from_iter(doubts.iter().filter(|(called, _)| *called == position));
            for (output, name) in entry.outputs.iter().enumerate() {
                if !calls.is_empty() && calls.iter().all(|(_, drowned)| drowned.contains(&output)) {
                    coverage.gaps.push(Gap::Unstable(name.clone()));
                }
            }
        }
        Ok(coverage)
    }

    /// Returns the positions of the outputs in which rounding could hide a fault.
    fn judge_call(
        &self,
        position: usize,
        answer: &Result<Vec<Numbers>, Error>,
    ) -> Result<Vec<usize>, Box<Mismatch<'a>>> {
        let call = &self.calls[position];
        let mut noise = Noise::new(&call.outputs);
        let Some(mut fault) = self.fault(call, answer, &noise) else {
            return Ok(Vec::new());
        };
        let trial = self.excerpt(position);
        for _ in 0..MOST_SHAKES {
            stage("measure rounding", || noise.measure(&trial));
            match self.fault(call, answer, &noise) {
                Some(left) if !noise.met_nan => fault = left,
                left => {
                    let is_drowned =
                        |&at: &usize| left.is_some() || noise.drowns(at, &call.outputs[at]);
                    return Ok((0..call.outputs.len()).filter(is_drowned).collect());
                }
            }
        }
        Err(Box::new(Mismatch {
            trial,
            fault,
            noise,
        }))
    }

    /// The first thing about an answer that `noise` does not explain.
    fn fault(
        &self,
        call: &Call,
        answer: &Result<Vec<Numbers>, Error>,
        noise: &Noise,
    ) -> Option<Fault> {
        let found = match answer {
            Ok(found) => found,
            Err(error) => return Some(Fault::Fails(error.clone())),
        };
        let is_random = follows_chance(&self.reference.entries[call.entry].graph);
        let mut pairs = call.outputs.iter().zip(found).enumerate();
        pairs.find_map(|(output, (expected, found))| {
            let difference = Difference::between(expected, found)?;
            let is_excused = is_random[output] || noise.explains(output, expected, found);
            (!is_excused).then_some(Fault::Differs(output, difference))
        })
    }
}

impl Mismatch<'_> {
    /// The call.
    pub fn call(&self) -> &Call {
        &self.trial.calls[self.trial.calls.len() - 1]
    }

    /// Whether another model is wrong on this call too.
    pub fn shows_in(&self, model: &Model) -> bool {
        let answers = self.trial.replay(model);
        let is_wrong = |answer| self.trial.fault(self.call(), answer, &self.noise).is_some();
        answers.last().is_some_and(is_wrong)
    }
}

//! Following shapes and constants through steps, to make a plan of them.

use litesmith_ir::ops::{Effect, Generation, Image, Quantizing};
use litesmith_ir::{Known, Op, Type};
use litesmith_kernels::tuned::{Cpu, Memory};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::arena;
use super::listing::Listing;
use super::site::{Fact, Site};
use super::{
    Input, Output, PackedWeights, Place, Plan, Source, Workspace, elementwise, movement, products,
    statistics,
};
use crate::call::infer;
use crate::meter::Meter;
use crate::program::{Initial, Program, Slot, Step};
use crate::{Rounding, work};

pub(crate) struct Planner<'a> {
    program: &'a Program,
    values: &'a [Option<Tensor>],
    cpu: &'a Cpu,
    packed: &'a mut PackedWeights,
    meter: &'a Meter,
    rounding: Rounding,
    plan: Plan,
    listing: Listing,
    /// The values from before the plan that it has looked at.
    given: FxHashMap<Slot, Fact>,
    /// The results of its steps that are still needed.
    made: FxHashMap<Slot, Fact>,
}

impl<'a> Planner<'a> {
    pub fn new(
        program: &'a Program,
        values: &'a [Option<Tensor>],
        workspace: &'a Workspace,
        packed: &'a mut PackedWeights,
        meter: &'a Meter,
        rounding: Rounding,
    ) -> Self {
        Self {
            program,
            values,
            cpu: &workspace.cpu,
            packed,
            meter,
            rounding,
            plan: Plan::default(),
            listing: Listing::default(),
            given: FxHashMap::default(),
            made: FxHashMap::default(),
        }
    }

    /// Plans as many of `steps` as it can. A step that fails is left for the reference kernels to
    /// report.
    pub fn plan(mut self, steps: &'a [Step]) -> Plan {
        while self.advance(&steps[self.plan.steps..]).is_some() {}
        let output = |(slot, fact): (Slot, Fact)| Output {
            slot,
            dtype: fact.dtype,
            shape: fact.shape,
            source: fact.source,
            last: None,
        };
        let (instructions, buffers) = self.listing.finish(self.cpu.threads());
        Plan {
            instructions,
            arena_size: arena::size(&buffers),
            buffers,
            outputs: self.made.into_iter().map(output).collect(),
            ..self.plan
        }
    }

    /// Plans the first of `steps`, or the first two if they are one function.
    fn advance(&mut self, steps: &'a [Step]) -> Option<()> {
        let site = self.site(steps.first()?)?;
        if let Some(next) = steps.get(1)
            && elementwise::is_swish(&site, next)
            && let Some(place) = elementwise::swish(&site, next, &mut self.listing)
        {
            let Fact { dtype, shape, .. } = site.operand(0)?.clone();
            let source = Source::Computed(place);
            self.take_in(&site, site.step, Vec::new());
            self.take_in(
                &site,
                next,
                vec![Fact {
                    dtype,
                    shape,
                    source,
                    is_fixed: false,
                }],
            );
            return Some(());
        }
        let results = self.results(&site)?;
        self.take_in(&site, site.step, results);
        Some(())
    }

    /// Counts a step, whose shapes are those of `site`, as planned.
    fn take_in(&mut self, site: &Site, step: &Step, results: Vec<Fact>) {
        for (&slot, fact) in step.results.iter().zip(results) {
            self.listing.hold(fact.computed(), 1);
            self.made.insert(slot, fact);
        }
        for fact in step
            .last_uses
            .iter()
            .filter_map(|slot| self.made.remove(slot))
        {
            self.listing.hold(fact.computed(), -1);
        }
        let operands = (0..site.operands.len()).map(|at| site.shape(at).unwrap_or_default());
        let results = site.outcomes.iter().map(|outcome| &outcome.shape[..]);
        let work = work(
            &step.op,
            &Vec::from_iter(operands),
            &Vec::from_iter(results),
        );
        self.plan.work = self.plan.work.saturating_add(work);
        self.plan.steps += 1;
    }

    fn fact(&mut self, slot: Slot) -> Option<Fact> {
        if let Some(fact) = self.made.get(&slot).or(self.given.get(&slot)) {
            return Some(fact.clone());
        }
        let tensor = match &self.program.slots[slot].initial {
            Initial::Constant(constant) => return Some(Fact::known(constant.clone(), true)),
            Initial::Zeros => return None,
            Initial::Nothing => self.values[slot].as_ref()?,
        };
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        let fact = Fact {
            dtype,
            shape: shape.clone(),
            source: Source::Computed(Place::Input(self.plan.inputs.len())),
            is_fixed: false,
        };
        let realigned = Memory::default();
        self.plan.inputs.push(Input {
            slot,
            dtype,
            shape,
            realigned,
        });
        self.given.insert(slot, fact.clone());
        Some(fact)
    }

    fn site(&mut self, step: &'a Step) -> Option<Site<'a>> {
        let (spec, program) = (step.op.spec(), self.program);
        if spec.effect != Effect::None || !spec.is_inferred() || matches!(step.op, Op::State(_)) {
            return None;
        }
        let operands = step
            .operands
            .iter()
            .map(|slot| slot.map_or(Some(None), |slot| self.fact(slot).map(Some)));
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        let ty = |(fact, slot): (&Option<Fact>, &Option<Slot>)| {
            let (fact, declared) = (fact.as_ref()?, &program.slots[(*slot)?]);
            let mut ty = Type::fixed(fact.dtype, &fact.shape);
            ty.quantization = declared.ty.quantization.clone();
            Some(ty)
        };
        let types: Vec<_> = operands.iter().zip(&step.operands).map(ty).collect();
        let known = types.iter().zip(&operands).map(|(ty, fact)| {
            Some(Known {
                ty: ty.as_ref()?,
                constant: fact.as_ref()?.constant(),
                contents: None,
            })
        });
        let mut outcomes: Vec<_> = step
            .results
            .iter()
            .map(|&slot| program.outcome(slot))
            .collect();
        infer(&step.op, &known.collect::<Vec<_>>(), &mut outcomes).ok()?;
        self.meter.admit(&outcomes).ok()?;
        (!outcomes.is_empty()).then_some(Site {
            program,
            step,
            operands,
            outcomes,
            rounding: step.rounding(self.rounding),
        })
    }

    fn results(&mut self, site: &Site) -> Option<Vec<Fact>> {
        let (op, first) = (&site.step.op, site.operand(0)?);
        if let Op::Generation(Generation::ShapeOf(_)) = op {
            let sizes: Vec<_> = first.shape.iter().map(|&size| size as i64).collect();
            let sizes = Tensor::from_i64s(site.result().dtype, [sizes.len()], &sizes).ok()?;
            return Some(vec![Fact::known(sizes.into(), false)]);
        }
        let mut present = site.operands.iter().flatten();
        if present.clone().all(|fact| fact.constant().is_some()) {
            let is_fixed = present.all(|fact| fact.is_fixed);
            let tensors = site.operands.iter().map(|fact| fact.as_ref()?.tensor());
            let results = site.evaluate(tensors.collect(), site.outcomes.clone())?;
            return Some(
                results
                    .into_iter()
                    .map(|x| Fact::known(x.into(), is_fixed))
                    .collect(),
            );
        }

        // What steers an operator must be known, and nothing else may be empty.
        let suits = |position: usize| {
            site.operand(position)
                .is_none_or(|fact| match site.steers(position) {
                    true => fact.constant().is_some(),
                    false => fact.len() > 0,
                })
        };
        let mut results = site.outcomes.iter();
        if !(0..site.operands.len()).all(suits) || results.any(|result| result.shape.contains(&0)) {
            return None;
        }
        let listing = &mut self.listing;
        let places = match op {
            Op::Image(Image::ResizeNearestNeighbor(_)) => movement::plan(site, listing)?,
            _ if op.spec().quantize == Quantizing::Copies => movement::plan(site, listing)?,
            Op::Binary(_) | Op::Conversion(_) | Op::Unary(_) => {
                vec![elementwise::plan(site, listing)?]
            }
            Op::Image(Image::ResizeBilinear(op)) => vec![movement::resample(site, op, listing)?],
            Op::Convolution(_) | Op::Image(_) | Op::Matrix(_) => {
                vec![products::plan(site, self.cpu, self.packed, listing)?]
            }
            Op::Normalization(_) | Op::Reduction(_) => vec![statistics::plan(site, listing)?],
            _ => return None,
        };
        let facts = site
            .outcomes
            .iter()
            .zip(places)
            .map(|(outcome, place)| Fact {
                dtype: outcome.dtype,
                shape: outcome.shape.clone(),
                source: Source::Computed(place),
                is_fixed: false,
            });
        Some(facts.collect())
    }
}

//! Runs a model on samples, several at a time.

use litesmith_engine::{Engine, Options, Rounding};
use litesmith_ir::Model;
use litesmith_ir::ops::Effect;
use litesmith_optimize::target::Target;
use litesmith_tensor::Tensor;

use crate::{Result, Sample, Watcher, parallel};

/// Runs the samples of one signature.
#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    pub entry: usize,
    pub threads: usize,
    pub target: &'a Target,
    pub watcher: &'a Watcher,
}

impl Runner<'_> {
    /// Does `work` on each call of each sample, with an engine in the state that the call expects.
    pub fn each_call<Done: Send>(
        self,
        model: &Model,
        samples: &[Sample],
        work: impl Fn(&mut Engine, usize, &[Tensor]) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        self.each_call_with(
            model,
            samples,
            || Ok(()),
            |engine, (), number, inputs| work(engine, number, inputs),
        )
    }

    /// The same, where each thread makes a tool of its own.
    pub fn each_call_with<Tool, Done: Send>(
        self,
        model: &Model,
        samples: &[Sample],
        tool: impl Fn() -> Result<Tool> + Sync,
        work: impl Fn(&mut Engine, &mut Tool, usize, &[Tensor]) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        /// Each engine packs the weights for itself.
        const MOST_ENGINES: usize = 4;
        let engines = self.threads.min(MOST_ENGINES);
        let options = Options {
            rounding: if self.target.rounds_as_micro {
                Rounding::Micro
            } else {
                Rounding::LiteRt
            },
            threads: self.threads / engines,
            ..Options::default()
        };
        let start = || Ok((Engine::with_options(model, &options)?, tool()?));
        let graph = &model.entries[self.entry].graph;
        // Variables and generators of random numbers must not link one sample to another.
        let remembers = graph
            .nodes(graph.body())
            .any(|node| graph.effect(node) != Effect::None);
        let firsts = samples.iter().scan(0, |next, sample| {
            Some(std::mem::replace(next, *next + sample.calls.len()))
        });
        let numbered: Vec<_> = firsts.zip(samples).collect();
        let runs = parallel::map(
            engines,
            numbered,
            start,
            |(engine, tool), (first, sample)| {
                if remembers {
                    engine.reset()?;
                }
                let calls = (first..).zip(&sample.calls);
                calls
                    .map(|(number, inputs)| work(engine, tool, number, inputs))
                    .collect::<Result<Vec<_>>>()
            },
        )?;
        Ok(runs.into_iter().flatten().collect())
    }
}

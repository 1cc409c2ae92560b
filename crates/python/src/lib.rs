//! `litesmith._native`, on which the Python package in `python/litesmith` is built.
//!
//! Options arrive as the command's flags and results leave as its JSON, so this crate knows neither.

mod arrays;
mod errors;
mod job;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::sync::{Arc, Mutex, PoisonError};

    use litesmith::{Calibration, Options, Statistics};
    use litesmith_cli::{Host, Reply};
    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;

    use crate::arrays::{self, Given, Ownership};
    use crate::errors::raised;
    use crate::job::{self, Caller};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs a command line, printing as the program does, and gives its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
        py.detach(|| litesmith_cli::main(words))
    }

    /// Each command, with its flags.
    #[pyfunction]
    fn flags() -> Vec<(String, Vec<String>)> {
        litesmith_cli::flags()
    }

    /// Runs a command with further calibration data, each part of it for a signature or for any,
    /// and gives its text and its JSON.
    #[pyfunction]
    fn call(
        py: Python<'_>,
        words: Vec<OsString>,
        stacks: Vec<(Option<String>, Given<'_>)>,
        streams: Vec<(Option<String>, Bound<'_, PyAny>)>,
        progress: Option<Bound<'_, PyAny>>,
    ) -> PyResult<(String, String)> {
        let mut data = Vec::new();
        for (signature, stack) in stacks {
            let arrays = arrays::taken(py, stack, Ownership::Shared)?;
            data.push((signature, Calibration::arrays(arrays)));
        }
        let (signatures, streams): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
        let work = move |caller: Caller| {
            let streams = signatures.into_iter().enumerate();
            data.extend(streams.map(|(number, key)| (key, caller.stream(number))));
            let keyed = |(key, data): (Option<String>, _)| {
                key.into_iter().fold(data, Calibration::signature)
            };
            let add = move |options: Options| {
                let options = data
                    .into_iter()
                    .map(keyed)
                    .fold(options, Options::calibration);
                options.progress(move |progress| caller.report(progress))
            };
            litesmith_cli::call(words, Host::Program(Box::new(add)))
        };
        let outcome = job::run(py, &streams, progress.as_ref(), work)?;
        let Reply { text, json } = outcome.map_err(|refusal| raised(py, refusal))?;
        Ok((text, json))
    }

    /// Stored statistics merged into one, and the JSON of what they cover.
    #[pyfunction]
    fn merge(
        py: Python<'_>,
        first: &[u8],
        others: Vec<PyBackedBytes>,
    ) -> PyResult<(Vec<u8>, String)> {
        let merged = py.detach(|| {
            let add =
                |all: Statistics, next: &PyBackedBytes| all.merge(&Statistics::from_bytes(next)?);
            let all = others
                .iter()
                .try_fold(Statistics::from_bytes(first)?, add)?;
            Ok((
                all.to_bytes(),
                serde_json::json!(all.coverage()).to_string(),
            ))
        });
        merged.map_err(|error: litesmith::Error| raised(py, error))
    }

    /// A model that is ready to be called. Calls from several threads take turns.
    #[pyclass(frozen)]
    struct Runner {
        runner: Arc<Mutex<litesmith::Runner>>,
        /// The JSON of its signatures.
        #[pyo3(get)]
        signatures: String,
    }

    #[pymethods]
    impl Runner {
        /// Takes what follows `litesmith run`.
        #[new]
        fn new(py: Python<'_>, words: Vec<OsString>) -> PyResult<Self> {
            let loaded = job::run(py, &[], None, |_| litesmith_cli::load(words))?;
            let runner = loaded.map_err(|refusal| raised(py, refusal))?;
            Ok(Self {
                signatures: serde_json::json!(runner.signatures()).to_string(),
                runner: Arc::new(Mutex::new(runner)),
            })
        }

        fn run<'py>(
            &self,
            py: Python<'py>,
            signature: Option<String>,
            inputs: Given<'py>,
        ) -> PyResult<Given<'py>> {
            let inputs = arrays::taken(py, inputs, Ownership::Copied)?;
            let outputs = self.with(py, move |runner| match signature {
                Some(key) => runner.run_signature(&key, &inputs),
                None => runner.run(&inputs),
            });
            arrays::given(py, &outputs?)
        }

        fn reset(&self, py: Python<'_>) -> PyResult<()> {
            self.with(py, litesmith::Runner::reset)
        }
    }

    impl Runner {
        fn with<T: Send + 'static>(
            &self,
            py: Python<'_>,
            work: impl FnOnce(&mut litesmith::Runner) -> litesmith::Result<T> + Send + 'static,
        ) -> PyResult<T> {
            let shared = self.runner.clone();
            let work = move |_| work(&mut shared.lock().unwrap_or_else(PoisonError::into_inner));
            job::run(py, &[], None, work)?.map_err(|error| raised(py, error))
        }
    }
}

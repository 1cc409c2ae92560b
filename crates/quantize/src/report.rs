//! What quantizing did to a model's answers.

/// What quantizing did to a model's answers. What stays float is among the model's notices.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Each float output of each signature that has samples.
    pub fidelity: Vec<Fidelity>,
}

/// How closely an output follows the float model's, as ratios of signal to noise in decibels.
#[derive(Debug, Clone, PartialEq)]
pub struct Fidelity {
    /// The key of the signature.
    pub signature: String,
    /// The name of the output.
    pub output: String,
    /// The ratio over all its elements.
    pub whole: f64,
    /// The ratio of each part, if it joins several tensors.
    pub parts: Vec<f64>,
    /// How many samples it was measured on.
    pub samples: usize,
}

//! Keeps names apart.

use rustc_hash::FxHashMap;

/// The names in use, each with the last suffix that was tried on it.
#[derive(Default)]
pub struct Names(FxHashMap<String, usize>);

impl Names {
    /// `wanted` if it is free, or else `wanted` with a number.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let suffix = self.0.entry(wanted.to_owned()).or_default();
            *suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_skips_names_that_are_taken() {
        let mut names = Names::default();
        let claimed = ["a", "a_1", "a", "a"].map(|name| names.claim(name));
        assert_eq!(claimed, ["a", "a_1", "a_2", "a_3"]);
    }
}

//! A scratch folder to run the program in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A path in the repository.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Has the example's files, with its SavedModel as `model`.
    pub fn with_example() -> Self {
        Self::new().copy(&project("examples/fashion"), "")
    }

    /// Has one recorded model, under its own name.
    pub fn with_fixture(name: &str) -> Self {
        let source = project("tests/fixtures/recorded/containers").join(name);
        Self::new().copy(&source, name)
    }

    pub fn copy(self, source: &Path, name: &str) -> Self {
        let Ok(entries) = source.read_dir() else {
            self.write(name, fs::read(source).unwrap());
            return self;
        };
        entries.map(Result::unwrap).fold(self, |all, entry| {
            let name = Path::new(name).join(entry.file_name());
            all.copy(&entry.path(), name.to_str().unwrap())
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn names(&self) -> Vec<PathBuf> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        names.sort();
        names
    }

    /// The program, with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_litesmith"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub fn ends_with(&self, status: i32, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        output
    }

    /// What a command that succeeds prints.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.ends_with(0, line);
        assert_eq!(output.stderr, b"");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Checks that a command is refused briefly, with these phrases, and leaves no file behind.
    #[track_caller]
    pub fn refuses(&self, line: &str, phrases: &[&str]) -> String {
        let before = self.names();
        let output = self.ends_with(1, line);
        let text = String::from_utf8(output.stderr).unwrap();
        assert_says(&text, phrases);
        assert!(text.starts_with("× ") && text.lines().count() < 8, "{text}");
        assert_eq!(output.stdout, b"");
        assert_eq!(self.names(), before);
        text
    }
}

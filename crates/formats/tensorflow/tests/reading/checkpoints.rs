//! SavedModels whose files are damaged, missing or elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use litesmith_ir::{Model, Selection};
use litesmith_tensorflow::{Error, Flaw, read_saved_model};
use tempfile::TempDir;

const INDEX: &str = "variables/variables.index";
const SHARD: &str = "variables/variables.data-00000-of-00001";

/// A recorded SavedModel, copied so that it can be damaged.
struct Copy(TempDir);

impl Copy {
    fn of(case: &str) -> Self {
        let recorded =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/fixtures/recorded");
        let copy = Self(TempDir::new().unwrap());
        copy_tree(&recorded.join(case), &copy.path(""));
        copy
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("model").join(name)
    }

    /// Reads the model while the file `name` is as `edit` leaves it.
    fn read_with(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Result<Model, Error> {
        let original = fs::read(self.path(name)).unwrap();
        let mut edited = original.clone();
        edit(&mut edited);
        // A new file each time, since a model that was read earlier may still map the old one.
        let replace = |contents| {
            fs::remove_file(self.path(name)).and_then(|()| fs::write(self.path(name), contents))
        };
        replace(edited).unwrap();
        let model = read(&self.path(""));
        replace(original).unwrap();
        model
    }
}

fn copy_tree(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        copy_tree(&entry.path(), &to.join(entry.file_name()));
    }
}

fn read(path: &Path) -> Result<Model, Error> {
    read_saved_model(path, &Selection::default(), litesmith_engine::fold)
}

fn flaw_in(name: &str, result: Result<Model, Error>) -> Flaw {
    match result {
        Err(Error::File { path, flaw }) if path.ends_with(name) => flaw,
        other => panic!("expected a flaw in {name}, not {other:?}"),
    }
}

#[test]
fn a_changed_byte_fails_a_checksum() {
    let copy = Copy::of("state/read_write_read");
    for name in [INDEX, SHARD] {
        let flaw = flaw_in(name, copy.read_with(name, |bytes| bytes[5] ^= 1));
        assert!(matches!(flaw, Flaw::Checksum(_)), "{name}: {flaw}");
    }
}

#[test]
fn each_truncated_file_is_named() {
    let copy = Copy::of("state/read_write_read");
    for name in [INDEX, SHARD, "saved_model.pb"] {
        let flaw = flaw_in(
            name,
            copy.read_with(name, |bytes| bytes.truncate(bytes.len() / 2)),
        );
        assert!(matches!(flaw, Flaw::Truncated), "{name}: {flaw}");
    }
}

#[test]
fn a_missing_shard_is_named() {
    let copy = Copy::of("state/read_write_read");
    fs::remove_file(copy.path(SHARD)).unwrap();
    assert!(matches!(read(&copy.path("")), Err(Error::Io { path, .. }) if path.ends_with(SHARD)));
}

#[test]
fn the_graphs_file_stands_for_its_folder() {
    let copy = Copy::of("state/read_write_read");
    let model = read(&copy.path("saved_model.pb")).unwrap();
    assert_eq!(model.entries[0].outputs, ["y0", "y1"]);
}

#[test]
fn an_assets_name_cannot_lead_outside() {
    let copy = Copy::of("state/vocabulary_in_assets");
    fs::copy(copy.path("assets/colours.txt"), copy.path("../a.txt")).unwrap();
    let result = copy.read_with("saved_model.pb", |bytes| {
        while let Some(at) = bytes.windows(11).position(|name| name == b"colours.txt") {
            bytes[at..at + 11].copy_from_slice(b"../../a.txt");
        }
    });
    assert!(matches!(flaw_in("a.txt", result), Flaw::Outside));
}

#[cfg(unix)]
#[test]
fn a_link_cannot_lead_outside() {
    let copy = Copy::of("state/vocabulary_in_assets");
    let (inside, outside) = (copy.path("assets/colours.txt"), copy.path("../a.txt"));
    fs::rename(&inside, &outside).unwrap();
    std::os::unix::fs::symlink(outside, inside).unwrap();
    assert!(matches!(
        flaw_in("colours.txt", read(&copy.path(""))),
        Flaw::Outside
    ));
}

#[test]
fn no_changed_byte_of_a_graph_causes_a_panic() {
    let copy = Copy::of("state/written_in_loop_and_branch");
    let length = fs::read(copy.path("saved_model.pb")).unwrap().len();
    let is_refused = |&at: &usize| {
        copy.read_with("saved_model.pb", |bytes| bytes[at] ^= 1 << (at % 8))
            .is_err()
    };
    assert!((0..length).step_by(61).filter(is_refused).count() > 0);
}

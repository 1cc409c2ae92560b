//! Calibration data, stored statistics and recipes, from the command line.

use litesmith::{Array, Arrays};

use crate::workspace::{Workspace, assert_says, project};

const IMAGE: usize = 28 * 28;
const INT8: &str = "convert model --quantize int8 --effort fast --no-verify -o out.tflite";

fn pixels(count: usize) -> Vec<f32> {
    let all = Arrays::read(project("examples/fashion/samples.npz")).unwrap();
    let image = all.get("image").unwrap();
    let mut pixels = image.to_vec::<f32>().unwrap_or_else(|_| {
        Vec::from_iter(image.to_vec::<u8>().unwrap().into_iter().map(f32::from))
    });
    pixels.truncate(count * IMAGE);
    pixels
}

impl Workspace {
    fn save(&self, file: &str, name: &str, shape: &[usize], values: &[f32]) {
        let array = Array::new(shape, values.to_vec()).unwrap();
        self.write(file, "");
        Arrays::new()
            .with(name, array)
            .write(self.path(file))
            .unwrap();
    }

    fn save_images(&self, file: &str, pixels: &[f32]) {
        self.save(file, "image", &[pixels.len() / IMAGE, 28, 28, 1], pixels);
    }
}

#[test]
fn shards_merge_in_any_order_to_the_bytes_of_one_run() {
    let (here, all) = (Workspace::with_example(), pixels(300));
    for (name, shard) in ["a", "b", "c"].iter().zip(all.chunks(130 * IMAGE)) {
        here.save_images(&format!("shards/{name}.npz"), shard);
        here.run(&format!(
            "calibrate model --calibration shards/{name}.npz -o {name}"
        ));
    }
    let whole = here.json("calibrate model --calibration samples.npz --threads 1 -o whole");
    assert_eq!(whole["signatures"][0]["samples"], 300);
    assert_eq!(whole["signatures"][0]["kept_samples"], 256);
    here.run("calibrate model --stats c --stats a -o ca");
    for sources in [
        "--stats a --stats b --stats c",
        "--stats b --stats ca",
        "--stats ca --calibration shards/b.npz",
        "--calibration shards --threads 3",
    ] {
        here.run(&format!("calibrate model {sources} -o merged"));
        assert!(here.read("merged") == here.read("whole"), "{sources}");
    }
    here.run(&format!("{INT8} --calibration samples.npz"));
    let from_data = here.read("out.tflite");
    here.run(&format!("{INT8} --stats ca --stats b"));
    assert!(here.read("out.tflite") == from_data);
}

#[test]
fn a_range_of_another_computation_is_recomputed_or_refused() {
    let here = Workspace::with_example();
    here.save_images("few.npz", &pixels(12));
    let other = "calibrate model --calibration few.npz";
    here.run(&format!("{other} -o full"));
    here.run(&format!("{other} --no-samples -o bare"));
    assert!(here.read("bare").len() < 5000);
    assert!(!here.run(&format!("{INT8} --stats bare")).contains("lack"));

    // Other weights behind the same names and shapes.
    here.run("convert model --quantize fp16 -o half.tflite");
    let changed = INT8.replace("model", "half.tflite");
    assert_says(
        &here.run(&format!("{changed} --stats full")),
        &["computed from the 12 kept of 12"],
    );
    let recomputed = here.read("out.tflite");
    here.run(&format!("{changed} --calibration few.npz"));
    assert!(here.read("out.tflite") == recomputed);
    here.refuses(
        &format!("{changed} --stats bare"),
        &["no range for \"", "no samples"],
    );
}

#[test]
fn statistics_of_version_1_open_and_others_are_explained() {
    let stored = project("crates/cli/tests/stored/version_1.stats");
    let here = Workspace::with_example().copy(&stored, "old");
    assert_eq!(
        here.json("calibrate model --stats old -o again")["signatures"][0]["samples"],
        2
    );
    assert_says(&here.run(&format!("{INT8} --stats old")), &["1 QUANTIZE"]);

    let mut bytes = here.read("old");
    let convert = format!("{INT8} --stats bad");
    here.write("bad", &bytes[..bytes.len() / 2]);
    here.refuses(&convert, &["\"bad\"", "cut short"]);
    bytes["litesmith statistics\n".len()] = 2;
    here.write("bad", bytes);
    here.refuses(&convert, &["version 2", "upgrade"]);
    here.refuses(
        &format!("{INT8} --stats samples.npz"),
        &["not a file of statistics", "--calibration"],
    );
    here.refuses("calibrate model --stats old -o old", &["overwrite"]);
}

#[test]
fn bad_data_is_refused_by_input_and_sample() {
    let (here, mut values) = (Workspace::with_example(), pixels(5));
    let refuses =
        |phrases: &[&str]| here.refuses(&format!("{INT8} --calibration bad.npz"), phrases);
    here.save_images("bad.npz", &[]);
    refuses(&["\"image\"", "no samples"]);
    here.save("bad.npz", "images", &[5, 28, 28, 1], &values);
    refuses(&["input \"image\"", "no input is named \"images\""]);
    here.save("bad.npz", "image", &[5, 1, 28, 28], &values);
    refuses(&["\"image\"", "[5, 1, 28, 28]", "move them last"]);
    here.save("bad.npz", "image", &[5, 28, 28], &values);
    refuses(&["\"image\"", "array[..., None]"]);
    for (number, word) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "an infinity")] {
        values[3 * IMAGE + 7] = number;
        here.save_images("bad.npz", &values);
        refuses(&[&format!(
            "input \"image\" holds {word} in sample 3 of \"bad.npz\""
        )]);
    }
    here.save_images("bad.npz", &pixels(5));
    let mut bytes = here.read("bad.npz");
    bytes[2000] ^= 1;
    here.write("bad.npz", bytes);
    refuses(&["checksum"]);
    here.write("bad.npz", "");
    refuses(&["is empty"]);
    here.write("nothing/labels.txt", "shirt");
    here.refuses(
        &format!("{INT8} --calibration nothing"),
        &["holds no calibration samples"],
    );
    here.refuses(
        &format!("{INT8} --calibration other=samples.npz"),
        &["\"other\"", "\"serving_default\""],
    );
    here.refuses(
        "convert model --quantize int8 --calibration samples.npz -o samples.npz",
        &["overwrite"],
    );
}

#[test]
fn constant_data_gets_a_warning() {
    let here = Workspace::with_example();
    here.save_images("zeros.npz", &[0.0; 3 * IMAGE]);
    here.save_images("twice.npz", &pixels(1).repeat(2));
    assert_says(
        &here.run(&format!("{INT8} --calibration zeros.npz")),
        &["every calibration value of input \"image\" is 0"],
    );
    assert_says(
        &here.run(&format!("{INT8} --calibration twice.npz")),
        &["all 2 calibration samples are the same"],
    );
}

#[test]
fn flags_that_would_do_nothing_or_make_no_sense_are_refused() {
    let here = Workspace::with_example();
    here.write(
        "idle.json",
        r#"{"version": 1, "rules": [{"granularity": "tensor"}]}"#,
    );
    for (flags, phrase) in [
        ("--calibration samples.npz", "--calibration has no effect"),
        ("--effort fast", "--effort has no effect"),
        ("--quantize int8", "--calibration"),
        (
            "--quantize fp16 --default-range -1,1",
            "--default-range has no effect",
        ),
        (
            "--quantize dynamic --input-range image=0,1",
            "--input-range has no effect",
        ),
        ("--default-range 6,0", "the lesser first"),
        ("--min-sqnr 30", "needs samples"),
        ("--min-sqnr -3 --calibration samples.npz", "above 0"),
        (
            "--quantize int8 --calibration samples.npz --normalize 0.5,0.25",
            "multiply each by 255",
        ),
        ("--recipe idle.json", "leaves every operator in float32"),
    ] {
        here.refuses(&format!("convert model {flags}"), &[phrase]);
    }
}

#[test]
fn a_recipe_of_version_1_sets_each_layers_precision() {
    let here = Workspace::with_example();
    here.write(
        "typo.json",
        r#"{"version": 1, "rules": [{"name": "absent", "precision": "int4"}]}"#,
    );
    let said = here.run("convert model --quantize fp16 --recipe typo.json");
    assert_says(&said, &["rule 1 of the recipe matches no operator"]);

    here.run(
        "convert model --recipe recipe.json --calibration samples.npz --effort fast -o out.tflite",
    );
    let tensors = here.json("inspect out.tflite")["tensors"].clone();
    let constants = |element_type: &str, granularity: Option<&str>| {
        let mut groups = tensors.as_array().unwrap().iter();
        let group = groups.find(|group| {
            group["element_type"] == element_type && group["granularity"].as_str() == granularity
        });
        group.map_or(0, |group| group["constants"].as_u64().unwrap())
    };
    assert_eq!(constants("int8", Some("per_axis")), 3);
    assert_eq!(constants("int8", Some("per_tensor")), 1);
}

//! A model converts to the same bytes however its files are named, linked or packed.

use std::fs;
use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::workspace::{Workspace, project};

const PARTS: [&str; 3] = [
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
];

type Members = Vec<(String, Vec<u8>)>;

fn example(prefix: &str) -> Members {
    let read = |part| fs::read(project("examples/fashion/model").join(part)).unwrap();
    Vec::from(PARTS.map(|part| (format!("{prefix}{part}"), read(part))))
}

fn zipped(members: &Members) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(contents).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn header(name: &str, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    // The library's own setter refuses the names that these tests are about.
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_cksum();
    header
}

fn tarred(members: &Members) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, contents) in members {
        let header = header(name, contents.len() as u64);
        tar.append(&header, &contents[..]).unwrap();
    }
    tar.into_inner().unwrap()
}

fn gzipped(contents: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(contents).unwrap();
    encoder.finish().unwrap()
}

fn plain_bytes() -> Vec<u8> {
    let here = Workspace::with_example();
    here.run("convert model --no-verify");
    here.read("model.tflite")
}

#[test]
fn an_archive_converts_as_its_folder_does() {
    let from_windows = example("export/1/").into_iter();
    let from_windows = from_windows.map(|(name, contents)| (name.replace('/', "\\"), contents));
    let mut from_macos = example("model/");
    from_macos.push(("__MACOSX/model/._saved_model.pb".into(), vec![0, 5, 22, 7]));
    let mut with_arrays = example("model/");
    with_arrays.push(("mean.npy".into(), Vec::new()));
    let archives = [
        ("net.zip", zipped(&with_arrays)),
        ("net.zip", zipped(&from_macos)),
        ("net.ZIP", zipped(&from_windows.collect())),
        ("net.tar", tarred(&example("a/b/"))),
        ("net.tar.gz", gzipped(&tarred(&example("./")))),
        ("net.tgz", gzipped(&tarred(&example("")))),
    ];
    let expected = plain_bytes();
    for (name, contents) in archives {
        let here = Workspace::new();
        here.write(name, contents);
        here.run(&format!("convert {name} --no-verify --depfile net.d"));
        assert!(here.read("net.tflite") == expected, "{name}");
        assert_eq!(
            here.read("net.d"),
            format!("net.tflite: \\\n  {name}\n").as_bytes()
        );
        here.refuses(&format!("convert {name} -o {name}"), &["overwrite"]);
    }
}

#[test]
fn a_member_cannot_leave_its_archive() {
    let here = Workspace::new();
    for name in [
        "../up",
        "a/../../up",
        "/up",
        "..\\up",
        "C:\\up",
        "C:up",
        "\\\\host\\up",
    ] {
        let members = [vec![(name.to_owned(), vec![1])], example("")].concat();
        for contents in [zipped(&members), tarred(&members)] {
            here.write("archive", contents);
            here.refuses("convert archive", &["leads outside"]);
        }
    }
    let mut link = header("variables", 0);
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_link_name("..").unwrap();
    link.set_cksum();
    here.write("archive", link.as_bytes());
    here.refuses("convert archive", &["holds a link"]);
}

#[test]
fn a_damaged_huge_or_ambiguous_archive_is_refused() {
    let here = Workspace::new();
    let spoilt = |mut contents: Vec<u8>, from_end: usize| {
        let at = contents.len() - from_end;
        contents[at] ^= 1;
        contents
    };
    let whole = gzipped(&tarred(&example("")));
    let cases = [
        (spoilt(zipped(&example("")), 2000), "damaged"),
        (spoilt(whole.clone(), 6), "damaged"),
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (gzipped(header("huge", 1 << 40).as_bytes()), "the limit"),
        (
            zipped(&[example("a/"), example("b/")].concat()),
            "\"a\", \"b\"",
        ),
        (zipped(&vec![("notes.txt".into(), vec![b'a'])]), "no model"),
    ];
    for (contents, phrase) in cases {
        here.write("archive", contents);
        here.refuses("convert archive", &[phrase, "help: "]);
    }
}

#[test]
fn a_path_may_be_spelt_in_any_ordinary_way() {
    let name = "mon modèle №1";
    let here = Workspace::new().copy(&project("examples/fashion/model"), name);
    let expected = plain_bytes();
    for ending in ["", "/", "/.", "/saved_model.pb"] {
        let mut command = here.command("convert --no-verify");
        let output = command.arg(format!("{name}{ending}")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(here.read(&format!("{name}.tflite")) == expected);
        fs::remove_file(here.path(&format!("{name}.tflite"))).unwrap();
    }
    here.write("LITE.TFLITE", expected);
    here.run("convert LITE.TFLITE --no-verify");
    assert!(here.path("LITE.optimized.tflite").exists());
}

#[cfg(unix)]
#[test]
fn the_links_of_a_hugging_face_cache_are_followed_and_no_others() {
    use std::os::unix::fs::symlink;

    const SNAPSHOT: &str = "models--a--b/snapshots/0c1d";
    let here = Workspace::new();
    let place = |part: &str| here.path(&format!("{SNAPSHOT}/{part}"));
    fs::create_dir_all(place("variables")).unwrap();
    for (number, (part, contents)) in example("").into_iter().enumerate() {
        here.write(&format!("models--a--b/blobs/{number}"), contents);
        let up = "../".repeat(part.split('/').count() + 1);
        symlink(format!("{up}blobs/{number}"), place(&part)).unwrap();
    }
    here.run(&format!("convert {SNAPSHOT} --no-verify -o out.tflite"));
    assert!(here.read("out.tflite") == plain_bytes());

    here.write("models--a--b/secret", here.read("models--a--b/blobs/2"));
    fs::remove_file(place(PARTS[2])).unwrap();
    symlink("../../../secret", place(PARTS[2])).unwrap();
    here.refuses(&format!("convert {SNAPSHOT}"), &["outside"]);
}

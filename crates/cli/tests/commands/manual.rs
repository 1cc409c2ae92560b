//! The README and the manual say what the program does.

use std::fs;

use crate::workspace::{Workspace, assert_says, project};

fn page(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

#[test]
fn the_readmes_commands_run_and_print_what_it_shows() {
    let here = Workspace::new().copy(&project("examples"), "examples");
    let readme = page("README.md");
    let starts = ["cargo run --release -- ", "litesmith "];
    let blocks = readme.split("```").filter(|part| part.starts_with("sh"));
    let commands = blocks.flat_map(str::lines).filter_map(|line| {
        let line = line.split('#').next()?.trim_end();
        starts.iter().find_map(|start| line.strip_prefix(start))
    });
    let printed: Vec<_> = commands.map(|line| here.run(line)).collect();
    assert!(printed.len() >= 3);
    // The first line has the file's size, which any change to the writer moves.
    let (_, summary) = printed[0].split_once('\n').unwrap();
    assert_says(&readme, &[summary]);
}

#[test]
fn the_operator_reference_is_current() {
    let current = Workspace::new().run("ops --markdown") == page("docs/operators.md");
    assert!(
        current,
        "run: cargo run -- ops --markdown > docs/operators.md"
    );
}

#[test]
fn every_flag_is_in_the_manual() {
    let here = Workspace::new();
    let overview = here.run("--help");
    let listed = overview
        .lines()
        .skip_while(|&line| line != "Commands:")
        .skip(1);
    let commands = listed.map_while(|line| line.split_whitespace().next());
    let commands = Vec::from_iter(commands.filter(|&command| command != "help"));
    assert!(commands.contains(&"convert"));
    for command in commands {
        let help = here.run(&format!("{command} --help"));
        let manual = page(match command {
            "tflite-convert" => "docs/migration.md",
            _ => "docs/commands.md",
        });
        let words = help.split(|c: char| !matches!(c, '-' | '_') && !c.is_alphanumeric());
        for flag in words.filter(|word| word.starts_with("--")) {
            assert_says(&manual, &[&format!("`{flag}")]);
        }
    }
}

#[test]
fn every_limit_is_in_the_manual() {
    let (source, manual) = (page("crates/tensor/src/limits.rs"), page("docs/limits.md"));
    for line in source
        .lines()
        .filter_map(|line| line.strip_prefix("pub const "))
    {
        let (name, _) = line.split_once(':').unwrap();
        assert_says(&manual, &[&format!("`{name}`")]);
    }
}

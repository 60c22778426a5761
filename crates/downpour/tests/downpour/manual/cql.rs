//! Runs the examples of the CQL manual.
//!
//! A block with `file=NAME` is an input, and one marked `sql setup` comes before every later example. Any other
//! `sql` block is an example, and the `text` block after it holds its rows or, after `error: `, its message.

#[path = "../../../../../examples/user_code/main.rs"]
#[expect(dead_code, reason = "its main is not called")]
mod user_code;

use std::fs;
use std::path::PathBuf;

use downpour::{Job, cql};

use super::Reader;
use crate::cases::{pass, repository};
use crate::support::Sandbox;

#[test]
fn the_examples_of_the_reference_give_the_rows_shown() {
    let (sandbox, mut setup, mut files, mut cases) = (Sandbox::new(), String::new(), Vec::new(), Vec::new());
    let mut readers = [Reader::of("docs/cql.md"), Reader::of("docs/cql-windows.md")];
    let mut blocks = readers.iter_mut().flat_map(|reader| std::iter::from_fn(|| reader.take()));
    while let Some(block) = blocks.next() {
        if let Some(name) = block.file() {
            files.push((name.to_owned(), block.text));
        } else if block.mark == "sql setup" {
            setup += &block.text;
        } else {
            let (case, result) = (block.place.replace(['/', ':'], "-"), blocks.next().unwrap());
            assert_eq!([block.mark, result.mark], ["sql", "text"], "{} is no example with its result", block.place);
            let (comments, statements): (Vec<_>, Vec<_>) = block.text.lines().partition(|line| line.starts_with("--"));
            let script = format!("{}\n{setup}{}", comments.join("\n"), statements.join("\n"));
            sandbox.write(&format!("{case}/query.cql"), script);
            match result.text.strip_prefix("error: ") {
                Some(message) => sandbox.write(&format!("{case}/expected-error.txt"), message),
                None => sandbox.write(&format!("{case}/expected.txt"), &result.text),
            }
            files.iter().for_each(|(name, text)| sandbox.write(&format!("{case}/{name}"), text));
            cases.push(sandbox.path(&case));
        }
    }
    assert!(cases.len() >= 20, "only {} examples were found", cases.len());
    pass(&cases);
}

#[test]
fn the_example_of_user_code_runs() {
    let (sandbox, example) = (Sandbox::new(), repository("examples/user_code"));
    let variable = |name: &str, path: PathBuf| (name.to_owned(), path.display().to_string());
    let options = cql::Options {
        variables: vec![variable("input", example.join("logins.txt")), variable("output", sandbox.path("moves.txt"))],
        registry: user_code::registry(),
        ..Default::default()
    };
    let compiled = cql::compile("job.cql", &fs::read_to_string(example.join("job.cql")).unwrap(), &options).unwrap();
    let outcome = Job::start(compiled.graph, Default::default()).unwrap().wait().unwrap();
    assert_eq!(fs::read_to_string(sandbox.path("moves.txt")).unwrap(), "a**\tOslo\n张*\t杭州\n张*\t北京\na**\tRome\n");
    assert_eq!(outcome.ledger.bad, 1);
}

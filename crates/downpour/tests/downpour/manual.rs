//! Runs the examples of the CQL manual.
//!
//! A block marked `text NAME` is an input file and one marked `sql setup` comes before every later example. Any other
//! `sql` block is an example, and the `text` block after it holds its rows or, after `error: `, its message.

#[path = "../../../../examples/user_code/main.rs"]
#[expect(dead_code, reason = "its main is not called")]
mod user_code;

use std::fs;
use std::path::PathBuf;

use downpour::{Job, cql};

use crate::cases::{pass, repository};
use crate::support::Sandbox;

/// Each fenced block's place, mark and text.
fn blocks(page: &str) -> Vec<(String, String, String)> {
    let text = fs::read_to_string(repository("docs").join(page)).unwrap();
    let (mut lines, mut blocks) = ((1..).zip(text.lines()), Vec::new());
    while let Some((number, mark)) = lines.find_map(|(number, line)| Some((number, line.strip_prefix("```")?))) {
        let body = lines.by_ref().take_while(|(_, line)| *line != "```").map(|(_, line)| format!("{line}\n"));
        blocks.push((format!("{page}-{number}"), mark.to_owned(), body.collect()));
    }
    blocks
}

#[test]
fn the_examples_of_the_reference_give_the_rows_shown() {
    let (sandbox, mut setup, mut files, mut cases) = (Sandbox::new(), String::new(), Vec::new(), Vec::new());
    let mut blocks = ["cql.md", "cql-windows.md"].into_iter().flat_map(blocks);
    while let Some((case, mark, text)) = blocks.next() {
        match mark.split_once(' ').unwrap_or((&mark, "")) {
            ("sql", "setup") => setup += &text,
            ("text", name) if !name.is_empty() => files.push((name.to_owned(), text)),
            ("sql", _) => {
                let (_, mark, result) = blocks.next().unwrap();
                assert_eq!(mark, "text", "the example at {case} shows no result");
                let (comments, statements): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.starts_with("--"));
                let script = format!("{}\n{setup}{}", comments.join("\n"), statements.join("\n"));
                sandbox.write(&format!("{case}/query.cql"), script);
                match result.strip_prefix("error: ") {
                    Some(message) => sandbox.write(&format!("{case}/expected-error.txt"), message),
                    None => sandbox.write(&format!("{case}/expected.txt"), result),
                }
                files.iter().for_each(|(name, text)| sandbox.write(&format!("{case}/{name}"), text));
                cases.push(sandbox.path(&case));
            }
            _ => {}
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

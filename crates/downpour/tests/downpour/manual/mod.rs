//! Does what README.md and the pages in `docs` say. No fenced block is left out.
//!
//! | A block marked | Is |
//! |---|---|
//! | `sh` | Run, a command at a time, in the page's own folder. A job or a daemon that listens stays in the background |
//! | `console` | The same, for each line after `$ `; and what follows that line is compared with what it prints |
//! | `LANGUAGE file=NAME` | Saved in that folder, where a command must use it |
//! | `LANGUAGE from=PATH` | Looked for in that file, which another test runs |
//! | `rust` | Looked for in `snippets.rs` |
//! | Anything else | Left to the page's own test, unless it is in [`UNRUN`] |
//!
//! A page that needs a server or some files has a test that prepares them, and opens the page with `Reader::of`.

mod cql;
mod local;
pub mod page;
mod reader;
#[cfg(all(feature = "hbase", feature = "hdfs", feature = "kafka", feature = "parquet"))]
#[cfg(all(feature = "http", feature = "redis", feature = "s3", feature = "sql"))]
mod servers;
mod snippets;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use self::page::{Block, blocks, pages};
pub use self::reader::Reader;
use crate::cases::repository;
use crate::support::Sandbox;

/// The blocks that no test runs: a language, a pattern for the mark and the text, and why.
const UNRUN: &[(&str, &str, &str)] = &[
    ("sh", r"\b(cargo (install|build)|pip install|tar) |\bscripts/", "a build or an installation takes minutes"),
    ("sh", r"\b(bench|fuzz|tests/faults)/", "so do benchmarks, fuzzers and the whole fault suite"),
    ("sh", r"\b(sudo|systemctl|docker|kubectl) ", "it changes the host, or needs a container runtime"),
    ("sh", r"(?m)^(kafka-topics\.sh|hbase) ", "the tests' servers come without these scripts"),
    ("java", "BaseRichBolt", "Storm's code is only there for comparison"),
    ("text", "^text grammar|─▶", "it is a grammar or a diagram"),
];

fn is_unrun(block: &Block) -> bool {
    let whole = format!("{}\n{}", block.mark, block.text);
    UNRUN.iter().any(|(language, pattern, _)| block.language() == *language && matches(pattern, &whole))
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).unwrap().is_match(text)
}

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// The text of all the tests in a folder.
fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { sources(&path) } else { fs::read_to_string(path).unwrap_or_default() })
        .collect()
}

#[test]
fn the_pages_without_a_test_of_their_own_need_no_preparation() {
    let tests = sources(&repository("crates/downpour/tests/downpour"));
    for page in pages().iter().filter(|page| !tests.contains(&format!("Reader::of({page:?})"))) {
        Reader::of(page).follow();
    }
}

#[test]
fn each_excerpt_is_in_its_file() {
    let packed = |text: &str| text.split_whitespace().collect::<String>();
    for block in pages().iter().flat_map(|page| blocks(page)) {
        let Some(path) = block.source() else { continue };
        let source = read(path);
        let source = packed(&source.lines().filter(|line| !line.ends_with("// Not shown.")).collect::<String>());
        let found = block.text.split("// …").try_fold(&*source, |rest, part| Some(rest.split_once(&packed(part))?.1));
        assert!(found.is_some(), "{} is not in {path}", block.place);
    }
}

#[test]
fn what_is_not_run_names_real_commands_and_files() {
    let sandbox = Sandbox::new();
    let unrun = pages().iter().flat_map(|page| blocks(page)).filter(is_unrun).collect::<Vec<_>>();
    for block in unrun.iter().filter(|block| block.language() == "sh") {
        for (command, _) in block.commands() {
            let words = shlex::split(&command).unwrap_or_else(|| panic!("{}: a quote is open", block.place));
            for path in words.iter().filter(|word| matches(r"^(bench|deploy|examples|scripts|tests)/[^*]*$", word)) {
                assert!(repository(path).exists(), "{}: there is no {path}", block.place);
            }
            for simple in words.split(|word| matches(r"^([|&;]+|\d?[<>].*|--)$", word)) {
                let mut words = simple.iter().skip_while(|word| matches(r"^[A-Z_]+=|\)$", word));
                if words.next().is_some_and(|program| program == "downpour") {
                    // All that comes before this option is checked, and nothing is started.
                    let ended = sandbox.spawn(sandbox.command("").args(words).arg("--help")).wait();
                    assert!(ended.status.success(), "{}: {}", block.place, ended.stderr);
                }
            }
        }
    }
    for (language, pattern, why) in UNRUN {
        let is_meant = |block: &Block| matches(pattern, &format!("{}\n{}", block.mark, block.text));
        assert!(unrun.iter().any(|block| block.language() == *language && is_meant(block)), "not needed: {why}");
    }
}

#[test]
fn each_link_leads_somewhere_and_the_readme_has_one_to_each_page() {
    let (link, mut wrong) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Vec::new());
    for page in pages().into_iter().chain(["CHANGELOG.md".into()]) {
        for found in link.captures_iter(&read(&page)) {
            let here = repository(&page);
            let target = if found[1].is_empty() { here } else { here.with_file_name(&found[1]) };
            let has = |anchor: regex::Match| anchors(&fs::read_to_string(&target).unwrap()).contains(anchor.as_str());
            if !(target.exists() && found.get(2).is_none_or(has)) {
                wrong.push(format!("{page}: {}", &found[0]));
            }
        }
    }
    let readme = read("README.md");
    wrong.extend(pages().into_iter().filter(|page| page != "README.md" && !readme.contains(&format!("]({page}"))));
    assert_eq!(wrong, [""; 0]);
}

/// As GitHub makes them of the headings.
fn anchors(text: &str) -> BTreeSet<String> {
    let headings = text.lines().filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches('#').trim()));
    let is_left_out = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_left_out, "")).collect()
}

//! The pages, and their fenced blocks.

use std::fs;

use crate::cases::repository;

const SNIPPETS: &str = "crates/downpour/tests/downpour/manual/snippets.rs";

/// Their paths in the repository.
pub fn pages() -> Vec<String> {
    let names = fs::read_dir(repository("docs")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).chain(["README.md".into()]).collect()
}

pub struct Block {
    /// The page and the line.
    pub place: String,
    /// What follows the opening fence.
    pub mark: String,
    pub text: String,
}

pub fn blocks(page: &str) -> Vec<Block> {
    let text = super::read(page);
    let (mut lines, mut blocks) = ((1..).zip(text.lines()), Vec::new());
    while let Some((number, (indent, mark))) = lines.find_map(|(number, line)| Some((number, fence(line)?))) {
        let body = lines.by_ref().take_while(|(_, line)| fence(line).is_none());
        let text = body.map(|(_, line)| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect();
        blocks.push(Block { place: format!("{page}:{number}"), mark: mark.into(), text });
    }
    blocks
}

fn fence(line: &str) -> Option<(&str, &str)> {
    line.split_once("```").filter(|(indent, _)| indent.trim().is_empty())
}

impl Block {
    pub fn language(&self) -> &str {
        self.mark.split(' ').next().unwrap()
    }

    /// The name under which it is saved.
    pub fn file(&self) -> Option<&str> {
        Some(self.mark.split_once(" file=")?.1)
    }

    /// The file that it is an excerpt of.
    pub fn source(&self) -> Option<&str> {
        self.mark.split_once(" from=").map(|(_, path)| path).or((self.mark == "rust").then_some(SNIPPETS))
    }

    /// Each command, with what it prints if the block shows that.
    pub fn commands(&self) -> Vec<(String, Option<String>)> {
        let text = format!("\n{}", self.text.replace("\\\n", ""));
        if self.language() == "sh" {
            let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            return lines.map(|line| (line.into(), None)).collect();
        }
        assert!(text.starts_with("\n$ "), "nothing runs the block at {}", self.place);
        let turns = text.split("\n$ ").skip(1).map(|turn| turn.split_once('\n').unwrap_or((turn, "")));
        turns.map(|(command, shown)| (command.into(), Some(shown.into()))).collect()
    }
}

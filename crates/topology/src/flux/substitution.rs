//! `${name}` in a Flux file, replaced as text before the YAML is read.

use std::collections::BTreeMap;

use downpour_engine::{Error, Result};
use downpour_formats::{DEFINITION_BYTES_MAX, nearest};

const WARNINGS_MAX: usize = 100;

/// The values for a Flux file's `${name}`. They may be secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct Variables {
    /// By name.
    pub values: BTreeMap<String, String>,
    /// Whether `${ENV-NAME}` reads the environment.
    pub reads_environment: bool,
}

impl Variables {
    /// Adds the entries of a Java properties file.
    pub fn add_properties(&mut self, text: &str) {
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start);
        while let Some(line) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])) {
            let (mut entry, mut last) = (line.to_owned(), line);
            while last.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
                entry.pop();
                last = lines.next().unwrap_or_default();
                entry.push_str(last);
            }
            let mut is_escaped = false;
            let end = entry.find(|letter: char| {
                let ends_key = !is_escaped && (letter.is_whitespace() || "=:".contains(letter));
                is_escaped = !is_escaped && letter == '\\';
                ends_key
            });
            let (key, rest) = entry.split_at(end.unwrap_or(entry.len()));
            let value = rest.trim_start().strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
            self.values.insert(unescape(key), unescape(value));
        }
    }

    fn get(&self, name: &str) -> Option<String> {
        let item = || {
            let (name, index) = name.strip_suffix(']')?.rsplit_once('[')?;
            let list = self.values.get(name)?.trim().strip_prefix('[')?.strip_suffix(']')?;
            let items = serde_json::from_str::<Vec<String>>(&format!("[{list}]"))
                .unwrap_or_else(|_| list.split(',').map(|item| item.trim().trim_matches('"').to_owned()).collect());
            items.into_iter().nth(index.parse().ok()?)
        };
        let inherited = || std::env::var(name.strip_prefix("ENV-").filter(|_| self.reads_environment)?).ok();
        self.values.get(name).cloned().or_else(item).or_else(inherited)
    }
}

fn unescape(text: &str) -> String {
    let (mut units, mut letters) = (Vec::new(), text.chars());
    while let Some(letter) = letters.next() {
        let plain = match if letter == '\\' { letters.next() } else { None } {
            Some('u') if let Some(Ok(unit)) = letters.as_str().get(..4).map(|hex| u16::from_str_radix(hex, 16)) => {
                units.push(unit);
                letters.nth(3);
                continue;
            }
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('f') => '\u{c}',
            other => other.unwrap_or(letter),
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// Replaces variables, and remembers with what.
pub struct Substitution<'a> {
    variables: &'a Variables,
    pub used: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl<'a> Substitution<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self { variables, used: BTreeMap::new(), warnings: Vec::new() }
    }

    /// Lines keep their numbers, and a value is not searched for further names.
    pub fn apply(&mut self, file: &str, text: &str) -> Result<String> {
        let mut result = String::with_capacity(text.len());
        for (number, mut rest) in (1..).zip(text.split_inclusive('\n')) {
            let is_comment = rest.trim_start().starts_with('#');
            while let Some((before, (name, after))) =
                rest.split_once("${").filter(|_| !is_comment).and_then(|(a, b)| Some((a, b.split_once('}')?)))
            {
                let value =
                    self.variables.get(name).inspect(|value| drop(self.used.insert(name.into(), value.clone())));
                if value.as_ref().is_some_and(|value| value.contains(['\n', '\r'])) {
                    return Err(Error::new(format!("{file}:{number}: the value of ${{{name}}} has a line break"))
                        .hint("write it as \\n, and the variable in double quotes"));
                }
                result += before;
                result += &value.unwrap_or_else(|| self.missing(file, number, name));
                if result.len() > DEFINITION_BYTES_MAX {
                    let why = format!("its variables make the file larger than {} MiB", DEFINITION_BYTES_MAX >> 20);
                    return Err(Error::new(format!("{file}:{number}: {why}")));
                }
                rest = after;
            }
            result += rest;
        }
        Ok(result)
    }

    fn missing(&mut self, file: &str, line: u64, name: &str) -> String {
        if self.warnings.len() < WARNINGS_MAX {
            self.warn_of(file, line, name);
        }
        format!("${{{name}}}")
    }

    fn warn_of(&mut self, file: &str, line: u64, name: &str) {
        let hint = match nearest(name, self.variables.values.keys().map(String::as_str)) {
            _ if name.starts_with("ENV-") && !self.variables.reads_environment => "add --env-filter".to_owned(),
            _ if name.starts_with("ENV-") => "set it in the environment".to_owned(),
            Some(near) => format!("did you mean \"{near}\"?"),
            None => "give it one with --set or --filter".to_owned(),
        };
        self.warnings.push(format!("{file}:{line}: ${{{name}}} has no value, so it stays as written\nhint: {hint}"));
    }

    /// Puts the variables back where a message quotes their values, which may be secrets.
    pub fn conceal(&self, mut message: String) -> String {
        for (name, value) in self.used.iter().filter(|(_, value)| !value.is_empty()) {
            for quote in ['"', '`'] {
                message = message.replace(&format!("{quote}{value}{quote}"), &format!("{quote}${{{name}}}{quote}"));
            }
        }
        message
    }
}

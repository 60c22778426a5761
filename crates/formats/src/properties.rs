//! A typed reader for a `PROPERTIES` list.

use std::str::FromStr;
use std::time::Duration;

use crate::{Decimal, nearest, text};

/// What is wrong with a `PROPERTIES` list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct PropertyError {
    /// The key at fault, as it was written. `None` if the fault lies with the whole clause.
    pub key: Option<String>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl PropertyError {
    /// A fault of the whole clause.
    pub fn new(message: impl Into<String>) -> PropertyError {
        PropertyError { key: None, message: message.into(), hint: None }
    }

    /// Adds what to do about it.
    pub fn with_hint(self, hint: impl Into<String>) -> PropertyError {
        PropertyError { hint: Some(hint.into()), ..self }
    }

    fn at(self, key: &str) -> PropertyError {
        PropertyError { key: Some(key.to_owned()), ..self }
    }
}

/// The properties of one SerDe, source or sink.
///
/// A getter takes the short name and finds the property by that or by a long name, ignoring case, and
/// failing that among the script's settings by a long name. Asking makes a name known, and
/// [`Properties::finish`] refuses the rest, so ask for every property whether or not it will be used.
/// Values may be secrets, so there is no `Debug`.
#[derive(Clone)]
pub struct Properties {
    owner: String,
    pairs: Vec<(String, String)>,
    settings: Vec<(String, String)>,
    prefix: Option<String>,
    /// Short names, each with a long name that does not follow from the prefix.
    aliases: Vec<(String, String)>,
    known: Vec<String>,
}

impl Properties {
    /// The `pairs` written for `owner`, such as `CSVSerDe`, and the script's `SET`s in order.
    pub fn new(owner: &str, pairs: Vec<(String, String)>, settings: Vec<(String, String)>) -> Properties {
        Properties { owner: owner.to_owned(), pairs, settings, prefix: None, aliases: Vec::new(), known: Vec::new() }
    }

    /// Whose properties these are.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// Makes `prefix` followed by a short name a long name. Call it before the getters.
    pub fn set_prefix(&mut self, prefix: &str) {
        self.prefix = Some(prefix.to_owned());
    }

    /// Gives the property `name` one more long name. Call it before the getters.
    pub fn alias(&mut self, name: &str, long_name: &str) {
        self.aliases.push((name.to_owned(), long_name.to_owned()));
    }

    /// The value as written.
    pub fn text(&mut self, name: &str) -> Option<String> {
        if !self.known.iter().any(|known| known == name) {
            self.known.push(name.to_owned());
        }
        self.find(name).map(|(_, value)| value.clone())
    }

    /// The value of a property that must be given.
    pub fn required(&mut self, name: &str) -> Result<String, PropertyError> {
        self.text(name).ok_or_else(|| {
            let error = PropertyError::new(format!("{} needs the property \"{name}\"", self.owner));
            let unclaimed = self.pairs.iter().map(|(key, _)| key.as_str()).filter(|key| self.known_as(key).is_none());
            match nearest(name, unclaimed) {
                Some(key) => error.at(key).with_hint(format!("did you mean \"{name}\" instead of \"{key}\"?")),
                None => error.with_hint(format!("add PROPERTIES ({name} = \"...\")")),
            }
        })
    }

    /// The value as `parse` reads it. `expected` completes "must be ..." when it cannot.
    pub fn parsed<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, PropertyError> {
        let Some(value) = self.text(name) else { return Ok(None) };
        parse(&value).map(Some).ok_or_else(|| self.invalid(name, format!("must be {expected}, not \"{value}\"")))
    }

    /// `true` or `false`, in any spelling that a BOOLEAN has.
    pub fn boolean(&mut self, name: &str) -> Result<Option<bool>, PropertyError> {
        self.parsed(name, "true or false", |value| text::parse_boolean(value.as_bytes()))
    }

    /// A number that fits `T`.
    pub fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, PropertyError> {
        let reads = |sample: &str| sample.parse::<T>().is_ok();
        let expected = match self.text(name) {
            Some(value) if value.trim().parse::<i128>().is_ok() => "within its range",
            _ if reads("0.5") => "a number",
            _ => "a whole number",
        };
        self.parsed(name, expected, |value| value.trim().parse().ok())
    }

    /// A length of time, as [`parse_duration`] reads it.
    pub fn duration(&mut self, name: &str) -> Result<Option<Duration>, PropertyError> {
        self.parsed(name, "a length of time such as \"5 seconds\" or \"200ms\"", parse_duration)
    }

    /// A size, as [`parse_bytes`] reads it.
    pub fn bytes(&mut self, name: &str) -> Result<Option<u64>, PropertyError> {
        self.parsed(name, "a size such as \"16MiB\"", parse_bytes)
    }

    /// The value that goes with one of several words, in any case.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, PropertyError> {
        let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
        self.parsed(name, &format!("one of {}", words.join(", ")), |value| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value.trim())).map(|&(_, choice)| choice)
        })
    }

    /// Takes the properties whose keys start with `prefix`, such as `kafka.`, and gives them without it.
    pub fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.pairs.extract_if(.., |(key, _)| strip_prefix(key, prefix).is_some());
        taken.map(|(key, value)| (key[prefix.len()..].to_owned(), value)).collect()
    }

    /// An error that points at the property `name`. `complaint` completes `the property "name" of Owner ...`.
    pub fn invalid(&self, name: &str, complaint: impl std::fmt::Display) -> PropertyError {
        let error = PropertyError::new(format!("the property \"{name}\" of {} {complaint}", self.owner));
        PropertyError { key: self.find(name).map(|(key, _)| key.clone()), ..error }
    }

    /// Refuses a key that no getter asked for, and a property that is given twice.
    pub fn finish(&self) -> Result<(), PropertyError> {
        let mut seen = Vec::new();
        for (key, _) in &self.pairs {
            let name = self.known_as(key).ok_or_else(|| self.unknown(key))?;
            if seen.contains(&name) {
                return Err(self.invalid(name, "is given twice").at(key).with_hint("remove one of them"));
            }
            seen.push(name);
        }
        Ok(())
    }

    fn unknown(&self, key: &str) -> PropertyError {
        let last_word = key.rsplit('.').next().unwrap_or(key);
        let hint = match nearest(last_word, self.known.iter().map(String::as_str)) {
            Some(name) => format!("did you mean \"{name}\"?"),
            None if self.known.is_empty() => "it takes no properties".to_owned(),
            None => format!("it takes {}", self.known.join(", ")),
        };
        PropertyError::new(format!("{} has no property \"{key}\"", self.owner)).at(key).with_hint(hint)
    }

    fn find(&self, name: &str) -> Option<&(String, String)> {
        let written = self.pairs.iter().find(|(key, _)| self.is_name(key, name));
        written.or_else(|| self.settings.iter().rfind(|(key, _)| self.is_long_name(key, name)))
    }

    fn known_as(&self, key: &str) -> Option<&str> {
        self.known.iter().map(String::as_str).find(|name| self.is_name(key, name))
    }

    fn is_name(&self, key: &str, name: &str) -> bool {
        key.eq_ignore_ascii_case(name) || self.is_long_name(key, name)
    }

    fn is_long_name(&self, key: &str, name: &str) -> bool {
        let rest = self.prefix.as_ref().and_then(|prefix| strip_prefix(key, prefix));
        rest.is_some_and(|rest| rest.eq_ignore_ascii_case(name))
            || self
                .aliases
                .iter()
                .any(|(short, long)| short.eq_ignore_ascii_case(name) && long.eq_ignore_ascii_case(key))
    }
}

fn strip_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Reads `5 seconds`, `1.5h` or `200ms`. A bare number is milliseconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let nanos = quantity(text, |unit| {
        Some(match unit {
            "" | "ms" | "millis" | "millisecond" | "milliseconds" => 1_000_000,
            "s" | "sec" | "secs" | "second" | "seconds" => 1_000_000_000,
            "m" | "min" | "mins" | "minute" | "minutes" => 60_000_000_000,
            "h" | "hour" | "hours" => 3_600_000_000_000,
            "d" | "day" | "days" => 86_400_000_000_000,
            _ => return None,
        })
    });
    nanos.map(Duration::from_nanos)
}

/// Reads `16MiB` (powers of 1024, as is `16M`) or `16 MB` (powers of 1000). A bare number is bytes.
pub fn parse_bytes(text: &str) -> Option<u64> {
    quantity(text, |unit| match unit.as_bytes() {
        b"" | b"b" | b"byte" | b"bytes" => Some(1),
        [letter, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == letter)? as u32 + 1;
            match rest {
                b"" | b"ib" => Some(1024i64.pow(power)),
                b"b" => Some(1000i64.pow(power)),
                _ => None,
            }
        }
    })
}

/// A number times the worth of the unit that follows it, which `worth` gets in lower case.
fn quantity(text: &str, worth: impl FnOnce(&str) -> Option<i64>) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let worth = Decimal::from(worth(&unit.trim().to_lowercase())?);
    Decimal::parse(number.as_bytes())?.checked_mul(worth)?.rescale(0)?.unscaled.try_into().ok()
}

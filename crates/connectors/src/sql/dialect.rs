//! The spelling that differs between databases.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// MariaDB speaks MySQL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub fn quote(self, name: &str) -> String {
        // SQLite takes an unknown name in double quotes for a string.
        let mark = if self == Self::Postgres { "\"" } else { "`" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    /// The mark of a parameter, counted from 1. Marks must be used in order.
    pub fn mark(self, number: usize) -> String {
        if self == Self::Postgres { format!("${number}") } else { "?".into() }
    }

    /// Starts a transaction that is strict and durable, whatever the server's defaults. If its process hangs, the
    /// server ends it after `timeout`, so that its locks do not keep out a successor.
    pub fn begin(self, timeout: Duration) -> String {
        let millis = timeout.as_millis().min(i32::MAX as u128);
        match self {
            Self::Postgres => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
                 SET LOCAL statement_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = {millis}; \
                 SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
            ),
            // Only MariaDB reads the comment.
            Self::MySql => format!(
                "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ERROR_FOR_DIVISION_BY_ZERO,\
                 NO_ENGINE_SUBSTITUTION' /*M!100300 , idle_transaction_timeout = {} */; BEGIN",
                millis.div_ceil(1000)
            ),
            Self::Sqlite => "BEGIN IMMEDIATE".into(),
        }
    }
}

/// A table's name as the catalog has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// Reads `name` or `schema.name`. As in SQL, either may be quoted, and PostgreSQL folds the case of what is not.
    pub fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        let (mut parts, mut open) = (vec![String::new()], None);
        let mut characters = text.trim().chars().peekable();
        while let Some(character) = characters.next() {
            let part = parts.last_mut()?;
            match (open, character) {
                (_, '\0') => return None,
                (None, '"' | '`') => open = Some(character),
                (None, '.') => parts.push(String::new()),
                (None, _) if dialect == Dialect::Postgres => part.push(character.to_ascii_lowercase()),
                (Some(mark), _) if character == mark && characters.next_if_eq(&mark).is_none() => open = None,
                _ => part.push(character),
            }
        }
        if open.is_some() || parts.len() > 2 || parts.iter().any(String::is_empty) {
            return None;
        }
        Some(Self { name: parts.pop()?, schema: parts.pop() })
    }

    /// Another table of the same schema.
    pub fn sibling(&self, name: &str) -> Self {
        Self { schema: self.schema.clone(), name: name.into() }
    }

    pub fn quoted(&self, dialect: Dialect) -> String {
        self.schema.iter().chain([&self.name]).map(|part| dialect.quote(part)).collect::<Vec<_>>().join(".")
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// The items with commas between them.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

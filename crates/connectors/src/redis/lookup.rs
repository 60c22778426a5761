//! RedisDataSource.

use std::sync::Arc;

use downpour_formats::{Properties, PropertyError};
use redis::{Cmd, Value};

use super::client::{self, Address, Client};
use super::layout::{KINDS, Kind};
use crate::keyed::{KeyTemplate, StoredNames};
use crate::lookup::{Answer, Lookup, LookupSpec, MakeLookup};
use crate::outage::Failure;

const PIPELINE_COMMANDS_MAX: usize = 1000;

#[derive(Clone)]
struct Query {
    command: &'static str,
    key: KeyTemplate,
    /// The arguments after the key's: a field or a member.
    within: Option<KeyTemplate>,
    fields: Vec<String>,
}

struct RedisLookup {
    client: Client,
    query: Query,
}

pub(crate) fn data_source(spec: &LookupSpec, properties: &mut Properties) -> Result<MakeLookup, PropertyError> {
    let address = Address::new(properties)?;
    let readable: Vec<_> = KINDS.into_iter().filter(|(_, kind)| *kind != Kind::Stream).collect();
    let kind = properties.choice("type", &readable)?.unwrap_or(Kind::Hash);
    let names = StoredNames::new(properties);
    let key = KeyTemplate::of_query(spec.query, spec.arguments)?;
    let others = &spec.arguments[key.columns().count()..];
    let marks = vec!["?"; others.len()].join(":");
    let within = (!others.is_empty()).then(|| KeyTemplate::of_query(&marks, others)).transpose()?;
    let (command, fields) = match (kind, &within) {
        (Kind::Hash, None) => ("HMGET", spec.columns.iter().map(|column| names.of(column).to_owned()).collect()),
        (Kind::Hash, Some(_)) => ("HGET", Vec::new()),
        (Kind::SortedSet, Some(_)) => ("ZSCORE", Vec::new()),
        (Kind::SortedSet, None) => {
            return Err(PropertyError::new("the lookup of a score needs a member")
                .with_hint("give it after the key's arguments, as in QUERY (\"ranking\", s.player)"));
        }
        (_, None) => ("GET", Vec::new()),
        (_, Some(_)) => {
            return Err(PropertyError::new(format!("the key \"{}\" has fewer ? marks than arguments", spec.query)));
        }
    };
    if fields.is_empty() && spec.columns.len() != 1 {
        return Err(PropertyError::new(format!("this lookup uses {command}, so its SCHEMA must have one column"))
            .with_hint("to read several fields of a hash, give the key a ? for each argument"));
    }
    let query = Query { command, key, within, fields };
    Ok(Arc::new(move || Box::new(RedisLookup { client: Client::new(address.clone()), query: query.clone() })))
}

impl Query {
    fn command(&self, arguments: &[String]) -> Cmd {
        let within = self.within.as_ref().map(|within| within.with_arguments(&arguments[self.key.columns().count()..]));
        let mut command = redis::cmd(self.command);
        command.arg(self.key.with_arguments(arguments)).arg(within).arg(&self.fields);
        command
    }

    fn answer(&self, reply: Value) -> Answer {
        let text = |value| match value {
            Value::BulkString(bytes) => {
                String::from_utf8(bytes).map(Some).map_err(|_| "the value in Redis is not UTF-8")
            }
            _ => Ok(None),
        };
        let mut row = match reply {
            Value::Array(values) => values.into_iter().map(text).collect::<Result<_, _>>()?,
            value => vec![text(value)?],
        };
        if self.command == "ZSCORE" {
            row[0] = row[0].take().map(shortest);
        }
        Ok(if row.iter().any(Option::is_some) { vec![row] } else { Vec::new() })
    }
}

/// Redis may write the score 0.1 as 0.10000000000000001, and a large whole one with an exponent.
fn shortest(score: String) -> String {
    score.parse::<f64>().map_or(score, |score| score.to_string().replace("inf", "Infinity"))
}

impl Lookup for RedisLookup {
    fn doing(&self) -> String {
        format!("read from {}", self.client.name())
    }

    fn check(&mut self) -> Result<(), Failure> {
        Ok(self.client.check()?)
    }

    fn find(&mut self, questions: &[Vec<String>]) -> Result<Vec<Answer>, Failure> {
        let mut answers = Vec::with_capacity(questions.len());
        for questions in questions.chunks(PIPELINE_COMMANDS_MAX) {
            let commands: Vec<_> = questions.iter().map(|arguments| self.query.command(arguments)).collect();
            for reply in self.client.pipeline(&commands)? {
                answers.push(match reply {
                    Value::ServerError(error) if error.code() == "WRONGTYPE" => Err(client::describe(&error.into())),
                    Value::ServerError(error) => return Err(self.client.failure(&error.into())),
                    reply => self.query.answer(reply),
                });
            }
        }
        Ok(answers)
    }
}

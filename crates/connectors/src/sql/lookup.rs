//! RDBDataSource. Each question is the user's whole query, so ORDER BY, LIMIT and aggregates mean what they say.

use std::sync::Arc;

use downpour_engine::Error;
use downpour_formats::{Decimal, Properties, PropertyError, Type, Zone, text};

use super::address::Address;
use super::dialect::{Dialect, listed};
use super::fault::Fault;
use super::link::{Link, Row, Value};
use super::sift::{Sieve, batches};
use super::{fit, marks};
use crate::lookup::{Answer, Lookup, LookupSpec, MakeLookup};
use crate::outage::Failure;

const QUESTIONS_MAX: usize = 512;
const QUESTION_BYTES_MAX: usize = 1 << 20;
const VALUES_MAX: usize = 32_766;

struct Query {
    address: Address,
    /// The text around the marks.
    pieces: Vec<String>,
    arguments: Vec<Type>,
    columns: Vec<Type>,
    zone: Zone,
}

struct Session {
    link: Link,
    /// For PostgreSQL the statement for any number of questions, and for the others that for one.
    sql: String,
}

struct RdbLookup {
    query: Arc<Query>,
    session: Option<Session>,
}

pub(crate) fn data_source(spec: &LookupSpec, properties: &mut Properties) -> Result<MakeLookup, PropertyError> {
    properties.set_prefix("datasource.rdb.");
    let address = Address::new(properties)?;
    let encrypted = [("NONE", false), ("ALL", true), ("USER", true), ("PASSWORD", true)];
    let (is_encrypted, class) = (properties.choice("decryptType", &encrypted)?, properties.text("decryptClass"));
    if is_encrypted.unwrap_or(class.is_some()) {
        let name = if is_encrypted.is_some() { "decryptType" } else { "decryptClass" };
        return Err(properties
            .invalid(name, "asks for a Java class to decrypt the login, and those do not run here")
            .with_hint("set decryptType = \"NONE\", and password = \"${env:NAME}\" to keep it out of the script"));
    }
    let pieces = marks::split(spec.query, address.dialect())
        .map_err(|complaint| PropertyError::new(format!("the query {complaint}")))?;
    let (marks, given) = (pieces.len() - 1, spec.arguments.len());
    if marks != given {
        return Err(PropertyError::new(format!("the query has {marks} \"?\" to fill, but QUERY gives it {given}"))
            .with_hint("put one argument after the query for each mark"));
    }
    let (arguments, columns, zone) =
        (spec.arguments.to_vec(), spec.columns.iter().map(|column| column.ty).collect(), spec.zone.clone());
    let query = Arc::new(Query { address, pieces, arguments, columns, zone });
    Ok(Arc::new(move || Box::new(RdbLookup { query: Arc::clone(&query), session: None })))
}

impl Lookup for RdbLookup {
    fn doing(&self) -> String {
        format!("query the database at {}", self.query.address.place())
    }

    fn check(&mut self) -> Result<(), Failure> {
        self.find(&[]).map(drop)
    }

    fn find(&mut self, questions: &[Vec<String>]) -> Result<Vec<Answer>, Failure> {
        let query = &*self.query;
        let mut session = self.session.take().map_or_else(|| query.connect(), Ok)?;
        let (mut answers, mut sieve) = (Vec::with_capacity(questions.len()), Sieve::default());
        for questions in batches(questions, QUESTIONS_MAX.min(VALUES_MAX / query.arguments.len().max(1))) {
            let first = answers.len();
            answers.resize(first + questions.len(), Ok(Vec::new()));
            let answers = &mut answers[first..];
            let refused = sieve.sift(questions.len(), |range| {
                let found = query.ask(&mut session, &questions[range.clone()])?;
                answers[range].iter_mut().zip(found).for_each(|(answer, rows)| *answer = Ok(rows));
                Ok(())
            })?;
            refused.into_iter().for_each(|(question, reason)| answers[question] = Err(reason));
        }
        self.session = Some(session);
        Ok(answers)
    }
}

impl Query {
    /// The query with something in place of each mark, counted from 0.
    fn filled(&self, mark: impl Fn(usize) -> String) -> String {
        let rest = self.pieces[1..].iter().enumerate().map(|(index, piece)| mark(index) + piece);
        self.pieces[0].clone() + &rest.collect::<String>()
    }

    fn connect(&self) -> Result<Session, Fault> {
        let mut link = Link::connect(&self.address).map_err(|fault| match fault {
            Fault::Lasting(_) => self.address.unreachable(&fault).into(),
            fault => fault,
        })?;
        self.set_zone(&mut link)?;
        if link.dialect == Dialect::Postgres {
            let sql = self.for_postgres(&mut link)?;
            link.fetch(&sql, self.arrays(&[]))?;
            return Ok(Session { link, sql });
        }
        let sql = self.filled(|_| "?".into());
        self.check_columns(link.describe(&sql)?.columns)?;
        if link.dialect == Dialect::MySql {
            link.execute("SET @downpour = ?", vec![sql.as_str().into()])?;
            link.execute("PREPARE downpour FROM @downpour", Vec::new())?;
        }
        Ok(Session { link, sql })
    }

    fn check_columns(&self, found: usize) -> Result<(), Error> {
        if found == self.columns.len() {
            return Ok(());
        }
        Err(Error::new(format!("the query selects {found} columns, but SCHEMA has {}", self.columns.len()))
            .hint("they are matched by position: make them the same in number"))
    }

    /// Puts the session in the job's zone, so that times with and without a zone agree.
    fn set_zone(&self, link: &mut Link) -> Result<(), Fault> {
        let spell = |millis: i64| {
            let minutes = millis.abs() / 60_000;
            format!("{}{:02}:{:02}", if millis < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
        };
        let present = self.zone.offset_millis_at(jiff::Timestamp::now().as_millisecond());
        let (sql, offset) = match link.dialect {
            // POSIX counts westwards.
            Dialect::Postgres => ("SELECT set_config('TimeZone', $1, false)", format!("UTC{}", spell(-present))),
            Dialect::MySql => ("SET time_zone = ?", spell(present)),
            Dialect::Sqlite => return Ok(()),
        };
        let mut set = |zone: &str| link.execute(sql, vec![zone.into()]).map(drop);
        if self.zone.fixed_offset_millis().is_some() {
            return set(&offset);
        }
        match set(&self.zone.to_string()) {
            // MySQL is installed without the names of zones.
            Err(Fault::Lasting(_)) if !self.arguments.iter().chain(&self.columns).any(|&ty| ty == Type::Timestamp) => {
                set(&offset)
            }
            Err(Fault::Lasting(error)) => {
                Err(error.hint("load the server's time zone tables, or give the job's zone as an offset").into())
            }
            outcome => outcome,
        }
    }

    /// Joins the query to arrays of arguments. A STRING takes the type that its place calls for, such as `uuid`.
    fn for_postgres(&self, link: &mut Link) -> Result<String, Fault> {
        let cast = |ty| match ty {
            Type::String => "",
            Type::Boolean => "::boolean",
            Type::Int => "::integer",
            Type::Long => "::bigint",
            Type::Float => "::real",
            Type::Double => "::float8",
            Type::Decimal { .. } | Type::AnyDecimal => "::numeric",
            Type::Date => "::date",
            Type::Time => "::time",
            Type::Timestamp => "::timestamptz",
        };
        let plain = self.filled(|index| format!(" (${}{}) ", index + 1, cast(self.arguments[index])));
        let described = link.describe(&plain).map_err(|fault| match fault {
            Fault::Lasting(error) if error.message.contains("parameter $") => {
                error.hint("write CAST(? AS text)").into()
            }
            fault => fault,
        })?;
        self.check_columns(described.columns)?;
        let mut types = Vec::new();
        for oid in described.parameter_oids {
            let name = link.fetch("SELECT format_type($1::oid, -1)", vec![Value::Integer(oid.into())])?;
            types.extend(name.into_iter().flatten().flatten());
        }
        if types.len() != self.arguments.len() {
            return Err(Error::new("the query has a parameter such as $1").hint("write ? in its place").into());
        }
        let arguments = || 0..=self.arguments.len();
        Ok(format!(
            "SELECT {}, downpour_0 FROM unnest({}) AS downpour_asked ({}), LATERAL ({}) AS downpour_found ({})",
            listed((0..self.columns.len()).map(|column| format!("c{column}::text"))),
            listed(arguments().map(|index| format!("${}::text[]", index + 1))),
            listed(arguments().map(|index| format!("downpour_{index}"))),
            self.filled(|index| format!(" (downpour_{}::{}) ", index + 1, types[index])),
            listed((0..self.columns.len()).map(|column| format!("c{column}"))),
        ))
    }

    /// The questions' numbers, and then each of their arguments.
    fn arrays<'a>(&self, questions: &'a [Vec<String>]) -> Vec<Value<'a>> {
        let numbers = (0..questions.len()).map(|number| Some(number.to_string().into())).collect();
        let array = |index: usize| questions.iter().map(|question| Some(question[index].as_str().into())).collect();
        [numbers].into_iter().chain((0..self.arguments.len()).map(array)).map(Value::Texts).collect()
    }

    fn ask(&self, Session { link, sql }: &mut Session, questions: &[Vec<String>]) -> Result<Vec<Vec<Row>>, Fault> {
        if questions.iter().flatten().map(String::len).sum::<usize>() > QUESTION_BYTES_MAX {
            return Err(Fault::Refused(format!("the arguments have more than {QUESTION_BYTES_MAX} bytes")));
        }
        let dialect = link.dialect;
        let mut found = Vec::new();
        if dialect == Dialect::Postgres {
            found.resize(questions.len(), Vec::new());
            for mut row in link.fetch(sql, self.arrays(questions))? {
                let number = row.pop().flatten().and_then(|number| number.parse::<usize>().ok());
                found[number.expect("the server returns the number that it was given")].push(row);
            }
            return Ok(found);
        }
        for questions in batches(questions, QUESTIONS_MAX) {
            let given = || questions.iter().flat_map(|question| question.iter().zip(&self.arguments));
            let values = given().map(|(text, &ty)| self.value(text, ty, dialect)).collect::<Result<Vec<_>, _>>()?;
            let sets = if dialect == Dialect::Sqlite {
                link.fetch_each(&vec![sql.as_str(); questions.len()].join(";"), values)?
            } else {
                // One statement binds all the values to variables, and one message runs the query for each question.
                let marks =
                    given().enumerate().map(|(index, (text, &ty))| format!("@v{index} = {}", mysql_mark(text, ty)));
                if !values.is_empty() {
                    link.execute(&format!("SET {}", listed(marks)), values)?;
                }
                link.fetch_each(&self.executions(questions.len()), Vec::new())?
            };
            if sets.len() != questions.len() {
                return Err(Error::new("the query must give one set of rows").into());
            }
            found.extend(sets);
        }
        Ok(found)
    }

    fn executions(&self, questions: usize) -> String {
        let width = self.arguments.len();
        let using = if width == 0 { "" } else { "USING" };
        let variables = |question: usize| listed((0..width).map(|index| format!("@v{}", question * width + index)));
        (0..questions).map(|question| format!("EXECUTE downpour {using} {};", variables(question))).collect()
    }

    /// An argument for MySQL or SQLite, in the form in which SqlOutput writes it.
    fn value<'a>(&self, given: &'a str, ty: Type, dialect: Dialect) -> Result<Value<'a>, Fault> {
        let bytes = given.as_bytes();
        let value = match ty {
            Type::Boolean => text::parse_boolean(bytes).map(|value| Value::Integer(value.into())),
            Type::Int | Type::Long => text::parse_long(bytes).map(Value::Integer),
            Type::Float | Type::Double => text::parse_double(bytes)
                .filter(|value| value.is_finite() || dialect == Dialect::Sqlite)
                .map(Value::Real),
            Type::Decimal { .. } | Type::AnyDecimal if dialect == Dialect::MySql => {
                mysql_scale(given).map(|_| given.into())
            }
            Type::Timestamp => text::parse_timestamp(bytes, &self.zone).map(|instant| {
                let mut time = Vec::new();
                match dialect {
                    Dialect::MySql => fit::write_clock(instant + self.zone.offset_millis_at(instant), &mut time),
                    _ => fit::write_instant(instant, dialect, &mut time),
                }
                Value::Text(String::from_utf8_lossy(&time).into_owned().into())
            }),
            _ => Some(given.into()),
        };
        value.ok_or_else(|| Fault::Refused(format!("the database has no {ty} such as {given}")))
    }
}

/// The scale with which MySQL's widest DECIMAL holds a number exactly.
fn mysql_scale(number: &str) -> Option<i16> {
    let number = Decimal::parse(number.as_bytes())?.normalized();
    let digits = number.unscaled.unsigned_abs().checked_ilog10().map_or(0, |log| log as i16 + 1);
    (number.scale <= 30 && digits.saturating_sub(number.scale) <= 65).then_some(number.scale.max(0))
}

fn mysql_mark(given: &str, ty: Type) -> String {
    match ty {
        Type::Decimal { scale, .. } if scale <= 30 => format!("CAST(? AS DECIMAL(65, {scale}))"),
        Type::Decimal { .. } | Type::AnyDecimal => {
            format!("CAST(? AS DECIMAL(65, {}))", mysql_scale(given).unwrap_or(0))
        }
        _ => "?".into(),
    }
}

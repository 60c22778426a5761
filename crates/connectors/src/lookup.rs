//! The contract for reading an outside table by key.
//!
//! A connector only sends questions and returns text. Leaving out repeated questions, caching, waiting out an outage
//! and converting the text to the columns' types are the same for all, and the caller's work.

use std::sync::Arc;

use downpour_formats::{Column, Type, Zone};

use crate::outage::Failure;

/// What one `DATASOURCE d [SCHEMA columns, QUERY ("query", arguments)]` asks of its source.
pub struct LookupSpec<'a> {
    /// The first item of QUERY, a constant. Its meaning is the connector's.
    pub query: &'a str,
    /// The types of the other items.
    pub arguments: &'a [Type],
    /// The columns of each row found.
    pub columns: &'a [Column],
    /// The zone of the times in arguments, and of those in answers that name none.
    pub zone: &'a Zone,
}

/// The rows found for one question, each value as text that `CAST` reads, or why the server refuses that question.
pub type Answer = Result<Vec<Vec<Option<String>>>, String>;

/// A link to an outside table, used by one thread. It connects when first used, and again after a failure.
pub trait Lookup: Send {
    /// Completes "cannot ...", as in `read the table at db:5432`. It holds no secret.
    fn doing(&self) -> String;

    /// Finds a wrong address, password, table or column. At the start, any failure stops the job.
    fn check(&mut self) -> Result<(), Failure>;

    /// Answers each question, in order and in few round trips. A question is its arguments as `CAST` writes them.
    fn find(&mut self, questions: &[Vec<String>]) -> Result<Vec<Answer>, Failure>;
}

/// Makes a [`Lookup`] for each thread, without any I/O.
pub type MakeLookup = Arc<dyn Fn() -> Box<dyn Lookup> + Send + Sync>;

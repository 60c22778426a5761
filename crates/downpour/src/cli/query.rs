//! `downpour query` and `downpour drpc`: ask a running job, by itself or in a cluster.

use downpour_engine::query::Table;
use downpour_gateway::Answer;
use ureq::http::Method;

use super::client::{Payload, Server, Wanted, job_route, segment};
use super::failure::Failure;
use super::print;

/// With more partitions than this, only `--json` lists them.
const POSITIONS_SHOWN_MAX: usize = 3;

#[derive(clap::Args)]
pub struct Select {
    /// A SELECT over one of the job's views
    pub sql: String,

    #[command(flatten)]
    pub asking: Asking,
}

#[derive(clap::Args)]
pub struct Call {
    /// The name of a view, or of a topology's function
    function: String,

    /// Keys separated by blanks, or a JSON array of keys
    #[arg(value_name = "ARGS", allow_negative_numbers = true)]
    arguments: Vec<String>,

    #[command(flatten)]
    asking: Asking,
}

#[derive(clap::Args, Clone)]
pub struct Asking {
    #[command(flatten)]
    pub server: Server,

    /// Ask this job [default: the one that has the view]
    #[arg(long, value_name = "NAME")]
    job: Option<String>,

    /// Print the columns, the rows, and the epoch and input positions that they cover, as JSON
    #[arg(long)]
    json: bool,
}

pub fn select(Select { sql, asking }: &Select) -> Result<(), Failure> {
    let words: Vec<&str> = sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    asking.ask(&words, "/query", sql, |answer| {
        let Table { columns, rows, .. } = answer.into();
        print::table(&columns, &rows)
    })
}

pub fn call(Call { function, arguments, asking }: &Call) -> Result<(), Failure> {
    let route = format!("/drpc/{}", segment(function));
    asking.ask(&[function], &route, &arguments.join(" "), |answer| {
        let tuples = answer.tuples();
        Table::from(answer).as_text().map_or(tuples, str::to_owned)
    })
}

impl Asking {
    fn ask(&self, views: &[&str], route: &str, body: &str, show: impl Fn(Answer) -> String) -> Result<(), Failure> {
        let (wanted, route) = match &self.job {
            Some(job) => (Wanted::Job(job), job_route(job, route)),
            None => (Wanted::Views(views), format!("/api{route}")),
        };
        let client = self.server.find(wanted)?;
        let text = client.send(Method::POST, &route, &Payload::Text(body))?;
        let answer: Answer = client.parse(&text)?;
        if self.json {
            return print::line(text);
        }
        // Plain text is a topology's answer, which covers no cut.
        let coverage = (!answer.columns.is_empty()).then(|| coverage(&answer));
        print::line(show(answer))?;
        coverage.into_iter().for_each(print::note);
        Ok(())
    }
}

fn coverage(Answer { epoch, positions, .. }: &Answer) -> String {
    let lines: u64 = positions.iter().map(|position| position.lines).sum();
    let covered = match positions.len() {
        0 => "no input".to_owned(),
        1..=POSITIONS_SHOWN_MAX => {
            let each = positions.iter().map(|position| format!("{} lines of {}", position.lines, position.partition));
            each.collect::<Vec<_>>().join(", ")
        }
        partitions => format!("{lines} lines of {partitions} partitions, which --json lists"),
    };
    format!("as of epoch {epoch}: {covered}")
}

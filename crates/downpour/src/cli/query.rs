//! `downpour query` and `downpour drpc`: ask a running job, over HTTP.

use std::time::Duration;

use downpour_engine::Error;
use downpour_engine::query::Table;
use downpour_gateway::{Answer, Problem, REQUEST_BYTES_MAX};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::credentials::Credentials;
use super::failure::Failure;
use super::{print, running};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// Longer than the gateway's own deadline, whose error says more.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(90);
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
    /// The job's address [default: that of your job running on this machine]
    #[arg(long, value_name = "URL", env = "DOWNPOUR_SERVER", hide_env_values = true)]
    server: Option<String>,

    /// Print the columns, the rows, and the epoch and input positions that they cover, as JSON
    #[arg(long)]
    json: bool,
}

pub fn select(Select { sql, asking }: &Select) -> Result<(), Failure> {
    let words: Vec<&str> = sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    asking.ask(&words, "query", sql, |answer| {
        let Table { columns, rows, .. } = answer.into();
        print::table(&columns, &rows)
    })
}

pub fn call(Call { function, arguments, asking }: &Call) -> Result<(), Failure> {
    let route = format!("drpc/{}", utf8_percent_encode(function, NON_ALPHANUMERIC));
    asking.ask(&[function], &route, &arguments.join(" "), |answer| {
        let tuples = answer.tuples();
        Table::from(answer).as_text().map_or(tuples, str::to_owned)
    })
}

impl Asking {
    fn ask(&self, views: &[&str], route: &str, body: &str, show: impl Fn(Answer) -> String) -> Result<(), Failure> {
        if body.len() > REQUEST_BYTES_MAX {
            return Err(Failure::Usage(Error::new(format!("a request may have {REQUEST_BYTES_MAX} bytes at most"))));
        }
        let server = match self.server.as_deref().map(|server| server.trim_end_matches('/')) {
            None | Some("") => running::find(views)?,
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => url.to_owned(),
            Some(address) => match super::execute::address(address) {
                Ok(address) => format!("http://{address}"),
                Err(_) => return Err(Failure::Usage(Error::new("--server takes http://HOST:PORT or HOST:PORT"))),
            },
        };
        let (text, answer) = post(&server, route, body)?;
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

fn post(server: &str, route: &str, body: &str) -> Result<(String, Answer), Failure> {
    let credentials = Credentials::for_server(server)?;
    let unanswered = |error: ureq::Error| {
        let silent = Error::new(format!("no answer from {server}: {error}"));
        credentials.distrust(&error).unwrap_or(silent.hint("is the job still running, and at this address?"))
    };
    let config = credentials.agent()?.timeout_connect(Some(CONNECT_TIME_MAX)).timeout_global(Some(ANSWER_TIME_MAX));
    let agent = config.build().new_agent();
    let mut request = agent.post(format!("{server}/api/{route}"));
    if let Some(authorization) = credentials.authorization(&agent) {
        request = request.header("Authorization", authorization);
    }
    let mut response = request.send(body).map_err(unanswered)?;
    let text = response.body_mut().with_config().read_to_string().map_err(unanswered)?;

    let status = response.status();
    let foreign = |_| Error::new(format!("what answers at {server} is not a downpour job (HTTP status {status})"));
    if status.is_success() {
        let answer = serde_json::from_str(&text).map_err(foreign)?;
        return Ok((text, answer));
    }
    let error = Error::new(serde_json::from_str::<Problem>(&text).map_err(foreign)?.error_message);
    if status == 401 {
        return Err(credentials.refusal(error.message).into());
    }
    Err(if status.is_client_error() { Failure::Usage(error) } else { Failure::Failed(error) })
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

//! The one way from a command to a server, whether that is a cluster's or a job's own.

use std::cell::Cell;
use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use downpour_engine::Error;
use downpour_gateway::requests::Uploaded;
use downpour_gateway::{Problem, REQUEST_BYTES_MAX, is_unconnected};
use indicatif::ProgressBar;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{Agent, Body, SendBody};

use super::credentials::Credentials;
use super::failure::Failure;
use super::running;
pub use super::running::Wanted;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// Longer than any of the server's own deadlines, whose errors say more.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(250);
/// Less than a server lets a connection be idle.
const IDLE_TIME_MAX: Duration = Duration::from_secs(5);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The option that says where to ask.
#[derive(clap::Args, Clone, Default)]
pub struct Server {
    /// The server's or the job's address; several nimbuses with commas [default: yours on this machine]
    #[arg(long, value_name = "URL", env = "DOWNPOUR_SERVER", hide_env_values = true)]
    pub server: Option<String>,
}

impl Server {
    /// What was given, if anything.
    pub fn given(&self) -> Option<&str> {
        self.server.as_deref().filter(|given| !given.is_empty())
    }

    /// The server that was given, or else the one on this machine that has what is wanted.
    pub fn find(&self, wanted: Wanted) -> Result<Client, Failure> {
        match self.given() {
            Some(given) => Client::new(given),
            None => Client::new(&running::find(wanted)?),
        }
    }
}

/// Text as one segment of a route.
pub fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

/// The route of a job, followed by `rest`.
pub fn job_route(job: &str, rest: &str) -> String {
    format!("/api/jobs/{}{rest}", segment(job))
}

/// Why a request has no answer.
#[derive(Debug)]
pub struct Unanswered {
    /// Unless no server answered at all.
    pub status: Option<StatusCode>,
    pub error: Error,
}

impl From<Unanswered> for Failure {
    fn from(Unanswered { status, error }: Unanswered) -> Self {
        match status.map(|status| status.as_u16()) {
            Some(400 | 404 | 405 | 413) => Self::Usage(error),
            _ => Self::Failed(error),
        }
    }
}

/// What a request carries.
pub enum Payload<'a> {
    Nothing,
    Text(&'a str),
    /// Sent from its start, as it is read.
    File(&'a File, &'a ProgressBar),
}

pub struct Client {
    /// Any of them will do.
    addresses: Vec<Address>,
    /// The one that answered last.
    current: Cell<usize>,
}

struct Address {
    url: String,
    credentials: Credentials,
    agent: Agent,
}

impl Client {
    /// `servers` are URLs, `HOST:PORT`s or ports, with commas between them.
    pub fn new(servers: &str) -> Result<Self, Failure> {
        let addresses = servers.split(',').map(|server| Address::new(server.trim().trim_end_matches('/')));
        Ok(Self { addresses: addresses.collect::<Result<_, _>>()?, current: Cell::new(0) })
    }

    pub fn url(&self) -> &str {
        &self.addresses[self.current.get()].url
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Unanswered> {
        self.parse(&self.send(Method::GET, route, &Payload::Nothing)?)
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T, Unanswered> {
        let body = serde_json::to_string(body).expect("plain data serializes");
        self.parse(&self.send(Method::POST, route, &Payload::Text(&body))?)
    }

    /// Returns the artifact's hash.
    pub fn upload(&self, artifact: &File, bar: &ProgressBar) -> Result<String, Unanswered> {
        let answer = self.send(Method::POST, "/api/artifacts", &Payload::File(artifact, bar))?;
        self.parse(&answer).map(|Uploaded { hash }| hash)
    }

    pub fn parse<T: DeserializeOwned>(&self, answer: &str) -> Result<T, Unanswered> {
        serde_json::from_str(answer).map_err(|_| self.foreign(StatusCode::OK))
    }

    /// Returns the text of a good answer. Another address is tried only if nothing has been sent to this one.
    pub fn send(&self, method: Method, route: &str, payload: &Payload) -> Result<String, Unanswered> {
        if matches!(payload, Payload::Text(text) if text.len() > REQUEST_BYTES_MAX) {
            let error = Error::new(format!("a request may have {REQUEST_BYTES_MAX} bytes at most"));
            return Err(Unanswered { status: Some(StatusCode::PAYLOAD_TOO_LARGE), error });
        }
        let mut others = self.addresses.len() - 1;
        let (address, response) = loop {
            let address = &self.addresses[self.current.get()];
            match address.send(&method, route, payload) {
                Err(error) if others > 0 && is_unconnected(&error) => others -= 1,
                response => break (address, response),
            }
            self.current.set((self.current.get() + 1) % self.addresses.len());
        };
        let mut response = response.map_err(|error| address.silent(&error))?;
        let text = response.body_mut().with_config().read_to_string().map_err(|error| address.silent(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(text);
        }
        let problem: Problem = serde_json::from_str(&text).map_err(|_| self.foreign(status))?;
        let error = match status {
            StatusCode::UNAUTHORIZED => address.credentials.refusal(problem.error_message),
            _ => Error { message: problem.error_message, hint: problem.hint },
        };
        Err(Unanswered { status: Some(status), error })
    }

    fn foreign(&self, status: StatusCode) -> Unanswered {
        let error = Error::new(format!(
            "what answers at {} is not a downpour job or server (HTTP status {status})",
            self.url()
        ));
        Unanswered { status: Some(StatusCode::BAD_GATEWAY), error }
    }
}

impl Address {
    fn new(given: &str) -> Result<Self, Failure> {
        let url = match super::execute::address(given) {
            _ if given.starts_with("http://") || given.starts_with("https://") => given.to_owned(),
            Ok(address) => format!("http://{address}"),
            Err(_) => return Err(Failure::Usage(Error::new("--server takes http://HOST:PORT or HOST:PORT"))),
        };
        let credentials = Credentials::for_server(&url)?;
        let config = credentials.agent()?.timeout_connect(Some(CONNECT_TIME_MAX)).timeout_global(Some(ANSWER_TIME_MAX));
        let agent = config.timeout_await_100(Some(ANSWER_TIME_MAX / 4)).max_idle_age(IDLE_TIME_MAX).build().new_agent();
        Ok(Self { url, credentials, agent })
    }

    fn send(&self, method: &Method, route: &str, payload: &Payload) -> Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{route}", self.url));
        if let Some(authorization) = self.credentials.authorization(&self.agent) {
            request = request.header("Authorization", authorization);
        }
        match *payload {
            Payload::Nothing => self.agent.run(request.body(())?),
            Payload::Text(text) => self.agent.run(request.body(text)?),
            Payload::File(mut file, bar) => {
                file.rewind()?;
                // A refusal then comes before the upload, and is not lost in a broken pipe.
                let request = request.header("Expect", "100-continue").header("Content-Length", file.metadata()?.len());
                self.agent.run(request.body(SendBody::from_reader(&mut bar.wrap_read(file)))?)
            }
        }
    }

    fn silent(&self, error: &ureq::Error) -> Unanswered {
        let silent = Error::new(format!("no answer from {}: {error}", self.url));
        let error =
            self.credentials.distrust(error).unwrap_or(silent.hint("is it still running, and at this address?"));
        Unanswered { status: None, error }
    }
}

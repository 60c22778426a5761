//! One request to a webhook, and what its answer means.

use std::fmt;
use std::io::Read;
use std::time::{Duration, Instant};

use downpour_engine::{Error, Result};
use downpour_formats::{Properties, PropertyError};
use percent_encoding::percent_decode_str;
use ureq::Agent;
use ureq::http::header::{CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use url::{Position, Url};

use crate::outage::Failure;
use crate::web;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(3600);
const ANSWER_BYTES_READ: u64 = 64 << 10;
const ANSWER_CHARACTERS_SHOWN: usize = 200;
const IDEMPOTENCY_KEY: &str = "idempotency-key";
const OWN_HEADERS: [&str; 4] = [IDEMPOTENCY_KEY, "content-length", "transfer-encoding", "connection"];
/// Anything shorter is no secret, and hiding it would garble the answer.
const SECRET_BYTES_MIN: usize = 6;

/// Displays as its origin, since the path of a webhook is often its secret.
pub struct Webhook {
    agent: Agent,
    uri: Uri,
    origin: String,
    headers: HeaderMap,
    secrets: Vec<String>,
    /// Until when the server has asked to be left alone, and with what answer.
    pause: Option<(Instant, String)>,
}

pub enum Verdict {
    Taken,
    /// Because of what is in the body.
    Refused(String),
}

impl Webhook {
    pub fn new(properties: &mut Properties, content_type: &'static str) -> Result<Self, PropertyError> {
        let url = Url::parse(properties.required("url")?.trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let wrong_url = || properties.invalid("url", "must be like https://host/path");
        let url = url.ok_or_else(wrong_url)?;
        let (origin, target) = (url.origin().ascii_serialization(), &url[Position::BeforePath..Position::AfterQuery]);
        let uri = format!("{origin}{target}").parse().map_err(|_| wrong_url())?;
        let mut secrets = vec![target.to_owned(), url.path().to_owned()];
        secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        let mut given = properties.take_prefixed("header.");
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login: Vec<u8> = percent_decode_str(&login).collect();
            given.push(("Authorization".into(), web::basic_authorization(login)));
        }
        given.extend(properties.text("token").map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        for (name, value) in given {
            let wrong = |fault| PropertyError::new(format!("the header \"{name}\" of HTTPOutput {fault}"));
            let known = HeaderName::try_from(&name).map_err(|_| wrong("has a character that a name cannot have"))?;
            if OWN_HEADERS.contains(&known.as_str()) {
                return Err(wrong("cannot be set"));
            }
            headers.insert(known, value.parse().map_err(|_| wrong("has a line break or another control character"))?);
            secrets.extend(value.split_whitespace().last().map(str::to_owned));
        }
        secrets.retain(|secret| secret.len() >= SECRET_BYTES_MIN);

        let config = web::client_config(&url, properties.duration("requestTimeout")?.unwrap_or(REQUEST_TIMEOUT));
        Ok(Self { agent: config.build().new_agent(), uri, origin, headers, secrets, pause: None })
    }

    /// Any answer will do. The request carries no secret and cannot set the webhook off.
    pub fn reach(&self) -> Result<()> {
        self.agent.options(&self.origin).call().map(drop).map_err(|error| {
            Error::new(format!("cannot reach {self}: {}", self.censor(&error.to_string())))
                .hint("start the server, or correct the property \"url\"")
        })
    }

    pub fn post(&mut self, key: &str, body: &[u8]) -> Result<Verdict, Failure> {
        if let Some((_, answer)) = self.pause.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(Failure::Passing(answer.clone()));
        }
        let mut request =
            Request::post(&self.uri).header(IDEMPOTENCY_KEY, key).body(body).expect("its parts are valid");
        request.headers_mut().extend(self.headers.clone());
        let mut response =
            self.agent.run(request).map_err(|error| Failure::Passing(self.censor(&error.to_string())))?;
        let mut text = Vec::new();
        // The status is the verdict. Reading the rest frees the connection for the next request.
        let _ = response.body_mut().as_reader().take(ANSWER_BYTES_READ).read_to_end(&mut text);
        let status = response.status();
        if status.is_success() {
            return Ok(Verdict::Taken);
        }
        let answer = self.describe(status, &text);
        let hint = match status.as_u16() {
            408 | 429 | 500.. => {
                let asked = response.headers().get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
                self.pause = asked.map(|delay| (Instant::now() + delay.min(RETRY_AFTER_MAX), answer.clone()));
                return Err(Failure::Passing(answer));
            }
            401 | 403 | 407 => "check the token, the headers and any password in the url",
            404 | 405 | 410 => "check the property \"url\"",
            415 => "check the SerDe, and the properties \"body\" and \"header.Content-Type\"",
            400.. => return Ok(Verdict::Refused(answer)),
            _ => "redirects are not followed, as they would take the credentials along: give the final url",
        };
        Err(Error::new(format!("cannot post to {self}: {answer}")).hint(hint).into())
    }

    fn describe(&self, status: StatusCode, text: &[u8]) -> String {
        let text = self.censor(&String::from_utf8_lossy(text));
        let printable = text.trim().chars().map(|character| if character.is_control() { ' ' } else { character });
        match printable.take(ANSWER_CHARACTERS_SHOWN).collect::<String>() {
            // A redirect's text names its target, which may hold secrets of its own.
            shown if shown.is_empty() || status.is_redirection() => format!("the server answered {status}"),
            shown => format!("the server answered {status}: {shown}"),
        }
    }

    /// Servers like to quote the request.
    fn censor(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.origin)
    }
}

/// Reads `Retry-After`, which is seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

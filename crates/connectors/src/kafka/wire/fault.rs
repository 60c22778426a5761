//! Why a request failed.

use std::{fmt, io};

pub use kafka_protocol::ResponseError as Code;
use rustls::AlertDescription as Alert;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Nothing was sent.
    Unreachable(String),
    /// The broker may or may not have done what it was asked.
    Broken(String),
    Untrusted(String),
    Login(String),
    /// The broker lacks a request, or a part of one.
    TooOld(String),
    /// With the broker's own words, if it had any.
    Refused(Code, Option<String>),
}

/// Reads the error code of an answer.
pub fn check(code: i16) -> Result<(), Fault> {
    Code::try_from_code(code).map_or(Ok(()), |code| Err(code.into()))
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        Self::Refused(code, None)
    }
}

impl Fault {
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused(code, _) = self { Some(*code) } else { None }
    }

    /// Whether the brokers expect the same request again soon, as when a leader has moved.
    pub fn is_momentary(&self) -> bool {
        self.code().is_some_and(|code| {
            code.is_retriable() || matches!(code, Code::ConcurrentTransactions | Code::BrokerNotAvailable)
        })
    }

    pub fn with_words(self, words: Option<impl fmt::Display>) -> Self {
        match self {
            Self::Refused(code, _) => Self::Refused(code, words.map(|words| words.to_string())),
            other => other,
        }
    }

    pub(super) fn of_socket(peer: impl fmt::Display, error: &io::Error) -> Self {
        match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
            (Some(rustls::Error::InvalidCertificate(why)), _) => {
                Self::Untrusted(format!("{peer}: certificate verify failed: {why}"))
            }
            (
                Some(rustls::Error::AlertReceived(
                    alert @ (Alert::BadCertificate
                    | Alert::CertificateExpired
                    | Alert::CertificateRequired
                    | Alert::CertificateUnknown
                    | Alert::UnknownCA),
                )),
                _,
            ) => Self::Login(format!("{peer} wants a client certificate that it trusts ({alert:?})")),
            (_, io::ErrorKind::UnexpectedEof) => Self::Broken(format!("{peer} closed the connection")),
            (_, io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => Self::Broken(format!("{peer} does not answer")),
            _ => Self::Broken(format!("{peer}: {error}")),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(code, Some(words)) if !words.is_empty() => write!(formatter, "{words} ({code})"),
            Self::Refused(code, _) => write!(formatter, "the broker answers {code}"),
            Self::Unreachable(why)
            | Self::Broken(why)
            | Self::Untrusted(why)
            | Self::Login(why)
            | Self::TooOld(why) => formatter.write_str(why),
        }
    }
}

//! What GSSAPI's statuses mean to a user.

use downpour_engine::Error;

const NO_CREDENTIALS: u32 = 7 << 16;
const CREDENTIALS_EXPIRED: u32 = 11 << 16;

// From krb5.h.
const CLIENT_UNKNOWN: i32 = -1765328378;
const SERVER_UNKNOWN: i32 = -1765328377;
const WRONG_KEY: i32 = -1765328360;
const BAD_INTEGRITY: i32 = -1765328353;
const TICKET_EXPIRED: i32 = -1765328352;
const CLOCK_SKEW: i32 = -1765328347;
const KDC_UNREACHABLE: i32 = -1765328228;

/// Why a login failed.
#[derive(Debug)]
pub struct Failure {
    /// In the user's terms.
    pub error: Error,
    /// Whether it may work later with nobody's help, as when the KDC is down.
    pub is_passing: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_passing: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Failure {
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { error: self.error.within(place), ..self }
    }
}

pub(crate) struct Status {
    pub major: u32,
    pub minor: i32,
    pub text: String,
}

impl From<Status> for Failure {
    fn from(Status { major, minor, text }: Status) -> Self {
        let error = match (major, minor) {
            (CREDENTIALS_EXPIRED, _) | (_, TICKET_EXPIRED) => Error::new("the Kerberos ticket has expired")
                .hint("run kinit again; a service should have a keytab, from which tickets are renewed"),
            (_, KDC_UNREACHABLE) => Error::new(text).hint("check that the KDC runs, at the address in krb5.conf"),
            (_, SERVER_UNKNOWN) => Error::new(text).hint("address the server by the host name in its principal"),
            (_, CLIENT_UNKNOWN | WRONG_KEY | BAD_INTEGRITY) => {
                Error::new(text).hint("check that the keytab has the principal's current keys; klist -k lists them")
            }
            (_, CLOCK_SKEW) => Error::new(text).hint("set the clocks of the client, the server and the KDC"),
            (NO_CREDENTIALS, _) => Error::new(text).hint("run kinit, or give a keytab that holds the principal"),
            _ => Error::new(text),
        };
        Self { error, is_passing: minor == KDC_UNREACHABLE }
    }
}

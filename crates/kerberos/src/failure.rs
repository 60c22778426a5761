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
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Expired,
    NoTicket,
    NoKdc,
    Other,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, cause: Cause::Other }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Failure {
    /// Explains a status of GSSAPI, given the library's text for it.
    pub fn of_status(major: u32, minor: u32, text: String) -> Self {
        let (cause, hint) = match (major, minor as i32) {
            (CREDENTIALS_EXPIRED, _) | (_, TICKET_EXPIRED) => {
                (Cause::Expired, "run kinit again; a service should have a keytab, from which tickets are renewed")
            }
            (_, KDC_UNREACHABLE) => (Cause::NoKdc, "check that the KDC runs, at the address in krb5.conf"),
            (_, SERVER_UNKNOWN) => (Cause::Other, "address the server by the host name in its principal"),
            (_, CLIENT_UNKNOWN | WRONG_KEY | BAD_INTEGRITY) => {
                (Cause::Other, "check that the keytab has the principal's current keys; klist -k lists them")
            }
            (_, CLOCK_SKEW) => (Cause::Other, "set the clocks of the client, the server and the KDC"),
            (NO_CREDENTIALS, _) => (Cause::NoTicket, "run kinit, or give a keytab"),
            _ => return Error::new(text).into(),
        };
        let message = if cause == Cause::Expired { "the Kerberos ticket has expired".into() } else { text };
        Self { error: Error::new(message).hint(hint), cause }
    }

    /// Whether it may work later with nobody's help, as when the KDC is down.
    pub fn is_passing(&self) -> bool {
        self.cause == Cause::NoKdc
    }

    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { error: self.error.within(place), ..self }
    }
}

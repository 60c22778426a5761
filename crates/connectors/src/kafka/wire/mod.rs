//! Kafka's protocol: connections, logins, and finding the broker that a request is for. Every call blocks, and each
//! thread has a [`Client`] of its own.

mod client;
mod connection;
mod fault;
mod login;
mod requests;
mod scram;
mod tls;

use kafka_protocol::protocol::StrBytes;

pub use client::{Client, Coordinator, Leader, Topic, TopicId};
pub use connection::{Address, Dialer};
pub use fault::{Code, Fault, check};
pub use login::Login;
pub use scram::Hash;
pub use tls::{Pem, Tls, Verify};

/// A string of a request, in whichever of the protocol's types.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

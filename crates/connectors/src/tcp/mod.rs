//! Plain TCP: an input that listens, and an input and an output that connect.

mod client_input;
mod client_output;
mod remote;
mod server_input;

use std::net::TcpStream;

pub(crate) use client_input::TcpClientInput;
pub(crate) use client_output::TcpClientOutput;
use downpour_engine::source::{Feed, Partition};
use downpour_formats::Chunk;
pub(crate) use server_input::TcpServerInput;

use crate::reading::Reading;
use crate::stream::{self, SILENCE};

/// Reads one connection as a partition until it ends or the job stops, and tells the user if it broke.
fn receive(feed: &Feed<Chunk>, partition: &Partition<Chunk>, reading: &Reading, socket: &TcpStream, peer: &str) {
    // On some systems an accepted socket inherits the listener's mode.
    let configured = socket.set_nonblocking(false).and_then(|()| socket.set_read_timeout(Some(SILENCE)));
    if let Err(error) = configured.and_then(|()| stream::pump(feed, partition, reading, socket)) {
        feed.notify(&format!("the connection with {peer} broke, and any unfinished record on it is lost: {error}"));
    }
}

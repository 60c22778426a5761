//! Stands between a client and a broker, and meddles with what the broker answers.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const API_VERSIONS: i16 = 18;
pub const ADD_OFFSETS_TO_TXN: i16 = 25;
pub const END_TXN: i16 = 26;

/// Returns an address for the broker at `target`, which the broker's answers name too. `meddle` gets each request's key
/// and its answer, and says whether to pass that on or to close the connection.
pub fn proxy(target: &str, meddle: impl Fn(i16, &mut [u8]) -> bool + Send + Sync + 'static) -> String {
    let (listener, meddle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(meddle));
    let (own, target): (SocketAddr, SocketAddr) = (listener.local_addr().unwrap(), target.parse().unwrap());
    let named = |address: SocketAddr| [&b"127.0.0.1"[..], &u32::from(address.port()).to_be_bytes()].concat();
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let meddle = Arc::clone(&meddle);
            thread::spawn(move || -> io::Result<()> {
                let mut broker = TcpStream::connect(target)?;
                loop {
                    let request = read_frame(&mut client)?;
                    broker.write_all(&request)?;
                    let mut answer = read_frame(&mut broker)?;
                    while let Some(at) = find(&answer, &named(target)) {
                        answer[at..][..named(own).len()].copy_from_slice(&named(own));
                    }
                    if !meddle(i16::from_be_bytes([request[4], request[5]]), &mut answer[4..]) {
                        return Ok(());
                    }
                    client.write_all(&answer)?;
                }
            });
        }
    });
    own.to_string()
}

pub fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

/// With its length.
fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..]).map(|()| frame)
}

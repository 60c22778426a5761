//! Stands between a client and a broker, and meddles with what the broker answers.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use super::broker::Broker;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const API_VERSIONS: i16 = 18;
pub const ADD_OFFSETS_TO_TXN: i16 = 25;
pub const END_TXN: i16 = 26;

/// Stands before each of a cluster's brokers, and returns its address for the first. The brokers' answers name only its
/// addresses. `meddle` gets each request's key and its answer, and says whether to pass that on or to close the connection.
pub fn proxy(cluster: &Broker, meddle: impl Fn(i16, &mut [u8]) -> bool + Send + Sync + 'static) -> String {
    let targets = std::iter::once(&cluster.server).chain(&cluster.others).map(|server| server.addresses[0].parse());
    let pairs = Vec::from_iter(targets.map(|target| (TcpListener::bind("127.0.0.1:0").unwrap(), target.unwrap())));
    let named = |address: SocketAddr| [&b"127.0.0.1"[..], &u32::from(address.port()).to_be_bytes()].concat();
    let names = Vec::from_iter(pairs.iter().map(|(own, target)| (named(*target), named(own.local_addr().unwrap()))));
    let meddle = Arc::new(move |key, answer: &mut [u8]| {
        for (target, own) in &names {
            while let Some(at) = find(answer, target) {
                answer[at..][..own.len()].copy_from_slice(own);
            }
        }
        meddle(key, answer)
    });
    let first = pairs[0].0.local_addr().unwrap().to_string();
    for (listener, target) in pairs {
        let meddle = Arc::clone(&meddle);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let meddle = Arc::clone(&meddle);
                thread::spawn(move || serve(client, target, &*meddle));
            }
        });
    }
    first
}

fn serve(mut client: TcpStream, target: SocketAddr, meddle: &impl Fn(i16, &mut [u8]) -> bool) -> io::Result<()> {
    let mut broker = TcpStream::connect(target)?;
    loop {
        let request = read_frame(&mut client)?;
        broker.write_all(&request)?;
        let mut answer = read_frame(&mut broker)?;
        if !meddle(i16::from_be_bytes([request[4], request[5]]), &mut answer[4..]) {
            return Ok(());
        }
        client.write_all(&answer)?;
    }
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

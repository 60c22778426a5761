//! Stands between a client and a member, and mishandles the first request that carries [`MARK`].

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::support::wait_for;

pub const MARK: &str = "xxxxxxxxxxxxxxxxxxxxxxxx";
/// What every base64 form of it contains.
const ENCODED_MARK: &str = "eHh4eHh4";

#[derive(Default)]
pub struct Relay {
    /// The marked request waits for as long as this is set. Either way, the client never hears the answer.
    pub holds: AtomicBool,
    pub has_caught: AtomicBool,
    /// The member has answered the marked request, or hung up on it.
    pub is_answered: AtomicBool,
}

impl Relay {
    /// Also returns its address.
    pub fn before(member: &str) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (relay, address) = (Arc::new(Self::default()), listener.local_addr().unwrap().to_string());
        let (shared, member) = (relay.clone(), member.to_owned());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (relay, member) = (shared.clone(), TcpStream::connect(&member).unwrap());
                thread::spawn(move || relay.serve(&client, &member));
            }
        });
        (relay, address)
    }

    fn serve(&self, client: &TcpStream, member: &TcpStream) {
        let is_muted = AtomicBool::new(false);
        thread::scope(|threads| {
            threads.spawn(|| {
                pass(member, client, |_| !is_muted.load(SeqCst));
                self.is_answered.fetch_or(is_muted.load(SeqCst), SeqCst);
                let _ = client.shutdown(Shutdown::Both);
            });
            pass(client, member, |bytes| {
                let text = String::from_utf8_lossy(bytes);
                if (text.contains(MARK) || text.contains(ENCODED_MARK)) && !self.has_caught.swap(true, SeqCst) {
                    wait_for("the request's release", || (!self.holds.load(SeqCst)).then_some(()));
                    is_muted.store(true, SeqCst);
                }
                true
            });
            if !is_muted.load(SeqCst) {
                let _ = member.shutdown(Shutdown::Both);
            }
        });
    }
}

/// Copies until a side closes or `goes_on` says no.
fn pass(mut from: &TcpStream, mut to: &TcpStream, goes_on: impl Fn(&[u8]) -> bool) {
    let mut buffer = [0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && goes_on(&buffer[..count])
        && to.write_all(&buffer[..count]).is_ok()
    {}
}

//! Logins on the Thrift port. Kerberos is tested with the binary, against a real KDC.

use std::io::{Read, Write};
use std::net::TcpStream;

use downpour_gateway::Role;
use downpour_gateway::auth::Access;

use super::{ADMIN, EVERYWHERE, LOOPBACK, bearer, new_store, with_admin};
use crate::Served;
use crate::drpc::{connect_at, exchange, execute, sized};

const COMPLETE: u8 = 5;
const BAD: u8 = 3;

/// The field of the reply: 0 for the result, 1 for a failure, and 2 for a refusal.
fn field_of_reply(stream: &mut (impl Read + Write), function: &str) -> u8 {
    exchange(stream, &execute(function, "a")).unwrap()[21]
}

fn log_in(stream: &mut (impl Read + Write), mechanism: &str, password: &str) -> (u8, String) {
    stream
        .write_all(&[vec![1], sized(mechanism), vec![COMPLETE], sized(format!("admin\0admin\0{password}"))].concat())
        .unwrap();
    let mut head = [0; 5];
    stream.read_exact(&mut head).unwrap();
    let mut message = vec![0; head[4].into()];
    stream.read_exact(&mut message).unwrap();
    (head[0], String::from_utf8(message).unwrap())
}

#[track_caller]
pub fn assert_token_admits(mut stream: impl Read + Write) {
    assert_eq!(log_in(&mut stream, "PLAIN", ADMIN).0, COMPLETE);
    assert_eq!(field_of_reply(&mut stream, "echo"), 0);
}

#[test]
fn off_loopback_a_call_needs_a_login_unless_its_function_is_open() {
    // It is the Thrift port's own address that counts.
    let served = Served::guarded(LOOPBACK, Access { open_functions: vec!["invalid".into()], ..with_admin() });
    let mut stranger = connect_at(&served, EVERYWHERE);
    assert_eq!([field_of_reply(&mut stranger, "echo"), field_of_reply(&mut stranger, "invalid")], [2, 1]);
    assert_token_admits(connect_at(&served, EVERYWHERE));

    let private = Served::guarded(LOOPBACK, Access::with_secret(ADMIN));
    assert_eq!(field_of_reply(&mut connect_at(&private, LOOPBACK), "echo"), 2);
}

#[test]
fn a_failed_login_is_explained_and_ends_the_connection() {
    let served = Served::guarded(LOOPBACK, with_admin());
    for (mechanism, password, complaint) in [("PLAIN", "wrong", "the token is wrong"), ("GSSAPI", ADMIN, "no Kerberos")]
    {
        let mut stream = connect_at(&served, LOOPBACK);
        let (status, message) = log_in(&mut stream, mechanism, password);
        assert!(status == BAD && message.contains(complaint), "{message}");
        assert_eq!(exchange(&mut stream, &execute("echo", "a")), None);
    }
    let (mut greedy, mut status): (TcpStream, _) = (connect_at(&served, LOOPBACK), [0]);
    greedy.write_all(&[1, 0xFF, 0xFF, 0xFF, 0xFF]).and_then(|()| greedy.read_exact(&mut status)).unwrap();
    assert_eq!(status, [BAD]);
}

#[test]
fn revoking_a_token_reaches_its_open_connections() {
    let (_folder, store) = new_store();
    let served = Served::sharing(&store);
    let mut stream = connect_at(&served, EVERYWHERE);
    assert_eq!(log_in(&mut stream, "PLAIN", &served.make_token("ann", Role::Read)).0, COMPLETE);
    assert_eq!(field_of_reply(&mut stream, "echo"), 0);
    assert_eq!(served.status_of("DELETE /api/tokens/ann", &bearer(ADMIN)), 200);
    assert_eq!(field_of_reply(&mut stream, "echo"), 2);
}

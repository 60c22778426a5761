//! What is refused before anything is opened.

use downpour_connectors::{Console, SINKS, source};

use crate::harness::*;

#[test]
fn mistakes_say_what_to_write() {
    let cases: [(&str, Pairs, &str); 13] = [
        ("FileImput", &[], "did you mean \"FileInput\"?"),
        ("KafkaImput", &[], "did you mean \"KafkaInput\"?"),
        ("FileInput", &[], "FileInput needs the property \"path\""),
        ("FileInput", &[("path", "a"), ("folow", "true")], "did you mean \"follow\"?"),
        ("FileInput", &[("path", "s3://me:secret@bucket/a")], "holds a user name or a password"),
        ("FileInput", &[("path", "a"), ("readSize", "0")], "must be from 1 byte to 64MiB"),
        ("FileInput", &[("path", "a"), ("readSize", "1GiB")], "must be from 1 byte to 64MiB"),
        ("TCPServerInput", &[("address", "localhost")], "must be a port, or a host and a port"),
        ("TCPClientInput", &[("server", "localhost"), ("port", "70000")], "must be from 1 to 65535"),
        ("RandomGen", &[("period", "0")], "must be a whole number from 1 up"),
        ("RandomGen", &[("timeUnit", "WEEKS")], "must be one of NANOSECONDS"),
        ("FileOutput", &[("path", "-")], "SINK ConsoleOutput writes to standard output"),
        ("ConsoleOutput", &[("printFrequence", "0")], "must be a whole number from 1 up"),
    ];
    for (name, pairs, expected) in cases {
        let error = if SINKS.contains(&name) {
            sink(name, "out", properties(name, pairs), &csv(), &Console::default()).err()
        } else {
            source(name, properties(name, pairs), &csv(), &[]).err()
        };
        let told = error.map(|error| format!("{error}; {}", error.hint.clone().unwrap_or_default())).unwrap();
        assert!(told.contains(expected) && !told.contains("secret"), "{told}");
    }
}

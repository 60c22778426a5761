//! Stands between a job and an HTTP server on loopback, or in the server's place.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub enum Treatment {
    Pass,
    /// The server gets the request, but the connection breaks before its answer.
    LoseAnswer,
    /// The connection breaks after so many bytes of the answer.
    CutAnswer(u64),
    /// The server does not get the request. This is the status line's end, and any headers.
    Answer(String),
}

pub struct Relay {
    pub address: String,
}

impl Relay {
    /// `treat` gets each request's first line. The relay lasts as long as the tests.
    pub fn new(server: &str, treat: impl Fn(&str) -> Treatment + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, shared) = (listener.local_addr().unwrap().to_string(), Arc::new((server.to_owned(), treat)));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(&client, &shared.0, &shared.1));
            }
        });
        Self { address }
    }
}

/// Serves one request, and closes the connection.
fn serve(mut client: &TcpStream, server: &str, treat: &dyn Fn(&str) -> Treatment) -> io::Result<()> {
    let (mut reader, mut body) = (BufReader::new(client), Vec::new());
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    let passed = match head.first().map_or(Treatment::LoseAnswer, |request| treat(request)) {
        Treatment::Answer(answer) => {
            return write!(client, "HTTP/1.1 {answer}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
        Treatment::Pass => u64::MAX,
        Treatment::LoseAnswer => 0,
        Treatment::CutAnswer(bytes) => bytes,
    };
    let (mut server, mut answer) = (TcpStream::connect(server)?, Vec::new());
    server.write_all(&[head.join("\r\n").as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())?;
    server.read_to_end(&mut answer)?;
    io::copy(&mut answer.as_slice().take(passed), &mut client).map(drop)
}

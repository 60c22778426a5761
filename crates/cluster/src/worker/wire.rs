//! One connection between two workers: TLS if asked for, proof that both know the job's secret, and heartbeats.
//!
//! After the handshake, bytes travel in frames that start with their length. An empty frame is a heartbeat, sent by a
//! thread of its own, so a worker that is merely busy is never taken for a lost one.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::job::Connection;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use sha2::Sha256;

const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);
/// A worker from which nothing has come for this long is lost.
pub const SILENCE_MAX: Duration = Duration::from_secs(3);
/// Changes with anything that workers send each other.
const GREETING: &[u8; 8] = b"DPLINK01";
const HELLO_BYTES: usize = 8 + 8 + 8 + 32;
const BUFFER_BYTES: usize = 64 << 10;

type Reader = Box<dyn Read + Send>;
type Writer = Box<dyn Write + Send>;

/// Who this worker is.
pub struct Identity {
    pub secret: String,
    pub term: u64,
    pub index: usize,
}

/// Shakes hands on a new socket, and returns the other worker's index with the link to it.
pub fn greet(socket: TcpStream, tls: Option<rustls::Connection>, own: &Identity) -> io::Result<(usize, Connection)> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(SILENCE_MAX))?;
    let (mut reader, mut writer): (Reader, Writer) = match tls {
        Some(tls) => split(tls, &socket)?,
        None => (Box::new(socket.try_clone()?), Box::new(socket.try_clone()?)),
    };

    let mut nonce = [0; 32];
    getrandom::fill(&mut nonce).map_err(io::Error::other)?;
    let ours = [&GREETING[..], &own.term.to_le_bytes(), &(own.index as u64).to_le_bytes(), &nonce].concat();
    let (mut theirs, mut proof) = ([0; HELLO_BYTES], [0; 32]);
    writer.write_all(&ours)?;
    reader.read_exact(&mut theirs)?;
    if theirs[..8] != *GREETING {
        return Err(io::Error::other("it is not a worker of this release, or only one side uses TLS"));
    }
    let index = u64::from_le_bytes(theirs[16..24].try_into().expect("eight bytes")) as usize;
    // A hello that is sent back would be followed by our own proof.
    if theirs[8..16] != ours[8..16] || index == own.index {
        return Err(io::Error::other("it belongs to another assignment"));
    }
    let sign = |sender: &[u8], receiver: &[u8]| {
        let mac = Hmac::<Sha256>::new_from_slice(own.secret.as_bytes()).expect("any length will do");
        mac.chain_update(sender).chain_update(receiver)
    };
    writer.write_all(&sign(&ours, &theirs).finalize().into_bytes())?;
    reader.read_exact(&mut proof)?;
    sign(&theirs, &ours).verify_slice(&proof).map_err(|_| io::Error::other("it does not know the job's secret"))?;

    let frames = FrameWriter(Arc::new(Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, writer))));
    let beating = Arc::downgrade(&frames.0);
    std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
        while beating.upgrade().is_some_and(|writer| FrameWriter(writer).write(&[]).is_ok()) {
            std::thread::sleep(HEARTBEAT_EVERY);
        }
    })?;
    let reader = Box::new(FrameReader { reader: BufReader::new(reader), left: 0 });
    Ok((index, Connection { socket, reader, writer: Box::new(frames) }))
}

struct FrameWriter(Arc<Mutex<BufWriter<Writer>>>);

impl Write for FrameWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (length, mut writer) = (u32::try_from(bytes.len()).unwrap_or(u32::MAX), self.0.lock());
        writer.write_all(&length.to_le_bytes())?;
        writer.write_all(&bytes[..length as usize])?;
        writer.flush().map(|()| length as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct FrameReader {
    reader: BufReader<Reader>,
    /// Of the current frame.
    left: usize,
}

impl FrameReader {
    fn read_some(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 {
            let mut length = [0; 4];
            self.reader.read_exact(&mut length)?;
            self.left = u32::from_le_bytes(length) as usize;
        }
        let wanted = self.left.min(out.len());
        self.reader.read(&mut out[..wanted]).inspect(|count| self.left -= count)
    }
}

impl Read for FrameReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.read_some(out).or_else(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Ok(0),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                Err(io::Error::other(format!("nothing came from it for {SILENCE_MAX:?}")))
            }
            _ => Err(error),
        })
    }
}

/// Completes the TLS handshake. The halves share the cipher, and never hold its lock while they wait for the network.
fn split(mut tls: rustls::Connection, mut socket: &TcpStream) -> io::Result<(Reader, Writer)> {
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    let tls = Arc::new(Mutex::new(tls));
    let reader =
        TlsReader { tls: Arc::clone(&tls), socket: BufReader::with_capacity(BUFFER_BYTES, socket.try_clone()?) };
    Ok((Box::new(reader), Box::new(TlsWriter { tls, socket: socket.try_clone()?, sealed: Vec::new() })))
}

struct TlsReader {
    tls: Arc<Mutex<rustls::Connection>>,
    socket: BufReader<TcpStream>,
}

impl Read for TlsReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.tls.lock().reader().read(out) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
            if io::BufRead::fill_buf(&mut self.socket)?.is_empty() {
                return Ok(0);
            }
            let mut tls = self.tls.lock();
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

struct TlsWriter {
    tls: Arc<Mutex<rustls::Connection>>,
    socket: TcpStream,
    sealed: Vec<u8>,
}

impl Write for TlsWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sealed.clear();
        let mut tls = self.tls.lock();
        let count = tls.writer().write(bytes)?;
        while tls.wants_write() {
            tls.write_tls(&mut self.sealed)?;
        }
        drop(tls);
        self.socket.write_all(&self.sealed).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

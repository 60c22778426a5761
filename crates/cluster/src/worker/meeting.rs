//! How a job's workers find each other, in whatever order they start, die and start again.
//!
//! Each calls those before it and answers those after it. One that has all of its links says so on each, and goes on
//! when all others have said the same. Until then a link that breaks is simply made again.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use downpour_engine::job::{Connection, Peers};
use downpour_engine::{Error, Result};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use super::Orders;
use super::wire::{self, Identity, SILENCE_MAX};

const RETRY_EVERY: Duration = Duration::from_millis(10);
/// Handshakes under way beyond one for each worker. More callers are turned away.
const STRANGERS_MAX: usize = 64;
const READY: [u8; 1] = [1];

enum Event {
    Linked {
        peer: usize,
        id: u64,
        socket: TcpStream,
        writer: Box<dyn Write + Send>,
    },
    Ready {
        peer: usize,
        id: u64,
        reader: Box<dyn Read + Send>,
    },
    /// Without an `id`, no link came about.
    Lost {
        peer: usize,
        id: Option<u64>,
        cause: io::Error,
    },
}

struct Link {
    id: u64,
    socket: TcpStream,
    writer: Box<dyn Write + Send>,
    /// Once the other worker is ready.
    reader: Option<Box<dyn Read + Send>>,
    is_told: bool,
}

/// What the threads that call and answer share.
struct Host {
    own: Identity,
    addresses: Vec<String>,
    tls: Option<(Arc<ClientConfig>, Arc<ServerConfig>)>,
    events: Sender<Event>,
    is_over: AtomicBool,
}

/// A worker that listens for the others.
pub struct Meeting {
    orders: Orders,
    listener: Option<TcpListener>,
    tls: Option<(Arc<ClientConfig>, Arc<ServerConfig>)>,
}

impl Meeting {
    /// Fails for what is wrong on this host.
    pub fn open(orders: &Orders) -> Result<Self> {
        let address = orders.links.get(orders.index).filter(|_| orders.index + 1 < orders.links.len());
        let listen = |address: &String| {
            let listener = TcpListener::bind(address).and_then(|it| it.set_nonblocking(true).map(|()| it));
            listener.map_err(|error| Error::new(format!("cannot listen for other workers on {address}: {error}")))
        };
        let tls = orders.tls.as_ref().map(|files| Ok::<_, Error>((files.client()?, files.mutual_server()?)));
        Ok(Self { orders: orders.clone(), listener: address.map(listen).transpose()?, tls: tls.transpose()? })
    }

    /// Waits for the other workers. Fails, naming one that is missing, after `patience` or once `gives_up`.
    pub fn hold(self, patience: Duration, gives_up: impl Fn() -> bool) -> Result<Peers> {
        let Orders { secret, term, index, links: addresses, .. } = self.orders;
        let ((events, inbox), count) = (channel(), addresses.len().max(1));
        let own = Identity { secret, term, index };
        let host = Arc::new(Host { own, addresses, tls: self.tls, events, is_over: false.into() });
        (0..index).for_each(|peer| host.call(peer));

        let mut links: Vec<Option<Link>> = (0..count).map(|_| None).collect();
        let mut causes: Vec<String> = vec!["it has not called".into(); count];
        let deadline = Instant::now() + patience;
        let others = || (0..count).filter(|&peer| peer != index);
        loop {
            let unlinked = others().find(|&peer| links[peer].is_none());
            for link in links.iter_mut().flatten().filter(|link| unlinked.is_none() && !link.is_told) {
                // A failure shows on the reading side.
                let _ = link.writer.write_all(&READY);
                link.is_told = true;
            }
            let is_unready = |&peer: &usize| links[peer].as_ref().is_some_and(|link| link.reader.is_none());
            let missing = unlinked.or_else(|| others().find(is_unready));
            let Some(missing) = missing else { break };
            if Instant::now() > deadline || gives_up() {
                host.is_over.store(true, Relaxed);
                links.iter().flatten().for_each(|link| _ = link.socket.shutdown(Shutdown::Both));
                let (address, cause) = (&host.addresses[missing], &causes[missing]);
                return Err(Error::new(format!("cannot reach worker {missing} at {address}: {cause}")));
            }
            while let Some((socket, _)) = self.listener.as_ref().and_then(|listener| listener.accept().ok()) {
                host.answer(socket);
            }
            match inbox.recv_timeout(RETRY_EVERY) {
                Ok(Event::Linked { peer, id, socket, writer }) => {
                    causes[peer] = "it cannot reach another worker".into();
                    let replaced = links[peer].replace(Link { id, socket, writer, reader: None, is_told: false });
                    replaced.iter().for_each(|link| _ = link.socket.shutdown(Shutdown::Both));
                }
                Ok(Event::Ready { peer, id, reader }) => {
                    if let Some(link) = links[peer].as_mut().filter(|link| link.id == id) {
                        link.reader = Some(reader);
                    }
                }
                Ok(Event::Lost { peer, id, cause }) => {
                    links[peer].take_if(|link| Some(link.id) == id);
                    causes[peer] = cause.to_string();
                }
                Err(_) => {}
            }
            // A worker that was ready may have died since, and its successor waits for a call.
            for peer in others() {
                if links[peer].take_if(|link| link.reader.is_some() && link.writer.write(&[]).is_err()).is_some() {
                    (peer < index).then(|| host.call(peer));
                }
            }
        }
        host.is_over.store(true, Relaxed);
        let whole = |Link { socket, writer, reader, .. }| Some(Connection { socket, reader: reader?, writer });
        Ok(Peers { links: links.into_iter().map(|link| link.and_then(whole)).collect() })
    }
}

impl Host {
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let host = Arc::clone(self);
        // Without the thread the meeting runs out of time, and says whom it misses.
        let _ = std::thread::Builder::new().name("meeting".into()).spawn(move || work(&host));
    }

    fn call(self: &Arc<Self>, peer: usize) {
        self.spawn(move |host| {
            while !host.is_over.load(Relaxed) {
                match host.connect(peer).map(|connection| host.await_ready(peer, connection)) {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(cause) => _ = host.events.send(Event::Lost { peer, id: None, cause }),
                }
                std::thread::sleep(RETRY_EVERY);
            }
        });
    }

    fn connect(&self, peer: usize) -> io::Result<Connection> {
        let (address, mut socket) = (&self.addresses[peer], Err(io::Error::other("its name has no address")));
        let attempt = |address: SocketAddr| TcpStream::connect_timeout(&address, SILENCE_MAX);
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| attempt(address));
        }
        let tls = self.tls.as_ref().map(|(config, _)| {
            let name = crate::tls::server_name(address).map_err(io::Error::other)?;
            ClientConnection::new(Arc::clone(config), name).map_err(io::Error::other)
        });
        match wire::greet(socket?, tls.transpose()?.map(Into::into), &self.own)? {
            (index, connection) if index == peer => Ok(connection),
            (index, _) => Err(io::Error::other(format!("worker {index} answers there"))),
        }
    }

    fn answer(self: &Arc<Self>, socket: TcpStream) {
        if Arc::strong_count(self) > self.addresses.len() + STRANGERS_MAX {
            return;
        }
        self.spawn(|host| {
            let tls = host.tls.as_ref().map(|(_, config)| ServerConnection::new(Arc::clone(config)));
            if socket.set_nonblocking(false).is_ok()
                && let Ok(tls) = tls.transpose()
                && let Ok((peer, connection)) = wire::greet(socket, tls.map(Into::into), &host.own)
                && (host.own.index..host.addresses.len()).contains(&peer)
            {
                host.await_ready(peer, connection);
            }
        });
    }

    /// Returns whether the other worker became ready.
    fn await_ready(&self, peer: usize, Connection { socket, mut reader, writer }: Connection) -> bool {
        let id = fastrand::u64(..);
        let _ = self.events.send(Event::Linked { peer, id, socket, writer });
        let heard = reader.read_exact(&mut [0; READY.len()]);
        let is_ready = heard.is_ok();
        let _ = self.events.send(match heard {
            Ok(()) => Event::Ready { peer, id, reader },
            Err(cause) => Event::Lost { peer, id: Some(id), cause },
        });
        is_ready
    }
}

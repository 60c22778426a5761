//! Links a worker's threads to each other and to other workers.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use timely::communication::allocator::zero_copy::initialize::{CommsGuard, initialize_networking_from_sockets};
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::{Config, Hooks};

use super::Worker;
use super::link::{Halves, Link};
use crate::checkpoint::Manifest;
use crate::error::LOST_WHILE_STARTING;
use crate::job::Connection;
use crate::source::WorkerId;
use crate::{Error, Result};

/// How long a worker that has failed waits for the others to hear why.
const GOODBYE_GRACE: Duration = Duration::from_secs(1);

pub struct Network {
    links: Vec<Option<Connection>>,
    pub id: WorkerId,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(format!("{LOST_WHILE_STARTING}: {error}"))
}

impl Network {
    pub fn new(links: Vec<Option<Connection>>) -> Result<Self> {
        let index =
            links.iter().position(Option::is_none).filter(|_| links.iter().flatten().count() + 1 == links.len());
        let index = index.ok_or_else(|| Error::new("a worker needs a link to every worker but itself"))?;
        links.iter().flatten().try_for_each(|link| link.socket.set_nodelay(true)).map_err(broken)?;
        Ok(Self { id: WorkerId { index, count: links.len() }, links })
    }

    /// On the first worker: tells the others where the job starts from.
    pub fn announce(&mut self, manifest: &Manifest, threads: usize) -> Result<()> {
        let json = manifest.to_json();
        let message = [&(threads as u64).to_le_bytes()[..], &(json.len() as u64).to_le_bytes(), &json].concat();
        self.links.iter_mut().flatten().try_for_each(|link| link.writer.write_all(&message)).map_err(broken)
    }

    /// On any other worker: waits for that.
    pub fn hear(&mut self, threads: usize) -> Result<Manifest> {
        let link = &mut self.links[0].as_mut().expect("only the first worker has no link to it").reader;
        let mut number = || -> io::Result<u64> {
            let mut bytes = [0; 8];
            link.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        let (theirs, length) = (number().map_err(broken)?, number().map_err(broken)?);
        if theirs != threads as u64 {
            return Err(Error::new(format!("this worker has {threads} threads and the first has {theirs}"))
                .hint("give all of a job's workers the same number of threads"));
        }
        let mut json = Vec::new();
        link.take(length).read_to_end(&mut json).map_err(broken)?;
        serde_json::from_slice(&json).map_err(broken)
    }

    /// One allocator for each thread, and the links that must outlive them.
    pub fn connect(self, worker: &Arc<Worker>) -> Result<(Vec<AllocatorBuilder>, Links)> {
        let threads = worker.threads;
        if self.id.count == 1 {
            let (builders, _) = Config::Process(threads).try_build().map_err(Error::new)?;
            return Ok((builders, Links::default()));
        }
        let sockets: Vec<_> = self.links.into_iter().map(|link| link.map(Halves::share)).collect();
        let link = |(peer, socket): (usize, &Option<_>)| Some(Link::new(socket.clone()?, peer, Arc::clone(worker)));
        let (links, hooks) = (sockets.iter().enumerate().map(link).collect(), Hooks::default());
        let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), hooks.spill.clone());
        let (builders, guard) =
            initialize_networking_from_sockets(local, links, self.id.index, threads, hooks).map_err(broken)?;
        let links = Links { sockets: sockets.into_iter().flatten().collect(), guard: Some(guard) };
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), links))
    }
}

/// The connections of a running worker.
#[derive(Default)]
pub struct Links {
    sockets: Vec<Arc<Halves>>,
    /// Dropping it waits until every other worker has said goodbye.
    guard: Option<CommsGuard>,
}

impl Links {
    /// Waits for the other workers to end too. After a failure, one that does not answer is left behind.
    pub fn close(self, ended_well: bool) {
        let (closed, is_closed) = mpsc::channel::<()>();
        if !ended_well && self.guard.is_some() {
            let _ = std::thread::Builder::new().name("goodbye".into()).spawn(move || {
                let _ = is_closed.recv_timeout(GOODBYE_GRACE);
                self.sockets.iter().for_each(|link| _ = link.socket.shutdown(Shutdown::Both));
            });
        }
        drop(self.guard);
        drop(closed);
    }
}

//! Links a worker's threads to each other and to other workers.

use std::any::Any;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::{Config, Hooks};

use crate::checkpoint::Manifest;
use crate::source::WorkerId;
use crate::{Error, Result};

pub struct Network {
    links: Vec<Option<TcpStream>>,
    pub id: WorkerId,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(format!("the link to another worker was lost while the job was starting: {error}"))
}

impl Network {
    pub fn new(links: Vec<Option<TcpStream>>) -> Result<Self> {
        let index =
            links.iter().position(Option::is_none).filter(|_| links.iter().flatten().count() + 1 == links.len());
        let index = index.ok_or_else(|| Error::new("a worker needs a link to every worker but itself"))?;
        links.iter().flatten().try_for_each(|link| link.set_nodelay(true)).map_err(broken)?;
        Ok(Self { id: WorkerId { index, count: links.len() }, links })
    }

    /// On the first worker: tells the others where the job starts from.
    pub fn announce(&self, manifest: &Manifest, threads: usize) -> Result<()> {
        let json = manifest.to_json();
        let message = [&(threads as u64).to_le_bytes()[..], &(json.len() as u64).to_le_bytes(), &json].concat();
        self.links.iter().flatten().try_for_each(|mut link| link.write_all(&message)).map_err(broken)
    }

    /// On any other worker: waits for that.
    pub fn hear(&self, threads: usize) -> Result<Manifest> {
        let mut link = self.links[0].as_ref().expect("only the first worker has no link to it");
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

    /// One allocator for each thread, and whatever must outlive them.
    pub fn connect(self, threads: usize) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
        if self.id.count == 1 {
            return Config::Process(threads).try_build().map_err(Error::new);
        }
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), hooks.spill.clone());
        let (builders, guard) =
            initialize_networking_from_sockets(local, self.links, self.id.index, threads, hooks).map_err(broken)?;
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
    }
}

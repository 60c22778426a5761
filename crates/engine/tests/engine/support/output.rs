//! A two-phase sink, and the place that it writes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{Error, Guarantee, Result, Sink};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// The run, generation, checkpoint and worker.
type FileName = (String, u64, u64, usize);

pub struct Destination<T> {
    staged: BTreeMap<FileName, Vec<T>>,
    pub published: BTreeMap<FileName, Vec<T>>,
    /// Everything written, whether it was published or not.
    pub written: Vec<T>,
    blocked: bool,
    /// The name of a method that fails.
    pub failing: Option<&'static str>,
}

pub struct Output<T>(Arc<(Mutex<Destination<T>>, Condvar)>);

impl<T> Default for Output<T> {
    fn default() -> Self {
        let (staged, published, written) = Default::default();
        let destination = Destination { staged, published, written, blocked: false, failing: None };
        Self(Arc::new((Mutex::new(destination), Condvar::new())))
    }
}

impl<T: Clone + Ord + Send + 'static> Output<T> {
    pub fn sink(&self) -> Box<dyn Sink<Vec<T>>> {
        Box::new(Writer { output: Self(Arc::clone(&self.0)), name: FileName::default(), buffer: Vec::new() })
    }

    pub fn destination(&self) -> MutexGuard<'_, Destination<T>> {
        self.0.0.lock()
    }

    /// Sorted.
    pub fn published(&self) -> Vec<T> {
        let mut rows: Vec<T> = self.destination().published.values().flatten().cloned().collect();
        rows.sort();
        rows
    }

    pub fn written(&self) -> Vec<T> {
        self.destination().written.clone()
    }

    pub fn set_blocked(&self, blocked: bool) {
        self.destination().blocked = blocked;
        self.0.1.notify_all();
    }

    fn enter(&self, method: &str) -> Result<MutexGuard<'_, Destination<T>>> {
        let mut destination = self.destination();
        self.0.1.wait_while_for(&mut destination, |destination| destination.blocked, super::PATIENCE);
        if destination.failing == Some(method) { Err(Error::new(format!("cannot {method}"))) } else { Ok(destination) }
    }
}

struct Writer<T> {
    output: Output<T>,
    name: FileName,
    buffer: Vec<T>,
}

impl<T: Clone + Ord + Send + 'static> Sink<Vec<T>> for Writer<T> {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.name = (run.id.clone(), 0, 0, run.worker.index);
        if self.output.destination().failing == Some("open") { Err(Error::new("cannot open")) } else { Ok(()) }
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        self.name.1 = generation;
        if run.worker.index == 0 {
            self.output.destination().staged.retain(|name, _| name.1 >= generation);
        }
        Ok(())
    }

    fn write(&mut self, rows: Vec<T>) -> Result<()> {
        self.output.enter("write")?.written.extend_from_slice(&rows);
        self.buffer.extend(rows);
        Ok(())
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        let mut destination = self.output.enter("prepare")?;
        if self.buffer.is_empty() {
            return Ok(None);
        }
        self.name.2 = checkpoint;
        destination.staged.insert(self.name.clone(), std::mem::take(&mut self.buffer));
        Ok(Some(postcard::to_stdvec(&self.name).unwrap().into()))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let name: FileName = postcard::from_bytes(&prepared.data).unwrap();
        let mut destination = self.output.enter("commit")?;
        match destination.staged.remove(&name) {
            Some(rows) => assert!(destination.published.insert(name, rows).is_none()),
            None => assert!(destination.published.contains_key(&name), "prepared output {name:?} is gone"),
        }
        Ok(())
    }
}

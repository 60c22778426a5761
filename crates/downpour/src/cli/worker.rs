//! What a cluster asks of a job's executable: to describe the job, or to be one of its workers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downpour_cluster::worker::{self, Description, Duty, Orders};
use downpour_engine::checkpoint::Storage;
use downpour_engine::job::Durability;
use downpour_engine::{Error, Graph, Job};
use downpour_gateway::auth::Access;
use downpour_gateway::{Gateway, Listener};
use indicatif::HumanBytes;

use super::execute::{DEFAULT_INTERVAL, Settings, shared_storage};
use super::failure::Failure;
use super::interrupt::Interrupt;
use super::print;

pub fn description(graph: &Graph) -> Result<Description, Failure> {
    Ok(Description {
        version: worker::VERSION,
        shape: graph.shape().map_err(Failure::Usage)?,
        guarantee: graph.guarantee().to_string(),
        views: graph.views(),
        workers: graph.preferred_workers(),
        warnings: Vec::new(),
    })
}

pub fn describe(graph: &Graph, file: &Path) -> Result<(), Failure> {
    let description = description(graph)?;
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let written = worker::write_json(&file, &description);
    Ok(written.map_err(|error| Error::new(format!("cannot write {}: {error}", file.display())))?)
}

pub fn work(graph: Graph, slot: &Path, settings: &Settings) -> Result<(), Failure> {
    let (interrupt, duty) = (Interrupt::watch(), Duty::take(slot)?);
    let interrupted = Arc::clone(&duty);
    interrupt.then(move || interrupted.stop());

    let orders = &duty.orders;
    let (storage, listener) = open(orders).inspect_err(|failure| {
        if let Failure::Failed(error) | Failure::Usage(error) = failure {
            duty.fail(error);
        }
    })?;
    let interval = orders.checkpoint_interval_ms.map(Duration::from_millis).or(settings.checkpoint_interval);
    let durability = Durability::Checkpoints { storage, interval: interval.unwrap_or(DEFAULT_INTERVAL), fresh: false };
    let settings = Settings { memory: orders.memory_bytes.or(settings.memory), ..settings.clone() };
    let options = settings.options(durability, slot);
    let within =
        options.memory.as_ref().map(|memory| format!("it keeps to {} of memory", HumanBytes(memory.bytes as u64)));
    let who = format!("worker {} of {} (of {})", orders.index, orders.job, orders.links.len().max(1));
    let serve = |job: &Job| {
        print::note(match job.resumed() {
            Some(at) => format!("{who} resumes from checkpoint {}, after {} records", at.checkpoint, at.ledger.read),
            None => format!("{who} starts"),
        });
        within.iter().for_each(print::note);
        Gateway::start(listener, job.handle())
    };
    let outcome = duty.perform(graph, options, serve)?;
    let read = outcome.map(|outcome| format!(", after {} records in all", outcome.ledger.read));
    print::note(format!("{who} has stopped{}", read.unwrap_or_default()));
    Ok(())
}

fn open(orders: &Orders) -> Result<(Arc<dyn Storage>, Listener), Failure> {
    let listener =
        Listener::bind(&orders.listen)?.tls(orders.tls.as_ref())?.access(Access::with_secret(&orders.secret));
    Ok((shared_storage(Path::new(&orders.checkpoint))?, listener))
}

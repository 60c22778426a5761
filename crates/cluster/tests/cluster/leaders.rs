//! Nimbuses on one store, stepped by hand on a clock of the test's.

use std::sync::Arc;
use std::time::Duration;

use downpour_cluster::model::{Beat, Job, Leader, NimbusRecord, Record, Silent};
use downpour_cluster::nimbus::{HOST_TIMEOUT, Scheduler};
use downpour_cluster::store::{Condition, Embedded, Entry, Result, Store, StoreError, Wake, Watch, Write};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::world::{host, job};

type Hook = Box<dyn FnOnce() + Send>;

/// A store that can be down, and can let something happen just before a job is written.
struct Unreliable {
    inner: Embedded,
    is_down: Mutex<bool>,
    before_job_write: Mutex<Option<Hook>>,
}

impl Unreliable {
    fn reach(&self) -> Result<&Embedded> {
        if *self.is_down.lock() { Err(StoreError::Unavailable("down".into())) } else { Ok(&self.inner) }
    }
}

impl Store for Unreliable {
    fn get(&self, key: &str) -> Result<Option<Entry>> {
        self.reach()?.get(key)
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.reach()?.list(folder)
    }

    fn transact(&self, conditions: &[Condition], writes: &[Write]) -> Result<bool> {
        let hook = self.before_job_write.lock().take_if(|_| writes[0].key().starts_with(Job::FOLDER));
        hook.into_iter().for_each(|hook| hook());
        self.reach()?.transact(conditions, writes)
    }

    fn watch(&self, folder: &str, wake: Wake) -> Watch {
        self.inner.watch(folder, wake)
    }

    fn location(&self) -> String {
        self.inner.location()
    }
}

struct Stage {
    store: Arc<Unreliable>,
    seconds: u64,
    _folder: TempDir,
}

impl Stage {
    /// The hosts `a` and `b`, and a job that is not placed yet.
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let inner = Embedded::open(folder.path()).unwrap();
        let beats = ["a", "b"].map(|id| Beat { id: id.into() }.put());
        inner
            .transact(&[], &[&beats[..], &[host("a", 1).put(), host("b", 1).put(), job("job", 1).put()]].concat())
            .unwrap();
        let store = Arc::new(Unreliable { inner, is_down: false.into(), before_job_write: None.into() });
        Self { store, seconds: 0, _folder: folder }
    }

    fn nimbus(&self, id: &str) -> Scheduler {
        Scheduler::new(self.store.clone(), NimbusRecord { id: id.into(), ..NimbusRecord::default() }, HOST_TIMEOUT)
    }

    /// Lets so many seconds pass, in each of which these daemons beat and this nimbus looks.
    fn pass(&mut self, seconds: u64, beating: &[&str], nimbus: &mut Scheduler) {
        for _ in 0..seconds {
            self.seconds += 1;
            beating.iter().for_each(|&id| drop(self.store.transact(&[], &[Beat { id: id.into() }.put()])));
            let result = nimbus.step(Duration::from_secs(self.seconds), self.seconds * 1000);
            assert_eq!(result.is_err(), *self.store.is_down.lock());
        }
    }

    fn leader(&self) -> String {
        Leader::get(&*self.store, Leader::NAME).unwrap().unwrap().value.id
    }

    fn host_of_job(&self) -> Option<String> {
        Job::all(&*self.store).unwrap()[0].placements().first().map(|placement| placement.supervisor.clone())
    }
}

#[test]
fn a_standby_takes_over_from_a_silent_leader_and_gives_hosts_their_time() {
    let mut stage = Stage::new();
    let (mut first, mut second) = (stage.nimbus("first"), stage.nimbus("second"));
    stage.pass(2, &["a", "b"], &mut first);
    stage.pass(10, &["a", "b", "first"], &mut second);
    assert_eq!((stage.leader(), stage.host_of_job()), ("first".into(), Some("a".into())));

    // The leader and the host fall silent together.
    stage.pass(5, &["b"], &mut second);
    assert_eq!((stage.leader(), stage.host_of_job()), ("second".into(), Some("a".into())));
    stage.pass(1, &["b"], &mut second);
    assert_eq!(stage.host_of_job(), Some("b".into()));
    assert!(Silent::get(&*stage.store, Silent::NAME).unwrap().unwrap().value.ids.iter().eq(["a", "first"]));
}

#[test]
fn no_host_is_taken_for_lost_because_the_store_was_down() {
    let mut stage = Stage::new();
    let mut nimbus = stage.nimbus("only");
    stage.pass(3, &["a", "b"], &mut nimbus);
    *stage.store.is_down.lock() = true;
    stage.pass(60, &[], &mut nimbus);
    *stage.store.is_down.lock() = false;
    stage.pass(5, &["b"], &mut nimbus);
    assert_eq!(stage.host_of_job(), Some("a".into()));
    stage.pass(1, &["b"], &mut nimbus);
    assert_eq!(stage.host_of_job(), Some("b".into()));
}

#[test]
fn a_leader_that_is_replaced_just_before_it_writes_changes_nothing() {
    let mut stage = Stage::new();
    let (mut nimbus, store) = (stage.nimbus("slow"), Arc::clone(&stage.store));
    let usurp = move || assert_eq!(store.transact(&[], &[Leader { id: "other".into() }.put()]), Ok(true));
    *stage.store.before_job_write.lock() = Some(Box::new(usurp));
    stage.pass(10, &["a", "b", "other"], &mut nimbus);
    assert_eq!((stage.leader(), stage.host_of_job()), ("other".into(), None));
}

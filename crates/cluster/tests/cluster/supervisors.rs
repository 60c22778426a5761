//! A supervisor in this process, with a job whose files it must refuse, so that it starts nothing.

use std::fs;
use std::time::{Duration, Instant};

use downpour_cluster::model::{Artifact, Assignment, Host, Placement, Record};
use downpour_cluster::supervisor::Offer;
use downpour_cluster::tls::TlsFiles;
use downpour_cluster::{Control, JobState, Setup, Supervisor};
use tempfile::TempDir;

use crate::artifacts::{pack_text, setup};
use crate::world::job;

fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting"),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn altered_files_are_not_run_and_the_log_that_says_so_needs_the_secret_and_a_certificate() {
    let (folder, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let tls = TlsFiles::make_for_trial(folder.path(), "host", &[&host]).unwrap();
    let setup = Setup { tls: Some(tls.clone()), ..setup(folder.path()) };
    let (control, store) = (Control::new(setup.clone()).unwrap(), &*setup.store);
    let hash = control.put_artifact(&pack_text("job.cql", "good")[..]).unwrap();
    let piece = fs::read_dir(folder.path().join("storage/artifacts")).unwrap().next().unwrap().unwrap();
    fs::write(piece.path(), pack_text("job.cql", "evil")).unwrap();

    let own = Setup { data: folder.path().join("supervisor"), ..setup.clone() };
    let offer = Offer { host, port: None, slots: 1 };
    let supervisor = Supervisor::start(own.clone(), &offer).unwrap();
    assert!(Supervisor::start(own, &offer).err().unwrap().message.starts_with("another supervisor is using"));
    let record = wait_for(|| Host::all(store).unwrap().pop());
    let mut job = job("job", 1);
    let placement = Placement { supervisor: record.id.clone(), slot: 0, addresses: record.slots[0].clone() };
    job.version.artifact = Artifact::get(store, &hash).unwrap().unwrap().value;
    job.assignment = Some(Assignment { workers: vec![placement], ..Assignment::default() });
    store.transact(&[], &[job.put()]).unwrap();

    let info = wait_for(|| Some(control.job("job").unwrap()).filter(|info| info.state == JobState::Failing));
    assert!(info.workers[0].pid.is_none() && info.problem.unwrap().message.contains("do not have their hash"));
    assert!(control.logs("job", 0, None).unwrap().text.contains("do not have their hash"));

    let stranger = TlsFiles::make_for_trial(elsewhere.path(), "stranger", &["localhost"]).unwrap();
    let stranger = Setup { tls: Some(TlsFiles { authority: tls.authority, ..stranger }), ..setup.clone() };
    assert!(Control::new(stranger).unwrap().logs("job", 0, None).is_err());

    let other = Setup { tls: setup.tls.clone(), ..crate::artifacts::setup(elsewhere.path()) };
    other.store.transact(&[], &[job.put(), Host { secret: "a guess".into(), ..record }.put()]).unwrap();
    assert!(Control::new(other).unwrap().logs("job", 0, None).unwrap_err().to_string().contains("not signed"));

    supervisor.leave();
    assert_eq!(control.cluster().supervisors[0].slots, 0);
}

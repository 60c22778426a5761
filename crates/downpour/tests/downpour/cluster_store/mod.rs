//! The cluster's three stores: one contract, and for etcd and ZooKeeper what happens as real members fail.

mod contract;
mod relay;

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use downpour_cluster::store::{self, Condition, Embedded, Store, StoreError, Write};
use downpour_cluster::tls::TlsFiles;
use tempfile::TempDir;

use self::contract::{increment, value};
use self::relay::{MARK, Relay};
use crate::cases::repository;
use crate::server::{Restart, Server};
use crate::support::wait_for;

/// For calls that must succeed, however slow the machine is.
const PATIENT: &str = "test/one?timeout=120";
/// For calls that must fail.
const HASTY: &str = "test/one?timeout=1";

struct Ensemble {
    scheme: &'static str,
    members: Vec<Server>,
}

impl Ensemble {
    fn new(server: &str, scheme: &'static str) -> Self {
        Self { scheme, members: Server::cluster(server, 3) }
    }

    fn open_at(&self, hosts: &str, rest: &str, tls: Option<&TlsFiles>) -> Arc<dyn Store> {
        store::open(&format!("{}://{hosts}/{rest}", self.scheme), tls).unwrap()
    }

    fn plain(&self, member: usize) -> &str {
        &self.members[member].addresses[0]
    }

    fn open(&self, rest: &str) -> Arc<dyn Store> {
        self.open_at(&[0, 1, 2].map(|member| self.plain(member)).join(","), rest, None)
    }

    fn check(&self) {
        let [one, other] = [0, 1].map(|member| self.open_at(self.plain(member), PATIENT, None));
        contract::check(&*one, &*other);
        assert_eq!(self.open("test/on?timeout=120").list("odd").unwrap(), []);
        self.a_write_whose_answer_is_lost_happens_once();
        self.a_write_that_arrives_late_changes_nothing();
        self.a_member_that_hangs_is_passed_over();
        self.tls_needs_the_right_certificates_on_both_sides();
        self.only_a_majority_is_needed();
    }

    fn a_write_whose_answer_is_lost_happens_once(&self) {
        let (relay, address) = Relay::before(self.plain(0));
        let store = self.open_at(&address, PATIENT, None);
        let claim =
            || store.transact(&[Condition::Absent("odd/claim".into())], &[Write::Put("odd/claim".into(), MARK.into())]);
        assert_eq!((claim(), claim()), (Ok(true), Ok(false)));
        assert!(relay.has_caught.load(SeqCst));
    }

    fn a_write_that_arrives_late_changes_nothing(&self) {
        let (relay, address) = Relay::before(self.plain(0));
        let store = self.open_at(&address, PATIENT, None);
        relay.holds.store(true, SeqCst);
        store.put("odd/late", MARK.into()).unwrap();
        store.put("odd/late", "newer".into()).unwrap();
        relay.holds.store(false, SeqCst);
        wait_for("the late write's answer", || relay.is_answered.load(SeqCst).then_some(()));
        assert_eq!(value(&*store, "odd/late").unwrap(), "newer");
    }

    fn a_member_that_hangs_is_passed_over(&self) {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        silent.set_nonblocking(true).unwrap();
        let hosts = format!("{},{}", silent.local_addr().unwrap(), self.plain(2));
        // A client starts at any member.
        wait_for("a client to try the silent member", || {
            assert_eq!(value(&*self.open_at(&hosts, PATIENT, None), "counts/race").unwrap(), "40");
            silent.accept().ok()
        });
    }

    fn tls_needs_the_right_certificates_on_both_sides(&self) {
        let (member, strangers) = (&self.members[0], TempDir::new().unwrap());
        let own = TlsFiles::make_for_trial(&member.folder, "client", &["client.test"]).unwrap();
        let stranger = TlsFiles::make_for_trial(strangers.path(), "client", &["client.test"]).unwrap();
        let secure = self.open_at(&member.addresses[1], PATIENT, Some(&own));
        contract::watches_see_each_change(&*secure, &*secure, "secure");
        let unknown = TlsFiles { authority: own.authority.clone(), ..stranger.clone() };
        let wary = TlsFiles { authority: stranger.authority, ..own };
        std::thread::scope(|threads| {
            for tls in [Some(&unknown), Some(&wary), None] {
                threads.spawn(move || {
                    self.open_at(&member.addresses[1], HASTY, tls).put("tls/a", "in".into()).unwrap_err()
                });
            }
        });
        assert_eq!(value(&*secure, "tls/a"), None);
    }

    fn only_a_majority_is_needed(&self) {
        let clients = [(); 6].map(|()| self.open(PATIENT));
        let count = |expected: &str| {
            clients.iter().for_each(|client| increment(&**client, "counts/outage"));
            assert_eq!(value(&*clients[0], "counts/outage").unwrap(), expected);
        };
        count("6");
        self.members[2].stop();
        count("12");
        contract::watches_see_each_change(&*clients[0], &*clients[1], "outage");

        self.members[1].stop();
        let hasty = self.open(HASTY);
        for error in [hasty.get("counts/outage").unwrap_err(), hasty.put("counts/outage", "0".into()).unwrap_err()] {
            let StoreError::Unavailable(text) = error else { panic!("{error}") };
            let expected = format!("the store {} is unavailable: most of its members must be", hasty.location());
            assert!(text.starts_with(&expected), "{text}");
        }

        self.members[2].start();
        count("18");
    }
}

#[test]
fn etcd_keeps_the_contract_and_a_short_history() {
    let etcd = Ensemble::new("etcd", "etcd");
    etcd.check();

    let store = etcd.open("test/one?timeout=120&history=1");
    let agent = downpour_cluster::tls::agent(None).unwrap().build().new_agent();
    let ask = |path, request: &str| {
        let response = agent.post(format!("http://{}/v3/kv/{path}", etcd.plain(0))).send(request);
        response.unwrap().body_mut().read_to_string().unwrap()
    };
    wait_for("old revisions to go", || {
        store.put("beats/a", "alive".into()).unwrap();
        ask("range", r#"{"key": "YQ==", "revision": "2"}"#).contains("has been compacted").then_some(())
    });

    // "/test/one/old" holds "1:0123456789abcdef kept", as the first release wrote it, and "/test/one/new" holds "2:".
    for pair in [
        r#""L3Rlc3Qvb25lL29sZA==", "value": "MTowMTIzNDU2Nzg5YWJjZGVmIGtlcHQ=""#,
        r#""L3Rlc3Qvb25lL25ldw==", "value": "Mjo=""#,
    ] {
        wait_for("etcd to take a key", || {
            ask("put", &format!(r#"{{"key": {pair}}}"#)).contains("header").then_some(())
        });
    }
    assert_eq!(value(&*store, "old").unwrap(), "kept");
    assert!(store.get("new").unwrap_err().to_string().contains("written by a newer downpour"));
}

#[cfg(feature = "zookeeper")]
#[test]
fn zookeeper_keeps_the_contract() {
    Ensemble::new("zookeeper", "zk").check();
}

#[test]
fn the_embedded_store_keeps_the_contract_and_has_one_owner() {
    let folder = TempDir::new().unwrap();
    let store = Embedded::open(folder.path()).unwrap();
    contract::check(&store, &store);
    assert!(Embedded::open(folder.path()).err().unwrap().to_string().contains("another server is using it"));
    let mode = std::os::unix::fs::MetadataExt::mode(&fs::metadata(store.location()).unwrap());
    assert_eq!(mode & 0o077, 0);
    let before = store.list("model").unwrap();
    drop(store);
    assert_eq!(Embedded::open(folder.path()).unwrap().list("model").unwrap(), before);
}

#[test]
fn an_embedded_store_of_format_1_is_read_and_a_damaged_one_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("store.redb");
    let packed = fs::File::open(repository("crates/downpour/tests/fixtures/store-1/store.redb.gz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut fs::File::create(&file).unwrap()).unwrap();
    let store = Embedded::open(folder.path()).unwrap();
    let entry = store.get("jobs/orders").unwrap().unwrap();
    assert_eq!((&entry.value[..], entry.revision), (&b"second"[..], 2));
    store.put("jobs/gone", "again".into()).unwrap();
    assert_eq!(store.get("jobs/gone").unwrap().unwrap().revision, 5);
    drop(store);

    fs::write(&file, "not a database").unwrap();
    assert!(Embedded::open(folder.path()).err().unwrap().to_string().contains("cannot open the store"));
    assert_eq!(fs::read(&file).unwrap(), b"not a database");
}

#[test]
fn a_store_url_is_completed_or_refused_with_the_reason() {
    let location = |url| store::open(url, None).map(|store| store.location()).map_err(|error| error.to_string());
    assert_eq!(location("etcd://a.test,[::1],[::1]:9").unwrap(), "etcd://a.test:2379,[::1]:2379,[::1]:9/downpour");
    assert_eq!(location("etcd://a.test:1/x/y/?history=keep").unwrap(), "etcd://a.test:1/x/y");
    for (url, why) in [
        ("http://a.test", "must look like etcd://"),
        ("etcd://", "is not HOST:PORT"),
        ("etcd://a.test:port", "is not HOST:PORT"),
        ("zk://a.test/../b", "may hold only names"),
        ("zk://a.test?history=5", "no option \"history\""),
        ("etcd://a.test?timeout=0", "whole number of seconds"),
        ("etcd://ann:hunter2@a.test", "takes no user or password"),
    ] {
        let error = location(url).unwrap_err();
        assert!(error.contains(why) && !error.contains("hunter2"), "{url}: {error}");
    }
}

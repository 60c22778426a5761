//! The order job in two processes. The test starts its own binary again, as the second worker.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downpour::engine::Options;
use downpour::engine::checkpoint::ObjectStorage;
use downpour::engine::job::{Durability, Outcome, Peers};
use downpour::{Job, cql};

use crate::shop;
use crate::support::Sandbox;

const FIRST_WORKER: &str = "DOWNPOUR_TEST_FIRST_WORKER";
const ORDERS: usize = 12_000;
const FILES: usize = 4;

fn work(folder: &Path, links: Vec<Option<TcpStream>>) -> Outcome {
    let variable = |name: &str, path: &str| (name.to_owned(), folder.join(path).display().to_string());
    let variables = vec![variable("input", "orders"), variable("output", "two")];
    let compiled = cql::compile("order_stats.cql", shop::SCRIPT, &cql::Options { variables, ..Default::default() });
    let storage = Arc::new(ObjectStorage::shared_folder(&folder.join("checkpoint")).unwrap());
    let durability = Durability::Checkpoints { storage, interval: Duration::from_millis(20), fresh: false };
    let options = Options { threads: 2, durability, peers: Some(Peers::plain(links).unwrap()), ..Options::default() };
    let job = Job::start(compiled.unwrap().graph, options).unwrap();
    let handle = job.handle();
    let outcome = job.wait().unwrap();
    assert_eq!(handle.status().ledger.read, ORDERS as u64 / 2, "each worker reads half of the files");
    assert!(handle.status().ledger.written > 0, "each worker has keys of its own");
    outcome
}

#[test]
fn two_processes_over_tcp_give_the_result_of_one() {
    if let Ok(address) = std::env::var(FIRST_WORKER) {
        let outcome = work(&std::env::current_dir().unwrap(), vec![Some(TcpStream::connect(address).unwrap()), None]);
        return assert!(outcome.finished);
    }
    let (sandbox, orders) = (Sandbox::new(), shop::orders(2, ORDERS));
    sandbox.write("order_stats.cql", shop::SCRIPT);
    for file in 0..FILES {
        let lines: String = orders.split_inclusive('\n').skip(file).step_by(FILES).collect();
        sandbox.write(&format!("orders/{file}.txt"), lines);
    }

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut this_test = sandbox.program(std::env::current_exe().unwrap());
    this_test.args(["--exact", "workers::two_processes_over_tcp_give_the_result_of_one", "--nocapture"]);
    let mut second = sandbox.spawn(this_test.env(FIRST_WORKER, listener.local_addr().unwrap().to_string()));
    let (link, _) = second.until("the second worker to connect", |_| listener.accept().ok());
    link.set_nonblocking(false).unwrap();
    let outcome = work(&sandbox.path(""), vec![None, Some(link)]);
    second.wait().ok();

    sandbox.run(shop::RUN).ok();
    let (one, two) = (shop::published(&sandbox, "stats"), shop::published(&sandbox, "two"));
    shop::assert_same(&two, &one);
    shop::assert_same(&two, &shop::recount(&orders, 0));
    assert_eq!(
        (outcome.finished, outcome.ledger.read, outcome.ledger.written),
        (true, ORDERS as u64, two.len() as u64)
    );
}

//! A job's workers as processes, with the test in the place of their supervisors.

use std::io::Write;
use std::net::TcpStream;
use std::rc::Rc;

use downpour_cluster::worker::{self, Description, ORDERS_FILE, Orders, Phase, REPORT_FILE, Report, TlsFiles};

use crate::server::listen_for_restarts;
use crate::shop;
use crate::support::{Process, Sandbox, signal, wait_for};

const FILES: usize = 4;

pub struct Slots {
    pub sandbox: Rc<Sandbox>,
    pub orders: Orders,
    pub command: &'static str,
    input: String,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        let sandbox = Rc::new(Sandbox::new());
        sandbox.write("order_stats.cql", shop::SCRIPT);
        let orders = Orders {
            job: "shop".into(),
            listen: "127.0.0.1:0".into(),
            threads: 1,
            checkpoint: "checkpoint".into(),
            checkpoint_interval_ms: Some(50),
            secret: "the job's secret".into(),
            active: true,
            ..Orders::default()
        };
        let mut slots = Self { sandbox, orders, command: shop::RUN, input: String::new() };
        slots.assign(count);
        slots
    }

    pub fn assign(&mut self, count: usize) {
        let ports: Vec<_> = (0..count).map(|_| listen_for_restarts()).collect();
        self.orders.links = ports.iter().map(|(port, _)| format!("127.0.0.1:{port}")).collect();
        self.orders.term += 1;
    }

    /// Makes the input this many orders long.
    fn grow_to(&mut self, count: usize) {
        let (all, before) = (shop::orders(2, count), self.input.lines().count());
        for file in 0..FILES {
            let lines = all.split_inclusive('\n').enumerate().skip(before).filter(|(line, _)| line % FILES == file);
            std::fs::create_dir_all(self.sandbox.path("orders")).unwrap();
            self.sandbox.append(&format!("orders/{file}.txt"), lines.map(|(_, line)| line).collect::<String>());
        }
        self.input = all;
    }

    fn order(&self, index: usize, orders: &Orders) {
        let slot = self.sandbox.path(&format!("slot{index}"));
        std::fs::create_dir_all(&slot).unwrap();
        worker::write_json(&slot.join(ORDERS_FILE), &Orders { index, ..orders.clone() }).unwrap();
    }

    fn start_with(&self, index: usize, orders: &Orders, options: &str) -> Process {
        self.order(index, orders);
        self.sandbox.start(&format!("{} {options} --worker slot{index}", self.command))
    }

    pub fn start_all(&self, options: &str) -> Vec<Process> {
        (0..self.orders.links.len()).rev().map(|index| self.start_with(index, &self.orders, options)).rev().collect()
    }

    #[track_caller]
    fn wait_for(&self, index: usize, worker: &mut Process, phase: Phase) -> Report {
        let (path, pid) = (self.sandbox.path(&format!("slot{index}/{REPORT_FILE}")), worker.child.id());
        let report = || worker::read_json::<Report>(&path).ok().filter(|it| it.pid == pid && it.phase == phase);
        worker.until(&format!("the phase {phase:?}"), |_| report())
    }

    fn finish(&self) {
        let mut workers = self.start_all("");
        for (index, worker) in workers.iter_mut().enumerate() {
            assert!(self.wait_for(index, worker, Phase::Finished).proven);
        }
        self.order(0, &Orders { stop: true, ..self.orders.clone() });
        for (index, mut worker) in workers.into_iter().enumerate() {
            self.wait_for(index, &mut worker, Phase::Stopped);
            worker.wait().ok();
        }
        shop::assert_same(&shop::published(&self.sandbox, "stats"), &shop::recount(&self.input, 0));
    }
}

#[test]
fn eight_workers_give_the_result_of_one_over_tls() {
    let mut slots = Slots::new(8);
    slots.orders.tls = Some(TlsFiles::make_for_trial(&slots.sandbox.path(""), "host", &["127.0.0.1"]).unwrap());
    slots.grow_to(12_000);
    slots.finish();
}

#[test]
fn a_worker_that_hangs_is_noticed_and_cannot_come_back() {
    let mut slots = Slots::new(2);
    slots.grow_to(3000);
    let former = slots.orders.clone();
    let mut workers = slots.start_all("--set follow=true");
    wait_for("a checkpoint", || slots.sandbox.manifest("checkpoint").filter(|it| it.ledger.read == 3000));
    signal(&workers[0].child, libc::SIGSTOP);
    let error = slots.wait_for(1, &mut workers[1], Phase::PeerLost).error.unwrap();
    assert_eq!(error.message, "the link to worker 0 was lost: nothing came from it for 3s");

    // The paused worker holds the lock of its slot, as it would on a host of its own.
    std::fs::rename(slots.sandbox.path("slot0"), slots.sandbox.path("lost")).unwrap();
    slots.assign(3);
    slots.grow_to(6000);
    slots.finish();
    signal(&workers[0].child, libc::SIGCONT);
    workers.remove(0).wait();

    let mut stale = slots.start_with(0, &Orders { links: Vec::new(), ..former }, "");
    slots.wait_for(0, &mut stale, Phase::Superseded);
    shop::assert_same(&shop::published(&slots.sandbox, "stats"), &shop::recount(&slots.input, 0));
}

#[test]
fn workers_wait_for_those_that_know_the_secret_however_often_others_come_and_go() {
    let mut slots = Slots::new(3);
    slots.grow_to(300);
    let mut first = slots.start_with(0, &slots.orders, "");
    let mut stranger = wait_for("the first worker to listen", || TcpStream::connect(&slots.orders.links[0]).ok());
    stranger.write_all(&[b'x'; 200]).unwrap();
    let impostor = Orders { secret: "another secret".into(), ..slots.orders.clone() };
    let (mut second, mut third) = (slots.start_with(1, &slots.orders, ""), slots.start_with(2, &impostor, ""));
    for (index, worker) in [&mut first, &mut second, &mut third].into_iter().enumerate() {
        let beats = |report: Report| (report.beat > 1).then_some(());
        wait_for("a while to pass", || beats(slots.wait_for(index, worker, Phase::Connecting)));
    }
    assert!(slots.sandbox.manifest("checkpoint").is_none());
    drop((second, third));
    let mut others = [1, 2].map(|index| slots.start_with(index, &slots.orders, ""));
    slots.wait_for(0, &mut first, Phase::Finished);
    slots.wait_for(2, &mut others[1], Phase::Finished);
}

#[test]
fn a_job_describes_itself_without_starting() {
    let sandbox = shop::open("");
    sandbox.run(&format!("{} --describe job.json", shop::RUN)).ok();
    let description: Description = worker::read_json(&sandbox.path("job.json")).unwrap();
    assert_eq!((&*description.shape.job, &*description.guarantee), ("order_stats", "exactly once"));
    assert_eq!((description.shape.sinks.len(), description.views.len()), (6, 6));
    assert!(!sandbox.path("stats").exists());
}

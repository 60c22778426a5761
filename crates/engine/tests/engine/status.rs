//! What a job knows about itself.

use std::time::Duration;

use downpour_engine::metrics::{Kind, Latency, Level, Outage, Stage, Status};
use downpour_engine::query::QueryError;
use downpour_engine::sample::Sample;
use downpour_engine::{Call, Context, Graph, Job, Result};

use crate::support::*;
use crate::workers::start_all;

#[test]
fn the_statuses_of_workers_add_up_to_the_jobs() {
    let rig = Rig::with_orders(20);
    let jobs = start_all(2, || (rig.graph(), rig.options(2)));
    rig.wait_for_checkpoint();
    let merged = || jobs.iter().map(|job| job.handle().status()).reduce(Status::merge).unwrap();
    let newest = rig.disk.manifest().checkpoint;
    let is_done =
        |status: Status| status.checkpoints.iter().any(|each| each.number == newest && each.stage == Stage::Done);
    wait_until("both workers know of the checkpoint", || is_done(merged()));

    let status = merged();
    assert_eq!((&status.workers[..], status.worker_count, status.threads), (&[0, 1][..], 2, 4));
    assert_eq!(status.ledger.read, 600);
    let graph = status.operators.iter().map(|node| (&*node.id, node.kind, node.inputs.join(","), node.keyed));
    let expected = [
        ("orders", Kind::Source, "", false),
        ("route", Kind::Map, "orders", false),
        ("totals", Kind::Operator, "route", true),
        ("report", Kind::Sink, "totals", false),
    ];
    assert_eq!(Vec::from_iter(graph), expected.map(|(id, kind, inputs, keyed)| (id, kind, inputs.to_owned(), keyed)));
    let totals = status.operator("totals").unwrap();
    assert_eq!(Vec::from_iter(totals.threads.iter().map(|thread| thread.worker)), [0, 0, 1, 1]);
    assert_eq!(totals.threads.iter().map(|thread| thread.rows).sum::<u64>(), 600 - status.ledger.bad);
    assert_eq!(status.operators[0].last_rejection.as_deref(), Some("no amount"));

    let mut partitions =
        Vec::from_iter(status.partitions.iter().map(|each| (&*each.name, each.worker, each.offset, each.lines)));
    partitions.sort();
    assert_eq!(partitions, [("lane 0", 0, 20, 200), ("lane 1", 1, 20, 200), ("lane 2", 0, 20, 200)]);
    assert!(status.partitions.iter().all(|partition| partition.holds_clock && partition.watermark >= Some(190)));
    assert_eq!(status.latency.counts.iter().sum::<u64>(), 60);
    assert_eq!(serde_json::from_value::<Status>(serde_json::to_value(&status).unwrap()).unwrap(), status);
}

#[test]
fn a_blocked_sink_shows_its_queue_and_the_checkpoint_that_waits() {
    let rig = Rig::default();
    rig.input.add_times(0, &[1]);
    let job = rig.start(1);
    rig.wait_for_checkpoint();
    let stored = |status: Status| status.checkpoints.iter().any(|each| each.stage == Stage::Done && each.bytes > 0);
    wait_until("a checkpoint has state", || stored(job.handle().status()));
    rig.output.set_blocked(true);
    rig.input.add_times(0, &[500]);
    let sink = || job.handle().status().operator("report").unwrap().clone();
    wait_until("a row waits", || sink().queued_rows == 1);
    let busy = sink().busy_nanos;
    wait_until("the call that has not returned counts", || sink().busy_nanos > busy + 5_000_000);
    let stage = || job.handle().status().checkpoints.pop().unwrap().stage;
    wait_until("a checkpoint waits", || stage() == Stage::Gathering);

    job.handle().abort();
    let cut_short = job.handle().status().checkpoints.pop().unwrap();
    assert_eq!((cut_short.stage, cut_short.failure.as_deref()), (Stage::Failed, Some("the job was aborted")));
    rig.output.set_blocked(false);
}

/// Says what the amount of each row tells it to.
struct Talker(Option<downpour_engine::job::Notify>);

impl Call<Vec<(Row, i64)>, Vec<()>> for Talker {
    fn open(&mut self, notify: &downpour_engine::job::Notify) -> Result<()> {
        self.0 = Some(notify.clone());
        Ok(())
    }

    fn call(&mut self, rows: Vec<(Row, i64)>, _: &mut Context<'_, Vec<()>>) -> Result<()> {
        let say = |row: &Row| if row.time == 0 { Outage::lasts("ask", "it is down") } else { Outage::is_over("ask") };
        rows.iter().for_each(|(row, _)| self.0.as_ref().unwrap()(&say(row)));
        Ok(())
    }
}

#[test]
fn messages_outages_and_samples_belong_to_their_operator() {
    let rig = Rig::default();
    let mut graph = Graph::new("shop");
    let rows = graph.source("orders", Box::new(rig.input.clone()), None, || Rows);
    graph.show(rows, |rows, most| Sample {
        columns: vec!["time".into()],
        rows: rows.iter().take(most).map(|(row, _)| vec![Some(row.time.to_string())]).collect(),
    });
    graph.call("orders", &[rows], |_| Talker(None));
    let job = Job::start(graph, rig.options(1)).unwrap();
    let (job, outage) = (job.handle(), |status: Status| status.operator("orders (2)").unwrap().outage.clone());
    assert_eq!(job.sample("orders (2)", Duration::ZERO).unwrap(), ("orders".into(), Sample::default()));
    assert!(matches!(job.sample("nothing", Duration::ZERO), Err(QueryError::Unknown(_))));

    rig.input.add_times(0, &[0; 30]);
    assert_eq!(job.sample("orders", PATIENCE).unwrap().1.rows, vec![vec![Some("0".to_owned())]; Sample::ROWS_MAX]);
    wait_until("all is said", || rig.notices.lock().len() == 30);
    assert_eq!(outage(job.status()).unwrap().text, "cannot ask: it is down");
    let [message] = &job.status().messages[..] else { panic!("repeats are one message") };
    assert_eq!((message.level, message.operator.as_deref(), message.count), (Level::Warning, Some("orders (2)"), 30));
    rig.input.add_times(0, &[1]);
    wait_until("the outage is over", || outage(job.status()).is_none());
}

#[test]
fn quantiles_lie_in_the_bucket_of_the_true_one() {
    let mut random = fastrand::Rng::with_seed(1);
    assert_eq!(Latency::default().quantile_ms(0.5), None);
    for _ in 0..100 {
        let mut micros = Vec::from_iter((0..100).map(|_| random.u64(1..50_000_000) >> random.u32(..20)));
        let mut latency = Latency::default();
        micros.iter().for_each(|&time| latency.observe(Duration::from_micros(time)));
        micros.sort_unstable();
        let bucket = |ms: f64| Latency::BOUNDS_MS.partition_point(|&bound| bound < ms - 1e-9);
        assert_eq!(bucket(latency.quantile_ms(0.5).unwrap()), bucket(micros[49] as f64 / 1e3));
    }
}

//! What the job's status and samples show of a topology.

use downpour_engine::metrics::{Kind, Level, Status};

use crate::support::*;

#[test]
fn a_spouts_latency_runs_from_emit_to_ack_and_leaves_failures_out() {
    let (mut builder, kept) = (builder(), Log::new());
    builder.bolt("b", keeper(&kept)).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    for number in 0..3 {
        local.feed("in", values![number]);
        local.advance(SECOND);
    }
    let mut tuples = kept.take().into_iter();
    tuples.next().into_iter().for_each(|(tuple, mut out)| out.fail(tuple));
    tuples.for_each(|(tuple, mut out)| out.ack(tuple));
    local.advance(SECOND);
    assert_eq!((local.stats("in").acked, local.stats("in").latency), (2, 3 * SECOND));
}

#[test]
fn the_workers_together_show_the_graph_each_task_and_who_holds_whom_up() {
    let gate = Gate::default();
    let crew = Crew::of(2, || {
        let (mut builder, closed) = (TopologyBuilder::new(), gate.clone());
        builder.spout("in", emitting(&Log::new(), numbers(0..i64::MAX))).max_pending(10);
        let block = doing(move |input, out| {
            if input.get::<i64>(0)? == 0 {
                out.context().report_error("the first");
            }
            closed.pass();
            out.emit_on("side", [], values![Value::Null])?;
            out.ack(input);
            Ok(())
        });
        builder.bolt("b", block).parallelism(2).fields_grouping("in", ["x"]);
        patient(builder, Config::new().with("topology.enable.message.timeouts", false))
    });
    let mut status = Status::default();
    wait_until("both tasks are stuck, and the spout with them", || {
        status = crew.worker(0).status().merge(crew.worker(1).status());
        status.operator("b").zip(status.operator("in")).is_some_and(|(bolt, spout)| {
            let stuck = bolt.threads.iter().filter(|task| task.busy_nanos > 100_000_000).count();
            (stuck, bolt.queued_rows, spout.rows_out) == (2, 8, 10)
                && spout.blocked_nanos > 0
                && !status.messages.is_empty()
        })
    });
    let (bolt, spout, message) = (status.operator("b").unwrap(), status.operator("in").unwrap(), &status.messages[0]);
    assert_eq!(
        (bolt.kind, bolt.keyed, &bolt.inputs, bolt.blocked_nanos),
        (Kind::Bolt, true, &vec!["in".to_owned()], 0)
    );
    assert_eq!((spout.kind, Vec::from_iter(bolt.threads.iter().map(|task| task.worker))), (Kind::Spout, vec![0, 1]));
    assert_eq!((message.operator.as_deref(), message.level), (Some("b"), Level::Error));

    gate.open();
    let (_, sample) = crew.worker(1).sample("b", PATIENCE).unwrap();
    assert_eq!(
        (sample.columns, &sample.rows[0]),
        (vec!["stream".into(), "x".into()], &vec![Some("side".into()), None])
    );
}

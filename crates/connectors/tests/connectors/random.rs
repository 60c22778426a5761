//! RandomGen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_connectors::{Console, Input, Records, Rows, source};
use downpour_engine::job::Durability;
use downpour_engine::source::{Decode, Stamp, Summary};
use downpour_engine::{Context, Graph, Job, Options};
use downpour_formats::{Column, Encoder, Format, Type, Zone, serde};
use tempfile::tempdir;

use crate::harness::*;

struct Printer(Box<dyn Encoder>);

impl Decode<Rows> for Printer {
    type Decoded = Rows;
    type Output = Records;

    fn decode(&mut self, rows: Rows, _: i64) -> (Rows, Summary) {
        let count = rows.rows as u64;
        (rows, Summary { lines: count, rows: count, ..Summary::default() })
    }

    fn finish(&mut self, rows: Rows, _: &Stamp, context: &mut Context<'_, Records>) {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        assert_eq!(self.0.encode(&rows.columns, rows.rows, &mut bytes, &mut ends), []);
        context.send(Records { bytes: bytes.into(), ends });
    }
}

fn generate(types: &[Type], pairs: Pairs, durability: Durability) -> (Job, Shared, Arc<dyn Format>) {
    let columns: Vec<_> = types.iter().map(|&ty| Column::new("c", ty)).collect();
    let format = serde("CSVSerDe", &columns, properties("CSVSerDe", &[]), &Zone::default()).unwrap();
    let Ok(Input::Rows(source)) = source("RandomGen", properties("RandomGen", pairs), &format, &columns) else {
        panic!("RandomGen yields rows");
    };
    let (mut graph, printed, written_as) = (Graph::new("random"), Shared::default(), Arc::clone(&format));
    let rows = graph.source("in", source, None, move || Printer(written_as.encoder()));
    let console = Console::to(printed.clone());
    graph.sink("out", rows, sink("ConsoleOutput", "out", properties("", &[]), &format, &console).unwrap());
    (Job::start(graph, Options { durability, ..Options::default() }).unwrap(), printed, format)
}

#[test]
fn every_type_gets_values_that_it_can_hold() {
    use Type::*;
    let decimals = [(3, 2), (10, 2), (38, 38)].map(|(precision, scale)| Decimal { precision, scale });
    let types = [&[Int, Long, Float, Double, AnyDecimal], &decimals[..], &[String, Boolean, Date, Time, Timestamp]];
    let (job, printed, format) = generate(&types.concat(), &[("totalNumber", "5000")], Options::default().durability);
    assert!(job.wait().unwrap().finished);
    let decoded = format.decoder(&[]).decode(&bytes::Bytes::from(printed.text()).into());
    assert_eq!((decoded.rows, decoded.bad), (5000, vec![]));
    for line in printed.text().lines() {
        let fields: Vec<_> = line.split(',').collect();
        assert!(fields[..8].iter().all(|number| (0.0..10_000.0).contains(&number.parse::<f64>().unwrap())), "{line}");
        assert!(fields[8].starts_with("generated"));
    }
}

#[test]
fn a_schedule_holds_rows_back() {
    let pairs = [
        ("isSchedule", "true"),
        ("eventNumPerPeriod", "2"),
        ("period", "20"),
        ("timeUnit", "milliseconds"),
        ("totalNumber", "11"),
        ("delayTime", "50"),
    ];
    let started = Instant::now();
    let (job, printed, _) = generate(&[Type::Int], &pairs, Options::default().durability);
    job.wait().unwrap();
    assert!(started.elapsed() >= Duration::from_millis(150));
    assert_eq!(printed.text().lines().count(), 11);
}

#[test]
fn the_count_goes_on_from_the_checkpoint() {
    let folder = tempdir().unwrap();
    let slow = [("totalNumber", "10"), ("isSchedule", "true"), ("timeUnit", "HOURS")];
    let (job, printed, _) = generate(&[Type::Int], &slow, checkpoints(folder.path(), NEVER));
    eventually("the first row", || !printed.text().is_empty());
    job.handle().stop();
    job.wait().unwrap();
    let (job, rest, _) = generate(&[Type::Int], &slow[..1], checkpoints(folder.path(), NEVER));
    job.wait().unwrap();
    assert_eq!((printed.text().lines().count(), rest.text().lines().count()), (1, 9));
}

//! DATASOURCE, on a table in memory, and deletions from tables.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use downpour_connectors::lookup::{Answer, Lookup};
use downpour_connectors::outage::Failure;
use downpour_cql::Registry;
use downpour_formats::{Chunk, Decoded, Decoder, Encoder, Format, Splitter};
use parking_lot::Mutex;

use crate::live::{Live, wait_until};

#[derive(Default)]
struct Server {
    asked: Vec<String>,
    refused: usize,
    is_down: bool,
}

/// Has the numbers below `n` for the question `n`.
#[derive(Clone, Default)]
struct Numbers(Arc<Mutex<Server>>);

impl Lookup for Numbers {
    fn doing(&self) -> String {
        "count".into()
    }

    fn check(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn find(&mut self, questions: &[Vec<String>]) -> Result<Vec<Answer>, Failure> {
        let mut server = self.0.lock();
        if server.is_down {
            server.refused += 1;
            return Err(Failure::Passing("down".into()));
        }
        server.asked.extend(questions.concat());
        let answer = |question: &Vec<String>| match question[0].parse::<u32>() {
            Ok(99) => Ok(vec![vec![Some("many".into())]]),
            Ok(count) => Ok((0..count).map(|number| vec![Some(number.to_string())]).collect()),
            Err(error) => Err(error.to_string()),
        };
        Ok(questions.iter().map(answer).collect())
    }
}

const NUMBERS: &str = "DATASOURCE d [SCHEMA (below INT), QUERY ('below', s.n)] t";

impl Numbers {
    fn start(&self, properties: &str, query: &str, threads: usize) -> Result<Live, String> {
        let (mut registry, numbers) = (Registry::default(), self.clone());
        registry.data_source("Numbers", move |spec, _| {
            assert_eq!(spec.query, "below");
            let numbers = numbers.clone();
            Ok(Arc::new(move || Box::new(numbers.clone())))
        });
        let script = format!(
            "CREATE INPUT STREAM s (id STRING, n INT) SOURCE Fed; CREATE DATASOURCE d SOURCE Numbers {properties}; {query}; SUBMIT APPLICATION a;"
        );
        Live::start_with(registry, &script, threads, None)
    }
}

#[test]
fn a_row_is_paired_with_each_result_or_once_with_nulls() {
    let numbers = Numbers::default();
    let mut live = numbers.start("", &format!("SELECT * FROM s, {NUMBERS}"), 1).unwrap();
    live.feed("a,2\nb,0\nc,2");
    assert_eq!(live.finish(), ["a,2,0", "a,2,1", "b,0,", "c,2,0", "c,2,1"]);
    assert_eq!(numbers.0.lock().asked, ["2", "0"]);
}

#[test]
fn each_row_of_a_window_has_its_own_lookup_and_results_keep_their_order() {
    for threads in [1, 3] {
        let query = format!("SELECT id, below, sum(below) FROM s[ROWS 2 SLIDE], {NUMBERS} WHERE below > 0");
        let mut live = Numbers::default().start("", &query, threads).unwrap();
        ["a,3", "b,0", "c,4"].into_iter().for_each(|line| live.feed(line));
        assert_eq!(live.finish(), ["a,1,1", "a,2,3", "c,1,1", "c,2,3", "c,3,5"]);
    }
}

#[test]
fn a_null_argument_a_refusal_and_an_unreadable_value_cost_only_their_rows() {
    let mut live = Numbers::default().start("", &format!("SELECT id, below FROM s, {NUMBERS}"), 2).unwrap();
    live.feed("a,\nb,-1\nc,1\nd,99\ne,1");
    let handle = live.handle.clone();
    assert_eq!(live.finish(), ["c,0", "e,0"]);
    assert_eq!(handle.status().ledger.bad, 3);
}

#[test]
fn answers_are_reused_only_on_request_and_within_the_size_of_the_cache() {
    let cases = [("", "1 2 1 3 1"), ("cacheTime = '1h'", "1 2 3"), ("cacheTime = '1h', cacheSize = '2'", "1 2 3 1")];
    for (properties, asked) in cases {
        let properties = if properties.is_empty() { String::new() } else { format!("PROPERTIES ({properties})") };
        let numbers = Numbers::default();
        let mut live = numbers.start(&properties, &format!("SELECT id FROM s, {NUMBERS}"), 1).unwrap();
        ["a,1", "b,2", "c,1", "d,3", "e,1"].into_iter().for_each(|line| live.feed(line));
        assert_eq!(live.finish().concat(), "abbcddde");
        assert_eq!(numbers.0.lock().asked.join(" "), asked);
    }
}

#[test]
fn an_outage_is_waited_out() {
    let numbers = Numbers::default();
    numbers.0.lock().is_down = true;
    let mut live = numbers.start("", &format!("SELECT id, below FROM s, {NUMBERS}"), 2).unwrap();
    live.feed("a,1");
    wait_until("a second attempt", || numbers.0.lock().refused > 1);
    numbers.0.lock().is_down = false;
    assert_eq!(live.finish(), ["a,0"]);
}

#[test]
fn a_wrong_lookup_is_refused() {
    let cases = [
        ("", NUMBERS.replace("'below'", "concat('x', s.id)"), "QUERY must start with a constant text"),
        ("", NUMBERS.replace(" d ", " e "), "there is no data source \"e\""),
        ("PROPERTIES (cacheSize = '5')", NUMBERS.into(), "needs \"cacheTime\""),
        ("PROPERTIES (cashTime = '5s')", NUMBERS.into(), "cacheTime"),
    ];
    for (properties, lookup, cause) in cases {
        let error = Numbers::default().start(properties, &format!("SELECT id FROM s, {lookup}"), 1).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

/// SimpleSerDe, for which a row with "-" in its second column is a deletion.
struct Changes(Arc<dyn Format>);

struct ChangeDecoder([Box<dyn Decoder>; 2]);

impl Decoder for ChangeDecoder {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let [wanted, marks] = self.0.each_mut().map(|decoder| decoder.decode(chunk));
        let deleted = (0..marks.rows).filter(|&row| marks.columns[0].as_string_view().value(row) == "-").collect();
        Decoded { deleted, ..wanted }
    }
}

impl Format for Changes {
    fn splitter(&self) -> Splitter {
        self.0.splitter()
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        Box::new(ChangeDecoder([self.0.decoder(wanted), self.0.decoder(&[1])]))
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        self.0.encoder()
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        "txt"
    }

    fn likely_cause(&self, _: &[u8]) -> Option<String> {
        None
    }
}

/// Runs a query over a table `t` whose changes leave only `b` and `c`, and the rows `a`, `b` and `c` of a stream `s`.
fn over_changes(table_time: &str, stream_time: &str, query: &str, threads: usize) -> Vec<String> {
    let mut registry = Registry::default();
    registry.serde("Changes", |stream, properties| {
        Ok(Arc::new(Changes(downpour_formats::serde("SimpleSerDe", stream.columns, properties, stream.zone)?)))
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a,a,1000\nb,x,2000\nc,x,3000\nc,-,\na,-,\nd,-,\nb,b,4000\nc,c,5000\n").unwrap();
    let script = format!(
        "CREATE TABLE t (k STRING, v STRING, ts LONG, PRIMARY KEY (k){table_time}) SERDE Changes
           SOURCE FileInput PROPERTIES (path = {:?});
         CREATE INPUT STREAM s (k STRING, ts LONG{stream_time}) SOURCE Fed;
         {query}; SUBMIT APPLICATION a;",
        file.path()
    );
    let mut live = Live::start_with(registry, &script, threads, None).unwrap();
    live.feed("a,9000\nb,9000\nc,9000");
    live.finish()
}

#[test]
fn a_deletion_takes_its_key_out_of_a_table_on_either_clock() {
    let timed = ", WATERMARK FOR ts AS ts - INTERVAL '2' SECOND";
    for (table_time, stream_time) in [("", ""), ("", timed), (timed, timed)] {
        for (column, threads) in [("k", 1), ("k", 3), ("v", 2)] {
            let query = format!("SELECT s.k, t.v FROM s LEFT JOIN t ON s.k = t.{column}");
            assert_eq!(over_changes(table_time, stream_time, &query, threads), ["a,", "b,b", "c,c"]);
        }
    }
}

#[test]
fn a_table_that_is_read_as_a_stream_shows_no_deletions() {
    let rows = over_changes("", "", "SELECT k, v FROM t; SELECT k FROM s WHERE ts < 0", 2);
    assert_eq!(rows, ["a,a", "b,x", "c,x", "b,b", "c,c"]);
}

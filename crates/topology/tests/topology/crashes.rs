//! Errors and panics in user code.

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::Durability;
use downpour_engine::{Options, dead_letter};

use crate::support::*;

/// Panics at "panic", errs at "error", fails at "failed" and holds "hold". Emits how many tuples it has had.
#[derive(Default)]
struct Touchy {
    had: i64,
    held: Vec<Tuple>,
}

impl Bolt for Touchy {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        self.had += 1;
        match input.get::<&str>(0)? {
            "panic" => panic!("as asked"),
            "error" => return Err("as asked".into()),
            "failed" => return Err(Failed.into()),
            "hold" => self.held.push(input),
            _ => {
                out.emit([&input], values![self.had])?;
                out.ack(input);
            }
        }
        Ok(())
    }
}

fn touchy(words: &[&str]) -> Local {
    let mut builder = builder();
    builder.bolt("b", Touchy::default).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    words.iter().for_each(|&word| local.feed("in", values![word]));
    local
}

#[test]
fn a_crash_fails_what_the_bolt_had_and_restarts_it_with_the_error_on_record() {
    for (word, error) in [("panic", "panicked: as asked"), ("error", "as asked")] {
        let mut local = touchy(&["a", "hold", "b", word, "c"]);
        assert_eq!((local.acked("in"), local.failed("in")), (each(["a", "b", "c"]), each([word, "hold"])));
        assert_eq!((local.emitted("b"), local.stats("b").errors), (each([1, 3, 1]), vec![error.to_owned()]));
    }
}

#[test]
fn failed_only_fails_the_input_however_often() {
    let mut local = touchy(&["hold", "failed", "failed", "failed", "failed", "a"]);
    assert_eq!((local.failed("in"), local.emitted("b")), (each(["failed"; 4]), each([6])));
    assert_eq!((local.stats("b").errors.len(), local.dead_letters().len()), (0, 0));
}

#[test]
fn a_tuple_that_crashes_its_bolt_three_times_is_a_dead_letter_and_acked() {
    let mut local = touchy(&["hold", "panic", "hold", "panic", "a", "hold", "panic"]);
    assert_eq!(local.acked("in"), each(["a", "panic"]));
    assert_eq!(local.failed("in"), each(["panic", "hold", "panic", "hold", "hold"]));
    let [letter] = local.dead_letters() else { panic!("{:?}", local.dead_letters()) };
    assert_eq!((&*letter.by, &*letter.reason, &*letter.record), ("b", "panicked: as asked", &br#"["panic"]"#[..]));
}

#[test]
fn equal_tuples_that_sometimes_pass_are_never_given_up() {
    let (mut builder, calls) = (builder(), Log::new());
    let every_third = doing(move |input, out| {
        calls.push(());
        if calls.len() % 3 == 0 {
            out.ack(input)
        } else {
            return Err("not now".into());
        }
        Ok(())
    });
    builder.bolt("b", every_third).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    (0..9).for_each(|_| local.feed("in", values!["the"]));
    assert_eq!((local.acked("in").len(), local.dead_letters().len()), (3, 0));
}

#[test]
fn a_bolt_that_keeps_crashing_is_restarted_ever_more_slowly() {
    let mut builder = TopologyBuilder::new();
    builder.spout("in", emitting(&Log::new(), numbers(0..1000)));
    builder.bolt("b", doing(|_, _| Err("always".into()))).shuffle_grouping("in");
    let mut local = local(builder, Config::new());
    local.advance(10 * SECOND);
    let stats = local.stats("b");
    assert!((15..30).contains(&stats.executed) && stats.errors.len() == 10, "{stats:?}");
}

#[test]
fn a_spout_that_crashes_is_opened_again_and_hears_nothing_of_its_past() {
    let (mut builder, verdicts, kept) = (TopologyBuilder::new(), Log::new(), Log::new());
    let (calls, mut next) = (Log::new(), numbers(0..2));
    let crash_once = move |out: &mut SpoutCollector<i64>| {
        calls.push(());
        if calls.len() == 2 { Err("once".into()) } else { next(out) }
    };
    builder.spout("in", emitting(&verdicts, crash_once));
    builder.bolt("b", keeper(&kept)).shuffle_grouping("in");
    let mut local = local(builder, Config::new());
    local.advance(SECOND);
    ack_all(&kept);
    local.finish().unwrap();
    assert_eq!((local.emitted("in"), verdicts.take()), (each([0, 0, 1]), vec![(0, true), (1, true)]));
    assert_eq!(local.stats("in").errors, ["once"]);
}

struct Unprepared;

impl BasicBolt for Unprepared {
    fn prepare(&mut self, _: &Context) -> Result {
        Err(downpour_engine::Error::new("no database").hint("start it").into())
    }

    fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
        Ok(())
    }
}

#[test]
fn an_error_in_the_first_prepare_fails_the_job() {
    let mut builder = builder();
    builder.basic_bolt("b", || Unprepared).shuffle_grouping("in");
    let error = start(builder, Config::new(), threads(1)).0.wait().unwrap_err();
    assert!(error.message.ends_with(r#"bolt "b": no database"#), "{error}");
    assert_eq!(error.hint.as_deref(), Some("start it"));
}

#[test]
fn an_untracked_tuple_is_a_dead_letter_at_once_and_the_job_keeps_it() {
    let (mut builder, folder) = (TopologyBuilder::new(), tempfile::tempdir().unwrap());
    let next = |out: &mut SpoutCollector<i64>| {
        out.finish();
        out.emit(values![42], None).map(drop)
    };
    builder.spout("in", emitting(&Log::new(), next));
    builder.bolt("b", Touchy::default).shuffle_grouping("in");
    let options = Options { durability: Durability::None { dead_letters: Some(folder.path().into()) }, ..threads(1) };
    let ledger = start(builder, Config::new(), options).0.wait().unwrap().ledger;
    let mut reasons = Vec::new();
    let keep = |letter: dead_letter::DeadLetter| {
        reasons.push(letter.reason);
        true
    };
    dead_letter::read(&ObjectStorage::shared_folder(folder.path()).unwrap(), keep).unwrap();
    assert_eq!((ledger.read, ledger.bad), (1, 1));
    assert_eq!(reasons, [r#"field 0 from "in" is Int(42), not &str"#]);
}

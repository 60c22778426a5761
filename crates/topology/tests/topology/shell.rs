//! Bolts that are programs, in local mode.
#![cfg(unix)]

use std::time::Duration;

use downpour_topology::shell::Shell;
use downpour_topology::*;
use serde_json::json;

use crate::support::{Crew, Log, PATIENCE, emitting, numbers, patient};

/// A bolt that runs `code` for each tuple `t`, and then acks it.
fn python(code: &str) -> Shell {
    let program = format!(
        r#"
import json, os, sys
def raw(text): print(text + "\nend", flush=True)
def send(command, **rest): raw(json.dumps(dict(command=command, **rest)))
def emit(*values, **rest): send("emit", tuple=values, anchors=[t["id"]], need_task_ids=False, **rest)
def read(): return json.loads("".join(iter(lambda: sys.stdin.readline() or sys.exit(), "end\n")))
early = []
def task_ids():
    while not isinstance(message := read(), list): early.append(message)
    return message
hello = read(); raw('{{"pid": 1}}')
while t := early.pop(0) if early else read():
    if t["stream"] == "__heartbeat": send("sync"); continue
    {code}
    send("ack", id=t["id"])"#
    );
    Shell::new(["python3", "-S", "-X", "utf8", "-c", &program]).fields(["value"])
}

struct Refuse;

impl BasicBolt for Refuse {
    fn execute(&mut self, input: &Tuple, _: &mut BasicCollector) -> Result {
        if input.values()[0] == "bad".into() { Err(Failed.into()) } else { Ok(()) }
    }
}

/// `in` → `shell` → `out`, which fails the value "bad" and also takes direct emits on `side`.
fn start(shell: Shell) -> Local {
    let mut builder = TopologyBuilder::new();
    builder.shell_spout("in", Shell::new(["never-run"]).fields(["text"]));
    let bolt = builder.shell_bolt("shell", shell.stream("side", ["value"])).set("own", 7);
    bolt.fields_grouping("in", ["text"]).tick_every(Duration::from_secs(10));
    builder.basic_bolt("out", || Refuse).parallelism(2).global_grouping("shell").direct_grouping(("shell", "side"));
    Local::with_fed_spouts(builder.build("t", Config::new()).unwrap(), &["in"]).unwrap()
}

#[test]
fn the_child_is_told_its_place_and_settings() {
    let mut local = start(python("emit([hello['context'], hello['conf']['own'], hello['conf']['topology.name']])"));
    local.feed("in", values!["a"]);
    let context = json!({
        "taskid": 5, "componentid": "shell", "task->component": {"2": "in", "3": "out", "4": "out", "5": "shell"},
        "streams": ["default", "side"], "stream->outputfields": {"default": ["value"], "side": ["value"]},
        "stream->target->grouping":
            {"default": {"out": {"type": "FIELDS", "fields": []}}, "side": {"out": {"type": "DIRECT"}}},
        "source->stream->fields": {"in": {"default": ["text"]}},
        "source->stream->grouping": {"in": {"default": {"type": "FIELDS", "fields": ["text"]}}},
    });
    assert_eq!(local.emitted("shell"), [values![json!([context, 7, "t"])]]);
}

#[test]
fn emits_are_anchored_routed_and_answered_and_ticks_arrive() {
    let code = "send('emit', tuple=t['tuple'], anchors=[t['id']]); emit(task_ids(), stream='side', task=4)";
    let mut local = start(python(code));
    ["good", "bad"].into_iter().for_each(|text| local.feed("in", values![text]));
    assert_eq!((local.acked("in"), local.failed("in")), (vec![values!["good"]], vec![values!["bad"]]));
    assert_eq!(local.emitted(("shell", "side")), [values![vec![3]], values![vec![3]]]);
    assert_eq!(local.stats("out").executed, 4);
    local.advance(Duration::from_secs(10));
    assert_eq!(local.emitted("shell"), [values!["good"], values!["bad"], values![10]]);
}

#[test]
fn children_in_different_workers_pass_anchored_tuples_on() {
    let mut crew = Crew::of(2, || {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(0..300)));
        builder
            .shell_bolt("shell", python("emit('bad' if t['tuple'] == [7] else 'good')"))
            .tasks(2)
            .fields_grouping("in", ["x"]);
        builder.basic_bolt("out", || Refuse).shuffle_grouping("shell");
        patient(builder, Config::new().with("topology.message.timeout.secs", PATIENCE.as_secs()))
    });
    assert!(crew.wait().unwrap().finished);
    assert_eq!((crew.stats("in").acked, crew.stats("in").failed), (299, 1));
    assert!(crew.handles.iter().all(|worker| worker.stats("shell").unwrap().executed == 150));
}

#[test]
fn no_number_is_rounded_on_its_way_through() {
    let mut local =
        start(python(r#"raw('{"command": "emit", "need_task_ids": false, "tuple": [%s]}' % t["tuple"][0])"#));
    let decimal = |digits: &str| Value::Decimal(digits.into());
    let cases = [
        ("-7", Value::Int(-7)),
        ("0.1", Value::Float(0.1)),
        ("100.0", Value::Float(100.0)),
        ("1e-07", Value::Float(1e-7)),
        ("2.2250738585072014e-308", Value::Float(f64::MIN_POSITIVE)),
        ("12.50", decimal("12.50")),
        ("1e999", decimal("1e999")),
        ("123456789012345678901234567890", decimal("123456789012345678901234567890")),
        ("[0.10000000000000000001]", vec![decimal("0.10000000000000000001")].into()),
        (r#"{"a": [null, true, "\u5f20"]}"#, json!({"a": [null, true, "张"]}).into()),
    ];
    for (written, value) in cases {
        local.feed("in", values![written]);
        assert_eq!(local.emitted("shell"), [values![value]], "{written}");
    }
}

#[test]
fn a_tuple_that_keeps_causing_an_error_or_a_death_is_a_dead_letter_but_one_that_is_just_failed_is_not() {
    let faults = [
        ("send('error', msg='oh dear'); send('fail', id=t['id']); continue", Some("Shell Process Exception: oh dear")),
        ("sys.exit('last words')", Some("last words")),
        ("emit(1, 2)", Some("emitted a tuple that cannot be sent")),
        ("send('fail', id=t['id']); continue", None),
    ];
    for (fault, reason) in faults {
        let mut local = start(python(&format!("if t['tuple'] == ['poison']: {fault}")));
        (0..3).for_each(|_| local.feed("in", values!["poison"]));
        local.feed("in", values!["food"]);
        let (letters, acked) = (local.dead_letters().to_vec(), local.acked("in"));
        assert_eq!((letters.len(), acked.len()), (reason.iter().len(), 1 + letters.len()), "{fault}");
        if let Some(reason) = reason {
            assert!(
                letters[0].reason.contains(reason) && local.stats("shell").errors[0].contains(reason),
                "{letters:?}"
            );
        }
    }
}

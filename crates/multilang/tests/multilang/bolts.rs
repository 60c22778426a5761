//! Bolts that keep to the protocol.

use downpour_multilang::{Context, Grouping, Level, Limits, Origin};
use serde_json::{Value, json};

use crate::support::{Running, SPOUT, json_of, setup, wait_until};

#[test]
fn the_handshake_has_the_configuration_a_folder_and_the_context() {
    let code = "each(lambda t: (emit(hello, os.path.isdir(hello['pidDir'])), send('ack', id=t['id'])))";
    let (mut setup, log) = setup(code, json!({"topology.name": "t", "own": [1]}));
    let words = || vec!["word".to_owned()];
    setup.context = Context {
        task: 2,
        component: "split".into(),
        components: [(1, "lines".into()), (2, "split".into())].into(),
        output_fields: [("default".into(), words())].into(),
        targets: [("default".into(), [("count".into(), Grouping::Fields { fields: words() })].into())].into(),
        input_fields: [("lines".into(), [("default".into(), vec!["line".into()])].into())].into(),
        sources: [("lines".into(), [("default".into(), Grouping::LocalOrShuffle)].into())].into(),
    };
    let told = json_of(&Running::start((setup, log)).unwrap().run(&["a"])[0]);
    assert_eq!((&told[0]["conf"], &told[1]), (&json!({"topology.name": "t", "own": [1]}), &json!(true)));
    let expected = json!({
        "taskid": 2, "componentid": "split", "task->component": {"1": "lines", "2": "split"},
        "streams": ["default"], "stream->outputfields": {"default": ["word"]},
        "stream->target->grouping": {"default": {"count": {"type": "FIELDS", "fields": ["word"]}}},
        "source->stream->fields": {"lines": {"default": ["line"]}},
        "source->stream->grouping": {"lines": {"default": {"type": "LOCAL_OR_SHUFFLE"}}},
    });
    assert_eq!(told[0]["context"], expected);
    assert!(!std::path::Path::new(told[0]["pidDir"].as_str().unwrap()).exists());
}

#[test]
fn tuples_ticks_and_heartbeats_have_storms_keys() {
    let mut bolt = Running::of("each(lambda t: (emit(t, beats[0]), send('ack', id=t['id'])))");
    bolt.push("10", Origin { component: "__system", stream: "__tick", task: -1 });
    let events = bolt.run(&["end\n张三"]);
    let heartbeat = json!({"id": "-1", "comp": null, "stream": "__heartbeat", "task": -1, "tuple": []});
    let tick = json!({"id": "1", "comp": "__system", "stream": "__tick", "task": -1, "tuple": ["10"]});
    assert_eq!((json_of(&events[0]), &*events[1]), (json!([tick, heartbeat]), "ack 10"));
    let tuple = json!({"id": "2", "comp": "spout", "stream": "default", "task": 3, "tuple": ["end\n张三"]});
    assert_eq!(json_of(&events[2])[0], tuple);
}

#[test]
fn task_ids_answer_an_emit_unless_it_declines_them_or_is_direct() {
    let mut bolt = Running::of(
        "def handle(t):
    send('emit', tuple=[1]); send('emit', tuple=[2], need_task_ids=False); send('emit', tuple=[3], task=9)
    send('emit', tuple=[4], task=0, stream='side'); send('emit', tuple=[5], need_task_ids=True, stream=None)
    emit(task_ids(), task_ids(), task_ids()); send('ack', id=t['id'])
each(handle)",
    );
    let emits = ["default [1]", "default [2]", "default [3] to 9", "side [4]", "default [5]"];
    assert_eq!(bolt.run(&["a"]), [&emits[..], &["default [[7, 1], [7, 4], [7, 5]]", "ack a"]].concat());
}

#[test]
fn anchors_are_a_list_or_one_id_and_tuples_settle_in_any_order() {
    let mut bolt = Running::of(
        "ids = []
def handle(t):
    ids.append(t['id'])
    if len(ids) == 2:
        emit(1, anchors=ids); emit(2, anchors=ids[0]); emit(3, anchors=[]); send('something new')
        send('fail', id=ids[1]); send('ack', id=ids[0]); emit(4)
each(handle)",
    );
    let expected = ["default [1] @a @b", "default [2] @a", "default [3]", "fail b: no cause", "ack a", "default [4]"];
    assert_eq!(bolt.run(&["a", "b"]), expected);
}

#[test]
fn a_message_may_span_lines_and_writes_and_keeps_every_digit() {
    let mut bolt = Running::of(
        r#"def handle(t):
    for piece in '\n\r\n{"command":\r\n"emit", "need_task_ids": false,\n"tuple": [0.10000000000000000000001, "end"]}\r\nend\r\n':
        raw(piece)
    send('ack', id=t['id'])
each(handle)"#,
    );
    assert_eq!(bolt.run(&["a"]), [r#"default [0.10000000000000000000001, "end"]"#, "ack a"]);
}

#[test]
fn logs_errors_metrics_and_standard_error_are_passed_on() {
    let code = "def handle(t):
    for level in range(5): send('log', msg=str(level), level=level)
    send('log', msg='plain'); send('metrics', name='m', params=2); send('error', msg='oh'); send('fail', id=t['id'])
    sys.stderr.write('x' * 100000 + '\\n')
each(handle)";
    for is_debug in [false, true] {
        let mut bolt = Running::start(setup(code, json!({"topology.debug": is_debug}))).unwrap();
        assert_eq!(bolt.run(&["a"]), ["fail a: Shell Process Exception: oh"]);
        drop(bolt.bolt);
        let (stderr, logged): (Vec<_>, Vec<_>) = bolt.log.all().into_iter().partition(|(_, it)| it.starts_with('x'));
        assert_eq!(stderr.iter().map(|(_, text)| text.len()).sum::<usize>(), 100_000);
        let expected = [
            (Level::Debug, "0"),
            (Level::Debug, "1"),
            (Level::Info, "2"),
            (Level::Warn, "3"),
            (Level::Error, "4"),
            (Level::Info, "plain"),
            (Level::Debug, "metric m = 2"),
            (Level::Failure, "Shell Process Exception: oh"),
        ];
        let shown = expected.into_iter().filter(|(level, _)| is_debug || *level > Level::Debug);
        assert_eq!(logged, shown.map(|(level, text)| (level, text.to_owned())).collect::<Vec<_>>());
    }
}

#[test]
fn a_child_may_hold_more_tuples_than_may_wait_for_it() {
    let code = "ids = []
def handle(t):
    ids.append(t['id'])
    if len(ids) == 500:
        for id in ids: send('ack', id=id)
each(handle)";
    let mut bolt = Running::start(setup(code, json!({"topology.shellbolt.max.pending": 10}))).unwrap();
    assert_eq!(bolt.run(&["a"; 500]), ["ack a"; 500]);
}

#[test]
fn a_child_that_does_not_read_holds_its_tuples_back() {
    let code = "each(lambda t: (send('log', msg='busy'), time.sleep(1000)))";
    let mut bolt = Running::start(setup(code, json!({"topology.shellbolt.max.pending": 10}))).unwrap();
    while bolt.bolt.has_room() || bolt.log.count("busy") == 0 {
        if bolt.bolt.has_room() {
            bolt.push("a", SPOUT);
        }
        bolt.poll();
    }
    assert!((6..=15).contains(&bolt.bolt.unsettled()), "{}", bolt.bolt.unsettled());
}

#[test]
fn full_pipes_both_ways_do_not_hold_task_ids_up() {
    let mut bolt = Running::of("each(lambda t: (send('emit', tuple=t['tuple']), task_ids(), send('ack', id=t['id'])))");
    assert_eq!(bolt.run(&vec!["x".repeat(40_000); 60]).len(), 120);
    assert_eq!(bolt.log.all(), []);
}

#[test]
fn an_idle_child_gets_heartbeats() {
    let mut bolt = Running::of("greet()\nwhile True: send('log', msg=read()['stream']); send('sync')");
    wait_until("a second heartbeat", || {
        bolt.poll();
        bolt.log.count("__heartbeat") >= 2
    });
    assert_eq!((bolt.events.0.len(), bolt.log.count("again")), (0, 0));
}

#[test]
fn a_child_gets_its_arguments_folder_and_environment_as_they_are() {
    let code = "seen = [sys.argv[1], os.getcwd(), os.environ['A'], os.environ['B'], os.environ['PATH']]
each(lambda t: (emit(*seen), send('ack', id=t['id'])))";
    let (mut setup, log) = setup(code, json!({"topology.environment": {"A": "topology", "B": 2}}));
    let folder = tempfile::tempdir().unwrap();
    setup.program.arguments.push("$A two; words".into());
    setup.program.folder = Some(folder.path().into());
    setup.program.environment = [("A".into(), "own".into()), ("PATH".into(), "/added".into())].into();
    let mut seen = json_of(&Running::start((setup, log)).unwrap().run(&["a"])[0]);
    let path = seen.as_array_mut().unwrap().pop().unwrap();
    assert_eq!(seen, json!(["$A two; words", folder.path().canonicalize().unwrap(), "own", "2"]));
    assert!(path.as_str().unwrap().ends_with(&format!("{}:/added", std::env::var("PATH").unwrap())), "{path}");
}

#[test]
fn limits_follow_storms_keys() {
    let of = |conf: Value| Limits::of(conf.as_object().unwrap()).map(|it| (it.silence.as_secs(), it.unread_max));
    assert_eq!(of(json!({})), Ok((30, 100)));
    assert_eq!(of(json!({"supervisor.worker.timeout.secs": 7, "topology.shellbolt.max.pending": "5"})), Ok((7, 5)));
    assert_eq!(of(json!({"supervisor.worker.timeout.secs": 7, "topology.subprocess.timeout.secs": 9})), Ok((9, 100)));
    assert!(of(json!({"topology.subprocess.timeout.secs": "soon"})).unwrap_err().0.contains("must be a number"));
    assert!(of(json!({"topology.multilang.serializer": "a.MessagePack"})).unwrap_err().0.contains("only JSON"));
}

//! Children that die, hang, print rubbish or will not end.

use std::process::Command;

use downpour_multilang::{MESSAGE_BYTES_MAX, Origin};
use serde_json::{Value, json};

use crate::support::{Running, json_of, setup, wait_until};

/// Does what a tuple says, and acks it.
const OBEY: &str = "each(lambda t: (exec(t['tuple'][0]), send('ack', id=t['id'])))";

#[track_caller]
fn only_the_culprit_fails(mut bolt: Running, code: &str, reason: &str) {
    let events = bolt.run(&["1", code, "2", "3"]);
    assert_eq!([&*events[0], &events[2], &events[3]], ["ack 1", "ack 2", "ack 3"], "{events:?}");
    assert!(events[1].starts_with(&format!("fail {code}: the program python3 ")), "{events:?}");
    assert!(events[1].contains(reason), "no {reason:?} in {events:?}");
    assert_eq!((events.len(), bolt.log.count("starting it again")), (4, 2));
}

#[test]
fn a_child_that_dies_or_breaks_the_protocol_is_restarted() {
    let long = format!("raw('{{' * {})", MESSAGE_BYTES_MAX + 100);
    let faults = [
        ("1 / 0", "(exit status: 1); its last line on standard error was: ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "signal: 9"),
        ("os.fork() and os._exit(3); time.sleep(1000)", "exit status: 3"),
        ("print('hello', flush=True)", "printed `hello` on standard output"),
        ("raw('{oops\\nend\\n')", "wrote `{oops`, which is no message"),
        ("raw('{}\\nend\\n')", "it has no \"command\""),
        ("send('emit', tuple=3)", "its \"tuple\" must be an array"),
        ("send('ack', id='4000')", "acked the tuple 4000, which it was never given"),
        ("send('fail', id='1')", "failed the tuple 1, which it was never given or has already acked"),
        ("emit(1, anchors=['x'])", "named the tuple `\"x\"`"),
        ("emit(1, anchors=['1'])", "anchored to the tuple 1"),
        ("emit(1, stream='undeclared')", "there is no such stream"),
        (&long, "more than 16 MiB"),
    ];
    for (code, reason) in faults {
        only_the_culprit_fails(Running::of(OBEY), code, reason);
    }
}

#[test]
fn a_child_that_hangs_is_restarted() {
    // The limit also applies to starting, which a busy machine can make slow.
    let start = || Running::start(setup(OBEY, json!({"topology.subprocess.timeout.secs": 1}))).ok();
    let mut bolt = std::iter::repeat_with(start).take(20).flatten().next().unwrap();
    let events = bolt.run(&["time.sleep(1000)"]);
    assert_eq!(events, ["fail time.sleep(1000): the program python3 did not answer for 1s"]);
}

#[test]
fn a_child_that_dies_once_costs_no_tuple() {
    let folder = tempfile::tempdir().unwrap();
    let once = format!("os.path.exists({0:?}) or os.mkdir({0:?}) or os._exit(1)", folder.path().join("died"));
    let mut bolt = Running::of(OBEY);
    assert_eq!(bolt.run(&["1", &once, "2"]), ["ack 1".into(), format!("ack {once}"), "ack 2".into()]);
}

#[test]
fn a_child_that_ends_after_each_tuple_costs_none() {
    let mut bolt = Running::of("each(lambda t: (send('ack', id=t['id']), os._exit(0)))");
    assert_eq!(bolt.run(&["a", "b", "c", "d"]), ["ack a", "ack b", "ack c", "ack d"]);
}

#[test]
fn a_tick_is_not_sent_again() {
    let mut bolt = Running::of(OBEY);
    bolt.push("os._exit(1)", Origin { component: "__system", stream: "__tick", task: -1 });
    assert_eq!(bolt.run(&["1"]), ["ack os._exit(1)", "ack 1"]);
}

#[test]
fn a_program_that_cannot_start_is_an_error_with_its_cause() {
    let cause = |code: &str| Running::start(setup(code, Value::Null)).err().unwrap().0;
    assert!(cause("import nothing_of_this_name").contains("No module named 'nothing_of_this_name'"));
    assert!(cause("greet(); sys.exit('no database')").ends_with("standard error was: no database"));
    assert!(cause("send('sync'); read()").contains("did not answer the handshake with its pid"));
    let (mut missing, log) = setup("", Value::Null);
    missing.program.arguments = vec!["no-such-program".into(), "--password=secret".into()];
    let error = Running::start((missing, log)).err().unwrap().0;
    assert!(error.starts_with("the program no-such-program cannot be started") && !error.contains("secret"), "{error}");
}

#[test]
fn restarts_slow_down_while_the_program_cannot_start_and_blame_no_tuple() {
    let folder = tempfile::tempdir().unwrap();
    let broken = folder.path().join("broken");
    let mut bolt = Running::of(&format!("if os.path.exists({broken:?}): greet(); sys.exit(1)\n{OBEY}"));
    bolt.push(&format!("send('ack', id=t['id']); os.mkdir({broken:?}); os._exit(1)"), crate::support::SPOUT);
    bolt.push("1", crate::support::SPOUT);
    wait_until("the fourth pause", || {
        bolt.poll();
        bolt.log.count("again in 160ms") == 1
    });
    assert_eq!(["in 20ms", "in 40ms", "in 80ms"].map(|pause| bolt.log.count(pause)), [1; 3]);
    std::fs::remove_dir(broken).unwrap();
    assert_eq!(bolt.run(&["2"])[1..], ["ack 1", "ack 2"]);
}

fn is_running(pid: &Value) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[test]
fn a_child_outlives_the_thread_that_started_it_but_not_its_bolt() {
    let stubborn = format!(
        "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)
grandchild = os.fork() or time.sleep(1000)
try: {OBEY}
finally: print('input ended', file=sys.stderr, flush=True); time.sleep(1000)"
    );
    let mut bolt = std::thread::spawn(move || Running::of(&stubborn)).join().unwrap();
    let pids = json_of(&bolt.run(&["emit(os.getpid(), grandchild)"])[0]);
    assert!(is_running(&pids[0]) && is_running(&pids[1]) && bolt.log.all().is_empty());
    drop(bolt.bolt);
    wait_until("both have ended", || !is_running(&pids[0]) && !is_running(&pids[1]));
    assert_eq!(bolt.log.count("input ended"), 1);
}

#[test]
fn draining_fails_a_tuple_that_the_child_never_settles() {
    let code = "each(lambda t: t['tuple'] == ['kept'] or send('ack', id=t['id']))";
    let start = || Running::start(setup(code, json!({"topology.subprocess.timeout.secs": 1}))).ok();
    let mut bolt = std::iter::repeat_with(start).take(20).flatten().next().unwrap();
    assert_eq!(bolt.run(&["kept", "a"]), ["ack a", "fail kept: the program neither acked nor failed it in 1s"]);
}

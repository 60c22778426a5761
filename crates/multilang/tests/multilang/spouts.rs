//! Spouts, in lock step.

use downpour_multilang::{Command, MessageId, Spout};
use serde_json::Value;

use crate::support::{Log, setup, wait_until};

fn start(code: &str) -> (Spout, Log) {
    let (setup, log) = setup(code, Value::Null);
    (Spout::start(setup).unwrap(), log)
}

fn tell(spout: &mut Spout, command: Command) -> Vec<(String, Option<MessageId>)> {
    let mut emitted = Vec::new();
    let mut emit = |emit: &downpour_multilang::Emit, id| {
        emitted.push((emit.values.to_string(), id));
        Ok(vec![4, 5])
    };
    spout.command(&command, &mut emit).unwrap();
    emitted
}

fn texts(spout: &mut Spout, command: Command) -> Vec<String> {
    tell(spout, command).into_iter().map(|(text, _)| text).collect()
}

#[test]
fn activate_precedes_next_and_each_command_gets_its_own_answer() {
    let (mut spout, _) = start("each(lambda c: (emit(c['command'], c['id']), send('log', msg='hm'), send('sync')))");
    let commands = [Command::Next, Command::Next, Command::Deactivate, Command::Activate, Command::Next];
    let expected = ["activate", "next", "deactivate", "activate", "next"].map(|name| [format!(r#"["{name}", ""]"#)]);
    assert_eq!(commands.map(|command| texts(&mut spout, command)), expected);
}

#[test]
fn ids_come_back_with_their_types_and_a_spout_may_emit_when_told_of_them() {
    let (mut spout, _) = start(
        "def handle(c):
    if c['command'] == 'next':
        for id in [7, '7', 2 ** 70, {'a': [1.5]}, None]: emit(0, id=id)
        send('emit', tuple=[0]); emit(task_ids())
    else: emit(c['command'], c['id'])
    send('sync')
each(handle)",
    );
    tell(&mut spout, Command::Activate);
    let emitted = tell(&mut spout, Command::Next);
    assert_eq!(emitted[6].0, "[[4, 5]]");
    let ids: Vec<MessageId> = emitted.into_iter().filter_map(|(_, id)| id).collect();
    let acks: Vec<String> = ids.iter().flat_map(|id| texts(&mut spout, Command::Ack(id.clone()))).collect();
    let written = ["7", r#""7""#, "1180591620717411303424", r#"{"a": [1.5]}"#];
    assert_eq!(acks, written.map(|id| format!(r#"["ack", {id}]"#)));
    assert_eq!(texts(&mut spout, Command::Fail(ids[0].clone())), [r#"["fail", 7]"#]);
}

#[test]
fn a_new_child_is_activated_and_not_told_of_the_old_ones_tuples() {
    for (fault, reason) in [
        ("sys.exit(1)", "exit status: 1"),
        ("send('dance')", "the unknown command `dance`"),
        ("send('ack', id='1')", "as only a bolt can"),
    ] {
        let (mut spout, log) = start(&format!(
            "each(lambda c: ({fault} if c['command'] == 'next' else emit(c['command'], id=1), send('sync')))"
        ));
        let old = tell(&mut spout, Command::Activate).remove(0).1.unwrap();
        assert!(tell(&mut spout, Command::Next).is_empty());
        assert_eq!(log.count(reason), 1, "{:?}", log.all());
        wait_until("it is back", || texts(&mut spout, Command::Next) == [r#"["activate"]"#]);
        assert!(tell(&mut spout, Command::Ack(old)).is_empty());
    }
}

#[test]
fn a_spout_that_leaves_a_command_open_is_given_up() {
    let (setup, _) = setup("each(lambda c: None)", serde_json::json!({"topology.subprocess.timeout.secs": 1}));
    let answered = Spout::start(setup).and_then(|mut spout| spout.command(&Command::Next, &mut |_, _| Ok(Vec::new())));
    assert_eq!(answered.unwrap_err().0, "the program python3 did not answer for 1s");
}

#[test]
fn a_spout_that_dies_setting_itself_up_is_an_error() {
    let (mut spout, _) = start("greet(); sys.exit('no queue')");
    let error = spout.command(&Command::Activate, &mut |_, _| Ok(Vec::new())).unwrap_err();
    assert!(error.0.ends_with("no queue"), "{error}");
}

//! Shell completions and man pages.

use std::fs;

use crate::support::Sandbox;

#[test]
fn bash_completes_commands_options_and_values() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.run("completions bash").ok().stdout);
    let script = r#". ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _downpour downpour "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [("dead", "dead-letters"), ("run --thr", "--threads"), ("new --language p", "python")] {
        let mut bash = sandbox.program("bash");
        bash.args(["-c", script, "bash", "downpour"]).args(typed.split(' '));
        assert_eq!(sandbox.spawn(&mut bash).wait().ok().stdout.trim_end(), completed);
    }
}

#[test]
fn every_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.run("man-pages man/man1").ok();
    let help = sandbox.run("--help").ok().stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    let page = |command: &str| fs::read_to_string(sandbox.path(&format!("man/man1/downpour-{command}.1"))).unwrap();
    assert!(commands.map(page).filter(|page| page.contains(".SH SYNOPSIS")).count() > 20);
    assert!(page("run").contains(r"\-\-checkpoint") && !page("run").contains(r"\-\-describe"));
    sandbox.run("man-pages man/man1/downpour.1").failed(1, &["cannot write to the folder"]);
}

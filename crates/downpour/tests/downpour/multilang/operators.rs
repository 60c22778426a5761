//! CQL operators that are programs.

use std::process::Command;

use super::{run, sorted_lines, start};
use crate::cases::repository;
use crate::support::{Sandbox, wait_for};

/// A job whose operator does `process` with each `row`, and prints `select`.
fn job(input: &str, output: &str, process: &str, using: &str, select: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "code/o.py",
        format!(
            "import collections, os, pystorm, subprocess\nseen = collections.Counter()\nclass O(pystorm.Bolt):\n  \
             def process(self, tup):\n    row = tup.values\n    {}\nO().run()",
            process.replace('\n', "\n    ")
        ),
    );
    let columns = input.split(", WATERMARK").next().unwrap();
    let script = format!(
        r#"ADD FILE "code/o.py";
        CREATE INPUT STREAM s ({input}) SERDE CSVSerDe
          SOURCE FileInput PROPERTIES (path = "in.txt", follow = "${{follow:-false}}");
        CREATE OPERATOR o AS "o.py" INPUT ({columns}) OUTPUT ({output});
        INSERT INTO t USING OPERATOR o FROM s {using};
        {select};"#
    );
    sandbox.write("query.cql", script);
    sandbox
}

#[test]
fn the_example_counts_words() {
    let sandbox = Sandbox::new();
    for name in ["job.cql", "split.py"] {
        sandbox.write(name, std::fs::read(repository("examples/python_operator").join(name)).unwrap());
    }
    sandbox.write("in.txt", "the rain in the hills\nrain 大暴雨\n");
    let ended = run(&sandbox, "run job.cql --set input=in.txt").ok();
    assert_eq!(sorted_lines(&ended.stdout), ["hills,1", "rain,2", "the,2", "大暴雨,1"]);
    let plan = run(&sandbox, "explain job.cql --set input=in.txt").ok().stdout;
    assert!(plan.contains("then run the program python3 split.py (shortest = \"3\")"), "{plan}");
}

#[test]
fn rows_keep_their_time_and_place_across_threads_and_crashes() {
    let select = "SELECT n, previous(1, n) FROM t[ROWS 2 SLIDE];
        CREATE OUTPUT STREAM sums (total LONG) SINK ConsoleOutput;
        INSERT INTO sums SELECT sum(n) FROM t[RANGE 1 SECONDS BATCH]";
    let input = "ts LONG, n INT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND";
    let sandbox = job(input, "n INT", "self.emit([row.n]); self.emit([row.n * 10])", "DISTRIBUTE BY n", select);
    sandbox.write("in.txt", "2000,3\n1000,1\n1500,2\n3000,4\n");
    sandbox.write("expected.txt", "1,\n10,1\n2,10\n20,2\n3,20\n30,3\n4,30\n40,4\n33\n33\n44\n");
    let ended = run(&sandbox, "test .");
    assert!(ended.status.success(), "{}{}", ended.stdout, ended.stderr);
}

#[test]
fn equal_keys_meet_one_instance_in_order() {
    let process = "seen[row.k] += 1; self.emit([row.n, seen[row.k], os.getpid()])";
    for (using, instances) in [("DISTRIBUTE BY k", 3), ("", 1)] {
        let sandbox = job("k INT, n INT", "n INT, seen INT, pid INT", process, using, "SELECT * FROM t");
        sandbox.write("in.txt", (0..2000).map(|n| format!("{},{n}\n", n % 40)).collect::<String>());
        let printed = run(&sandbox, "run query.cql --threads 3").ok().stdout;
        let (rows, pids): (Vec<_>, std::collections::BTreeSet<_>) =
            printed.lines().map(|line| line.rsplit_once(',').unwrap()).unzip();
        assert_eq!(rows, (0..2000).map(|n| format!("{n},{}", n / 40 + 1)).collect::<Vec<_>>());
        assert_eq!(pids.len(), instances);
    }
}

#[test]
fn every_type_survives_the_round_trip() {
    let columns = "b BOOLEAN, l LONG, f DOUBLE, d DECIMAL(10, 2), s STRING, day DATE, at TIME, ts TIMESTAMP";
    let sandbox = job(columns, columns, "self.emit(row)", "", "SELECT * FROM t");
    let rows =
        "true,9007199254740993,0.1,12.50,张\\三,2024-02-29,23:59:58,2024-02-29 01:02:03.004\n,,,,,,,\n,,NaN,,,,,\n";
    sandbox.write("in.txt", rows);
    sandbox
        .write("direct.cql", std::fs::read_to_string(sandbox.path("query.cql")).unwrap().replace("FROM t", "FROM s"));
    let ended = run(&sandbox, "run query.cql").ok();
    assert_eq!((ended.stdout.lines().count(), &ended.stdout), (3, &run(&sandbox, "run direct.cql").ok().stdout));
}

#[test]
fn rows_that_the_program_fails_or_dies_on_are_dead_letters_with_no_output() {
    let process = "self.emit([row.n])
if row.n == 2: raise ValueError('two')
if row.n == 4: os._exit(7)
if row.n == 6: self.emit(['many'])
if row.n == 7: self.emit([1, 2])";
    let sandbox = job("n INT", "n INT", process, "", "SELECT * FROM t");
    sandbox.write("in.txt", "1\n2\n3\n4\n5\n6\n7\n8\n");
    let ended = run(&sandbox, "run query.cql").ok().said("starting it again");
    assert_eq!((&*ended.stdout, ended.ledger()), ("1\n3\n5\n8\n", "read 8, filtered 0, late 0, bad 4, written 4"));
    let letters = run(&sandbox, "dead-letters query.cql --json").ok().stdout;
    let reasons = [("2", "ValueError: two"), ("4", "exit status: 7"), ("6", "many"), ("7", "2 values for 1 OUTPUT")];
    for (record, reason) in reasons {
        let is_it = |line: &str| line.contains(&format!(r#""record":"{record}""#)) && line.contains(reason);
        assert!(letters.lines().any(is_it), "no {reason} in {letters}");
    }
}

#[test]
fn a_program_that_cannot_run_fails_the_job_at_its_start() {
    let sandbox = job("n INT", "n INT", "pass", "", "SELECT * FROM t");
    sandbox.write("in.txt", "");
    sandbox.write("code/o.py", "import no_such_library");
    run(&sandbox, "run query.cql").failed(1, &["Traceback", "No module named 'no_such_library'", "multilang protocol"]);
    let script = std::fs::read_to_string(sandbox.path("query.cql")).unwrap();
    sandbox.write("query.cql", script.replace("AS \"o.py\"", "AS \"p.py\""));
    run(&sandbox, "run query.cql")
        .failed(2, &["query.cql:4:", "there is no file for the operator \"p.py\"", "ADD FILE"]);
    sandbox.write("query.cql", script.replace("AS \"o.py\"", "AS \"o.py ${word}\""));
    let mut command = sandbox.command("run query.cql --set");
    sandbox.spawn(command.arg("word=two words")).wait().failed(2, &["cannot add words to a command"]);
}

#[test]
fn no_child_or_grandchild_outlives_a_killed_job() {
    let process = "self.emit([os.getpid()]); self.emit([subprocess.Popen(['sleep', '1000']).pid]); self.ack(tup)
self.auto_ack = False; self._exit = lambda status: __import__('time').sleep(1000)";
    let sandbox = job("n INT", "pid INT", process, "", "SELECT * FROM t");
    sandbox.write("in.txt", "1\n");
    let mut job = start(&sandbox, "run query.cql --set follow=true --listen 0");
    let pids = job.until("two pids", |job| Some(job.stdout()).filter(|pids| pids.matches('\n').count() == 2));
    let running = || {
        let states = Command::new("ps").args(["-o", "stat=", "-p", &pids.trim().replace('\n', ",")]).output().unwrap();
        String::from_utf8(states.stdout).unwrap().lines().filter(|state| !state.trim().starts_with('Z')).count()
    };
    assert_eq!(running(), 2);
    job.end_with(libc::SIGKILL);
    wait_for("both to end", || (running() == 0).then_some(()));
    let is_left = |path: &std::path::PathBuf| path.to_string_lossy().contains("downpour-pids-");
    wait_for("the folders of pids to go", || (!sandbox.files("").iter().any(is_left)).then_some(()));
}

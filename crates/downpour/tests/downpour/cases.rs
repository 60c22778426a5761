//! The conformance cases and the examples, through `downpour test`; and what that command tells its users.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use crate::support::{Ended, Process, Sandbox};

/// A run mostly waits for its own threads, so a few at once use the cores better.
const PROCESSES: usize = 4;
const WORKERS: [usize; PROCESSES] = [2, 3, 5, 8];

const SUMS: &str = r#"
CREATE INPUT STREAM s (k STRING, v INT) SOURCE FileInput PROPERTIES (path = "${input:-input.txt}");
CREATE OUTPUT STREAM sums (k STRING, total LONG) SINK FileOutput PROPERTIES (path = "out");
INSERT INTO sums SELECT k, sum(v) FROM s GROUP BY k;"#;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Demands that all the cases pass, and returns how many restores there were in mid-input.
pub fn pass(folders: &[PathBuf]) -> usize {
    let sandbox = Sandbox::new();
    let shares = folders.chunks(folders.len().div_ceil(PROCESSES));
    let start = |(share, workers)| sandbox.spawn(sandbox.command(&format!("test --workers {workers}")).args(share));
    let processes: Vec<Process> = shares.zip(WORKERS).map(start).collect();
    let ended: Vec<Ended> = processes.into_iter().map(Process::wait).collect();
    let report: String = ended.iter().flat_map(|ended| [&*ended.stdout, &*ended.stderr]).collect();
    let (passed, rest): (Vec<&str>, Vec<&str>) = report.lines().partition(|line| line.starts_with("ok "));
    assert!(ended.iter().all(|ended| ended.status.success()), "{}", rest.join("\n"));
    assert_eq!(passed.len(), folders.len());
    let restores = |line: &&str| line.strip_suffix(" restores in mid-input")?.rsplit(' ').next()?.parse::<usize>().ok();
    rest.iter().filter_map(restores).sum()
}

fn cases_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.join("query.cql").exists()).collect()
}

#[test]
fn conformance_cases_pass_in_all_ways() {
    let cases = cases_in("tests/conformance/cql");
    let with_rows = cases.iter().filter(|case| case.join("expected.txt").exists()).count();
    let restores = pass(&cases);
    assert!(restores >= with_rows * 3 / 2, "only {restores} restores in the middle of {with_rows} inputs");
}

#[test]
fn examples_give_their_expected_rows() {
    let examples = cases_in("examples");
    assert_eq!(examples.len(), 4);
    assert!(pass(&examples) >= 4);
}

#[test]
fn the_top_visitors_example_reads_a_real_connection() {
    let (sandbox, example) = (Sandbox::new(), repository("examples/top_visitors"));
    let mut command = sandbox.command("run --set address=127.0.0.1:0 --listen 127.0.0.1:0");
    let mut job = sandbox.spawn(command.arg(example.join("query.cql")));
    let mut connection = TcpStream::connect(job.says("listening on ")).unwrap();
    connection.write_all(&fs::read(example.join("input.txt")).unwrap()).unwrap();
    connection.write_all(b"2024-03-01 10:00:00,latecomer,/\n").unwrap();
    let expected = fs::read_to_string(example.join("expected.txt")).unwrap();
    job.until("all windows", |job| (job.stdout().len() >= expected.len()).then_some(()));
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, expected);
}

fn sums(header: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sums/query.cql", format!("{header}\n{SUMS}"));
    sandbox.write("sums/input.txt", "a,1\nb,2\na,3\n");
    files.iter().for_each(|(name, contents)| sandbox.write(&format!("sums/{name}"), contents));
    sandbox
}

#[track_caller]
fn failure(sandbox: &Sandbox) -> String {
    let ended = sandbox.run("test sums");
    assert_eq!(ended.status.code(), Some(1), "{ended:?}");
    assert!(ended.stdout.starts_with("FAILED sums\n") && ended.stdout.contains("0 passed, 1 failed"), "{ended:?}");
    ended.stdout
}

#[test]
fn a_passing_case_is_crashed_in_mid_input_and_leaves_nothing_behind() {
    let input = "a,1\n".repeat(300);
    let expected: String = (1..=300).map(|total| format!("a,{total}\r\n")).collect();
    let sandbox = sums("-- ledger: read 300, written 300", &[("more.txt", &input), ("expected.txt", &expected)]);
    let ended = sandbox.run("test . --set input=more.txt --crashes 5 --seed 7").ok();
    assert_eq!(ended.stdout, "ok     ./sums\n1 passed, 0 failed; 5 crashes, 5 restores in mid-input\n");
    assert_eq!(fs::read_dir(sandbox.path("sums")).unwrap().count(), 4);
}

#[test]
fn wrong_rows_are_shown_as_a_diff() {
    let report = failure(&sums("", &[("expected.txt", "a,1\nb,2\na,5\n")]));
    assert!(report.contains("     b,2\n    -a,5\n    +a,4\n"), "{report}");
}

#[test]
fn order_matters_unless_the_case_says_otherwise_and_repeats_always_do() {
    let reordered = [("expected.txt", "b,2\na,4\na,1\n")];
    assert!(failure(&sums("", &reordered)).contains("only the order differs"));
    sums("-- order: any", &reordered).run("test sums").ok();
    assert!(failure(&sums("-- order: any", &[("expected.txt", "b,2\na,4\na,1\na,1\n")])).contains("-a,1"));
}

#[test]
fn a_result_that_differs_between_runs_is_caught() {
    let sandbox = sums("", &[("expected.txt", "a,1\nb,2\na,4\n")]);
    // The pipe gives the right input to the plain run only, and then becomes a file with another.
    let script = "cd sums; mv input.txt first; echo a,9 > second; mkfifo input.txt
        (exec 3> input.txt; mv second input.txt; cat first >&3) & downpour test .";
    let report = sandbox.shell(script).stdout;
    assert!(report.contains("on 3 threads:") && report.contains("+a,9"), "{report}");
}

#[test]
fn ledgers_messages_and_errors_are_checked() {
    let rows = [("expected.txt", "a,1\nb,2\na,4\n")];
    assert!(failure(&sums("-- ledger: read 3, bad 1", &rows)).contains("the ledger says bad 0, not bad 1"));
    assert!(failure(&sums("-- message: beware", &rows)).contains("no message says \"beware\""));
    assert!(failure(&sums("-- set: input=nowhere", &rows)).contains("nowhere"));

    assert!(failure(&sums("", &[("expected-error.txt", "nowhere")])).contains("the job succeeded"));
    let other_error = sums("-- set: input=elsewhere", &[("expected-error.txt", "nowhere")]);
    assert!(failure(&other_error).contains("the error lacks \"nowhere\""));
    sums("-- set: input=nowhere", &[("expected-error.txt", "nowhere")]).run("test sums").ok();
}

#[test]
fn a_case_that_checks_nothing_or_cannot_end_fails() {
    assert!(failure(&sums("", &[])).contains("a case needs either expected.txt or expected-error.txt"));
    assert!(failure(&sums("", &[("expected-error.txt", "\n")])).contains("expected-error.txt is empty"));
    assert!(failure(&sums("-- order: sorted", &[("expected.txt", "")])).contains("\"-- order: any\""));
    let endless = "CREATE INPUT STREAM r (n INT) SOURCE RandomGen; SELECT n FROM r;";
    assert!(failure(&sums(endless, &[("expected.txt", "")])).contains("never ends"));

    let sandbox = Sandbox::new();
    sandbox.write("empty/notes.txt", "");
    sandbox.run("test empty").failed(2, &["there is no case in empty"]);
    sandbox.run("test missing").failed(2, &["cannot list the folder missing"]);
}

#[test]
fn a_job_is_tested_where_it_is_with_files_for_its_connections() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.cql",
        r#"CREATE INPUT STREAM clicks (n INT) SOURCE "com.huawei.streaming.TCPServerInput"
          PROPERTIES (address = "127.0.0.1:0");
        CREATE OUTPUT STREAM big (n INT) SINK FileOutput PROPERTIES (path = "big");
        CREATE OUTPUT STREAM small (n INT) SINK ConsoleOutput;
        INSERT INTO big SELECT n FROM clicks WHERE n > 5;
        INSERT INTO small SELECT n FROM clicks WHERE n <= 5;
        SUBMIT APPLICATION job;"#,
    );
    sandbox.write("sums/query.cql", r#"LOAD APPLICATION "../job.cql";"#);
    sandbox.write("sums/expected.txt", "7\n9\n1\n2\n");
    assert!(failure(&sandbox).contains("put the records of \"clicks\" in clicks.txt or input.txt"));
    sandbox.write("sums/clicks.txt", "1\n7\n2\n9\n");
    sandbox.run("test sums").ok();
}

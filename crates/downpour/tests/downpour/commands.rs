//! `run`, `explain`, `generate`, `dead-letters` and `demo`, as people use them.

use std::io::Read;
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use crate::shop::{self, CHECKPOINT, FOLLOW, RUN};
use crate::support::{BINARY, Sandbox, signal, wait_for};
use crate::terminal::{CTRL_C, Terminal};

const ECHO: &str = r#"
CREATE INPUT STREAM lines (n INT, word STRING) SOURCE FileInput PROPERTIES (path = "${input:-input}");
CREATE OUTPUT STREAM shown (n INT, word STRING) SINK ConsoleOutput;
INSERT INTO shown SELECT n, word FROM lines WHERE n > 0;
"#;

fn echo(input: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("echo.cql", ECHO);
    sandbox.write("input", input);
    sandbox
}

#[test]
fn rows_go_to_standard_output_and_the_ledger_ends_standard_error() {
    let sandbox = echo("1,a\n0,b\nx,c\n2,\x1b[0m\n");
    let run = sandbox.run("run echo.cql").ok();
    assert_eq!(run.stdout, "1,a\n2,\x1b[0m\n");
    assert_eq!(run.ledger(), "read 4, filtered 1, late 0, bad 1, written 2");
    assert_eq!(sandbox.shell("echo 7,z | downpour run echo.cql --set input=-").ok().stdout, "7,z\n");
}

#[test]
fn a_job_that_ends_leaves_nothing_and_does_not_listen() {
    let sandbox = echo("1,a\n");
    assert_eq!(sandbox.run("run echo.cql").ok().stderr.lines().count(), 1);
    assert!(!sandbox.path(".downpour").exists() && !sandbox.path(".state").exists());
    sandbox.run("run echo.cql --fresh").ok().said("--fresh has no effect");
}

#[test]
fn a_finished_job_runs_again_only_when_fresh() {
    let sandbox = echo("1,a\n");
    assert_eq!(sandbox.run("run echo.cql --checkpoint kept").ok().stdout, "1,a\n");
    assert_eq!(sandbox.run("run echo.cql --checkpoint kept").ok().said("had finished").stdout, "");
    assert_eq!(sandbox.run("run echo.cql --checkpoint kept --fresh").ok().stdout, "1,a\n");
}

#[test]
fn scripts_may_be_saved_as_windows_saves_them() {
    let sandbox = echo("1,a\n");
    let text = format!("\u{feff}{}", ECHO.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for saved in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        sandbox.write("echo.cql", saved);
        assert_eq!(sandbox.run("run echo.cql").ok().stdout, "1,a\n");
    }
}

#[test]
fn wrong_usage_has_status_two() {
    let sandbox = echo("1,a\n");
    for (line, text) in [
        ("run", "<JOB>"),
        ("explian echo.cql", "explain"),
        ("run echo.cql --set input", "NAME=VALUE"),
        ("run echo.cql --threads 0", "from 1 to"),
        ("run echo.cql --checkpoint-interval 5", "with its unit"),
        ("run echo.cql --checkpoint-interval 0s", "1ms or more"),
        ("run echo.cql --checkpoint ftp://host/a", "is a ftp:// URL"),
        ("run echo.cql --listen localhost", "HOST:PORT"),
        ("generate order", "orders"),
        ("generate orders --rate 0", "--rate"),
        ("query SELECT --server nonsense", "HOST:PORT"),
        ("dead-letters nothing", "not a script"),
    ] {
        assert_eq!(sandbox.run(line).failed(2, &[text]).stdout, "", "{line}");
    }
}

#[test]
fn a_reader_that_leaves_is_no_error() {
    let sandbox = echo("1,a\nx,bad\n".repeat(30_000));
    sandbox.run("run echo.cql --checkpoint kept").ok();
    for line in ["run echo.cql", "generate orders --count 1000000000", "dead-letters kept"] {
        let mut child = sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Less than a pipe holds could all be written before the reader leaves, which is no error either.
        child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("error") && !stderr.contains("panic"), "{line}: {stderr}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let sandbox = echo("1,a\n");
    for line in ["run echo.cql", "explain echo.cql", "generate orders"] {
        sandbox.shell(&format!("downpour {line} > /dev/full")).failed(1, &["No space left on device"]);
    }
    assert_eq!(sandbox.shell("downpour run echo.cql 2> /dev/full").ok().stdout, "1,a\n");
}

#[test]
fn an_endless_job_stops_cleanly_and_resumes_by_default() {
    let orders = shop::orders(10, 900);
    let sandbox = shop::open("");
    for (index, signal) in [libc::SIGINT, libc::SIGTERM, libc::SIGINT].into_iter().enumerate() {
        sandbox.append("orders", orders.split_inclusive('\n').skip(index * 300).take(300).collect::<String>());
        // The only checkpoint is the one that stopping takes.
        let mut job = sandbox.start(&format!("{RUN} --set follow=true --checkpoint-interval 1h"));
        job.url();
        let lines = format!("{} lines", (index + 1) * 300);
        job.until(&lines, |_| sandbox.run("drpc sales_by_day").ok().stderr.contains(&lines).then_some(()));
        let stopped = job.end_with(signal).ok().said(if index == 0 { "checkpoints in " } else { "resuming " });
        assert!(stopped.said(CHECKPOINT).ledger().starts_with(&format!("read {},", (index + 1) * 300)));
    }
    assert!(shop::published(&sandbox, "stats").iter().all(|row| !row.starts_with("day:")), "the day is still open");
    shop::finish(&sandbox);
    shop::assert_same(&shop::published(&sandbox, "stats"), &shop::recount(&orders, 0));
}

#[test]
fn a_stop_that_is_stuck_yields_to_a_later_signal_but_not_to_an_echo() {
    let sandbox = echo("1,a\n".repeat(100_000));
    // Nobody reads more than the first byte, so the job can never hand over its rows.
    let mut child = sandbox.command("run echo.cql").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let first = Instant::now();
    let status = wait_for("the process to end", || {
        signal(&child, libc::SIGINT);
        child.try_wait().unwrap()
    });
    assert!(status.code() == Some(1) && first.elapsed().as_secs() >= 1, "{status}");
}

#[test]
fn a_job_under_nohup_outlives_a_hang_up() {
    let sandbox = shop::open("");
    let mut job = sandbox.spawn(sandbox.program("nohup").arg(BINARY).args(format!("{RUN} {FOLLOW}").split(' ')));
    job.url();
    signal(&job.child, libc::SIGHUP);
    sandbox.append("orders", shop::orders(11, 10));
    job.until("the orders", |_| sandbox.manifest(CHECKPOINT).filter(|manifest| manifest.ledger.read == 10));
    sandbox.run("drpc sales_by_day").ok().said("10 lines");
    job.end_with(libc::SIGTERM).ok();
}

#[test]
fn explain_prints_the_plan_and_starts_nothing() {
    let sandbox = shop::open("");
    let plan = sandbox.run("explain order_stats.cql --set input=secret-place --set output=stats").ok().stdout;
    assert!(["per_minute", "sales_by_city", "exactly once"].iter().all(|text| plan.contains(text)), "{plan}");
    assert!(!plan.contains("secret-place"), "{plan}");
    assert!(!sandbox.path("stats").exists() && !sandbox.path(".downpour").exists());
}

#[test]
fn generated_orders_are_repeatable_and_fit_the_example_in_any_zone() {
    let sandbox = shop::open("");
    let orders = sandbox.run("generate orders --count 3000").ok().stdout;
    assert_eq!(orders.lines().count(), 3000);
    let by_default = sandbox.run("generate orders").ok().stdout;
    assert!(by_default.lines().count() == 1000 && orders.starts_with(&by_default));
    assert_ne!(sandbox.run("generate orders --seed 2").ok().stdout, by_default);
    sandbox.write("orders", &orders);
    sandbox.run(RUN).ok().said("late 0, bad 0");
    shop::assert_same(&shop::published(&sandbox, "stats"), &shop::recount(&orders, 0));

    let days = shop::orders(12, 5000);
    sandbox.write("days", &days);
    sandbox.run("run order_stats.cql --set input=days --set timezone=Asia/Shanghai").ok();
    shop::assert_same(&shop::published(&sandbox, "order_stats"), &shop::recount(&days, 8));
}

#[test]
fn orders_at_a_rate_come_no_sooner_than_due_and_bear_the_present_time() {
    let now = downpour::engine::time::now;
    let (before, orders, after) =
        (now(), Sandbox::new().run("generate orders --rate 100 --count 31").ok().stdout, now());
    let times: Vec<i64> = orders.lines().map(|line| line[1..14].parse().unwrap()).collect();
    assert!(times.len() == 31 && after - before >= 300);
    assert!(times.iter().all(|time| (before - 1000..=after).contains(time)));
}

#[test]
fn dead_letters_keep_their_bytes_and_cannot_steer_a_terminal() {
    let sandbox = echo(b"1,a\nx,\x1b[2J\n2,b\n\xff,c\n");
    assert_eq!(sandbox.run("dead-letters echo.cql").ok().said("0 dead letters").stdout, "");
    sandbox.run("run echo.cql").ok();
    for job in ["echo.cql", "echo", ".downpour/echo", "--checkpoint .downpour/echo"] {
        let listed = sandbox.run(&format!("dead-letters {job}")).ok().stdout;
        assert!(listed.contains("\n  x,\\u{1b}[2J\n") && listed.contains("\n  \\xff,c\n"), "{listed}");
        assert!(listed.contains("input:2: bad in input lines: ") && !listed.contains('\x1b'), "{listed}");
    }
    let listed = sandbox.run("dead-letters echo --json").ok().stdout;
    let mut letters: Vec<Value> = listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    letters.sort_by_key(|letter| letter["line"].as_u64());
    let facts = |letter: &Value| json!(["kind", "by", "line", "record", "record_hex"].map(|key| &letter[key]));
    let expected =
        [json!(["bad", "input lines", 2, "x,\x1b[2J", null]), json!(["bad", "input lines", 4, "\u{fffd},c", "ff2c63"])];
    assert_eq!(letters.iter().map(facts).collect::<Vec<_>>(), expected);
    sandbox.run("dead-letters ehco").failed(2, &["did you mean \"echo\""]);

    sandbox.write("input", "1,a\n");
    sandbox.run("run echo.cql").ok();
    assert_eq!(sandbox.run("dead-letters echo").ok().stdout, "", "only the latest run's are kept");
}

#[test]
fn a_jobs_name_cannot_lead_out_of_the_default_folder() {
    let sandbox = echo("1,a\nx,b\n");
    sandbox.write("echo.cql", format!("{ECHO}SUBMIT APPLICATION `../up`;"));
    sandbox.run("run echo.cql").ok();
    assert_eq!(sandbox.files(".downpour"), [sandbox.path(".downpour/%2E.%2Fup")]);
    sandbox.run("dead-letters echo.cql").ok().said("1 dead letter in");
}

#[test]
fn the_demo_shows_changing_totals_and_suggests_queries_that_work() {
    let sandbox = Sandbox::new();
    let mut demo = sandbox.start("demo");
    demo.until("totals that change", |demo| {
        let shown = demo.stdout();
        let days = shown.lines().filter(|line| line.starts_with("| 2") && line.matches('|').count() == 4);
        (days.collect::<std::collections::BTreeSet<_>>().len() >= 2).then_some(())
    });
    let said = demo.stderr();
    let suggestions: Vec<&str> = said.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(suggestions.len(), 2, "{said}");
    assert!(sandbox.shell(suggestions[0]).ok().stdout.contains("\n| 2"));
    assert!(sandbox.shell(suggestions[1]).ok().stdout.starts_with('['));
    demo.end_with(libc::SIGINT).ok().said("late 0, bad 0");
    assert!(sandbox.files("").is_empty() && !sandbox.path(".downpour").exists(), "the demo leaves nothing behind");
}

#[test]
fn the_demo_ends_when_its_totals_cover_all_its_orders() {
    let demo = Sandbox::new().run("demo --count 700 --rate 5000 --listen 127.0.0.1:0").ok();
    assert!(demo.ledger().starts_with("read 700,"), "{}", demo.stderr);
    let last_totals = demo.stdout.rsplit("| day ").nth(1).unwrap();
    let counts = last_totals.lines().skip(2).filter_map(|row| row.split('|').nth(3)?.trim().parse::<u64>().ok());
    assert_eq!(counts.sum::<u64>(), 700, "{last_totals}");
    assert_eq!(demo.stdout.rsplit("| day ").next().unwrap().matches("\n| 2").count(), 5, "the top five cities");
}

#[test]
fn a_long_run_on_a_terminal_shows_a_bar_and_leaves_only_its_ledger() {
    let sandbox = echo("1,a\n".repeat(100_000));
    // The run lasts until a key lets its reader read.
    let mut command = sandbox.program("sh");
    command.args(["-c", r#""$0" run echo.cql | { read -r key < /dev/tty; cat > rows; }"#, BINARY]);
    let terminal = Terminal::start(command);
    terminal.until("a bar", |screen| screen.starts_with('[') && screen.contains("% ") && screen.contains("records/s"));
    terminal.press("\r");
    let screen = terminal.shows_last("read 100000, filtered 0, late 0, bad 0, written 100000");
    assert!(screen.lines().last().unwrap().starts_with("finished after "), "{screen}");
    terminal.leave("");
}

#[test]
fn rows_cannot_steer_a_terminal() {
    let sandbox = echo("1,before\n2,\x1b[2J\u{9b}H\n");
    let terminal = Terminal::start(sandbox.command("run echo.cql"));
    let screen = terminal.shows_last("written 2");
    assert!(screen.starts_with("1,before\n2,\\u{1b}[2J\\u{9b}H\n"), "{screen}");
    terminal.leave("");
}

#[test]
fn on_a_terminal_the_demos_totals_change_in_place() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::start(sandbox.command("demo --listen 127.0.0.1:0"));
    let totals = |screen: &str| Some(screen.split_once("| 2")?.1.split('|').nth(1)?.to_owned());
    let first = totals(&terminal.until("totals", |screen| totals(screen).is_some()));
    let screen = terminal.until("other totals", |screen| {
        totals(screen).is_some() && totals(screen) != first && screen.contains("records/s")
    });
    assert_eq!((screen.matches("| day ").count(), screen.matches("try:").count()), (2, 1), "{screen}");
    terminal.press(CTRL_C);
    let screen = terminal.shows("stopped after ");
    assert!(totals(screen.split("stopped after ").next().unwrap()).is_some(), "the last totals stay:\n{screen}");
    terminal.leave("");
}

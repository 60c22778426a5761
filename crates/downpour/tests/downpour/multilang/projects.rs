//! What `downpour new` makes, and the rolling top ten.

#[path = "../../../../../examples/top_visitors/topology.rs"]
#[expect(dead_code, reason = "its main is not called")]
mod rolling_top_ten;
/// Its own test runs here.
#[path = "../../../templates/rust/main.rs"]
#[expect(dead_code, reason = "its main is not called")]
mod rust_template;

use std::fs;
use std::time::Duration;

use downpour::topology::{Local, Value, values};

use super::sorted_lines;
use crate::cases::repository;
use crate::support::Sandbox;

#[test]
fn a_new_python_project_runs_and_passes_its_test_with_nothing_installed() {
    let sandbox = Sandbox::new();
    sandbox.run("new my-words --language python").ok().said("python3 -m unittest");
    let printed = sandbox.shell("cd my-words && downpour run topology.yaml").ok().stdout;
    assert!(["hills,1", "the,4"].iter().all(|line| sorted_lines(&printed).contains(line)), "{printed}");
    sandbox.shell("cd my-words && python3 -m unittest").ok().said("Ran 1 test");
    sandbox.run("new my-words").failed(2, &["my-words already exists"]);
    sandbox.run("new a.b").failed(2, &["cannot be named \"a.b\""]);
}

#[test]
fn a_new_rust_project_is_the_template_with_a_manifest_that_cargo_accepts() {
    let sandbox = Sandbox::new();
    sandbox.run("new words").ok();
    let template = fs::read_to_string(repository("crates/downpour/templates/rust/main.rs")).unwrap();
    assert_eq!(fs::read_to_string(sandbox.path("words/src/main.rs")).unwrap(), template.replace("{{name}}", "words"));
    let mut cargo = sandbox.program(env!("CARGO"));
    cargo.args("metadata --no-deps --offline --format-version 1 --manifest-path words/Cargo.toml".split(' '));
    let metadata: serde_json::Value = serde_json::from_str(&sandbox.spawn(&mut cargo).wait().ok().stdout).unwrap();
    let library = &metadata["packages"][0]["dependencies"][0];
    assert_eq!(library["path"], env!("CARGO_MANIFEST_DIR"));
    assert_eq!(library["uses_default_features"], false);
}

#[test]
fn a_new_rust_project_takes_the_library_from_a_clone_or_a_url() {
    let sandbox = Sandbox::new();
    let manifest = |project: &str| fs::read_to_string(sandbox.path(project).join("Cargo.toml")).unwrap();
    sandbox.run("new remote --source https://example.com/downpour.git").ok();
    assert!(manifest("remote").contains("downpour = { git = \"https://example.com/downpour.git\","));

    sandbox.run("new local --source clone").failed(2, &["clone is not a clone of downpour", "--source"]);
    assert!(!sandbox.path("local").exists());
    sandbox.write("clone/crates/downpour/Cargo.toml", "");
    sandbox.run("new local --source clone").ok();
    let library = sandbox.path("clone/crates/downpour").canonicalize().unwrap();
    assert!(manifest("local").contains(&format!("downpour = {{ path = {library:?},")));
}

#[test]
fn the_rolling_top_ten_agrees_with_the_script() {
    let (sandbox, example) = (Sandbox::new(), repository("examples/top_visitors"));
    let script = fs::read_to_string(example.join("query.cql")).unwrap();
    let (before, after) = script.split_once("TCPServerInput").unwrap();
    sandbox
        .write("top.cql", format!("{before}FileInput PROPERTIES (path = 'in');{}", after.split_once(';').unwrap().1));
    let mut random = fastrand::Rng::with_seed(5);
    let mut now = 0;
    // Visits come up to 1.5 s out of order, and go on for longer than a window.
    let visits: Vec<(u64, u64, String)> = (0..1500)
        .map(|_| {
            now += random.u64(..1200);
            (now + 1500, now + random.u64(..1500), format!("v{}", random.u32(..30).min(random.u32(..30))))
        })
        .collect();
    sandbox.write("in", visits.iter().map(|(_, time, visitor)| format!("{time},{visitor},/\n")).collect::<String>());
    let expected = sandbox.run("run top.cql").ok().stdout;

    let options = rolling_top_ten::Options { address: "127.0.0.1:0".into(), ..Default::default() };
    let mut local = Local::with_fed_spouts(rolling_top_ten::topology(options).unwrap(), &["visits"]).unwrap();
    let mut clock = 0;
    for (arrival, time, visitor) in visits {
        local.advance(Duration::from_millis(arrival - std::mem::replace(&mut clock, arrival)));
        local.feed("visits", values![time, visitor, "/"]);
    }
    local.advance(Duration::from_secs(700));
    let line = |row: downpour::topology::Values| {
        let Value::Int(at) = row[0] else { panic!("{row}") };
        format!("00:{:02}:{:02},{},{},{}\n", at / 60_000, at / 1000 % 60, row[1], row[2], row[3])
    };
    assert!(expected.lines().count() > 1000 && local.dead_letters().is_empty());
    assert_eq!(local.emitted("gather").into_iter().map(line).collect::<String>(), expected);
}

#[test]
#[cfg(all(feature = "kafka", feature = "redis", feature = "sql"))]
fn the_rolling_top_ten_takes_each_of_its_outputs() {
    use rolling_top_ten::Options;

    let plain = || Options { address: "127.0.0.1:0".into(), ..Default::default() };
    let outputs = [
        Options { kafka: Some("127.0.0.1:9092".into()), ..plain() },
        Options { redis: Some("redis://127.0.0.1".into()), ..plain() },
        Options { database: Some("postgres://127.0.0.1/visits".into()), ..plain() },
    ];
    for options in outputs {
        let mut local = Local::with_fed_spouts(rolling_top_ten::topology(options).unwrap(), &["visits"]).unwrap();
        local.feed("visits", values![1000, "ann", "/"]);
        local.advance(Duration::from_secs(12));
        assert_eq!((local.stats("top_ten").acked, local.dead_letters()), (1, &[][..]));
    }
}

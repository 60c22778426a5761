//! `query` and `drpc`, and how they find a job.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use downpour::gateway::Answer;
use serde_json::value::RawValue;

use crate::shop::{self, FOLLOW, RUN};
use crate::support::{Ended, Process, Sandbox};

const DAY: &str = "2016-08-28";

fn query(sandbox: &Sandbox, flags: &str, sql: &str) -> Ended {
    sandbox.spawn(sandbox.command(&format!("query {flags}")).arg(sql)).wait()
}

/// What DRPC must answer for [`DAY`].
fn day_of(orders: &str) -> String {
    let rows = shop::recount(orders, 0);
    let totals = rows.iter().find_map(|row| row.strip_prefix(&format!("day:{DAY},")));
    totals.map_or("[]".to_owned(), |totals| format!("[[\"{DAY}\",{totals}]]"))
}

/// A job that has read `orders` and stays.
fn staying(sandbox: &Sandbox, line: &str) -> Process {
    let mut job = sandbox.start(&format!("{line} --stay"));
    job.says("the input has ended");
    job
}

#[test]
fn answers_equal_a_recount_up_to_their_positions() {
    const ROUNDS: usize = 20;
    let orders = shop::orders(3, 6000);
    let sandbox = shop::open("");
    let mut job = sandbox.start(&format!("{RUN} {FOLLOW} --threads 3"));
    job.url();

    let mut offsets = BTreeSet::new();
    let mut check = |ended: Ended| {
        let answer: Answer = serde_json::from_str(&ended.ok().stdout).unwrap();
        let (offset, lines) = answer.positions.first().map_or((0, 0), |position| (position.offset, position.lines));
        let covered = &orders[..offset as usize];
        assert_eq!(covered.lines().count() as u64, lines);
        assert_eq!(answer.tuples(), day_of(covered), "after {lines} lines");
        offsets.insert(offset);
        offset as usize
    };
    let sql = format!("SELECT day, sales, orders FROM sales_by_day WHERE day = todate('{DAY}')");
    let mut fed = 0;
    for share in orders.as_bytes().chunks(orders.len() / ROUNDS) {
        let has_fed = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for piece in share.chunks(500) {
                    sandbox.append("orders", piece);
                    std::thread::sleep(Duration::from_millis(2));
                }
                has_fed.store(true, Relaxed);
            });
            // Each round goes on until the job has read some of its share, so every round sees a new position.
            job.until("more orders", |_| {
                check(query(&sandbox, "--json", &sql));
                let offset = check(sandbox.run(&format!("drpc sales_by_day {DAY} --json")));
                (has_fed.load(Relaxed) && offset + 100 > fed + share.len().min(200)).then_some(())
            });
        });
        fed += share.len();
    }
    job.until("the last order", |_| (check(query(&sandbox, "--json", &sql)) == orders.len()).then_some(()));
    for view in shop::OUTPUTS {
        let answer = query(&sandbox, "--json", &format!("SELECT * FROM sales_by_{view}")).ok().stdout;
        let rows = serde_json::from_str::<Answer>(&answer).unwrap().rows;
        let cells = |row: &Vec<Box<RawValue>>| row.iter().map(|cell| cell.get().replace('"', "")).collect::<Vec<_>>();
        let mut found: Vec<String> = rows.iter().map(|row| format!("{view}:{}", cells(row).join(","))).collect();
        found.sort();
        let mut expected = shop::recount(&orders, 0);
        expected.retain(|row| row.starts_with(&format!("{view}:")));
        shop::assert_same(&found, &expected);
    }
    assert!(offsets.len() >= ROUNDS / 2, "{offsets:?}");
    job.end_with(libc::SIGINT).ok();
}

#[test]
fn a_job_that_stays_answers_people_and_storms_clients() {
    let line = |time: i64, price: &str, city: &str| {
        format!("\"{time}\" \"张三\" \"咖啡\" \"{price}\" \"中国\" \"浙江\" \"{city}\"\n")
    };
    let orders = [
        line(1_472_371_200_123, "299.90", "杭州"),
        line(1_472_371_261_000, "0.10", "杭州"),
        line(1_472_457_600_000, "1000.05", "a\x1b[2Jb"),
    ];
    let sandbox = shop::open(&orders.concat());
    let mut job = staying(&sandbox, &format!("{RUN} --listen 127.0.0.1:0"));

    let table = query(&sandbox, "", "SELECT city, sales, orders FROM sales_by_city ORDER BY sales").ok();
    let expected = r"
| city        |   sales | orders |
|-------------|---------|--------|
| 杭州        |  300.00 |      2 |
| a\u{1b}[2Jb | 1000.05 |      1 |
";
    assert_eq!(table.said("3 lines of orders").stdout, expected[1..]);
    let days = sandbox.run("drpc sales_by_day 2016-08-29 2001-01-01 2016-08-28").ok();
    assert_eq!(days.stdout, "[[\"2016-08-29\",1000.05,1],[\"2016-08-28\",300.00,2]]\n");
    let city = sandbox.run(r#"drpc sales_by_city [["2016-08-28","中国","浙江","杭州"]]"#).ok();
    assert_eq!(city.stdout, "[[\"2016-08-28\",\"中国\",\"浙江\",\"杭州\",300.00,2]]\n");
    let minutes = query(&sandbox, "--json", "SELECT sales FROM sales_by_minute ORDER BY minute").ok();
    assert!(minutes.stdout.contains("[[299.90],[0.10],[1000.05]]"), "{}", minutes.stdout);

    let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let mut response = client.get(format!("{}/drpc/sales_by_day/{DAY}", job.url())).call().unwrap();
    assert_eq!(response.body_mut().read_to_string().unwrap(), day_of(&orders.concat()));

    query(&sandbox, "", "SELECT sale FROM sales_by_day").failed(2, &["did you mean \"sales\""]);
    sandbox.run("drpc sales_by_days x").failed(2, &["sales_by_days"]);
    sandbox.run("drpc sales_by_day yesterday").failed(2, &["yesterday"]);
    assert!(job.end_with(libc::SIGINT).ok().ledger().starts_with("read 3,"));
}

#[test]
fn jobs_on_the_default_address_are_found_until_they_end() {
    let (few, many) = (shop::orders(4, 10), shop::orders(4, 20));
    let sandbox = shop::open(&few);
    let ask = format!("drpc sales_by_day {DAY}");
    sandbox.run(&ask).failed(1, &["no job of yours", "--server"]);

    let mut first = staying(&sandbox, RUN);
    sandbox.write("more", &many);
    let mut second = staying(&sandbox, "run order_stats.cql --set input=more --set output=more-stats");
    let urls = [first.url(), second.url()];
    let ports = urls.each_ref().map(|url| url.strip_prefix("http://127.0.0.1:").unwrap().parse::<u16>().unwrap());
    assert!(ports[0] >= 8080 && ports[1] >= 8080 && ports[0] != ports[1], "{urls:?}");

    sandbox.run(&ask).failed(1, &["more than one job", &urls[0], &urls[1]]);
    assert_eq!(sandbox.run(&format!("{ask} --server {}", urls[0])).ok().stdout.trim(), day_of(&few));
    let by_variable = sandbox.spawn(sandbox.command(&ask).env("DOWNPOUR_SERVER", &urls[1])).wait();
    assert_eq!(by_variable.ok().stdout.trim(), day_of(&many));

    // Another job does not get in the way, unless it has the same view.
    sandbox.write("other.cql", shop::SCRIPT.replace("sales_by_", "takings_by_"));
    let _other = staying(&sandbox, "run other.cql --set input=orders --listen 127.0.0.1:0");
    first.end_with(libc::SIGKILL);
    assert_eq!(sandbox.run(&ask).ok().stdout.trim(), day_of(&many));
    assert_eq!(sandbox.run(&format!("drpc takings_by_day {DAY}")).ok().stdout.trim(), day_of(&few));
}

#[test]
fn the_list_of_running_jobs_keeps_its_format() {
    let orders = shop::orders(5, 10);
    let sandbox = shop::open(&orders);
    let mut job = staying(&sandbox, &format!("{RUN} --listen 127.0.0.1:0"));
    // The job holds its lock on the file, whatever the file says.
    let [entry] = &sandbox.files(".state/downpour/running")[..] else { panic!("not one entry") };
    let fixture =
        r#"{"version":1,"job":"order_stats","url":"URL","working_directory":"/shop","views":["sales_by_day"]}"#;
    std::fs::write(entry, fixture.replace("URL", &job.url())).unwrap();
    assert_eq!(sandbox.run(&format!("drpc sales_by_day {DAY}")).ok().stdout.trim(), day_of(&orders));
    job.end_with(libc::SIGTERM).ok();
    assert!(!entry.exists());
}

#[test]
fn a_thrift_client_built_from_storms_definitions_gets_the_recount() {
    let orders = shop::orders(3, 500);
    let sandbox = shop::open(&orders);
    let mut job = staying(&sandbox, &format!("{RUN} --drpc 0"));
    let address = job.says("answering DRPC over Thrift at ");
    let answers = thrift_calls(&sandbox, &address, &[("sales_by_day", DAY), ("nothing", ""), ("sales_by_day", "")]);
    assert_eq!([&answers[0], &answers[2]], [&day_of(&orders), "[]"]);
    assert!(answers[1].starts_with("DRPCExecutionException: ") && answers[1].contains("nothing"), "{answers:?}");
}

/// Each call's answer or exception, by thriftpy2 on one connection.
pub fn thrift_calls(sandbox: &Sandbox, address: &str, calls: &[(&str, &str)]) -> Vec<String> {
    let mut client = sandbox.program(crate::server::home("python").join("bin/python"));
    client.arg(crate::cases::repository("crates/downpour/tests/downpour/drpc_client.py")).arg(address);
    client.args(calls.iter().flat_map(|(function, arguments)| [function, arguments]));
    sandbox.spawn(&mut client).wait().ok().stdout.lines().map(str::to_owned).collect()
}

//! Sources and sinks, with the user's types.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::dead_letter;
use downpour_stream::{Connector, Decimal};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Payment {
    Card,
    Cash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    city: String,
    price: Decimal,
    #[serde(skip_serializing_if = "Option::is_none")]
    discount: Option<f64>,
    payment: Payment,
    day: jiff::civil::Date,
    time: i64,
}

fn file(class: &str, path: &Path) -> Connector {
    Connector::new(class, [("path", path.to_str().unwrap())])
}

fn written_to(folder: &Path) -> String {
    let files = sorted(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect());
    files.into_iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn structs_are_read_and_written_by_their_fields() {
    let folder = TempDir::new().unwrap();
    let (input, output, checkpoints) =
        (folder.path().join("in.csv"), folder.path().join("out"), folder.path().join("state"));
    let lines = [
        "city,id,price,discount,payment,day,time",
        "杭州,1,12.30,0.5,Card,2024-03-01,2024-03-01 09:00:00",
        "Oslo,x,1,,Cash,2024-03-01,0",
        "Oslo,-3,1,,Cash,2024-03-01,0",
        "Oslo,4,,,Cash,2024-03-01,0",
        "Oslo,5,1,,Gold,2024-03-01,0",
        "Oslo,13,1,,Cash,2024-03-01,0",
        ",7,12345678901234567890.123456789,,Cash,2024-03-02,1000",
    ];
    fs::write(&input, lines.join("\n")).unwrap();
    let pipeline = live_pipeline();
    let orders = pipeline
        .read::<Order>("orders", file("FileInput", &input).serde("CSVSerDe", [("header", "true")]).timestamp("time"));
    let orders = orders.inspect(|order| assert!(order.id != 13, "unlucky"));
    orders.write("copy", file("FileOutput", &output).serde("JsonSerDe", []));
    assert_eq!(try_run(pipeline, options(2)).unwrap().ledger.bad, 5);
    let written = [
        r#"{"id":1,"city":"杭州","price":12.30,"discount":0.5,"payment":"Card","day":"2024-03-01","time":1709283600000}"#,
        r#"{"id":7,"city":"","price":12345678901234567890.123456789,"discount":null,"payment":"Cash","day":"2024-03-02","time":1000}"#,
    ];
    assert_eq!(written_to(&output).lines().collect::<Vec<_>>(), written);

    let pipeline = live_pipeline();
    let orders = pipeline
        .read::<Order>("orders", file("FileInput", &input).serde("CSVSerDe", [("header", "true")]).timestamp("time"));
    Seen::of("seen", orders.inspect(|order| assert!(order.id != 13, "unlucky")));
    try_run(pipeline, checkpointed(&checkpoints, 2)).unwrap();
    let mut letters = Vec::new();
    dead_letter::read(&ObjectStorage::shared_folder(&checkpoints).unwrap(), |letter| {
        letters.push((letter.origin.unwrap().1 as usize, letter.record, letter.reason));
        true
    })
    .unwrap();
    let reasons = [
        "\"x\"",
        "column \"id\": invalid value",
        "column \"price\": it has no value",
        "unknown variant `Gold`",
        "unlucky",
    ];
    for ((line, record, reason), (number, wanted)) in sorted(letters).into_iter().zip((3..).zip(reasons)) {
        assert_eq!((line, &record[..]), (number, lines[number - 1].as_bytes()));
        assert!(reason.contains(wanted), "{reason}");
    }
}

#[test]
fn a_null_is_no_empty_text_in_a_format_that_tells_them_apart() {
    for (serde, before, after) in [("JsonSerDe", "", ""), ("DebeziumSerDe", r#"{"op": "c", "after": "#, "}")] {
        let folder = TempDir::new().unwrap();
        let input = folder.path().join("in.json");
        let rows = [r#"{"_1": 1, "_2": ""}"#, r#"{"_1": 2, "_2": null}"#];
        fs::write(&input, rows.map(|row| format!("{before}{row}{after}\n")).concat()).unwrap();
        let pipeline = live_pipeline();
        let seen = Seen::of("seen", pipeline.read::<(u32, String)>("rows", file("FileInput", &input).serde(serde, [])));
        assert_eq!(try_run(pipeline, options(1)).unwrap().ledger.bad, 1, "{serde}");
        assert_eq!(seen.all(), [(1, String::new())]);
    }
}

#[test]
fn text_files_are_not_saved_under_a_folder_named_like_a_url() {
    let pipeline = virtual_pipeline();
    pipeline.batches([vec![1]]).save_as_text_files("hdfs://localhost/counts", "");
    assert_says(pipeline.build(), "its prefix is a URL");
}

#[test]
fn threads_keep_the_order_of_a_file() {
    let folder = TempDir::new().unwrap();
    let (input, output) = (folder.path().join("in.txt"), folder.path().join("out"));
    let line = |number: u64| format!("{number},{}\n", "x".repeat(200));
    fs::write(&input, (0..20_000).map(line).collect::<String>()).unwrap();
    let pipeline = live_pipeline();
    let rows = pipeline.read::<(u64, String)>("rows", file("FileInput", &input));
    rows.write("copy", file("FileOutput", &output));
    let (steps, _) = rows
        .map(|(number, _)| (number % 5, number))
        .map_with_state("last", |_, number, last| last.replace(number).map_or(5, |last: u64| number - last));
    let steps = Seen::of("steps", steps);
    try_run(pipeline, options(3)).unwrap();
    assert!(fs::read_to_string(input).unwrap() == written_to(&output));
    assert!(steps.all() == [5; 20_000]);
}

#[test]
fn sockets_folders_and_queues() {
    let (server, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let pipeline = live_pipeline();
    let (sender, queued) = pipeline.queue("queue");
    let socket = pipeline.socket("socket", &server.local_addr().unwrap().to_string());
    let seen = Seen::of("seen", socket.union(pipeline.folder("folder", folder.path().to_str().unwrap())).union(queued));
    let job = start(pipeline, options(2));
    server.accept().unwrap().0.write_all("one\r\n\n你好\n".as_bytes()).unwrap();
    server.accept().unwrap().0.write_all(b"again\n").unwrap();
    fs::write(folder.path().join(".hidden"), "no\n").unwrap();
    fs::write(folder.path().join("a.txt"), "file\n").unwrap();
    sender.send(vec!["queued".to_owned()]).unwrap();
    wait_for("every line", || (seen.all().len() >= 6).then_some(()));
    stop(job);
    assert_eq!(sorted(seen.all()), ["", "again", "file", "one", "queued", "你好"]);
    assert!(sender.send(Vec::new()).is_err());
}

#[test]
fn generated_rows_and_the_console() {
    let screen = Screen::default();
    let pipeline = live_pipeline().printing_to(screen.clone());
    let rows = pipeline.read::<(bool, f32)>("random", Connector::new("RandomGen", [("totalNumber", "3")]));
    let console = Connector::new("ConsoleOutput", []).serde("JsonSerDe", []).columns(["a", "b", "c"]);
    rows.map(|_| ('x', (u8::MAX, None::<i32>))).write("out", console);
    rows.map(|_| u64::MAX).write("too large", Connector::new("ConsoleOutput", []));
    assert_eq!(try_run(pipeline, options(2)).unwrap().ledger.bad, 3);
    assert_eq!(screen.text(), "{\"a\":\"x\",\"b\":255,\"c\":null}\n".repeat(3));
}

#[test]
fn wrong_connectors_and_types_are_refused() {
    fn refused<T: downpour_stream::Record>(connector: Connector, text: &str) {
        let pipeline = live_pipeline();
        pipeline.read::<T>("in", connector).print();
        assert_says(pipeline.build(), text);
    }
    let input = || Connector::new("FileInput", [("path", "x")]);
    refused::<String>(Connector::new("FileInpt", []), "input \"in\": there is no source named \"FileInpt\"");
    refused::<String>(Connector::new("FileInput", [("path", "x"), ("folow", "true")]), "folow");
    refused::<(String, Vec<i32>)>(input(), "cannot be a row of columns: it is a list");
    refused::<Option<(i32, i32)>>(input(), "an optional struct or tuple");
    refused::<(i32, i32)>(input().columns(["a"]), "1 columns are named, but the record has 2");
    refused::<(Order, Order)>(input(), "two columns are named \"id\"");
    refused::<Order>(input().timestamp("city"), "no i64 column \"city\"");
}

#[test]
fn a_corrected_record_joins_the_stream_and_shows_in_its_sample() {
    let folder = TempDir::new().unwrap();
    let (input, patience) = (folder.path().join("in.csv"), Duration::from_secs(60));
    fs::write(&input, "ann,1\nbob,-2\n").unwrap();
    let pipeline = live_pipeline();
    let followed = Connector::new("FileInput", [("path", input.to_str().unwrap()), ("follow", "true")]);
    let seen = Seen::of("seen", pipeline.read::<(String, u32)>("counts", followed.serde("CSVSerDe", [])));
    let job = start(pipeline, checkpointed(&folder.path().join("state"), 2));
    let (handle, mut id) = (job.handle(), None);
    let storage = handle.dead_letter_storage().unwrap().unwrap();
    let id = wait_for("the dead letter", || {
        dead_letter::list(&*storage, dead_letter::Order::OldestFirst, |entry| id.replace(entry.id).is_none()).unwrap();
        id.clone()
    });
    let feed = |text: &str| {
        let correction = dead_letter::Correction { id: id.clone(), record: dead_letter::Record::Text(text.into()) };
        handle.feed_back(vec![correction], &Default::default(), patience).unwrap()
    };
    assert!(feed("bob,-3").refused[0].reason.starts_with("it still cannot be read"));
    handle.sample("counts", Duration::ZERO).unwrap();
    assert_eq!(feed("bob,2").accepted, [id.as_str()]);
    let (_, sample) = handle.sample("counts", patience).unwrap();
    assert!(matches!(&sample.rows[..], [row] if row[0].as_ref().unwrap().contains("bob")), "{sample:?}");
    wait_for("both records", || (seen.all() == [("ann".to_owned(), 1), ("bob".to_owned(), 2)]).then_some(()));
    stop(job);
}

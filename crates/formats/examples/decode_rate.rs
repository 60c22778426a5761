//! Prints how many rows one core splits, decodes and encodes in a second, for a few kinds of line.
//! Each figure is from the fastest of many short passes, which a busy machine disturbs least.
//! An argument such as `Json` picks the lines whose title holds it.

use std::hint::black_box;
use std::time::Instant;

use downpour_formats::{Column, Properties, Type, Zone, serde};

/// The command's allocator. The system's hands each chunk's columns back, and page faults take a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 20_000;
const READ_BYTES: usize = 256 << 10;
const PASSES: usize = 200;

fn main() {
    let (ts, text, price) = (Type::Long, Type::String, Type::Decimal { precision: 10, scale: 2 });
    let orders = [ts, text, text, price, text, text, text];
    let orders: Vec<_> = "ts consumer product price country province city".split(' ').zip(orders).collect();
    let order = |i: usize| {
        let product = fastrand::choice(["华为笔记本", "小米手机", "电视 55寸", "咖啡"]).unwrap();
        let price = fastrand::u32(1..1_000_000);
        let (ts, whole, cents) = (1472371200000 + i * 26, price / 100, price % 100);
        format!("{ts},张小明,{product},{whole}.{cents:02},中国,贵州省,遵义市")
    };
    let quoted = |i| format!("\"{}\"", order(i).replace(',', "\" \""));
    let hits = [("ts", ts), ("user", text), ("url", text), ("status", Type::Int), ("bytes", ts), ("agent", text)];
    let hit = |i: usize| {
        let (ts, user) = (1472371200000 + i, fastrand::u32(1_000_000_000..2_000_000_000));
        let (item, bytes) = (fastrand::u32(..50_000), fastrand::u32(..100_000));
        let agent = fastrand::choice(["Firefox/128.0", "Chrome/126.0", "Safari/17.5"]).unwrap();
        format!(
            r#"{{"ts":{ts},"user":"u{user}","url":"/shop/item/{item}","status":200,"bytes":{bytes},"agent":"{agent}"}}"#
        )
    };
    measure("quoted orders", "CSVSerDe", Some(" "), &orders, &[0, 3, 4, 5, 6], quoted);
    measure("plain orders", "CSVSerDe", None, &orders, &[0, 3, 4, 5, 6], order);
    measure("plain orders", "SimpleSerDe", None, &orders, &[0, 3, 4, 5, 6], order);
    measure("page hits", "JsonSerDe", None, &hits, &[0, 1, 2, 3, 4], hit);
    measure("plain orders", "LineSerDe", None, &[("line", text)], &[0], order);
}

fn measure(
    what: &str,
    name: &str,
    separator: Option<&str>,
    columns: &[(&str, Type)],
    wanted: &[usize],
    line: impl Fn(usize) -> String,
) {
    let title = format!("{name} {what}");
    if std::env::args().nth(1).is_some_and(|wanted| !title.contains(&wanted)) {
        return;
    }
    let input: String = (0..ROWS).map(|i| line(i) + "\n").collect();
    let columns: Vec<_> = columns.iter().map(|&(name, ty)| Column::new(name, ty)).collect();
    let pairs = Vec::from_iter(separator.map(|separator| ("separator".to_owned(), separator.to_owned())));
    let format = serde(name, &columns, Properties::new(name, pairs, vec![]), &Zone::default()).unwrap();
    let split = || {
        let mut splitter = format.splitter();
        let chunk = |read| {
            splitter.push(read);
            splitter.take()
        };
        input.as_bytes().chunks(READ_BYTES).filter_map(chunk).collect::<Vec<_>>()
    };
    let (chunks, mut decoder) = (split(), format.decoder(wanted));
    let decode = || assert_eq!(chunks.iter().map(|chunk| decoder.decode(chunk).rows).sum::<usize>(), ROWS);
    let everything = Vec::from_iter(0..columns.len());
    let batches: Vec<_> = chunks.iter().map(|chunk| format.decoder(&everything).decode(chunk)).collect();
    let (mut encoder, mut out, mut ends) = (format.encoder(), Vec::new(), Vec::new());
    let encode = || {
        for batch in &batches {
            out.clear();
            ends.clear();
            encoder.encode(&batch.columns, batch.rows, &mut out, &mut ends);
        }
    };
    let (split, decode, encode) = (rate(split), rate(decode), rate(encode));
    println!("{title:26} M rows/s: split {split:5.0}, decode {decode:6.1}, encode {encode:5.1}");
}

fn rate<T>(mut pass: impl FnMut() -> T) -> f64 {
    let timed = |_| {
        let start = Instant::now();
        black_box(pass());
        start.elapsed()
    };
    ROWS as f64 / (0..PASSES).map(timed).min().unwrap().as_secs_f64() / 1e6
}

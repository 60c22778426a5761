//! Writes one stream of the Nexmark benchmark as CSV, dealt in turns to two files.
//!
//! Usage: nexmark-events persons|auctions|bids EVENTS FOLDER, where EVENTS counts all three streams.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::thread;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, EventType, Person};

const PARTITIONS: u64 = 2;
/// 2024-03-01 23:59 UTC, so that the reports by day have two.
const START_MILLIS: u64 = 1_709_337_540_000;

/// The generator's text holds nothing that CSV must quote.
fn write_event(event: Event, out: &mut impl Write) -> io::Result<()> {
    match event {
        Event::Person(Person { id, name, email_address, credit_card, city, state, date_time, extra }) => {
            writeln!(out, "{id},{name},{email_address},{credit_card},{city},{state},{date_time},{extra}")
        }
        Event::Auction(auction) => {
            let Auction { id, item_name, description, initial_bid, reserve, .. } = &auction;
            let Auction { date_time, expires, seller, category, extra, .. } = &auction;
            write!(out, "{id},{item_name},{description},{initial_bid},{reserve},")?;
            writeln!(out, "{date_time},{expires},{seller},{category},{extra}")
        }
        Event::Bid(Bid { auction, bidder, price, channel, url, date_time, extra }) => {
            writeln!(out, "{auction},{bidder},{price},{channel},{url},{date_time},{extra}")
        }
    }
}

fn write_partition(stream: EventType, events: u64, partition: u64, folder: &Path) -> io::Result<()> {
    let config = NexmarkConfig { base_time: START_MILLIS, ..NexmarkConfig::default() };
    let mut generator =
        EventGenerator::new(config).with_type_filter(stream).with_offset(partition).with_step(PARTITIONS);
    let mut out = BufWriter::with_capacity(1 << 20, File::create(folder.join(format!("part-{partition}.csv")))?);
    while generator.global_offset() < events {
        write_event(generator.next().expect("the generator is endless"), &mut out)?;
    }
    out.flush()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [stream, events, folder] = &arguments[..] else {
        return Err("usage: nexmark-events persons|auctions|bids EVENTS FOLDER".into());
    };
    let stream = match stream.as_str() {
        "persons" => EventType::Person,
        "auctions" => EventType::Auction,
        "bids" => EventType::Bid,
        other => return Err(format!("there is no stream {other}").into()),
    };
    let (events, folder) = (events.parse()?, Path::new(folder));
    fs::create_dir_all(folder)?;
    thread::scope(|scope| {
        let write = |partition| scope.spawn(move || write_partition(stream, events, partition, folder));
        let writers: Vec<_> = (0..PARTITIONS).map(write).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer does not panic"))
    })?;
    Ok(())
}

//! Offers lines `id,amount,key` over TCP at a fixed rate, and times and checks the replies `id,total`.
//!
//! `load totals|amounts RATE WARM_UP_S SECONDS KEYS KEY_BYTES` prints two ports: an engine reads the first and writes to
//! the second. Every key is sent once before the load. It prints `measuring` after the warm-up, and at the end JSON,
//! with times in nanoseconds.
//! `load echo FROM TO` is an engine that only copies, and so replies with amounts.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

/// Lines fall due in bursts, as a system call for each would take a whole core from the engine.
const TICK_NS: u64 = 100_000;
const SECOND_NS: u64 = 1_000_000_000;
const BUFFER_BYTES: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(60);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Each line is a pure function of its id. The first `keys` ids are the preload.
struct Plan {
    expects_totals: bool,
    rate: usize,
    keys: usize,
    key_bytes: usize,
    first_measured: usize,
    lines: usize,
}

/// SplitMix64's finaliser.
fn scramble(number: usize) -> u64 {
    let mut bits = (number as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn amount(id: usize) -> u64 {
    1 + (scramble(id) >> 54)
}

impl Plan {
    fn key(&self, id: usize) -> usize {
        if id < self.keys { id } else { scramble(id) as usize % self.keys }
    }

    /// From the start of the load.
    fn due_ns(&self, id: usize) -> u64 {
        (id - self.keys) as u64 * SECOND_NS / self.rate as u64 / TICK_NS * TICK_NS
    }

    fn write_line(&self, id: usize, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{},{},", id, amount(id))?;
        let end = out.len() + self.key_bytes;
        // Four bits to a letter, from `@` to `O`. The first eight tell the keys apart, and the rest never repeats.
        let mut bits = self.key(id) as u64;
        while out.len() < end {
            out.extend(((bits & 0x0f0f_0f0f) | ((bits & 0xf0f0_f0f0) << 28) | 0x4040_4040_4040_4040).to_le_bytes());
            bits = scramble(bits as usize);
        }
        out.truncate(end);
        out.push(b'\n');
        Ok(())
    }
}

struct Replies {
    origin: Instant,
    /// For each id, when its reply came and what it said.
    slots: Vec<(AtomicU64, AtomicU64)>,
    count: AtomicUsize,
}

impl Replies {
    fn new(lines: usize) -> Self {
        // Not zeroes, so that the pages are touched now.
        let slots = (0..lines).map(|_| (AtomicU64::new(u64::MAX), AtomicU64::new(0))).collect();
        Self { origin: Instant::now(), slots, count: AtomicUsize::new(0) }
    }

    fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn receive(&self, connection: TcpStream) -> Result<()> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, connection);
        let (mut line, mut came_ns) = (String::new(), 0);
        loop {
            let needs_read = !reader.buffer().contains(&b'\n');
            line.clear();
            if reader.read_line(&mut line)? == 0 {
                return Ok(());
            }
            if needs_read {
                came_ns = self.now_ns();
            }
            let mut numbers = line.trim_end().split(',').map(str::parse::<u64>);
            let (Some(Ok(id)), Some(Ok(total))) = (numbers.next(), numbers.next()) else {
                return Err(format!("unreadable reply {line:?}").into());
            };
            let slot = self.slots.get(id as usize).ok_or("a reply to no line")?;
            if slot.0.swap(came_ns, Relaxed) != u64::MAX {
                return Err(format!("two replies to line {id}").into());
            }
            slot.1.store(total, Relaxed);
            self.count.fetch_add(1, Release);
        }
    }

    fn wait_for(&self, count: usize) -> Result<()> {
        let (mut seen, mut since) = (0, Instant::now());
        while seen < count {
            thread::sleep(Duration::from_millis(10));
            let now = self.count.load(Acquire);
            if now > seen {
                (seen, since) = (now, Instant::now());
            } else if since.elapsed() > PATIENCE {
                return Err(format!("only {seen} of {count} lines had a reply").into());
            }
        }
        Ok(())
    }

    fn check(&self, plan: &Plan) -> Result<()> {
        let mut totals = vec![0; plan.keys];
        for (id, (_, reply)) in self.slots.iter().enumerate() {
            totals[plan.key(id)] += amount(id);
            let expected = if plan.expects_totals { totals[plan.key(id)] } else { amount(id) };
            if reply.load(Relaxed) != expected {
                return Err(format!("wrong answer: line {id} got {reply:?}, not {expected}").into());
            }
        }
        Ok(())
    }
}

fn preload(plan: &Plan, engine: &mut TcpStream) -> Result<()> {
    let mut buffer = Vec::new();
    for id in 0..plan.keys {
        plan.write_line(id, &mut buffer)?;
        if buffer.len() >= BUFFER_BYTES || id + 1 == plan.keys {
            engine.write_all(&buffer)?;
            buffer.clear();
        }
    }
    Ok(())
}

/// A late write changes no line's due time, so a stall counts against every line that it holds up.
fn offer(plan: &Plan, engine: &mut TcpStream, replies: &Replies, start_ns: u64) -> Result<()> {
    let (mut next, mut buffer) = (plan.keys, Vec::new());
    while next < plan.lines {
        let send_ns = plan.due_ns(next).max(replies.now_ns() - start_ns);
        while next < plan.lines && plan.due_ns(next) <= send_ns && buffer.len() < BUFFER_BYTES {
            if next == plan.first_measured {
                println!("measuring");
            }
            plan.write_line(next, &mut buffer)?;
            next += 1;
        }
        thread::sleep(Duration::from_nanos((start_ns + send_ns).saturating_sub(replies.now_ns())));
        engine.write_all(&buffer)?;
        buffer.clear();
    }
    Ok(())
}

fn quantile(values: &mut [u64], share: f64) -> u64 {
    let rank = ((values.len() as f64 * share).ceil() as usize).max(1) - 1;
    *values.select_nth_unstable(rank).1
}

fn report(plan: &Plan, replies: &Replies, start_ns: u64) {
    let delay = |id: usize| replies.slots[id].0.load(Relaxed) - start_ns - plan.due_ns(id);
    let mut delays: Vec<u64> = (plan.first_measured..plan.lines).map(delay).collect();
    let seconds: Vec<u64> = delays.chunks_mut(plan.rate).map(|second| quantile(second, 0.99)).collect();
    let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|share| quantile(&mut delays, share));
    println!(r#"{{"p50": {p50}, "p99": {p99}, "p99.9": {p999}, "max": {max}, "p99 of each second": {seconds:?}}}"#);
}

fn measure(plan: &Plan) -> Result<()> {
    let (input, output) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    println!("{} {}", input.local_addr()?.port(), output.local_addr()?.port());
    let replies = Arc::new(Replies::new(plan.lines));
    let shared = Arc::clone(&replies);
    thread::spawn(move || {
        for connection in output.incoming().flatten() {
            let replies = Arc::clone(&shared);
            thread::spawn(move || {
                if let Err(error) = replies.receive(connection) {
                    eprintln!("{error}");
                    std::process::exit(1);
                }
            });
        }
    });
    let (mut engine, _) = input.accept()?;
    engine.set_nodelay(true)?;
    engine.set_write_timeout(Some(PATIENCE))?;
    preload(plan, &mut engine)?;
    replies.wait_for(plan.keys)?;
    let start_ns = replies.now_ns();
    offer(plan, &mut engine, &replies, start_ns)?;
    replies.wait_for(plan.lines)?;
    replies.check(plan)?;
    report(plan, &replies, start_ns);
    // The connections stay open until the caller has read what the engine cost.
    io::stdin().read_line(&mut String::new())?;
    Ok(())
}

fn echo(from: u16, to: u16) -> Result<()> {
    let mut input = TcpStream::connect((Ipv4Addr::LOCALHOST, from))?;
    let mut output = TcpStream::connect((Ipv4Addr::LOCALHOST, to))?;
    output.set_nodelay(true)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    while let length @ 1.. = input.read(&mut buffer)? {
        output.write_all(&buffer[..length])?;
    }
    Ok(())
}

fn run(arguments: &[&str]) -> Result<()> {
    match *arguments {
        ["echo", from, to] => echo(from.parse()?, to.parse()?),
        [replies @ ("totals" | "amounts"), rate, warm_up_s, seconds, keys, key_bytes] => {
            let (rate, keys): (usize, usize) = (rate.parse()?, keys.parse()?);
            let first_measured = keys + rate * warm_up_s.parse::<usize>()?;
            let lines = first_measured + rate * seconds.parse::<usize>()?;
            let key_bytes = key_bytes.parse()?;
            measure(&Plan { expects_totals: replies == "totals", rate, keys, key_bytes, first_measured, lines })
        }
        _ => Err("usage: load totals|amounts RATE WARM_UP_S SECONDS KEYS KEY_BYTES, or load echo FROM TO".into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

//! The order job, killed a hundred times.
//!
//! The test feeds the job's file itself, and most kills wait for a new checkpoint before their seeded delay begins.
//! So the kills are spread over the whole input however fast the machine is.

use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::Duration;

use crate::shop::{self, CHECKPOINT, FOLLOW, RUN};

const KILLS: usize = 100;
const ORDERS: usize = 20_000;
/// The feeding of one start's share of the input is spread over this many writes.
const WRITES: usize = 8;

/// Adds a bad line now and then, and an order that is days late.
fn spoil(orders: &str) -> String {
    let spoil = |(index, line): (usize, &str)| match index % 1000 {
        300 => format!("{line}not an order {index}\n"),
        700 => format!("{line}\"1470000000000\" \"迟\" \"{index}\" \"1.00\" \"中国\" \"省0\" \"市0\"\n"),
        _ => line.to_owned(),
    };
    orders.split_inclusive('\n').enumerate().map(spoil).collect()
}

fn resumed_from(stderr: &str) -> Option<u64> {
    stderr.split_once("resuming order_stats from checkpoint ")?.1.split_once(' ')?.0.parse().ok()
}

fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn a_hundred_kills_change_nothing() {
    let seed = crate::support::seed();
    let mut random = fastrand::Rng::with_seed(seed);
    let orders = shop::orders(seed, ORDERS);
    let (input, expected) = (spoil(&orders), shop::recount(&orders, 0));
    let sandbox = shop::open("");

    // Pieces end anywhere, even inside a character.
    let mut pieces = input.as_bytes().chunks(input.len() / (KILLS + 1) / WRITES);
    let (mut threads, mut last_resumed, mut newer_restarts, mut published) = (1, 0, 0, Vec::new());
    let mut note_restart = |stderr: &str| {
        if let Some(checkpoint) = resumed_from(stderr) {
            assert!(checkpoint >= last_resumed, "went back from checkpoint {last_resumed} to {checkpoint}");
            newer_restarts += usize::from(checkpoint > std::mem::replace(&mut last_resumed, checkpoint));
        }
    };
    for kill in 0..KILLS {
        threads = (threads + random.usize(0..3)) % 4 + 1;
        let covered = || sandbox.manifest(CHECKPOINT).map_or(0, |manifest| manifest.ledger.read);
        let covered_before = covered();
        let mut share = pieces.by_ref().take(WRITES);
        sandbox.append("orders", share.next().unwrap());
        let mut job = sandbox.start(&format!("{RUN} {FOLLOW} --threads {threads}"));
        // One kill in ten does not wait, and so falls in start-up or recovery.
        if kill % 10 != 5 {
            job.url();
            job.until("a new checkpoint", |_| (covered() > covered_before).then_some(()));
        }
        let longest_pause_micros = random.u64(1..20_000);
        for piece in share {
            sandbox.append("orders", piece);
            sleep(Duration::from_micros(random.u64(0..longest_pause_micros)));
        }
        let killed = job.end_with(libc::SIGKILL);
        assert_eq!(killed.status.signal(), Some(libc::SIGKILL), "start {kill} ended by itself:\n{}", killed.stderr);
        note_restart(&killed.stderr);

        // Readers may take a file at any moment, so what is published must already be right, and must stay.
        let before = std::mem::replace(&mut published, shop::published(&sandbox, "stats"));
        assert_eq!(published.iter().find(|row| expected.binary_search(row).is_err()), None, "a wrong row, kill {kill}");
        assert_eq!(published.windows(2).find(|pair| pair[0] == pair[1]), None, "a repeated row, kill {kill}");
        assert_eq!(before.iter().find(|row| published.binary_search(row).is_err()), None, "a lost row, kill {kill}");
    }
    assert!(published.len() > expected.len() / 2, "only {} rows were published between kills", published.len());

    pieces.for_each(|piece| sandbox.append("orders", piece));
    let last = shop::finish(&sandbox);
    note_restart(&last.stderr);
    println!("{newer_restarts} restarts resumed from a newer checkpoint");
    assert!(newer_restarts >= 80);

    let clean = sandbox.run("run order_stats.cql --set input=orders --set output=clean --checkpoint clean-run").ok();
    shop::assert_same(&shop::published(&sandbox, "clean"), &expected);
    shop::assert_same(&shop::published(&sandbox, "stats"), &expected);
    assert_eq!(last.ledger(), clean.ledger());

    // An id says which checkpoint holds the dead letter.
    let letters = |folder: &str| {
        let listed = sandbox.run(&format!("dead-letters {folder} --json")).ok().stdout;
        sorted_lines(&String::from_iter(listed.split_inclusive('\n').map(|line| line.split_once(',').unwrap().1)))
    };
    let kept = letters(CHECKPOINT);
    shop::assert_same(&kept, &letters("clean-run"));
    assert_eq!(kept.iter().filter(|letter| letter.contains(r#""kind":"bad""#)).count(), ORDERS / 1000);
    assert!(kept.iter().any(|letter| letter.contains(r#""kind":"late""#)));
}

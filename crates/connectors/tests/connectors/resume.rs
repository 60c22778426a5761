//! FileInput going on from a checkpoint.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{TempDir, tempdir};

use crate::harness::*;

/// More than a source reads ahead of a job that is held up.
fn long_text() -> String {
    (0..4000).map(|id| format!("{id},{}\n", "x".repeat(1000))).collect()
}

struct Interrupted {
    folder: TempDir,
    input: PathBuf,
    printed: String,
}

impl Interrupted {
    /// Stops a job in the middle of the last of these files.
    fn new(files: &[(&str, &[u8])], read_as: Pairs) -> Self {
        let folder = tempdir().unwrap();
        let input = folder.path().join("in");
        fs::create_dir(&input).unwrap();
        files.iter().for_each(|(name, content)| fs::write(input.join(name), content).unwrap());
        let mut interrupted = Self { folder, input, printed: String::new() };
        let setup = interrupted.setup(&interrupted.input, read_as);
        let gate = setup.seen.gate.clone();
        let closed = gate.write();
        let running = setup.start();
        let handle = running.job.handle();
        eventually("reading to begin", || handle.status().progress.is_some_and(|(done, _)| done > 1000));
        handle.stop();
        drop(closed);
        interrupted.printed = running.stop();
        assert!((1..4000).contains(&interrupted.printed.lines().count()));
        interrupted
    }

    fn setup(&self, path: &Path, read_as: Pairs) -> Setup {
        let setup = Setup::reading("FileInput", &[("path", text(path))], format("CSVSerDe", read_as));
        setup.checkpoints(&self.folder.path().join("checkpoint"), NEVER)
    }

    fn again(&self) -> Setup {
        self.setup(&self.input, &[])
    }
}

#[test]
fn reading_goes_on_with_the_header_and_the_line_numbers() {
    let content = format!("\u{feff}id,text\n{}bad\n", long_text());
    for (name, bytes) in [("a.csv", content.clone().into()), ("a.gz", gzip(&content)), ("a.zst", zstd(&content))] {
        let header = [("header", "true")];
        let first = Interrupted::new(&[(name, &bytes)], &header);
        let seen = first.setup(&first.input, &header).run();
        assert!(first.printed.clone() + &seen.printed.text() == long_text(), "{name}");
        assert!(seen.bad.text().starts_with("4002: "));
        assert_eq!(first.setup(&first.input, &header).run().printed.text(), "");
    }
}

#[test]
fn a_file_may_be_moved_or_grow_and_others_may_join_it() {
    let first = Interrupted::new(&[("a", long_text().as_bytes())], &[]);
    let moved = first.folder.path().join("moved");
    fs::rename(&first.input, &moved).unwrap();
    append(&moved.join("a"), "4000,more\n");
    fs::write(moved.join("b"), "4001,new\n").unwrap();
    let rest = first.setup(&moved, &[]).run().printed.text();
    assert!(first.printed + &rest == long_text() + "4000,more\n4001,new\n");
}

#[test]
fn a_file_that_changed_stops_the_job_until_it_is_put_back() {
    let content = long_text();
    let first = Interrupted::new(&[("a", content.as_bytes())], &[]);
    let path = first.input.join("a");
    let changes = [
        (content[..content.len() / 2].to_owned(), "truncated"),
        (content.replacen("0,x", "0,y", 1), "edited or replaced"),
        (content.replacen("\n100,", "\n99,inserted\n100,", 1), "edited or replaced"),
    ];
    for (changed, how) in changes {
        fs::write(&path, changed).unwrap();
        let error = first.again().failure();
        assert!(error.message.contains(&format!("{} was {how}", path.display())), "{error}");
    }
    fs::write(first.input.join("b"), "").unwrap();
    fs::remove_file(&path).unwrap();
    assert!(first.again().failure().message.contains("was removed"));
    fs::write(&path, &content).unwrap();
    assert!(first.printed.clone() + &first.again().run().printed.text() == content);
}

#[test]
fn a_change_to_a_finished_file_is_reported() {
    let first = Interrupted::new(&[("a", b"-2,a\n"), ("b", b"-1,b\n"), ("c", long_text().as_bytes())], &[]);
    append(&first.input.join("a"), "-3,late\n");
    let seen = first.again().run();
    let notice = "has changed since it was read to its end, and is not read again";
    assert_eq!(seen.notices.text(), format!("{} {notice}\n", first.input.join("a").display()));
    assert!(first.printed + &seen.printed.text() == "-2,a\n-1,b\n".to_owned() + &long_text());
}

#[test]
fn crashes_at_seeded_moments_publish_each_row_once() {
    let folder = tempdir().unwrap();
    let [input, out, checkpoint] = ["in", "out", "checkpoint"].map(|name| folder.path().join(name));
    fs::create_dir(&input).unwrap();
    let wide = |ids: std::ops::Range<usize>| ids.map(|id| format!("{id},{id:0>200}\n")).collect::<String>();
    fs::write(input.join("a.csv"), wide(0..10_000)).unwrap();
    fs::write(input.join("b.zst"), zstd(&wide(10_000..20_000))).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let setup = |threads| {
        let setup = Setup::new("FileInput", &[("path", text(&input)), ("readSize", "3000")]).threads(threads);
        setup.checkpoints(&checkpoint, Duration::from_millis(1)).publishing(&out)
    };
    for _ in 0..10 {
        let (running, chunks) = (setup(random.usize(1..4)).start(), random.usize(1..400));
        let is_finished = || running.job.handle().status().finished;
        eventually("chunks", || running.seen.chunk_sizes.lock().len() >= chunks || is_finished());
        running.job.handle().abort();
        // It may have finished first.
        _ = running.job.wait();
    }
    setup(2).run();
    assert!(sorted(&published(&out)) == wide(0..20_000));
}

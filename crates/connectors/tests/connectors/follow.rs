//! FileInput with `follow`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::thread;
use std::time::Duration;

use tempfile::tempdir;

use crate::harness::*;

fn follow(path: &Path) -> Setup {
    Setup::new("FileInput", &[("path", text(path)), ("follow", "true")])
}

#[test]
fn half_a_line_waits_for_the_rest_even_across_a_restart() {
    let folder = tempdir().unwrap();
    let [path, checkpoint] = ["a.log", "checkpoint"].map(|name| folder.path().join(name));
    fs::write(&path, "1,a\n2,ha").unwrap();
    let running = follow(&path).checkpoints(&checkpoint, NEVER).start();
    running.expect("1,a\n");
    append(&path, "lf\n3,ha");
    running.expect("1,a\n2,half\n");
    assert_eq!(running.stop(), "1,a\n2,half\n");
    append(&path, "lf\n");
    follow(&path).checkpoints(&checkpoint, NEVER).start().expect("3,half\n");
}

#[test]
fn files_are_found_as_they_appear() {
    let folder = tempdir().unwrap();
    for path in [folder.path().to_owned(), folder.path().join("*.*")] {
        let running = follow(&path).start();
        fs::write(folder.path().join(".b.csv"), "2,b\n").unwrap();
        fs::write(folder.path().join("a.csv"), "1,a\n").unwrap();
        running.expect("1,a\n");
        fs::rename(folder.path().join(".b.csv"), folder.path().join("b.csv")).unwrap();
        running.expect("1,a\n2,b\n");
        let packed = gzip("3,c");
        fs::write(folder.path().join("c.gz"), &packed[..12]).unwrap();
        fs::write(folder.path().join("d.csv"), "4,d\n").unwrap();
        running.expect("1,a\n2,b\n4,d\n");
        append(&folder.path().join("c.gz"), &packed[12..]);
        running.expect("1,a\n2,b\n4,d\n3,c\n");
        assert_eq!(running.stop(), "1,a\n2,b\n4,d\n3,c\n");
        names(folder.path()).iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
    }
}

#[test]
fn a_renamed_file_is_read_on_while_its_writer_has_it() {
    for followed in ["app.log", ""] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("app.log");
        let mut writer = File::create(&path).unwrap();
        writer.write_all(rows(0..1).as_bytes()).unwrap();
        let running = follow(&folder.path().join(followed)).start();
        running.expect(&rows(0..1));
        fs::rename(&path, folder.path().join("app.log.1")).unwrap();
        fs::write(&path, rows(1..2)).unwrap();
        running.expect(&rows(0..2));
        writer.write_all(rows(2..3).as_bytes()).unwrap();
        running.expect(&rows(0..3));
        append(&path, rows(3..4));
        running.expect(&rows(0..4));
        assert_eq!(running.stop(), rows(0..4));
    }
}

#[test]
fn a_truncated_or_rewritten_file_is_read_from_its_start() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("app.log");
    fs::write(&path, rows(0..5)).unwrap();
    let running = follow(&path).start();
    running.expect(&rows(0..5));
    fs::write(&path, rows(5..6)).unwrap();
    running.expect(&rows(0..6));
    running.notice("app.log was truncated or rewritten");
    fs::write(&path, rows(6..20)).unwrap();
    running.expect(&rows(0..20));
    fs::remove_file(&path).unwrap();
    fs::write(&path, rows(20..21)).unwrap();
    running.expect(&rows(0..21));
    assert_eq!(running.stop(), rows(0..21));
}

#[test]
fn a_copy_made_before_truncating_is_not_read_again() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("app.log");
    fs::write(&path, rows(0..5)).unwrap();
    let running = follow(folder.path()).start();
    running.expect(&rows(0..5));
    fs::copy(&path, folder.path().join("app.log.1")).unwrap();
    // Once this row is out, a scan has seen the copy beside its original.
    fs::write(folder.path().join("other.log"), rows(5..6)).unwrap();
    running.expect(&rows(0..6));
    fs::write(&path, rows(6..7)).unwrap();
    running.expect(&rows(0..7));
    assert_eq!(running.stop(), rows(0..7));
}

#[test]
fn rotation_while_the_job_is_stopped_loses_and_repeats_nothing() {
    type Rotate = fn(&Path);
    let rotations: [Rotate; 3] = [
        |path| fs::rename(path, path.with_extension("log.1")).unwrap(),
        |path| _ = fs::copy(path, path.with_extension("log.1")).unwrap(),
        |path| {
            fs::write(path.with_extension("log.1.gz"), gzip(&fs::read_to_string(path).unwrap())).unwrap();
            fs::remove_file(path).unwrap();
        },
    ];
    for (rotate, followed) in rotations.into_iter().flat_map(|rotate| [(rotate, "app.log"), (rotate, "")]) {
        let (folder, checkpoint) = (tempdir().unwrap(), tempdir().unwrap());
        let path = folder.path().join("app.log");
        let start = || follow(&folder.path().join(followed)).checkpoints(checkpoint.path(), NEVER).start();
        fs::write(&path, rows(0..3)).unwrap();
        let running = start();
        running.expect(&rows(0..3));
        running.stop();
        append(&path, rows(3..5));
        rotate(&path);
        fs::write(&path, rows(5..9)).unwrap();
        let running = start();
        running.expect(&rows(3..9));
        assert_eq!(running.stop(), rows(3..9));
        append(&path, rows(9..10));
        let running = start();
        running.expect(&rows(9..10));
        assert_eq!(running.stop(), rows(9..10));
    }
}

#[test]
fn a_busy_log_that_is_rotated_again_and_again_is_read_once() {
    for followed in ["app.log", ""] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("app.log");
        fs::write(&path, "").unwrap();
        let running = follow(&folder.path().join(followed)).start();
        for round in 0..10 {
            append(&path, rows(round * 100..round * 100 + 1));
            eventually("the new file", || running.seen.printed.text().contains(&rows(round * 100..round * 100 + 1)));
            append(&path, rows(round * 100 + 1..round * 100 + 100));
            for age in (1..=round).rev() {
                fs::rename(path.with_extension(format!("log.{age}")), path.with_extension(format!("log.{}", age + 1)))
                    .unwrap();
            }
            fs::rename(&path, path.with_extension("log.1")).unwrap();
        }
        eventually("all rows", || running.seen.printed.text().len() >= rows(0..1000).len());
        assert_eq!(sorted(&running.stop()), rows(0..1000));
    }
}

#[test]
fn more_files_than_are_kept_open_are_all_followed() {
    let folder = tempdir().unwrap();
    let running = follow(folder.path()).start();
    for round in 0..3 {
        for file in 0..200 {
            append(&folder.path().join(file.to_string()), rows(round * 200 + file..round * 200 + file + 1));
        }
        eventually("a row of each", || running.seen.printed.text().lines().count() >= (round + 1) * 200);
    }
    assert_eq!(sorted(&running.stop()), rows(0..600));
}

#[test]
fn a_file_that_is_read_to_its_end_stops_holding_the_clock_back() {
    let folder = tempdir().unwrap();
    for (name, content) in [("empty", ""), ("half", "1,ha"), ("old", "5,a\n"), ("new", "90,b\n")] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let running = Setup { idle_timeout: Some(Duration::from_millis(50)), ..follow(folder.path()) }.start();
    running.await_event_time(90);
    append(&folder.path().join("old"), "200,c\n");
    running.await_event_time(200);
}

#[test]
fn a_file_that_vanished_unread_is_reported() {
    let (folder, checkpoint) = (tempdir().unwrap(), tempdir().unwrap());
    let start = || follow(folder.path()).checkpoints(checkpoint.path(), NEVER).start();
    fs::write(folder.path().join("a.log"), "1,a\n").unwrap();
    let running = start();
    running.expect("1,a\n");
    running.stop();
    fs::remove_file(folder.path().join("a.log")).unwrap();
    assert_eq!(start().notice("a.log is gone: "), "whatever it held after byte 4 has not been read");
}

#[test]
fn crashes_while_a_file_grows_publish_each_row_once() {
    let folder = tempdir().unwrap();
    let [path, out, checkpoint] = ["a.log", "out", "checkpoint"].map(|name| folder.path().join(name));
    let start = || follow(&path).checkpoints(&checkpoint, Duration::from_millis(5)).publishing(&out).start();
    let (all, mut random) = (rows(0..1000), fastrand::Rng::with_seed(3));
    for piece in all.as_bytes().chunks(1001) {
        append(&path, piece);
        let running = start();
        thread::sleep(Duration::from_millis(random.u64(..40)));
        running.crash();
    }
    let running = start();
    eventually("all rows", || published(&out).len() >= all.len());
    running.stop();
    assert_eq!(published(&out), all);
}

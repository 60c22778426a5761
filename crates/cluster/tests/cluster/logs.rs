//! Bounded logs.

use std::fs;
use std::io::Write;

use downpour_cluster::logs::Logs;
use tempfile::TempDir;

#[test]
fn a_follower_gets_every_line_once_while_the_files_stay_small() {
    let folder = TempDir::new().unwrap();
    let (logs, mut random) = (Logs::new(folder.path().into(), 1000), fastrand::Rng::with_seed(1));
    let (mut log, mut written, mut read, mut next) = (logs.open("job", 1).unwrap(), String::new(), String::new(), 0);
    for line in 0..2000 {
        for half in [format!("line {line}"), format!(" {}\n", "é".repeat(random.usize(..20)))] {
            log.write_all(half.as_bytes()).unwrap();
            written += &half;
            logs.bound("job", 1).unwrap();
            if line % 10 == 9 || random.u8(..4) == 0 {
                let piece = logs.read("job", 1, Some(next)).unwrap();
                (read, next) = (read + &piece.text, piece.next);
            }
        }
    }
    assert!(read == written);
    let sizes: Vec<_> =
        fs::read_dir(folder.path().join("job")).unwrap().map(|at| at.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() == 2 && sizes.iter().all(|&size| size <= 1000), "{sizes:?}");

    for from in [None, Some(0), Some(u64::MAX)] {
        let piece = logs.read("job", 1, from).unwrap();
        assert!(piece.text.starts_with("line ") && written.ends_with(&piece.text) && piece.next == next, "{piece:?}");
    }
    assert_eq!(logs.read("job", 10, None).unwrap().text, "");
}

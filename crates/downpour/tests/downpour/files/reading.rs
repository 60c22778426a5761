//! Folders, globs, compression, resuming and following, in each store.

use super::hdfs::HDFS;
use super::s3::S3;
use super::store::{Store, unique};
use super::{in_each_store, in_remote_stores, lines};
use crate::suites::{self, SAVED};
use crate::support::{Ended, Process, Sandbox, wait_for};

fn input(store: &dyn Store, path: &str, more: &str) -> String {
    let properties = store.properties(path);
    format!(
        "CREATE INPUT STREAM s (id LONG, kind STRING) SERDE CSVSerDe SOURCE FileInput PROPERTIES ({properties}{more});"
    )
}

fn printing(store: &dyn Store, path: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", input(store, path, more) + "SELECT * FROM s;");
    sandbox
}

pub fn read(store: &dyn Store, path: &str, more: &str) -> Ended {
    printing(store, path, more).run("run job.cql --threads 1")
}

fn packed(name: &str, text: &str) -> Vec<u8> {
    if name.ends_with(".zst") {
        return zstd::encode_all(text.as_bytes(), 1).unwrap();
    }
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, text.as_bytes()).unwrap();
    if name.ends_with(".gz") { packer.finish().unwrap() } else { text.into() }
}

#[test]
fn a_path_stands_for_the_same_files_everywhere() {
    let names =
        ["a.csv", "b +%41é.csv.gz", "c.zst", ".hidden", "_SUCCESS", "d/e.csv", "d/f/g.csv", "d/_tmp/h.csv", "dd/i.csv"];
    in_each_store(|store| {
        let top = unique("in");
        for (id, name) in names.iter().enumerate() {
            store.put(&format!("{top}/{name}"), &packed(name, lines(id..id + 1).trim_end()));
        }
        store.put(&format!("{top}/empty"), b"");
        let cases: [(&str, &[usize]); 6] = [
            ("", &[0, 1, 2]),
            ("b +%41é.csv.gz", &[1]),
            ("d", &[5]),
            ("d*/?.csv", &[5, 8]),
            ("**/*.csv", &[0, 5, 6, 8]),
            ("d/_tmp/*", &[7]),
        ];
        for (path, ids) in cases {
            let expected: String = ids.iter().map(|&id| lines(id..id + 1)).collect();
            assert_eq!(read(store, &format!("{top}/{path}"), "").ok().stdout, expected, "{path}");
        }
        read(store, &format!("{top}/*.json"), "").failed(1, &["no file", "*.json"]);
        store.put(&format!("{top}/cut.gz"), &packed(".gz", &lines(0..100))[..40]);
        read(store, &format!("{top}/cut.gz"), "").failed(1, &["cannot unpack", "cut.gz"]);
    });
}

/// Leaves a checkpoint that covers some of the input's `rows` but not all, and returns what the job printed.
pub fn stop_midway(sandbox: &Sandbox, rows: usize) -> String {
    wait_for("a job that is stopped in time", || {
        let printed = stop_at_the_first_row(sandbox);
        (sandbox.manifest(SAVED).unwrap().ledger.read < rows as u64).then_some(printed)
    })
}

fn stop_at_the_first_row(sandbox: &Sandbox) -> String {
    let mut command = sandbox.command(&format!("run job.cql --checkpoint {SAVED} --fresh --threads 1"));
    let mut job = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let (mut output, mut printed) = (std::io::BufReader::new(job.stdout.take().unwrap()), String::new());
    std::io::BufRead::read_line(&mut output, &mut printed).unwrap();
    crate::support::signal(&job, libc::SIGINT);
    std::io::Read::read_to_string(&mut output, &mut printed).unwrap();
    assert!(job.wait().unwrap().success());
    printed
}

#[test]
fn reading_resumes_inside_an_object_unless_it_was_replaced() {
    let rows = lines(0..20_000);
    in_remote_stores(|store| {
        for name in ["rows.csv", "rows.gz"] {
            let key = format!("{}/{name}", unique("in"));
            store.put(&key, &packed(name, &rows));
            let sandbox = printing(store, &key, ", readSize = '64'");
            let first = stop_midway(&sandbox, 20_000);
            sandbox.write("job.cql", input(store, &key, "") + "SELECT * FROM s;");
            let resume = || sandbox.run(&format!("run job.cql --checkpoint {SAVED}"));
            store.put(&key, &packed(name, &lines(1..30_000)));
            resume().failed(1, &["was edited or replaced before it had been read"]);
            store.put(&key, &packed(name, &rows));
            assert!(first + &resume().ok().stdout == rows);
        }
    });
}

fn until_printed(job: &mut Process, expected: &str) {
    job.until("the rows", |job| (job.stdout().len() >= expected.len()).then_some(()));
    assert_eq!(job.stdout(), expected);
}

const FOLLOW: &str = ", follow = 'true', pollInterval = '25ms'";

#[test]
fn an_object_on_s3_is_whole_and_one_written_again_is_new() {
    let (store, folder) = (&*S3.read(), unique("in"));
    let (sandbox, key) = (printing(store, &folder, FOLLOW), format!("{folder}/a"));
    let mut job = suites::start(&sandbox, 1);
    job.says("waiting for files");
    store.put(&key, lines(0..2).trim_end().as_bytes());
    until_printed(&mut job, &lines(0..2));
    store.put(&key, lines(2..4).as_bytes());
    until_printed(&mut job, &lines(0..4));
    job.end_with(libc::SIGINT).ok().said("was rewritten, and is read from its start");

    store.put(&format!("{folder}/b.gz"), &packed(".gz", &lines(4..6)));
    let mut job = suites::start(&sandbox, 1);
    until_printed(&mut job, &lines(4..6));
    store.request(&format!("/{key}"), &["--request", "DELETE"]);
    let known = || sandbox.manifest(SAVED).unwrap().sources["s"].partitions.len();
    job.until("the deleted object to be forgotten", |_| (known() == 1).then_some(()));
}

#[test]
fn a_file_on_hdfs_is_followed_as_it_grows_and_is_renamed() {
    let (store, folder) = (&*HDFS.read(), unique("in"));
    let (sandbox, key, rows) = (printing(store, &folder, FOLLOW), format!("{folder}/a.tmp"), lines(0..4));
    suites::start(&sandbox, 1).wait().failed(1, &["does not exist"]);
    store.put(&format!("{folder}/b._COPYING_"), b"9,unfinished\n");
    store.put(&key, &rows.as_bytes()[..7]);
    let mut job = suites::start(&sandbox, 1);
    until_printed(&mut job, &lines(0..1));
    store.append(&key, &rows.as_bytes()[7..12]);
    until_printed(&mut job, &lines(0..2));
    job.end_with(libc::SIGINT).ok();
    store.append(&key, &rows.as_bytes()[12..]);
    store.rename(&key, &format!("{folder}/a"));
    until_printed(&mut suites::start(&sandbox, 1), &lines(2..4));
}

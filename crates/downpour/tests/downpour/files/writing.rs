//! Rolling, folders and large files, in each store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use super::parquet::ids_in;
use super::store::{Store, unique};
use super::{in_each_store, lines};
use crate::suites::{self, SAVED};
use crate::support::{Sandbox, seed};

/// A job that copies the file `rows` to a new folder.
pub struct Copying<'a> {
    pub store: &'a dyn Store,
    pub sandbox: Sandbox,
    pub folder: String,
    fed: usize,
}

impl<'a> Copying<'a> {
    pub fn new(store: &'a dyn Store, serde: &str, more: &str) -> Self {
        let copying = Self { store, sandbox: Sandbox::new(), folder: unique("out"), fed: 0 };
        copying.write_script(serde, &copying.folder, more);
        copying.sandbox.write("rows", "");
        copying
    }

    fn write_script(&self, serde: &str, folder: &str, more: &str) {
        let script = format!(
            "CREATE INPUT STREAM s (id LONG, kind STRING) SERDE CSVSerDe
               SOURCE FileInput PROPERTIES (path = 'rows', follow = '${{follow:-true}}');
             CREATE OUTPUT STREAM o (id LONG, kind STRING) SERDE {serde} SINK FileOutput PROPERTIES ({}{more});
             INSERT INTO o SELECT * FROM s;",
            self.store.properties(folder)
        );
        self.sandbox.write("job.cql", script);
    }

    pub fn feed(&mut self, count: usize) -> Range<usize> {
        self.sandbox.append("rows", lines(self.fed..self.fed + count));
        self.fed += count;
        0..self.fed
    }

    fn covered(&self) -> usize {
        self.sandbox.manifest(SAVED).map_or(0, |manifest| manifest.ledger.read as usize)
    }

    fn feed_a_checkpoint(&mut self, job: &mut crate::support::Process) {
        self.feed(10);
        job.until("a checkpoint", |_| (self.covered() == self.fed).then_some(()));
    }

    fn finish(&self) {
        self.sandbox.run(&format!("run job.cql --set follow=false --checkpoint {SAVED}")).ok();
        assert_eq!(self.store.hidden(&self.folder), [""; 0]);
    }
}

#[test]
fn a_file_spans_checkpoints_until_the_job_stops() {
    in_each_store(|store| {
        let mut copying = Copying::new(store, "CSVSerDe PROPERTIES (header = 'true')", ", rollInterval = '1 hour'");
        let mut job = suites::start(&copying.sandbox, 2);
        (0..3).for_each(|_| copying.feed_a_checkpoint(&mut job));
        assert_eq!(store.visible(&copying.folder), [""; 0]);
        job.end_with(libc::SIGINT).ok();
        assert_eq!(store.text(&copying.folder), format!("id,kind\n{}", lines(0..30)));
        assert_eq!(store.list(&copying.folder).len(), 1);
    });
}

#[test]
fn an_idle_job_closes_its_file_in_time() {
    in_each_store(|store| {
        let mut copying = Copying::new(store, "CSVSerDe", ", rollInterval = '300ms'");
        let mut job = suites::start(&copying.sandbox, 1);
        copying.feed(10);
        job.until("the file", |_| (store.text(&copying.folder) == lines(0..10)).then_some(()));
    });
}

#[test]
fn the_row_that_reaches_the_size_ends_its_file() {
    in_each_store(|store| {
        let mut copying = Copying::new(store, "CSVSerDe", ", rollSize = '2000'");
        copying.feed(1000);
        copying.finish();
        let texts = store.texts(&copying.folder);
        assert_eq!(store.text(&copying.folder), lines(0..1000), "names must sort in the order of rows");
        for (name, text) in &texts[..texts.len() - 1] {
            let last_row = text.lines().last().unwrap().len() + 1;
            assert!(text.len() >= 2000 && text.len() - last_row < 2000, "{name} has {} bytes", text.len());
        }
    });
}

#[test]
fn kills_with_open_files_lose_and_repeat_nothing() {
    in_each_store(|store| {
        for (serde, size) in [("CSVSerDe", 60), ("ParquetSerDe", 1500)] {
            let mut copying = Copying::new(store, serde, &format!(", folders = '{{kind}}', rollSize = '{size}'"));
            let mut random = fastrand::Rng::with_seed(seed());
            for kill in 0..3 {
                let mut job = suites::start(&copying.sandbox, kill + 1);
                (0..=kill).for_each(|_| copying.feed_a_checkpoint(&mut job));
                let covered = copying.feed(10).end as u64;
                if kill == 1 {
                    sleep(Duration::from_micros(random.u64(0..50_000)));
                    suites::kill(job);
                    continue;
                }
                suites::kill_at_checkpoint(job, &copying.sandbox, |manifest| manifest.ledger.read == covered);
                // And again while it publishes what was open.
                let recovering = suites::start(&copying.sandbox, 1);
                sleep(Duration::from_micros(random.u64(0..150_000)));
                suites::kill(recovering);
            }
            copying.finish();
            let mut ids = match serde {
                "CSVSerDe" => {
                    store.text(&copying.folder).lines().map(|row| row[..row.len() - 3].parse().unwrap()).collect()
                }
                _ => ids_in(store, &copying.folder).concat(),
            };
            ids.sort_unstable();
            assert_eq!(ids, Vec::from_iter(0..copying.fed), "{serde}");
        }
    });
}

#[test]
fn what_was_open_at_a_crash_is_published_even_if_the_script_has_changed() {
    in_each_store(|store| {
        let mut copying = Copying::new(store, "ParquetSerDe", ", rollInterval = '1 hour'");
        let mut job = suites::start(&copying.sandbox, 1);
        (0..3).for_each(|_| copying.feed_a_checkpoint(&mut job));
        suites::kill(job);
        let elsewhere = unique("out");
        copying.write_script("CSVSerDe", &elsewhere, "");
        copying.feed(5);
        copying.finish();
        assert_eq!(ids_in(store, &copying.folder), [Vec::from_iter(0..30)], "one row group of all the segments");
        assert_eq!(store.text(&elsewhere), lines(30..35));
    });
}

#[test]
fn a_file_of_several_parts_arrives_whole_and_is_read_back() {
    in_each_store(|store| {
        let copying = Copying::new(store, "CSVSerDe", "");
        let rows: String = (0..90).map(|id| format!("{id},{}\n", id.to_string().repeat(52_000))).collect();
        copying.sandbox.write("rows", &rows);
        copying.finish();
        assert!(rows.len() > 8 << 20 && store.text(&copying.folder) == rows);
        assert!(super::reading::read(store, &copying.folder, "").ok().stdout == rows);
    });
}

#[test]
fn folders_follow_the_jobs_zone_and_no_value_leads_out_of_them() {
    let long = "é".repeat(128);
    let cities = ["Oslo", "../../up", "..", "/root", "_hidden", "a=b:c%\\", "", "杭州", &long];
    let rows = cities.iter().enumerate().map(|(at, city)| format!("2024-03-01 {}:30:00 +0000,{city}\n", 8 + at));
    let rows = rows.collect::<String>() + "2024-03-01 16:00:00 +0000,\n,Oslo\n";
    in_each_store(|store| {
        let (sandbox, outer) = (Sandbox::new(), unique("outer"));
        let script = format!(
            "SET 'timezone' = 'Asia/Shanghai';
             CREATE INPUT STREAM s (ts TIMESTAMP, city STRING) SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = 'rows');
             CREATE OUTPUT STREAM o (ts TIMESTAMP, city STRING) SERDE CSVSerDe
               SINK FileOutput PROPERTIES ({}, folders = 'day={{TS:yyyy/MM-dd}}/{{city}}');
             INSERT INTO o SELECT * FROM s;",
            store.properties(&format!("{outer}/a/b"))
        );
        sandbox.write("job.cql", script);
        sandbox.write("rows", &rows);
        assert_eq!(sandbox.run("run job.cql").ok().ledger(), "read 11, filtered 0, late 0, bad 1, written 10");
        assert!(sandbox.run("dead-letters job.cql").stdout.contains("a folder that has a name of more than 255 bytes"));
        let folder_of = |(name, text): (String, String)| (name.rsplit_once('/').unwrap().0[4..].to_owned(), text);
        let found: BTreeMap<_, _> = store.texts(&outer).into_iter().map(folder_of).collect();
        let first_day = ["%2E.", "%2E.%2F..%2Fup", "%2Froot", "%5Fhidden", "Oslo", "a%3Db%3Ac%25%5C", "null", "杭州"];
        let mut expected = first_day.map(|name| format!("day=2024/03-01/{name}")).to_vec();
        expected.extend(["day=2024/03-02/null".into(), "day=__HIVE_DEFAULT_PARTITION__/Oslo".into()]);
        assert_eq!(Vec::from_iter(found.keys().cloned()), expected);
        assert_eq!(found["day=2024/03-02/null"], "2024-03-02 00:00:00.000 +0800,\n");
        sandbox.run("run job.cql").failed(1, &["holds the output of another run, such as day="]);
    });
}

#[test]
fn rows_a_millisecond_apart_go_to_the_folders_of_their_own_values() {
    let disk = super::store::Disk(Sandbox::new());
    let (sandbox, folder) = (Sandbox::new(), unique("out"));
    let script = format!(
        "CREATE INPUT STREAM s (ts LONG, city STRING) SOURCE FileInput PROPERTIES (path = 'rows');
         CREATE OUTPUT STREAM o (ts LONG, city STRING) SINK FileOutput PROPERTIES ({}, folders = '{{ts:mm}}/{{city}}');
         INSERT INTO o SELECT * FROM s;",
        disk.properties(&folder)
    );
    sandbox.write("job.cql", script);
    sandbox.write("rows", "-1,a\n0,a\n1,a\n2,b\n59999,b\n60000,b\n59998,b\n");
    sandbox.run("run job.cql").ok();
    let found = disk.texts(&folder).into_iter().map(|(name, text)| format!("{}: {text}", &name[..4]));
    assert_eq!(
        Vec::from_iter(found),
        ["00/a: 0,a\n1,a\n", "00/b: 2,b\n59999,b\n59998,b\n", "01/b: 60000,b\n", "59/a: -1,a\n"]
    );
}

#[test]
fn too_many_folders_close_files_early() {
    let disk = super::store::Disk(Sandbox::new());
    let mut copying = Copying::new(&disk, "CSVSerDe", ", folders = '{id}', maxOpenFolders = '4'");
    copying.feed(100);
    let ended = copying.sandbox.shell("ulimit -n 40; downpour run job.cql --set follow=false").ok();
    assert_eq!(ended.stderr.matches("more than 4 folders at once").count(), 1);
    let texts = disk.texts(&copying.folder);
    assert_eq!(texts.len(), 100);
    assert!(texts.iter().all(|(name, text)| name.split('/').next() == text.split(',').next()));
}

#[test]
fn mistakes_in_the_script_say_what_to_write() {
    let (disk, sandbox) = (super::store::Disk(Sandbox::new()), Sandbox::new());
    for (more, complaint) in [
        ("folders = '{knid}'", "did you mean \"kind\"?"),
        ("folders = '../{kind}'", "its name starts with . or _"),
        ("folders = '/{kind}'", "has an empty name"),
        ("folders = \"{id:'..'/yyyy}\"", "its name starts with . or _"),
        ("folders = '{kind:yyyy}'", "which is a STRING"),
        ("folders = '{kind'", "has a { without its }"),
        ("rollSize = '0'", "must be 1 byte or more"),
        ("endpoint = 'http://localhost'", "has no property \"endpoint\""),
    ] {
        Copying::new(&disk, "CSVSerDe", &format!(", {more}")).sandbox.run("explain job.cql").failed(2, &[complaint]);
    }
    for (properties, complaint) in [
        ("path = 'gs://bucket/a'", "give a local path, or an s3:// or hdfs:// URL"),
        ("path = 's3:///a'", "names no bucket"),
        ("path = 's3://bucket/a/../b'", "has a part that is empty, . or .."),
        ("path = 's3://bucket', rollSize = '5GiB'", "at most 4GiB"),
        ("path = 's3://bucket', accessKeyId = 'ann'", "give both"),
    ] {
        sandbox.write("job.cql", format!("CREATE OUTPUT STREAM o (id INT) SINK FileOutput PROPERTIES ({properties});"));
        sandbox.run("explain job.cql").failed(2, &[complaint]);
    }
}

//! FileInput, read to its end.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use downpour_engine::Guarantee;
use tempfile::tempdir;

use crate::harness::*;

#[test]
fn the_read_size_changes_the_chunks_and_never_the_rows() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("sheet.csv");
    fs::write(&path, "\u{feff}Sales\r\nText;ID\r\n\"two\nlines\";1\r\n;\r\n\r\nx;y\r\n北京;2").unwrap();
    for (size, is_cut_small) in [("1", true), ("7", true), ("512KiB", false)] {
        let sheet = format("CSVSerDe", &[("skipLines", "1"), ("header", "true"), ("separator", ";")]);
        let seen = Setup::reading("FileInput", &[("path", text(&path)), ("readSize", size)], sheet).run();
        assert_eq!(seen.printed.text(), "1,\"two\nlines\"\n2,北京\n");
        assert!(seen.bad.text().starts_with("7: column \"id\": \"y\" is not a LONG"));
        assert_eq!(seen.chunk_sizes.lock().len() > 2, is_cut_small);
    }
}

#[test]
fn one_file_is_read_whole_by_several_threads() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.csv");
    fs::write(&path, rows(0..20_000)).unwrap();
    let seen = Setup::new("FileInput", &[("path", text(&path)), ("readSize", "4KiB")]).threads(3).run();
    assert_eq!(sorted(&seen.printed.text()), rows(0..20_000));
}

#[test]
fn a_folder_is_read_in_name_order_without_hidden_names_or_subfolders() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    let files =
        [("b", "2,b"), ("a", "1,a\n"), ("empty", ""), (".c", "3,c\n"), ("_SUCCESS", "4,d\n"), ("sub/e", "5,e\n")];
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    assert_eq!(Setup::file(folder.path()).run().printed.text(), "1,a\n2,b\n");
    assert_eq!(Setup::file(&folder.path().join(".c")).run().printed.text(), "3,c\n");
}

#[test]
fn a_glob_reaches_into_folders_and_each_file_has_its_own_header() {
    let folder = tempdir().unwrap();
    let files = [
        ("x/a.csv", "id,text\n1,a\n"),
        ("y/b.csv", "text,id\nb,2\n"),
        ("y/c.txt", "id,text\n3,c\n"),
        ("_temporary/d.csv", "id,text\n4,d\n"),
    ];
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    for pattern in ["*/*.csv", "**/*.csv"] {
        let pattern = folder.path().join(pattern);
        let setup = Setup::reading("FileInput", &[("path", text(&pattern))], format("CSVSerDe", &[("header", "true")]));
        assert_eq!(setup.run().printed.text(), "1,a\n2,b\n");
    }
}

#[test]
fn compressed_files_are_unpacked_through_all_their_members() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.gz"), [gzip(&rows(0..900)), gzip(&rows(900..1000))].concat()).unwrap();
    fs::write(folder.path().join("b.ZST"), [zstd(&rows(1000..1900)), zstd(&rows(1900..2000))].concat()).unwrap();
    fs::write(folder.path().join("c.gz"), gzip("")).unwrap();
    fs::write(folder.path().join("d.zst"), zstd("")).unwrap();
    for threads in [1, 3] {
        assert_eq!(sorted(&Setup::file(folder.path()).threads(threads).run().printed.text()), rows(0..2000));
    }
}

#[test]
fn a_compressed_file_that_is_cut_short_or_misnamed_fails_the_job() {
    let folder = tempdir().unwrap();
    let half = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let all = rows(0..1000);
    for (name, content) in
        [("a.gz", half(gzip(&all))), ("b.zst", half(zstd(&all))), ("c.gz", all.clone().into()), ("d.gz", vec![])]
    {
        let path = folder.path().join(name);
        fs::write(&path, content).unwrap();
        let error = Setup::file(&path).failure();
        assert!(error.message.contains(&format!("cannot unpack {}", path.display())), "{error}");
    }
}

#[test]
fn an_oversize_record_streams_by() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.csv");
    fs::write(&path, format!("1,a\n2,{}\n3,c\n", "x".repeat(4 << 20))).unwrap();
    let limited = format("CSVSerDe", &[("maxRecordSize", "64KiB")]);
    let seen = Setup::reading("FileInput", &[("path", text(&path))], limited).run();
    assert_eq!(seen.printed.text(), "1,a\n3,c\n");
    assert_eq!(seen.bad.text(), "2: the record is too long: maxRecordSize is 65536 bytes\n");
    assert!(seen.chunk_sizes.lock().iter().sum::<usize>() < 2048);
}

/// Event time makes the job take turns among the files, so each is closed and opened again many times.
#[test]
fn more_files_than_are_kept_open_are_each_read_once() {
    let folder = tempdir().unwrap();
    for file in 0..300 {
        let content: String = (0..20).map(|turn| turn * 300 + file).map(|id| rows(id..id + 1)).collect();
        let (extension, bytes) = if file % 2 == 0 { ("csv", content.into()) } else { ("gz", gzip(&content)) };
        fs::write(folder.path().join(format!("{file}.{extension}")), bytes).unwrap();
    }
    for idle_timeout in [None, Some(NEVER)] {
        let setup = Setup::new("FileInput", &[("path", text(folder.path())), ("readSize", "100")]);
        assert_eq!(sorted(&Setup { idle_timeout, ..setup }.run().printed.text()), rows(0..6000));
    }
}

#[test]
fn a_path_without_files_is_refused_before_the_job_starts() {
    let folder = tempdir().unwrap();
    let cases = [("missing.csv", "missing.csv does not exist"), ("*.csv", "no file matches"), ("", "holds no files")];
    for (name, complaint) in cases {
        let error = Setup::file(&folder.path().join(name)).refusal();
        assert!(error.message.contains(complaint), "{error}");
    }
    assert!(Setup::file("missing.csv".as_ref()).refusal().hint.unwrap().starts_with("relative paths start at"));
}

/// The test runs itself in a child process, whose standard input it can fill.
#[test]
fn standard_input_is_read_to_its_end() {
    const IS_CHILD: &str = "DOWNPOUR_TEST_READS_STDIN";
    if std::env::var_os(IS_CHILD).is_some() {
        let setup = Setup::file("-".as_ref());
        assert_eq!(setup.source.guarantee(), Guarantee::ExactlyOnceFromLog);
        return assert_eq!(setup.run().printed.text(), rows(0..20_000));
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "file_input::standard_input_is_read_to_its_end"]).env(IS_CHILD, "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(rows(0..20_000).trim_end().as_bytes()).unwrap();
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[cfg(unix)]
#[test]
fn a_named_pipe_gives_rows_as_they_come_and_does_not_hold_up_a_stop() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let running = Setup::file(&path).start();
    let mut pipe = fs::OpenOptions::new().write(true).open(&path).unwrap();
    pipe.write_all(b"1,a\n2,ha").unwrap();
    running.expect("1,a\n");
    pipe.write_all(b"lf\n3,unfinis").unwrap();
    running.expect("1,a\n2,half\n");
    assert_eq!(running.stop(), "1,a\n2,half\n");
}

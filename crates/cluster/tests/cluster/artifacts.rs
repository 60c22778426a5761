//! Packing, unpacking, verifying and deleting jobs' files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use downpour_cluster::artifact::{UNPACKED_BYTES_MAX, collect_garbage, pack, unpack};
use downpour_cluster::model::{Artifact, Record};
use downpour_cluster::store::Embedded;
use downpour_cluster::{Command, Control, ControlError, Setup, SharedStorage, Submission};
use flate2::write::GzEncoder;
use tar::{EntryType, Header};
use tempfile::TempDir;

use crate::world::job;

/// An archive as no careful packer would make it: each entry has a kind, a name, a stated size and its bytes.
fn raw(entries: &[(EntryType, &str, u64, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(kind, name, size, bytes) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_link_name("..").unwrap();
        header.set_mode(0o6777);
        header.set_size(size);
        header.set_cksum();
        builder.append(&header, bytes).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn files_come_back_as_they_were_packed() {
    let (from, to) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let deep = format!("resources/{}/词.py", "long".repeat(40));
    for name in ["job.cql", &deep] {
        fs::create_dir_all(from.path().join(name).parent().unwrap()).unwrap();
        fs::write(from.path().join(name), name).unwrap();
    }
    let packed = pack([("", from.path())], Vec::new()).unwrap();
    fs::write(from.path().join("job.cql"), "job.cql").unwrap();
    assert!(packed == pack([("", from.path())], Vec::new()).unwrap(), "times are left out");
    unpack(&packed[..], to.path()).unwrap();
    for name in ["job.cql", &deep] {
        assert_eq!(fs::read_to_string(to.path().join(name)).unwrap(), name);
        assert!(fs::metadata(to.path().join(name)).unwrap().permissions().readonly());
    }
}

#[test]
fn a_wrong_archive_is_refused_and_writes_nothing_outside_its_folder() {
    use EntryType::{Fifo, GNULongName, Link, Regular, Symlink};
    let outer = TempDir::new().unwrap();
    let (absolute, long) = (outer.path().join("escaped").display().to_string(), vec![b'a'; 200_000]);
    let whole = pack_text("job.cql", &(0..5000).map(|number| number.to_string()).collect::<String>());
    for (archive, words) in [
        (raw(&[(Regular, "../escaped", 1, b"x")]), "leads out"),
        (raw(&[(Regular, "a/../../escaped", 1, b"x")]), "leads out"),
        (raw(&[(Regular, &absolute, 1, b"x")]), "leads out"),
        (raw(&[(GNULongName, "././@LongLink", 10, b"../escaped"), (Regular, "a", 1, b"x")]), "leads out"),
        (raw(&[(Symlink, "up", 0, b""), (Regular, "up/escaped", 1, b"x")]), "is a link"),
        (raw(&[(Link, "up", 0, b"")]), "is a link"),
        (raw(&[(Fifo, "pipe", 0, b"")]), "special file"),
        (raw(&[(Regular, "a", 1, b"x"), (Regular, "a", 1, b"y")]), "collides"),
        (raw(&[(Regular, "a", 1, b"x"), (Regular, "a/b", 1, b"y")]), "collides"),
        (raw(&[(Regular, "huge", UNPACKED_BYTES_MAX + 1, b"")]), "4 GiB"),
        (raw(&[(GNULongName, "././@LongLink", long.len() as u64, &long), (Regular, "a", 1, b"x")]), "too long"),
        (whole[..whole.len() / 2].to_vec(), "not a whole .tar.gz"),
        (b"SELECT 1;".to_vec(), "not a whole .tar.gz"),
    ] {
        let folder = TempDir::new_in(&outer).unwrap();
        let refusal = unpack(&archive[..], folder.path()).unwrap_err();
        assert!(matches!(&refusal, ControlError::Invalid(error) if error.message.contains(words)), "{refusal:?}");
        assert_eq!(names(outer.path()).len(), 1);
    }
}

pub fn setup(folder: &Path) -> Setup {
    let (store, storage) =
        (Embedded::open(folder.join("store")).unwrap(), SharedStorage::folder(&folder.join("storage")));
    Setup { store: Arc::new(store), storage, data: folder.join("one"), executable: "downpour".into(), tls: None }
}

#[test]
fn files_that_do_not_have_their_hash_are_not_run_until_they_are_uploaded_again() {
    let folder = TempDir::new().unwrap();
    let (setup, packed) = (setup(folder.path()), pack_text("job.cql", "good"));
    let one = Control::new(setup.clone()).unwrap();
    let other = Control::new(Setup { data: folder.path().join("other"), ..setup }).unwrap();
    let (artifact, pieces) = (one.put_artifact(&packed[..]).unwrap(), folder.path().join("storage/artifacts"));
    let piece = pieces.join(&names(&pieces)[0]);
    fs::write(&piece, pack_text("job.cql", "evil")).unwrap();

    let command = Command::Script { file: "../job.cql".into(), args: Vec::new() };
    let submit =
        || other.submit(Submission { artifact: artifact.clone(), command: command.clone(), ..Default::default() });
    assert!(submit().unwrap_err().to_string().contains("do not have their hash"));
    assert_eq!(names(&folder.path().join("other/artifacts")), [""; 0]);
    one.put_artifact(&packed[..]).unwrap();
    assert_eq!(submit().unwrap_err().to_string(), "the artifact has no file \"../job.cql\" to run");
}

#[test]
fn only_old_artifacts_that_no_job_needs_are_deleted() {
    let folder = TempDir::new().unwrap();
    let setup = setup(folder.path());
    let (control, store) = (Control::new(setup.clone()).unwrap(), &*setup.store);
    let [needed, _] = ["needed", "unused"].map(|text| control.put_artifact(&pack_text("a", text)[..]).unwrap());
    let (mut job, artifact) = (job("job", 1), Artifact::get(store, &needed).unwrap().unwrap().value);
    job.former = Some(downpour_cluster::model::Version { artifact: artifact.clone(), ..Default::default() });
    store.transact(&[], &[job.put()]).unwrap();

    let left = |minutes: u64| {
        collect_garbage(store, &setup.storage, artifact.used_at + minutes * 60_000).unwrap();
        (Artifact::all(store).unwrap().len(), names(&folder.path().join("storage/artifacts")))
    };
    assert_eq!((left(59).0, left(59).1.len()), (2, 2));
    assert_eq!(left(120), (1, vec![format!("{needed}-{}-0000", artifact.uploaded_at)]));
}

/// An artifact of one file.
pub fn pack_text(name: &str, text: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    pack([(name, file.path())], Vec::new()).unwrap()
}

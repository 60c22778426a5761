//! Stored objects, each with its eight bytes of kind and version before its body, and its checksum after.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use downpour_engine::checkpoint::{
    Manifest, Object, ObjectStorage, Shape, Sieve, Storage, StoredState, savepoint, segment,
};
use object_store::memory::InMemory;

fn storage() -> ObjectStorage {
    ObjectStorage::new(Arc::new(InMemory::new()), "memory").unwrap()
}

/// With a checksum that fits it is looked into, and with any other it is refused.
pub fn manifest(input: &[u8]) {
    static STORAGE: LazyLock<ObjectStorage> = LazyLock::new(storage);
    let name = Object::manifest(1).to_string();
    let read = |checksum: u32, covered: &[u8]| {
        STORAGE.delete(&name).unwrap();
        STORAGE.create(&name, vec![[covered, &checksum.to_le_bytes()].concat().into()]).unwrap();
        Manifest::latest(&*STORAGE)
    };
    let covered = &input[..input.len().saturating_sub(4)];
    assert!(read(crc32fast::hash(covered) ^ 1, covered).is_err());
    if let Ok(Some(manifest)) = read(crc32fast::hash(covered), covered) {
        Shape::default().changes_from(&Shape::held_by(&manifest));
        let _ = savepoint::take(&*STORAGE, &storage());
    }
}

/// Merging segments leaves the state as it was, with removals or without.
pub fn segment(input: &[u8]) {
    let Some(body) = input.get(8..input.len().saturating_sub(4)) else { return };
    let segments = Vec::from_iter(body.split(|&byte| byte == b'~').map(Bytes::copy_from_slice));
    // The first section's name follows its length.
    let name = body.split_first().and_then(|(&length, rest)| str::from_utf8(rest.get(..length.into())?).ok());
    let Ok(stored) = StoredState::of(&segments) else { return };
    let state = |stored: &StoredState| {
        let mut state = BTreeMap::new();
        let add = |entry: segment::Entry| {
            assert_eq!(state.insert((entry.pane, entry.group.0, entry.key.to_vec()), entry.value.to_vec()), None);
        };
        stored.entries(name.unwrap_or_default(), |_| true, add).unwrap();
        state
    };
    for kept in [0, 1] {
        let mut sieve = Sieve::new(kept == 0);
        let sifted =
            Vec::from_iter(segments[kept..].iter().rev().flat_map(|segment| sieve.sift(segment, || {}).unwrap()));
        let merged = [sieve.finish(), sifted].concat().concat();
        assert_eq!(state(&StoredState::of(&[&segments[..kept], &[merged.into()]].concat()).unwrap()), state(&stored));
    }
}

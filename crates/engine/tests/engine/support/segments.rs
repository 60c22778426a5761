//! One piece of state's segments, saved, merged and read without a job.

use bytes::Bytes;
use downpour_engine::Memory;
use downpour_engine::checkpoint::{self, Author, Folder, Object, SegmentFile, SegmentWriter, Storage, StoredState};
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Changes, State};

use super::Disk;

const AT: Object = Object { folder: Folder::State, number: 1, generation: 1, worker: 0, part: 0 };

pub fn thread(index: usize, count: usize) -> ThreadId {
    ThreadId { index, count, worker_first: 0 }
}

pub fn save(state: &mut dyn State, thread: ThreadId) -> Vec<u8> {
    let (mut changes, mut pieces) = (Changes::default(), Vec::new());
    state.save(&mut changes, thread);
    changes.finish("state", &mut pieces);
    pieces.concat()
}

fn written(segments: &[Bytes]) -> (Disk, Vec<SegmentFile>) {
    let (disk, mut writer) = (Disk::default(), SegmentWriter::new(AT, Author::Worker, 0));
    segments.iter().for_each(|segment| writer.add(&disk, vec![Bytes::new(), segment.clone()]).unwrap());
    let files = writer.finish(&disk).unwrap();
    (disk, files)
}

/// As a start reads them. With no memory, each is sorted by itself, on disk.
pub fn stored(segments: &[Bytes], memory: Option<&Memory>) -> StoredState {
    let (disk, files) = written(segments);
    StoredState::read(&disk, &files, memory, &|| true).unwrap()
}

pub fn merge(segments: &[Bytes], memory: Option<&Memory>, is_whole: bool) -> Bytes {
    let (disk, files) = written(segments);
    let merged = checkpoint::merge(&disk, &files, is_whole, AT, memory, &|| true).unwrap();
    let body = |file: &SegmentFile| disk.get(&file.name).unwrap().unwrap().slice(8..8 + file.bytes as usize);
    Vec::from_iter(merged.iter().map(body)).concat().into()
}

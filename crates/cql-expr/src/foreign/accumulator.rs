//! The running state of one of DataFusion's aggregates, and its saved form.

use std::cell::RefCell;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::ArrowError;
use datafusion_expr::Accumulator;

use super::ForeignAggregate;
use super::bridge::reason;
use crate::isolate::contain;

/// The first byte of a saved state. An Arrow IPC stream of one row follows it, or the text of a failure.
const SAVED_STATE: u8 = 0;
const SAVED_FAILURE: u8 = 1;

/// The state of a [`ForeignAggregate`] for one group.
///
/// If an update fails, the state no longer describes the group. From then on [`value`](Self::value)
/// gives the reason, and so does any accumulator that this one is merged into.
pub struct ForeignAccumulator {
    aggregate: ForeignAggregate,
    /// DataFusion needs `&mut` even to read.
    state: RefCell<Result<Box<dyn Accumulator>, String>>,
}

impl ForeignAccumulator {
    pub(super) fn new(aggregate: ForeignAggregate) -> Self {
        ForeignAccumulator { state: RefCell::new(aggregate.0.start()), aggregate }
    }

    /// Adds rows, given as the values of [`ForeignAggregate::arguments`].
    pub fn add(&mut self, arguments: &[ArrayRef]) {
        _ = self.update(|state| state.update_batch(&self.send(arguments)?).map_err(reason));
    }

    /// Whether [`remove`](Self::remove) works. If not, start afresh from the rows that stay.
    pub fn can_remove(&self) -> bool {
        self.aggregate.0.removable
    }

    /// Takes out rows that were added.
    pub fn remove(&mut self, arguments: &[ArrayRef]) {
        _ = self.update(|state| state.retract_batch(&self.send(arguments)?).map_err(reason));
    }

    /// Appends the state, which stays usable. The bytes do not say where they end.
    pub fn save(&self, out: &mut Vec<u8>) {
        let saved = self.update(|state| {
            let values = state.state().map_err(reason)?;
            let arrays = values.iter().map(|value| value.to_array()).collect::<Result<Vec<_>, _>>().map_err(reason)?;
            // Some accumulators give their state away rather than copy it.
            *state = self.aggregate.0.start()?;
            state.merge_batch(&arrays).map_err(reason)?;
            encode(arrays).map_err(|error| error.to_string())
        });
        let (tag, bytes) = saved.map_or_else(|why| (SAVED_FAILURE, why.into_bytes()), |bytes| (SAVED_STATE, bytes));
        out.push(tag);
        out.extend(bytes);
    }

    /// Adds the rows of a saved state, as if they came after those here.
    pub fn merge(&mut self, saved: &[u8]) {
        _ = self.update(|state| match saved {
            [SAVED_STATE, stream @ ..] => {
                let batch = decode(stream).ok_or("the saved state is damaged")?;
                state.merge_batch(batch.columns()).map_err(reason)
            }
            [SAVED_FAILURE, why @ ..] => Err(String::from_utf8_lossy(why).into_owned()),
            _ => Err("the saved state is damaged".to_owned()),
        });
    }

    /// The aggregate of the rows so far: one row, of [`ForeignAggregate::result_type`].
    pub fn value(&self) -> Result<ArrayRef, String> {
        let (call, name) = (&self.aggregate.0, self.aggregate.name());
        let value = match &mut *self.state.borrow_mut() {
            Ok(state) => contain(|| state.evaluate().and_then(|value| value.to_array()).map_err(reason)),
            Err(why) => Err(why.clone()),
        };
        value.and_then(|array| call.bridge.receive(name, &array, call.ty)).map_err(|why| format!("{name}: {why}"))
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.state.borrow().as_ref().map_or_else(String::len, |state| state.size())
    }

    fn send(&self, arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>, String> {
        arguments.iter().enumerate().map(|(index, array)| self.aggregate.0.bridge.send(index, array)).collect()
    }

    /// Runs a change of the state, and remembers if it fails.
    fn update<T>(&self, change: impl FnOnce(&mut Box<dyn Accumulator>) -> Result<T, String>) -> Result<T, String> {
        let mut slot = self.state.borrow_mut();
        let state = slot.as_mut().map_err(|why| why.clone())?;
        contain(|| change(state)).inspect_err(|why| *slot = Err(why.clone()))
    }
}

fn encode(arrays: Vec<ArrayRef>) -> Result<Vec<u8>, ArrowError> {
    let batch = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?;
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
    writer.write(&batch)?;
    writer.into_inner()
}

fn decode(stream: &[u8]) -> Option<RecordBatch> {
    StreamReader::try_new(stream, None).ok()?.next()?.ok()
}

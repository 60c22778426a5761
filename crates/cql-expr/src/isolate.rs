//! Runs code that is not ours, so that what goes wrong in it costs only the rows at fault.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use arrow_select::interleave::interleave;

use crate::batch::Batch;
use crate::value::Value;
use crate::{RowErrors, allowance};

/// Computes some rows from their arguments. It may blame single rows, or fail as a whole.
pub(crate) type Attempt<'a> = &'a dyn Fn(&[Value], usize, &mut RowErrors) -> Result<ArrayRef, String>;

/// Turns a panic into an error.
pub(crate) fn contain<T>(run: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panicked: {}", message.unwrap_or("no message")))
    })
}

/// Runs the function `name` on the `wanted` rows, halving any run of them that fails as a whole.
pub(crate) fn isolate(name: &str, batch: &mut Batch, wanted: Option<&BooleanBuffer>, attempt: Attempt) -> ArrayRef {
    let wanted = wanted.filter(|wanted| wanted.count_set_bits() < batch.rows);
    let mut errors = Vec::new();
    let mut pieces = Vec::new();
    let places: Option<Vec<usize>> = wanted.map(|wanted| wanted.set_indices().collect());
    let count = places.as_ref().map_or(batch.rows, Vec::len);
    let mask = wanted.map(|wanted| BooleanArray::new(wanted.clone(), None));
    let pick =
        |array: &ArrayRef| mask.as_ref().map_or(array.clone(), |mask| filter(array, mask).expect("equal lengths"));
    let args: Vec<Value> = batch.args.iter().map(|arg| arg.subset(pick)).collect();

    let mut pending: Vec<Range<usize>> = (count > 0).then_some(0..count).into_iter().collect();
    while let Some(run) = pending.pop() {
        allowance::check_time();
        match try_run(&args, &run, batch, attempt) {
            Ok((array, blamed)) => {
                errors.extend(blamed.into_iter().map(|(row, reason)| (run.start + row, reason)));
                pieces.push((run, array));
            }
            Err(reason) if run.len() == 1 => errors.push((run.start, reason)),
            Err(_) => pending.extend([run.start + run.len() / 2..run.end, run.start..run.start + run.len() / 2]),
        }
    }

    let place = |row: usize| places.as_ref().map_or(row, |places| places[row]);
    batch.errors.extend(errors.into_iter().map(|(row, reason)| (place(row), format!("{name}: {reason}"))));
    if let [(run, array)] = pieces.as_slice()
        && run.len() == batch.rows
    {
        return array.clone();
    }
    let mut picks = vec![(pieces.len(), 0); batch.rows];
    for (piece, (run, _)) in pieces.iter().enumerate() {
        run.clone().for_each(|row| picks[place(row)] = (piece, row - run.start));
    }
    let null = new_null_array(&batch.ty.arrow(), 1);
    let arrays: Vec<&dyn Array> = pieces.iter().map(|(_, array)| array).chain([&null]).map(AsRef::as_ref).collect();
    interleave(&arrays, &picks).expect("the pieces have one type")
}

fn try_run(
    args: &[Value],
    run: &Range<usize>,
    batch: &Batch,
    attempt: Attempt,
) -> Result<(ArrayRef, RowErrors), String> {
    let args: Vec<Value> = args.iter().map(|arg| arg.subset(|array| array.slice(run.start, run.len()))).collect();
    let mut blamed = Vec::new();
    let array = contain(|| attempt(&args, run.len(), &mut blamed))?;
    if *array.data_type() != batch.ty.arrow() || array.len() != run.len() {
        return Err(format!("must return one {} for each row", batch.ty));
    }
    if blamed.iter().any(|(row, _)| *row >= run.len()) {
        return Err("reported an error for a row that it was not given".to_owned());
    }
    Ok((array, blamed))
}

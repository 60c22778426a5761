//! Functions that users write in Rust.

use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_cql_syntax::Diagnostic;
use downpour_formats::Type;

use super::Call;
use crate::RowErrors;
use crate::bind::Bound;
use crate::isolate::{contain, isolate};

/// A user's scalar function, computed a batch at a time.
///
/// It is called from many threads at once and must not block. It may be given a row more than once:
/// after a restart, and when it panics, as the batch is then halved until the rows at fault are found.
pub trait ScalarFunction: Send + Sync {
    /// The type of the result for these argument types, or why it does not take them.
    fn return_type(&self, arguments: &[Type]) -> Result<Type, String>;

    /// Computes `rows` values, in the Arrow type of the result. Each argument has `rows` values, NULLs
    /// included. A row that cannot be computed is added to `errors`, and its value is ignored.
    fn eval(&self, arguments: &[ArrayRef], rows: usize, errors: &mut RowErrors) -> ArrayRef;
}

pub(super) fn bind(call: Call, function: Arc<dyn ScalarFunction>) -> Bound {
    let types: Vec<Type> = call.args.iter().map(|arg| arg.ty).collect();
    let name = call.name.to_owned();
    let ty =
        contain(|| function.return_type(&types)).map_err(|why| Diagnostic::new(call.span, format!("{name}: {why}")))?;
    let operation = call.operation(move |batch| {
        isolate(&name, batch, batch.selection, &|args, rows, errors| {
            let arrays: Vec<ArrayRef> = args.iter().map(|arg| arg.clone().into_array(rows)).collect();
            Ok(function.eval(&arrays, rows, errors))
        })
    });
    Ok(operation.fallible(true).volatile(true).apply(ty, call.args))
}

//! Calls of DataFusion's scalar functions.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::FieldRef;
use datafusion_common::config::ConfigOptions;
use datafusion_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, Volatility};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Type, Zone};

use super::bridge::{Bridge, must_stay_a_call, our_type, reason, refusal};
use super::shortcuts::shortcut;
use super::size::{affordable_rows, at_least_zero};
use crate::Expr;
use crate::bind::Bound;
use crate::describe::Form;
use crate::expr::Operation;
use crate::isolate::{contain, isolate};

/// These are about Arrow's nested types or DataFusion's own plans, neither of which a script can have.
const INAPPLICABLE: &[&str] = &[
    "arrow_cast",
    "arrow_field",
    "arrow_metadata",
    "arrow_try_cast",
    "cast_to_type",
    "file_row_index",
    "get_field",
    "input_file_name",
    "named_struct",
    "struct",
    "try_cast_to_type",
    "union_extract",
    "union_tag",
    "with_metadata",
];

pub(super) static FUNCTIONS: LazyLock<BTreeMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut table = BTreeMap::new();
    for function in datafusion_functions::all_default_functions() {
        if !INAPPLICABLE.contains(&function.name()) {
            table.extend(function.aliases().iter().map(|alias| (alias.clone(), function.clone())));
            table.insert(function.name().to_owned(), function);
        }
    }
    table
});

pub(crate) fn is_scalar(name: &str) -> bool {
    FUNCTIONS.contains_key(name)
}

/// Binds a call of a function for which [`is_scalar`] holds.
pub(crate) fn bind_scalar(name: &str, mut args: Vec<Expr>, span: Span, zone: &Zone) -> Bound {
    let function = &FUNCTIONS[name];
    if let ("lpad" | "rpad", [_, length, ..]) = (name, &mut args[..]) {
        *length = at_least_zero(length.clone());
    }
    let call = contain(|| Prepared::new(function, &mut args, zone)).map_err(|message| {
        let error = Diagnostic::new(span, message);
        match function.documentation().and_then(|page| page.syntax_example.lines().next()) {
            Some(usage) => error.hint(format!("write {usage}")),
            None => error,
        }
    })?;
    let form = Form::Function(function.name().to_owned());
    if let Some(kernel) = shortcut(function.name(), &args) {
        return Ok(Operation::new(form, kernel).apply(call.ty, args));
    }
    let volatile = function.signature().volatility == Volatility::Volatile;
    let (ty, name) = (call.ty, name.to_owned());
    let operation = Operation::new(form, move |batch| {
        let wanted = affordable_rows(call.function.name(), batch);
        isolate(&name, batch, wanted.as_ref(), &|args, rows, _| {
            call.invoke(rows, |index| call.bridge.send(index, &args[index].clone().into_array(rows)))
        })
    });
    let operation = operation.fallible(true).volatile(volatile);
    Ok(if must_stay_a_call(function.name()) { operation.unfolded(ty, args) } else { operation.apply(ty, args) })
}

struct Prepared {
    function: ScalarUDF,
    bridge: Bridge,
    result: FieldRef,
    ty: Type,
    options: Arc<ConfigOptions>,
}

impl Prepared {
    fn new(function: &ScalarUDF, args: &mut [Expr], zone: &Zone) -> Result<Prepared, String> {
        let name = function.name();
        let failure = |error| format!("{name}: {}", reason(error));
        let bridge = Bridge::new(function, args, Type::Double, zone)?;
        let mut options = ConfigOptions::default();
        if let Some(zone_name) = &bridge.zone_name {
            options.set("datafusion.execution.time_zone", zone_name).map_err(failure)?;
        }
        let function = function.inner().with_updated_config(&options).unwrap_or_else(|| function.clone());
        let constants: Vec<_> = bridge.constants.iter().map(Option::as_ref).collect();
        let arguments = ReturnFieldArgs { arg_fields: &bridge.fields, scalar_arguments: &constants };
        let result = function.return_field_from_args(arguments).map_err(failure)?;
        let ty = our_type(result.data_type()).ok_or_else(|| refusal(name, args))?;
        let call = Prepared { function, bridge, result, ty, options: Arc::new(options) };

        // What fails with no rows, such as an unknown unit, would fail every row: better to say so now.
        if call.bridge.constants.contains(&None) {
            let no_rows = |index: usize| Ok(new_empty_array(call.bridge.fields[index].data_type()));
            call.invoke(0, no_rows).map_err(|why| format!("{name}: {why}"))?;
        }
        Ok(call)
    }

    /// `column` gives each argument that is not constant, in DataFusion's type.
    fn invoke(&self, rows: usize, column: impl Fn(usize) -> Result<ArrayRef, String>) -> Result<ArrayRef, String> {
        let args = self.bridge.constants.iter().enumerate().map(|(index, constant)| match constant {
            Some(constant) => Ok(ColumnarValue::Scalar(constant.clone())),
            None => column(index).map(ColumnarValue::Array),
        });
        let arguments = ScalarFunctionArgs {
            args: args.collect::<Result<_, _>>()?,
            arg_fields: self.bridge.fields.clone(),
            number_rows: rows,
            return_field: self.result.clone(),
            config_options: self.options.clone(),
        };
        let array = self.function.invoke_with_args(arguments).and_then(|value| value.into_array(rows));
        self.bridge.receive(self.function.name(), &array.map_err(reason)?, self.ty)
    }
}

//! Finds the function that a name stands for, and checks its arguments.

mod choices;
mod numbers;
mod strings;
mod times;
mod user;

use std::ops::RangeInclusive;

use arrow_array::ArrayRef;
use downpour_cql_syntax::{Diagnostic, Span, ast};
use downpour_formats::{Type, Zone, nearest};

pub(crate) use strings::concatenation;
pub use user::ScalarFunction;

use crate::batch::Batch;
use crate::bind::{Bound, Operand};
use crate::coerce::is_integer;
use crate::describe::Form;
use crate::expr::Operation;
use crate::{Environment, Expr, ForeignAggregate, foreign};

/// A function with a kernel of ours.
struct Builtin {
    name: &'static str,
    /// Its parameters, for messages. `?` marks an optional one, and `…` any number more.
    parameters: &'static str,
    bind: fn(Call) -> Bound,
}

const fn builtin(name: &'static str, parameters: &'static str, bind: fn(Call) -> Bound) -> Builtin {
    Builtin { name, parameters, bind }
}

impl Builtin {
    fn arity(&self) -> RangeInclusive<usize> {
        let listed = self.parameters.split_terminator(',').count();
        let required = listed - self.parameters.matches(['?', '…']).count();
        required..=if self.parameters.ends_with('…') { usize::MAX } else { listed }
    }
}

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    [strings::BUILTINS, numbers::BUILTINS, times::BUILTINS, choices::BUILTINS].into_iter().flatten()
}

const AGGREGATES: &[&str] = &["count", "sum", "avg", "min", "max"];

/// The functions that a query computes, with where each belongs.
const QUERY_FUNCTIONS: &[(&str, &str)] = &[
    ("previous", "it belongs in the select list or WHERE of a query over one stream, and does not nest"),
    ("unnest", "write unnest(split(text, separator)) as a whole item of a select list"),
    ("split", "write unnest(split(text, separator)) for a row for each part, or split_part for one part"),
    ("row_number", "write row_number() OVER (ORDER BY …) in a select list or QUALIFY"),
    ("rank", "write rank() OVER (ORDER BY …) in a select list or QUALIFY"),
];

/// The names of all built-in functions and aggregates, sorted.
pub fn function_names() -> Vec<String> {
    let own = builtins().map(|builtin| builtin.name).chain(AGGREGATES.iter().copied());
    let own = own.chain(QUERY_FUNCTIONS.iter().map(|(name, _)| *name));
    let mut names: Vec<String> = own.chain(foreign::names()).map(str::to_owned).collect();
    names.sort();
    names.dedup();
    names
}

/// Refuses a call that is not of a scalar function, before its arguments can raise lesser errors.
pub(crate) fn check_scalar(call: &ast::Call, span: Span, environment: &Environment) -> Result<(), Diagnostic> {
    let name = call.name.text.as_str();
    if let Some((_, hint)) = QUERY_FUNCTIONS.iter().find(|(known, _)| *known == name) {
        return Err(Diagnostic::new(span, format!("{name} cannot be used here")).hint(*hint));
    }
    if let Some(over) = &call.over {
        return Err(Diagnostic::new(over.span, format!("{name} takes no OVER"))
            .hint("OVER is for row_number and rank; aggregates take their rows from the window and GROUP BY"));
    }
    let is_ours = builtins().any(|builtin| builtin.name == name) || environment.functions.contains_key(name);
    if !is_ours && (AGGREGATES.contains(&name) || ForeignAggregate::is_name(name)) {
        return Err(Diagnostic::new(span, format!("the aggregate {name} cannot be used here"))
            .hint("aggregates belong in the select list and HAVING, and do not nest"));
    }
    if !is_ours && !foreign::is_scalar(name) {
        let known = function_names();
        let candidates = known.iter().chain(environment.functions.keys()).map(String::as_str);
        return Err(Diagnostic::new(call.name.span, format!("there is no function \"{name}\""))
            .suggest(nearest(name, candidates)));
    }
    if call.distinct || call.star {
        return Err(Diagnostic::new(span, format!("{name} is not an aggregate, so it takes neither DISTINCT nor *")));
    }
    Ok(())
}

/// Binds a call that [`check_scalar`] has passed.
pub(crate) fn call(name: &str, operands: Vec<Operand>, span: Span, environment: &Environment) -> Bound {
    let (args, spans) = operands.into_iter().unzip();
    let mut call = Call { name, parameters: "", args, spans, span, zone: &environment.zone };
    if let Some(builtin) = builtins().find(|builtin| builtin.name == name) {
        call.parameters = builtin.parameters;
        if !builtin.arity().contains(&call.args.len()) {
            let plural = if call.args.len() == 1 { "" } else { "s" };
            let message = format!("{name} does not take {} argument{plural}", call.args.len());
            return Err(Diagnostic::new(span, message).hint(call.usage()));
        }
        return (builtin.bind)(call);
    }
    match environment.functions.get(name) {
        Some(function) => user::bind(call, function.clone()),
        None => call.delegate(),
    }
}

/// A call that is being bound.
struct Call<'a> {
    name: &'a str,
    parameters: &'static str,
    args: Vec<Expr>,
    spans: Vec<Span>,
    span: Span,
    zone: &'a Zone,
}

impl Call<'_> {
    fn usage(&self) -> String {
        format!("write {}({})", self.name, self.parameters)
    }

    /// Checks the argument at `index`, if there is one. The literal NULL takes the type `usual`.
    fn expect(&mut self, index: usize, what: &str, usual: Type, accepts: fn(Type) -> bool) -> Result<(), Diagnostic> {
        let Some(arg) = self.args.get_mut(index) else { return Ok(()) };
        *arg = arg.clone().or_typed(usual);
        let ty = arg.ty;
        if accepts(ty) {
            return Ok(());
        }
        let hint = match usual {
            Type::String => "convert it with tostring(x)".to_owned(),
            Type::Timestamp if is_integer(ty) => "read epoch milliseconds with CAST(x AS TIMESTAMP)".to_owned(),
            _ => self.usage(),
        };
        let message = format!("argument {} of {} must be {what}, not {ty}", index + 1, self.name);
        Err(Diagnostic::new(self.spans[index], message).hint(hint))
    }

    fn string(&mut self, index: usize) -> Result<(), Diagnostic> {
        self.expect(index, "STRING", Type::String, |ty| ty == Type::String)
    }

    fn integer(&mut self, index: usize) -> Result<(), Diagnostic> {
        self.expect(index, "INT or LONG", Type::Int, is_integer)
    }

    fn operands(&self) -> Vec<Operand> {
        self.args.iter().cloned().zip(self.spans.iter().copied()).collect()
    }

    fn operation(&self, kernel: impl Fn(&mut Batch) -> ArrayRef + Send + Sync + 'static) -> Operation {
        Operation::new(Form::Function(self.name.to_owned()), kernel)
    }

    /// The bound call, for a kernel that never fails.
    fn total(self, ty: Type, kernel: impl Fn(&mut Batch) -> ArrayRef + Send + Sync + 'static) -> Bound {
        Ok(self.operation(kernel).apply(ty, self.args))
    }

    /// The bound call, for a kernel whose result may overflow.
    fn checked(self, ty: Type, kernel: impl Fn(&mut Batch) -> ArrayRef + Send + Sync + 'static) -> Bound {
        Ok(self.operation(kernel).fallible(true).apply(ty, self.args))
    }

    /// Leaves the call to DataFusion's function of the same name.
    fn delegate(self) -> Bound {
        foreign::bind_scalar(self.name, self.args, self.span, self.zone)
    }
}

/// `toint(x)` and its kin.
fn conversion(mut call: Call, to: Type) -> Bound {
    crate::bind::cast(call.args.remove(0), to, call.span, call.zone)
}

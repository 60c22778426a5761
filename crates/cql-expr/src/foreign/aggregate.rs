//! Calls of DataFusion's aggregates.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow_schema::{FieldRef, Schema};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::{Column, Literal};
use downpour_formats::{Type, Zone};

use super::ForeignAccumulator;
use super::bridge::{Bridge, our_type, reason, refusal};
use crate::Expr;
use crate::isolate::contain;

/// CQL defines the first five itself, and has no grouping sets.
const LEFT_OUT: &[&str] = &["count", "sum", "avg", "min", "max", "grouping"];

/// These return one of their values untouched, so a bare DECIMAL can pass through as bytes.
const PICKERS: &[&str] = &["any_value", "first_value", "last_value", "nth_value"];

/// Only these end in the same state whether a row left or never came. Running moments keep the rounding
/// error of every value that they have seen.
const EXACTLY_REMOVABLE: &[&str] = &["median", "percentile_cont"];

pub(super) static AGGREGATES: LazyLock<BTreeMap<String, Arc<AggregateUDF>>> = LazyLock::new(|| {
    let mut table = BTreeMap::new();
    for function in datafusion_functions_aggregate::all_default_aggregate_functions() {
        if !LEFT_OUT.contains(&function.name()) {
            table.extend(function.aliases().iter().map(|alias| (alias.clone(), function.clone())));
            table.insert(function.name().to_owned(), function);
        }
    }
    table
});

/// A call of an aggregate other than `count`, `sum`, `avg`, `min` and `max`. It is cheap to clone.
#[derive(Clone)]
pub struct ForeignAggregate(pub(super) Arc<Prepared>);

pub(super) struct Prepared {
    pub function: Arc<AggregateUDF>,
    pub bridge: Bridge,
    pub ty: Type,
    pub removable: bool,
    arguments: Vec<Expr>,
    result: FieldRef,
    schema: Schema,
    inputs: Vec<Arc<dyn PhysicalExpr>>,
}

impl ForeignAggregate {
    /// Whether there is such an aggregate. The name is in lower case.
    pub fn is_name(name: &str) -> bool {
        AGGREGATES.contains_key(name)
    }

    /// The call `name(args)`: `None` if there is no such aggregate, an error if it does not take the arguments.
    pub fn find(name: &str, args: &[Expr]) -> Option<Result<ForeignAggregate, String>> {
        let function = AGGREGATES.get(name)?;
        Some(contain(|| Prepared::new(function, args.to_vec())).map(|call| ForeignAggregate(Arc::new(call))))
    }

    /// Its name; that of an alias is the name it stands for.
    pub fn name(&self) -> &str {
        self.0.function.name()
    }

    /// The expressions whose values an accumulator must be given, constants included.
    pub fn arguments(&self) -> &[Expr] {
        &self.0.arguments
    }

    /// The type of its value.
    pub fn result_type(&self) -> Type {
        self.0.ty
    }

    /// The state of a group that has no rows yet.
    pub fn accumulator(&self) -> ForeignAccumulator {
        ForeignAccumulator::new(self.clone())
    }
}

impl Prepared {
    fn new(function: &Arc<AggregateUDF>, mut arguments: Vec<Expr>) -> Result<Prepared, String> {
        let name = function.name();
        let bare = match name {
            _ if PICKERS.contains(&name) => Type::AnyDecimal,
            "median" => Type::Decimal { precision: 38, scale: 10 },
            "array_agg" | "approx_distinct" => Type::String,
            _ => Type::Double,
        };
        if let ("nth_value", [_, place]) = (name, &mut arguments[..]) {
            *place = place.clone().assign(Type::Long, &Zone::default()).ok_or("nth_value counts with a number")?;
        }
        let bridge = Bridge::new(&**function, &mut arguments, bare, &Zone::default())?;
        let result = function.return_field(&bridge.fields).map_err(|error| format!("{name}: {}", reason(error)))?;
        let ty = our_type(result.data_type()).ok_or_else(|| refusal(name, &arguments))?;
        let input = |(index, constant): (usize, &Option<_>)| -> Arc<dyn PhysicalExpr> {
            match constant.clone() {
                Some(constant) => Arc::new(Literal::new(constant)),
                None => Arc::new(Column::new(bridge.fields[index].name(), index)),
            }
        };
        let inputs = bridge.constants.iter().enumerate().map(input).collect();
        let schema = Schema::new(bridge.fields.clone());
        let function = function.clone();
        let mut call = Prepared { function, bridge, ty, removable: false, arguments, result, schema, inputs };
        let state = call.start().map_err(|why| format!("{name}: {why}"))?;
        call.removable = EXACTLY_REMOVABLE.contains(&name) && state.supports_retract_batch();
        Ok(call)
    }

    pub fn start(&self) -> Result<Box<dyn Accumulator>, String> {
        let arguments = AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: true,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.inputs,
            expr_fields: &self.bridge.fields,
        };
        self.function.accumulator(arguments).map_err(reason)
    }
}

impl PartialEq for ForeignAggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.arguments() == other.arguments()
    }
}

impl fmt::Debug for ForeignAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name(), self.arguments())
    }
}

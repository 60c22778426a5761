//! A user's function costs only the rows that it fails.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int32Array};
use downpour_cql_expr::{RowErrors, ScalarFunction};
use downpour_formats::Type;

use crate::harness::Table;

/// Reports odd numbers and panics on 13.
struct Half;

impl ScalarFunction for Half {
    fn return_type(&self, arguments: &[Type]) -> Result<Type, String> {
        if arguments == [Type::Int] { Ok(Type::Int) } else { Err("takes one INT".to_owned()) }
    }

    fn eval(&self, arguments: &[ArrayRef], _: usize, errors: &mut RowErrors) -> ArrayRef {
        let numbers = arguments[0].as_primitive::<Int32Type>();
        assert!(!numbers.iter().any(|number| number == Some(13)), "unlucky");
        let odd = numbers.iter().enumerate().filter(|(_, number)| number.is_some_and(|number| number % 2 == 1));
        errors.extend(odd.map(|(row, _)| (row, "odd".to_owned())));
        Arc::new(numbers.iter().map(|number| number.map(|number| number / 2)).collect::<Int32Array>())
    }
}

#[test]
fn errors_and_panics_stay_in_their_rows() {
    let mut table = Table::new(5, "UTC").with("i", Type::Int, &["4", "13", "NULL", "3", "8"]);
    table.environment.functions.insert("half".to_owned(), Arc::new(Half));
    let shown = |table: &mut Table, text| {
        Vec::from_iter(table.run(text).into_iter().map(|cell| cell.unwrap_or_else(|why| why)))
    };
    assert_eq!(shown(&mut table, "half(i)"), ["2", "half: panicked: unlucky", "NULL", "half: odd", "4"]);
    assert_eq!(shown(&mut table, "CASE WHEN i < 9 THEN half(i) ELSE 0 END"), ["2", "0", "0", "half: odd", "4"]);
    assert_eq!(table.bind("half('a')").unwrap_err().message, "half: takes one INT");
    assert_eq!(table.bind("hlaf(i)").unwrap_err().hint.unwrap(), "did you mean \"half\"?");
}

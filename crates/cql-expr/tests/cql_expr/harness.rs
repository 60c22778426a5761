//! Binds text against named columns, and shows results as text.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringViewArray, new_null_array};
use arrow_select::concat::concat;
use downpour_cql_expr::{Environment, Expr, Scope, bind};
use downpour_cql_syntax::ast::{self, ExprKind, Literal};
use downpour_cql_syntax::{Diagnostic, parse_expression};
use downpour_formats::{TextWriter, Type, Zone};

/// A row's text (`NULL` for none), or why it failed.
pub type Cell = Result<String, String>;

#[derive(Clone, Default)]
pub struct Table {
    pub environment: Environment,
    pub rows: usize,
    names: Vec<(String, Type)>,
    arrays: Vec<ArrayRef>,
    /// Makes a column of each literal, so that nothing is folded.
    lifts_literals: bool,
}

impl Table {
    pub fn new(rows: usize, zone: &str) -> Table {
        let environment = Environment { zone: Zone::parse(zone).unwrap(), ..Environment::default() };
        Table { environment, rows, ..Table::default() }
    }

    /// Three rows, of which the first is NULL in every literal.
    pub fn lifting(zone: &str) -> Table {
        Table { lifts_literals: true, ..Table::new(3, zone) }
    }

    /// Adds a column from the text of its values.
    pub fn with(mut self, name: &str, ty: Type, values: &[impl AsRef<str>]) -> Table {
        let present = values.iter().map(|text| Some(text.as_ref()).filter(|text| *text != "NULL"));
        let texts: ArrayRef = Arc::new(present.collect::<StringViewArray>());
        let read = Expr::column(0, Type::String).cast(ty, &self.environment.zone).unwrap();
        let array = read.eval(std::slice::from_ref(&texts), self.rows, &mut Vec::new());
        assert_eq!(array.null_count(), texts.null_count(), "a value of {name} is not a {ty}");
        self.add(name, ty, array);
        self
    }

    fn add(&mut self, name: &str, ty: Type, array: ArrayRef) -> Expr {
        self.names.push((name.to_owned(), ty));
        self.arrays.push(array);
        Expr::column(self.arrays.len() - 1, ty)
    }

    pub fn slice(&self, start: usize, rows: usize) -> Table {
        Table { rows, arrays: self.arrays.iter().map(|array| array.slice(start, rows)).collect(), ..self.clone() }
    }

    pub fn bind(&mut self, text: &str) -> Result<Expr, Diagnostic> {
        let environment = self.environment.clone();
        bind(&parse_expression(text)?, self, &environment)
    }

    pub fn describe(&self, expr: &Expr) -> String {
        expr.describe(&|index| self.names[index].0.clone())
    }

    pub fn array(&self, expr: &Expr) -> ArrayRef {
        expr.eval(&self.arrays, self.rows, &mut Vec::new())
    }

    /// Also checks what `eval` promises of every result.
    pub fn eval(&self, expr: &Expr) -> Vec<Cell> {
        let mut errors = Vec::new();
        let array = expr.eval(&self.arrays, self.rows, &mut errors);
        assert_eq!((array.data_type(), array.len()), (&expr.ty.arrow(), self.rows), "{expr:?}");
        assert!(errors.is_empty() || expr.can_fail(), "{expr:?} was not to fail: {errors:?}");
        assert!(errors.iter().all(|(row, _)| array.is_null(*row)), "{expr:?}");
        array.to_data().validate_full().unwrap();
        let cell = |row| match errors.iter().find(|(failed, _)| *failed == row) {
            Some((_, reason)) => Err(reason.clone()),
            None => Ok(show(&array, expr.ty, row, &self.environment.zone)),
        };
        (0..self.rows).map(cell).collect()
    }

    pub fn run(&mut self, text: &str) -> Vec<Cell> {
        let expr = self.bind(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        self.eval(&expr)
    }
}

impl Scope for Table {
    fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>, Diagnostic> {
        Ok(match &node.kind {
            ExprKind::Column { name, .. } => {
                let index = self.names.iter().position(|(known, _)| *known == name.text);
                index.map(|index| Expr::column(index, self.names[index].1))
            }
            ExprKind::Literal(Literal::Null | Literal::Interval(_)) => None,
            ExprKind::Literal(_) if self.lifts_literals => {
                let literal = bind(node, &mut Table::default(), &self.environment)?;
                let value = literal.constant().unwrap();
                let column = concat(&[&value, &new_null_array(value.data_type(), 1), &value, &value]).unwrap();
                Some(self.add("", literal.ty, column.slice(1, 3)))
            }
            _ => None,
        })
    }
}

pub fn show(array: &ArrayRef, ty: Type, row: usize, zone: &Zone) -> String {
    if array.is_null(row) {
        return "NULL".to_owned();
    }
    let mut text = Vec::new();
    TextWriter::new(array, ty, zone).write(row, &mut text);
    String::from_utf8(text).unwrap()
}

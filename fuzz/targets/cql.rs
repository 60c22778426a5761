//! CQL: its text, its plans and its expressions.

use std::sync::LazyLock;

use arrow_array::ArrayRef;
use downpour_cql_expr::{Environment, Expr, Scope, bind, function_names};
use downpour_cql_syntax::ast::{self, ExprKind, StatementKind};
use downpour_cql_syntax::{Diagnostic, Variables, parse, parse_expression, parse_with, tokenize};
use downpour_formats::Zone;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

use crate::table::{COLUMNS, awkward_rows, text_of};

/// Tokens leave out nothing but blanks, and an error can be shown.
pub fn syntax(input: &[u8]) {
    let (text, mut end) = (String::from_utf8_lossy(input), 0);
    for token in tokenize(&text) {
        assert!(text[end..token.span.start].chars().all(|c| c.is_whitespace() || c == '\u{feff}'));
        end = token.span.end;
    }
    if let Err(error) = parse_with(&text, &mut Variables::new(&[("input".into(), "${input}".into())])) {
        assert!(error.span.start <= error.span.end && error.span.end <= text.len());
        error.render("a.cql", &text);
    }
}

/// Leaves out scripts that could name anything outside themselves.
fn is_self_contained(statement: &ast::Statement) -> bool {
    match &statement.kind {
        StatementKind::CreateInput(it) | StatementKind::CreateOutput(it) | StatementKind::CreateTable(it) => {
            ["fileinput", "randomgen", "consoleoutput"].contains(&&*it.connector.class.value.to_lowercase())
        }
        StatementKind::Submit { plan, .. } => plan.is_none(),
        StatementKind::Load(_) | StatementKind::CreateDataSource { .. } | StatementKind::CreateOperator { .. } => false,
        _ => true,
    }
}

pub fn plan(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if parse(&text).is_ok_and(|statements| statements.iter().all(is_self_contained))
        && let Err(errors) = downpour_cql::compile("a.cql", &text, &Default::default())
    {
        assert!(!errors.0.is_empty());
    }
}

const CONSTANTS: &str = "NULL;0;1;-1;2;38;-39;400;2147483647;-2147483648;9223372036854775807L;-9223372036854775808L;0.5;1e308;\
    1.50BD;1e-30BD;1e37BD;TRUE;'';'a';'é😀';'%_[^';'(a|)*';'day';'week';'yyyy-MM-dd HH';'%Y %';'Asia/Tokyo';'hex';\
    INTERVAL '1' DAY;INTERVAL '365000' DAY;DATE '9999-12-31'";
const OPERATORS: &str = "+;-;*;/;%;||;=;<;<=>;AND;OR;LIKE;RLIKE";
const TYPES: &str =
    "INT;LONG;FLOAT;DOUBLE;DECIMAL;DECIMAL(38, 38);DECIMAL(38);DECIMAL(5, 2);BOOLEAN;STRING;DATE;TIME;TIMESTAMP";

/// Changing text at random would seldom give an expression.
fn expression(input: &mut Unstructured, depth: usize) -> Result<String> {
    static FUNCTIONS: LazyLock<Vec<String>> = LazyLock::new(function_names);
    let one_of = |input: &mut Unstructured, list: &'static str| input.choose(&Vec::from_iter(list.split(';'))).copied();
    let inner = |input: &mut Unstructured| expression(input, depth + 1);
    Ok(match input.int_in_range(0..=if depth < 3 { 11 } else { 3 })? {
        0 | 1 => input.choose(&COLUMNS)?.name.clone(),
        2 | 3 => one_of(input, CONSTANTS)?.into(),
        4 | 5 => format!("({} {} {})", inner(input)?, one_of(input, OPERATORS)?, inner(input)?),
        6 => format!("CAST({} AS {})", inner(input)?, one_of(input, TYPES)?),
        7 => {
            let form = one_of(input, "CASE WHEN ? THEN ? ELSE ? END;(? BETWEEN ? AND ?);(? IN (?, ?));-(?)")?;
            let mut text = form.to_owned();
            while text.contains('?') {
                text = text.replacen('?', &inner(input)?, 1);
            }
            text
        }
        _ => {
            let (name, count) = (input.choose(&FUNCTIONS)?, input.int_in_range(1..=3)?);
            format!("{name}({})", (0..count).map(|_| inner(input)).collect::<Result<Vec<_>>>()?.join(", "))
        }
    })
}

struct Row;

impl Scope for Row {
    fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>, Diagnostic> {
        let ExprKind::Column { name, .. } = &node.kind else { return Ok(None) };
        Ok(COLUMNS.iter().position(|column| column.name == name.text).map(|at| Expr::column(at, COLUMNS[at].ty)))
    }
}

/// A row's value, or its failure, does not depend on the other rows of its batch.
pub fn expressions(input: &[u8]) {
    static ROWS: LazyLock<Vec<ArrayRef>> = LazyLock::new(|| awkward_rows().columns);
    static ZONES: LazyLock<[Zone; 2]> = LazyLock::new(|| [Zone::default(), Zone::parse("America/Sao_Paulo").unwrap()]);
    let Ok(text) = expression(&mut Unstructured::new(input), 0) else { return };
    let environment = Environment { zone: ZONES[input.len() % 2].clone(), ..Environment::default() };
    let _shown = Shown(&text);
    let Ok(expr) = parse_expression(&text).and_then(|node| bind(&node, &mut Row, &environment)) else { return };
    let (rows, mut errors) = (ROWS[0].len(), Vec::new());
    let values = expr.eval(&ROWS, rows, &mut errors);
    assert_eq!((values.len(), values.data_type()), (rows, &expr.ty.arrow()));
    assert!(errors.is_empty() || expr.can_fail());
    for row in (0..rows).filter(|_| !expr.is_volatile()) {
        let mut own_errors = Vec::new();
        let alone = expr.eval(&Vec::from_iter(ROWS.iter().map(|column| column.slice(row, 1))), 1, &mut own_errors);
        let has_failed = errors.iter().any(|(failed, _)| *failed == row);
        assert_eq!((text_of(&values, row), has_failed), (text_of(&alone, 0), !own_errors.is_empty()), "row {row}");
    }
}

/// Names the expression after a panic.
struct Shown<'a>(&'a str);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the expression {}", self.0);
        }
    }
}

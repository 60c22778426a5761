//! What a planner asks of a bound expression.

use downpour_cql_expr::{Environment, Expr, bind, common_type};
use downpour_cql_syntax::{EXPRESSION_DEPTH_MAX, Variables, ast, parse_with};
use downpour_formats::{Type, Zone};

use crate::harness::Table;

fn table() -> Table {
    Table::new(2, "UTC").with("i", Type::Int, &["1", "2147483647"]).with("s", Type::String, &["a", "NULL"])
}

#[test]
fn equal_structure_is_equal_however_it_is_written() {
    let mut table = table();
    assert_eq!(table.bind("TOLONG( i )+(1+1)").unwrap(), table.bind("CAST(i AS LONG) + 2L").unwrap());
    for (a, b) in [("s LIKE 'a'", "s LIKE 'b'"), ("i IN (1)", "i IN (2)"), ("year(s)", "day(s)"), ("i + 1", "i + 1L")] {
        assert_ne!(table.bind(a).unwrap(), table.bind(b).unwrap());
    }
}

#[test]
fn a_description_spells_out_conversions() {
    let mut table = table();
    let expr = table.bind("CASE WHEN NOT s LIKE 'it''s%' THEN i * (2 + 3L) END").unwrap();
    assert_eq!(table.describe(&expr), "CASE WHEN NOT (s LIKE 'it''s%') THEN CAST(i AS LONG) * 5L ELSE NULL END");
}

#[test]
fn it_says_whether_it_can_fail_or_vary() {
    let mut table = table();
    let cases =
        [("i / 2 > 0", false, false), ("i + 1", true, false), ("now()", false, true), ("sha256(s)", true, false)];
    for (text, can_fail, is_volatile) in cases {
        let expr = table.bind(text).unwrap();
        assert_eq!((expr.can_fail(), expr.is_volatile()), (can_fail, is_volatile), "{text}");
    }
}

#[test]
fn a_rewrite_replaces_whole_subtrees() {
    let mut table = table();
    let (expr, part) = (table.bind("strlength(s) - i").unwrap(), table.bind("strlength(s)").unwrap());
    let rewritten = expr.rewrite(&mut |node| (*node == part).then(|| Expr::column(0, Type::Int)));
    let mut columns = Vec::new();
    rewritten.visit_columns(&mut |index| columns.push(index));
    assert_eq!((columns, table.eval(&rewritten)), (vec![0, 0], vec![Ok("0".to_owned()); 2]));
}

#[test]
fn insert_converts_less_than_cast_does() {
    use Type::{Boolean, Date, Double, Int, Long, String, Timestamp};
    let assigns = |from, to| Expr::column(0, from).assign(to, &Zone::default()).is_some();
    assert!(assigns(Long, Int) && assigns(Double, Int) && assigns(Date, String) && assigns(Long, Timestamp));
    assert!(!assigns(String, Int) && !assigns(Int, Boolean) && !assigns(Timestamp, Long) && !assigns(Int, Timestamp));
    assert_eq!((common_type(Int, Long), common_type(Int, String)), (Some(Long), None));
}

#[test]
fn the_deepest_expression_fits_on_the_stack() {
    let levels = EXPRESSION_DEPTH_MAX - 1;
    let nested = format!("{}i{}", "coalesce(NULL, ".repeat(levels), ")".repeat(levels));
    assert_eq!(table().run(&nested), [Ok("1".to_owned()), Ok("2147483647".to_owned())]);
    let chain = format!("i{}", " + 1".repeat(levels));
    assert_eq!(table().run(&chain), [Ok("128".to_owned()), Err("2147483647 + 1 does not fit in INT".to_owned())]);
}

#[test]
fn a_variable_never_shows_its_value() {
    let script = "SELECT upper('${key}') = s OR s IN ('${key}') OR s LIKE '${key}%' FROM t;";
    let statements = parse_with(script, &mut Variables::new(&[("key".to_owned(), "secret".to_owned())])).unwrap();
    let ast::StatementKind::Select(query) = &statements[0].kind else { panic!("not a SELECT") };
    let ast::SelectItem::Expr { expr, .. } = &query.items[0] else { panic!("not an expression") };
    let expr = bind(expr, &mut table(), &Environment::default()).unwrap();
    assert_eq!(table().describe(&expr), "((upper('${key}') = s) OR (s IN ('${key}'))) OR (s LIKE '${key}%')");
}

use downpour_cql_syntax::ast::{Expr, ExprKind, Literal};
use downpour_cql_syntax::parse_expression;

/// The tree in prefix form.
fn shape(expr: &Expr) -> String {
    let not = |negated: &bool, word: &str| format!("{}{word}", if *negated { "not-" } else { "" });
    let head = match &expr.kind {
        ExprKind::Literal(Literal::Int(value)) => return value.to_string(),
        ExprKind::Literal(literal) => return format!("{literal:?}"),
        ExprKind::Column { qualifier: Some(qualifier), name } => return format!("{}:{}", qualifier.text, name.text),
        ExprKind::Column { name, .. } => return name.text.clone(),
        ExprKind::Not(_) => "not".into(),
        ExprKind::Negate(_) => "neg".into(),
        ExprKind::Binary { op, .. } => op.symbol().into(),
        ExprKind::IsNull { negated, .. } => not(negated, "null"),
        ExprKind::Like { regex, negated, .. } => not(negated, if *regex { "rlike" } else { "like" }),
        ExprKind::Between { negated, .. } => not(negated, "between"),
        ExprKind::In { negated, .. } => not(negated, "in"),
        ExprKind::Case { .. } => "case".into(),
        ExprKind::Cast { to, .. } => to.to_string(),
        ExprKind::Call(call) => call.name.text.clone() + if call.star { "*" } else { "" },
    };
    format!("({})", [head].into_iter().chain(expr.children().map(shape)).collect::<Vec<_>>().join(" "))
}

#[test]
fn expressions_have_their_shape() {
    for (text, expected) in [
        ("a - b * 2 + -1", "(+ (- a (* b 2)) -1)"),
        ("a -1", "(- a 1)"),
        ("-a * +b", "(* (neg a) b)"),
        ("a OR b AND NOT !c = 1", "(OR a (AND b (not (not (= c 1)))))"),
        ("a AND b AND c AND d OR e", "(OR (AND (AND a b) (AND c d)) e)"),
        ("a == b IS NOT NULL", "(not-null (= a b))"),
        ("a || b + 1 != c", "(<> (|| a (+ b 1)) c)"),
        ("a NOT BETWEEN 1 AND 2 AND b", "(AND (not-between a 1 2) b)"),
        ("NOT a IN (1, 2)", "(not (in a 1 2))"),
        ("a NOT REGEXP b", "(not-rlike a b)"),
        ("CASE a WHEN 1 THEN b ELSE c END", "(case a 1 b c)"),
        ("CAST(a AS BIGINT)", "(LONG a)"),
        ("date '2024-03-01'", "(DATE String(\"2024-03-01\"))"),
        ("Left(S.1a, `城 ``市`)", "(left s:1a 城 `市)"),
        ("extract(YEAR FROM t)", "(date_part String(\"year\") t)"),
        ("rank() OVER (PARTITION BY a ORDER BY count(*) DESC, b)", "(rank a (count*) b)"),
        ("interval + over + day + time", "(+ (+ (+ interval over) day) time)"),
        ("-2147483648", "-2147483648"),
        ("12l", "Long(12)"),
        ("1e3L", "Long(1000)"),
        ("1.5F", "Float(1.5)"),
        ("1e3d", "Double { value: 1000.0, digits: \"1e3\" }"),
        (".50", "Double { value: 0.5, digits: \".50\" }"),
        ("-1.50bd", "Decimal(\"-1.50\")"),
        ("INTERVAL '2' MINUTE", "Interval(120000)"),
        ("INTERVAL '-2 hours'", "Interval(-7200000)"),
    ] {
        assert_eq!(shape(&parse_expression(text).unwrap()), expected, "{text}");
    }
}

#[test]
fn strings_are_unescaped() {
    for (text, expected) in [
        ("'a''b'", "a'b"),
        ("''''", "'"),
        ("''", ""),
        (r#"'a'"b""#, "ab"),
        (r#""\n\t\r\b\0\\\'\"\Z""#, "\n\t\r\u{8}\0\\'\"\u{1a}"),
        (r"'\101\001\200\q'", "A\u{1}200q"),
        (r"'\u5317\uD83D\uDE00'", "北😀"),
        (r"'\%\_'", r"\%\_"),
        ("'a;\t-- /*\r\nb'", "a;\t-- /*\nb"),
    ] {
        let ExprKind::Literal(Literal::String(string)) = parse_expression(text).unwrap().kind else { panic!("{text}") };
        assert_eq!(string.value, expected);
    }
}

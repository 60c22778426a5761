use downpour_cql_syntax::{EXPRESSION_DEPTH_MAX, KEYWORDS, SUBQUERY_DEPTH_MAX, is_complete, parse, parse_expression};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn nesting_is_limited_before_the_stack_is() {
    for (open, close) in
        [("(", ")"), ("f(", ")"), ("- ", ""), ("", " + 1"), ("CASE WHEN a THEN ", " END"), ("a IN (", ")")]
    {
        let script = |subqueries: usize, levels: usize| {
            let inner = format!("SELECT {}x{} FROM s", open.repeat(levels), close.repeat(levels));
            format!("{}{inner}{}", "SELECT * FROM (".repeat(subqueries), ")".repeat(subqueries))
        };
        parse(&script(SUBQUERY_DEPTH_MAX, EXPRESSION_DEPTH_MAX - 1)).unwrap();
        assert!(parse(&script(0, 10_000)).unwrap_err().message.contains("at most 128 levels"));
        assert!(parse(&script(1_000, 1)).unwrap_err().message.contains("at most 16 deep"));
    }
    parse_expression(&vec!["a = 1"; 2_000].join(" OR ")).unwrap();
}

#[test]
fn a_statement_is_complete_at_its_semicolon() {
    for text in ["", "-- a", "SELECT 1;", "SELECT ';'; -- a\n"] {
        assert!(is_complete(text), "{text}");
    }
    for text in ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", "a; /* ;", "a; b"] {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn keywords_are_sorted() {
    assert!(KEYWORDS.is_sorted());
}

fn token_soup() -> impl Strategy<Value = String> {
    let pieces = &["(", ")", "[", "]", ",", ".", "*", "-", "=", ";", "a", "1", "1.5", "'x'", "`北`"][..];
    let starts = &["", "SELECT ", "SELECT a FROM s ", "SELECT a FROM s[", "CREATE TABLE t (", "INSERT INTO "][..];
    let token = prop_oneof![prop::sample::select(KEYWORDS), prop::sample::select(pieces)];
    (prop::sample::select(starts), prop::collection::vec(token, 0..8))
        .prop_map(|(start, tokens)| format!("{start}{}", tokens.join(" ")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics(text in prop_oneof![token_soup(), "SELECT ['\"`\\\\u0-9eLbd.北😀\r\n/* -]{0,12}", ".{0,12}"]) {
        if let Err(error) = parse(&text) {
            prop_assert!(text.get(error.span.start..error.span.end).is_some());
            error.render("a.cql", &text);
        }
    }
}

use downpour_cql_syntax::parse;

#[test]
fn mistakes_are_named_placed_and_explained() {
    for (text, marked, message, hint) in [
        ("SELECT 1", "", "expected FROM, found the end of the script", ""),
        ("SELECT a FORM s", "FORM", "unexpected \"FORM\"", "did you mean FROM?"),
        ("SELECT a FROM s WHRE a", "WHRE", "unexpected \"WHRE\"", "did you mean WHERE?"),
        ("INSERT INTO t SELCT a FROM s", "SELCT", "expected SELECT, found \"SELCT\"", "did you mean SELECT?"),
        ("SELECT a FROM s[ROWS 3 SLID]", "SLID", "expected SLIDE or BATCH, found \"SLID\"", "did you mean SLIDE?"),
        ("CREATE STREAM s (a STRNG)", "STRNG", "unknown type \"STRNG\"", "did you mean STRING?"),
        ("CREATE STREAM s (order INT)", "order", "expected a column name, found \"order\"", "ORDER is reserved"),
        ("CREATE STREAM s (a DECIMAL(39))", "DECIMAL(39)", "DECIMAL(p, s) needs p from 1 to 38 and s from 0 to p", ""),
        ("CREATE TABLE t (a INT) SOURCE x", "t", "table \"t\" has no primary key", "end its columns with"),
        ("SELECT DISTINCT a FROM s", "DISTINCT", "there is no SELECT DISTINCT", "use GROUP BY"),
        ("SELECT 3000000000 FROM s", "3000000000", "3000000000 is too large for INT", "write 3000000000L"),
        ("SELECT 1.5x FROM s", "1.5x", "1.5x is not a number", "numbers look like"),
        ("SELECT 'a FROM s", "'", "this string is never closed", "end it with '"),
        (r"SELECT 'c:\users' FROM s", r"\u", r"\u needs the four hex digits of a character", "write"),
        ("SELECT 城市 FROM s", "城市", "\"城市\" is not a plain name", "write `城市`"),
        ("SELECT a，b FROM s", "，", "unexpected character \"，\"", "did you mean \",\"?"),
        ("SELECT ~1 FROM s", "~", "there is no operator ~", "use NOT"),
        ("SELECT a FROM s LIMIT 0", "0", "LIMIT must be at least 1", ""),
        ("SELECT a FROM s[RANGE 0 SECONDS]", "0 SECONDS", "a duration must be longer than zero", ""),
        ("SELECT a FROM s WHERE a IN (SELECT b FROM t)", "SELECT", "a subquery may stand only in FROM", "use a join"),
        ("SELECT * FROM a JOIN b ON x JOIN c ON y", "JOIN", "a join has exactly two inputs", "join two"),
        ("SELECT * FROM a JOIN b;", ";", "expected ON, found \";\"", ""),
        ("SELECT a FROM s SUBMIT APPLICATION x", "SUBMIT", "expected \";\", found \"SUBMIT\"", "end the statement"),
        (
            "FROM s[ROWS 1 SLIDE] INSERT INTO t SELECT a",
            "[ROWS 1 SLIDE]",
            "FROM … INSERT cannot have a window",
            "write",
        ),
    ] {
        let error = parse(text).expect_err(text);
        assert_eq!((&text[error.span.start..error.span.end], error.message.as_str()), (marked, message));
        let found = error.hint.unwrap_or_default();
        assert!(found.starts_with(hint) && found.is_empty() == hint.is_empty(), "{text}: {found}");
    }
}

#[test]
fn carets_line_up_under_wide_characters() {
    let text = "\u{feff}-- 订单\r\nSELECT\t'北京' FORM s;\r\n";
    let expected =
        "a.cql:2:13: unexpected \"FORM\"\n  SELECT '北京' FORM s;\n                ^^^^\nhint: did you mean FROM?";
    assert_eq!(parse(text).unwrap_err().render("a.cql", text), expected);
}

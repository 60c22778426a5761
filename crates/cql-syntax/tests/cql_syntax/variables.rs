use downpour_cql_syntax::ast::{StatementKind, Text};
use downpour_cql_syntax::{Diagnostic, Variables, parse_with};

fn variables() -> Variables {
    let pairs = [("dir", "old"), ("dir", "/data"), ("secret", "'; ${dir} \\n"), ("inptu", "x")];
    Variables::new(&pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
}

fn expand(written: &str, variables: &mut Variables) -> Result<Text, Diagnostic> {
    match parse_with(&format!("SET a = '{written}'"), variables)?.remove(0).kind {
        StatementKind::Set(property) => Ok(property.value),
        other => panic!("{other:?}"),
    }
}

#[test]
fn values_replace_references_and_stay_text() {
    for (written, value) in [
        ("${dir}/a/${dir}", "/data/a//data"),
        ("${secret}", "'; ${dir} \\n"),
        ("${missing:-a:b}${dir:-x}", "a:b/data"),
        ("${env:CARGO_PKG_NAME}", env!("CARGO_PKG_NAME")),
        ("${env:DOWNPOUR_NEVER_SET:-}", ""),
        ("${conf:a} ${system:b} ${1} $${dir} ${", "${conf:a} ${system:b} ${1} ${dir} ${"),
    ] {
        let text = expand(written, &mut variables()).unwrap();
        assert_eq!(text.value, value);
        assert_eq!(format!("{text:?}"), format!("{written:?}"));
    }
}

#[test]
fn unset_and_unused_names_are_reported() {
    let mut variables = variables();
    expand("${dir}", &mut variables).unwrap();
    assert_eq!(variables.unused().collect::<Vec<_>>(), ["secret", "inptu"]);
    let error = expand("${input}", &mut variables).unwrap_err();
    assert_eq!(error.message, "${input} has no value");
    assert_eq!(error.hint.unwrap(), "pass --set input=VALUE; is --set inptu a misspelling of it?");
}

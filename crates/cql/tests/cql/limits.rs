//! Scripts past a limit are refused.

fn refusal(queries: &str) -> String {
    let script = format!("CREATE INPUT STREAM t0 (v INT) SOURCE RandomGen; {queries}");
    downpour_cql::check("a.cql", &script, &Default::default()).unwrap_err().0.join("\n")
}

#[test]
fn streams_that_double_in_width() {
    let query = |n: usize| format!("INSERT INTO t{} SELECT *, * FROM t{n};", n + 1);
    assert!(refusal(&(0..60).map(query).collect::<String>()).contains("a stream can have at most 4096 columns"));
}

#[test]
fn aliases_that_multiply() {
    let list = |name: &str| vec![name; 1000].join(", ");
    let query = format!("SELECT greatest({}) AS a FROM t0 WHERE greatest({}) > 0;", list("v"), list("a"));
    assert!(refusal(&query).contains("aliases stand for more than 256 KiB"));
}

#[test]
fn too_many_queries() {
    assert!(refusal(&"SELECT v FROM t0;".repeat(6000)).contains("the job has too many queries"));
}

#[test]
fn windows_that_are_too_long() {
    assert!(refusal("SELECT count(*) FROM t0[RANGE 40000 DAYS BATCH];").contains("at most 100 years"));
    assert!(
        refusal("SELECT count(*) FROM t0[RANGE 1 DAY SLIDE EVERY 1 MILLISECOND];").contains("too long for so short")
    );
}

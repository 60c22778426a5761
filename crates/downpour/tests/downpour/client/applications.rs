//! CQL's statements about applications.

use super::{WORDS, counts, rows, run, server};
use crate::cluster::support::Cluster;
use crate::support::Ended;
use crate::terminal::Terminal;

fn piped(cluster: &Cluster, script: &str) -> Ended {
    cluster.sandbox.write("piped.cql", script);
    cluster.sandbox.shell("downpour shell --threads 1 --checkpoint-interval 100ms --set pattern='*A*e' < piped.cql")
}

#[test]
fn statements_submit_show_change_and_drop_jobs() {
    let cluster = &server("");
    cluster.sandbox.write("in", "rain\n");
    let (second, shown) = (WORDS.replace("output:-out", "output:-second"), |ended: Ended| {
        rows(&ended.ok().stdout).iter().map(|row| row[..3].join(" ")).collect::<Vec<_>>()
    });
    let script = format!(
        "DROP APPLICATION IF EXISTS AppOne;\n{WORDS}SET streaming.storm.worker.number = \"2\"; SUBMIT APPLICATION AppOne;
        {second} SUBMIT APPLICATION two; DEACTIVE APPLICATION two; SHOW APPLICATIONS \"${{pattern}}\";"
    );
    assert_eq!(shown(piped(cluster, &script)), ["AppOne ACTIVE 2"]);
    counts(cluster, "AppOne", "rain", 1);
    run(cluster, "drpc counts rain").failed(1, &["several jobs have \"counts\": AppOne, two", "--job"]);
    assert_eq!(run(cluster, "drpc counts rain --job AppOne").ok().stdout, "[[\"rain\",1]]\n");
    assert_eq!(
        shown(piped(cluster, "REBALANCE APPLICATION AppOne SET WORKER 1; SHOW APPLICATIONS;")),
        ["AppOne ACTIVE 1", "two INACTIVE 1"]
    );

    let wrong = WORDS.replace("SELECT word FROM", "SELECT wrod FROM");
    piped(cluster, &format!("SHOW\nAPPLICATIONS;\n{wrong}SUBMIT APPLICATION FORCE AppOne;"))
        .failed(2, &["shell:5:27: "]);
    piped(cluster, &format!("{WORDS}SUBMIT APPLICATION AppOne;")).failed(1, &["there is a job AppOne already"]);
    piped(cluster, &format!("{WORDS}SUBMIT APPLICATION FORCE AppOne;")).ok().said("upgraded AppOne to version 3");
    let finite = "CREATE INPUT STREAM s (word STRING) SOURCE FileInput PROPERTIES (path = \"in\"); SELECT word FROM s;";
    let local = format!("SET \"streaming.storm.submit.islocal\" = \"true\"; {finite} SUBMIT APPLICATION here;");
    assert_eq!([piped(cluster, finite).ok().stdout, piped(cluster, &local).ok().stdout], ["rain\n"; 2]);

    cluster.sandbox.write("tidy.cql", "DROP APPLICATION AppOne;\nDROP APPLICATION AppOne;");
    run(cluster, "submit tidy.cql").said("killed AppOne").failed(2, &["there is no job \"AppOne\""]);

    let terminal = Terminal::start(cluster.sandbox.command("shell --threads 1"));
    terminal.shows_last("cql>");
    terminal.answers("ACTIVE APPLICATION two;", "activated two");
    terminal.answers(
        &format!("{finite} SUBMIT APPLICATION typed;")
            .replace("SELECT", "CREATE VIEW v AS SELECT count(*) AS n,")
            .replace("FROM s", "FROM s GROUP BY word"),
        "submitted typed",
    );
    terminal.answers("DROP APPLICATION two;", "killed two");
    terminal.answers("SHOW APPLICATIONS;", "| typed ");
}

//! A whole server, with its workers.

use std::fs;

use downpour::gateway::routes;
use downpour_cluster::tls::TlsFiles;
use serde_json::Value;

use super::kerberos::{options, storms_clients};
use super::realm::{REALM, User};
use super::{ANSWER, ASK, SCRIPT, WORDS};
use crate::cluster::support::{Cluster, SERVER, TOKEN};
use crate::support::{Ended, Sandbox};

/// The script, for workers that run in another folder.
fn write_script(sandbox: &Sandbox) {
    sandbox.write("words", WORDS);
    sandbox.write(
        "words.cql",
        SCRIPT.replace("'words'", &format!("'{}', follow = true", sandbox.path("words").display())),
    );
}

#[test]
fn roles_and_owners_bound_what_a_token_does_and_the_audit_log_shows_it() {
    let cluster = Cluster::server("--private-reads");
    write_script(&cluster.sandbox);
    let create = |line| cluster.run(&format!("token create {line}")).ok().stdout.trim().to_owned();
    let [ann, bob, eve] = ["ann --role operate", "bob --role operate --expires 90d", "eve --role read"].map(create);
    let run =
        |token: &str, line: &str| cluster.sandbox.spawn(cluster.command(line).env("DOWNPOUR_TOKEN", token)).wait();

    run(&eve, "submit words.cql").failed(1, &["needs the role operate, and eve has read"]);
    run(&ann, "submit words.cql --threads 1 --set password=hunter2").ok();
    let worker = cluster.running("words").workers[0].pid.unwrap();
    let shown = fs::read_to_string(format!("/proc/{worker}/cmdline")).unwrap();
    assert!(shown.contains("words.cql") && !shown.contains("hunter2"), "any user sees {shown}");
    run(&ann, "savepoint words early").ok();
    let changes = ["kill words", "deactivate words", "rebalance words --threads 2", "savepoint words mine"];
    for line in changes.into_iter().chain(["savepoint words early --delete", "upgrade words.cql --name words"]) {
        run(&bob, line).failed(1, &["only the job's owner, ann,"]);
    }
    run(&ann, "token create more --role admin").failed(1, &["needs the role admin"]);

    let orders = cluster.sandbox.files(&format!("{SERVER}/slots")).into_iter().map(|slot| slot.join("orders.json"));
    let orders: Value = serde_json::from_slice(&orders.filter_map(|file| fs::read(file).ok()).next().unwrap()).unwrap();
    let agent = downpour_cluster::tls::agent(None).unwrap().build().new_agent();
    let get =
        |url: String, token: &str| agent.get(url).header("Authorization", format!("Bearer {token}")).call().unwrap();
    let job = cluster.get("/api/jobs/words").1;
    for route in routes().iter().filter(|route| route.method == "GET") {
        let path = route.path.replace("{job}", "words").replace("{id}", job["id"].as_str().unwrap());
        let seen = get(format!("{}{}", cluster.url(), path.replace(['{', '}'], "")), &eve).body_mut().read_to_string();
        let secrets = ["hunter2", orders["secret"].as_str().unwrap(), &ann, TOKEN];
        assert!(
            secrets.iter().all(|secret| !seen.as_ref().unwrap().contains(secret)),
            "a reader sees {path}: {seen:?}"
        );
    }
    let worker = format!("http://{}/api/views", orders["listen"].as_str().unwrap());
    assert_eq!(get(worker, TOKEN).status(), 401, "a worker takes more than its job's secret");

    cluster.run("token revoke ann").ok();
    run(&ann, "list").failed(1, &["revoked"]);
    cluster.run("kill words").ok();
    run(&bob, "submit words.cql").failed(1, &["ann"]);

    let tokens = cluster.run("token list").ok().stdout;
    assert!(tokens.contains("| eve ") && tokens.contains("never") && !tokens.contains("| ann "), "{tokens}");
    let audit = cluster.run("audit").ok().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for change in [
        "| ann | 127.0.0.1 | POST /api/jobs words | 200 |",
        "| bob | 127.0.0.1 | POST /api/jobs/words/kill | 403 |",
        "| admin | 127.0.0.1 | POST /api/jobs/words/kill | 200 |",
    ] {
        assert!(audit.contains(change), "no {change} in {audit}");
    }
    let file = fs::read_to_string(cluster.sandbox.path("server/audit.log")).unwrap();
    assert!(file.contains("DELETE /api/tokens/ann") && !file.contains("hunter2"), "{file}");
}

#[test]
fn with_tls_everywhere_kinit_is_all_that_submit_the_shell_and_storms_clients_need() {
    let (keys, host) = (Sandbox::new(), format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..)));
    let TlsFiles { certificate, key, authority } =
        TlsFiles::make_for_trial(&keys.path(""), "host", &["localhost", &host]).unwrap();
    let [certificate, key, shown] = [&certificate, &key, &authority].map(|file| file.display());
    let tls = format!("--tls-certificate {certificate} --tls-key {key} --tls-authority {shown} --allow-host localhost");
    let mut cluster = Cluster::server(&format!("--host {host} --drpc 0 --thrift 0 {tls} {}", options()));
    let run = |user: &User, line: &str, input: &str| -> Ended {
        user.sandbox.write("input", input);
        let mut command = user.command(line);
        command.env("DOWNPOUR_SERVER", cluster.url()).env("DOWNPOUR_TLS_AUTHORITY", &authority);
        user.sandbox.spawn(command.stdin(fs::File::open(user.sandbox.path("input")).unwrap())).wait()
    };

    let [etl, bob] = ["etl/localhost", "bob"].map(|name| REALM.logged_in(name));
    write_script(&etl.sandbox);
    run(&etl, "submit words.cql --workers 2 --threads 1", "").ok();
    cluster.wait("the count", || (run(&bob, ASK, "").stdout == ANSWER).then_some(()));
    assert!(run(&bob, "logs words", "").ok().stdout.contains("worker 1 of words"));
    assert!(run(&bob, "shell", "SHOW APPLICATIONS;").ok().stdout.contains("words"));
    assert!(run(&bob, "status words --json", "").ok().stdout.contains(r#""owner":"etl/localhost@DOWNPOUR.TEST""#));
    run(&bob, "kill words", "").failed(1, &["bob@DOWNPOUR.TEST has read"]);

    let ports = ["DRPC over Thrift at ", "Nimbus clients over Thrift at "].map(|words| cluster.says(SERVER, words));
    let said = storms_clients(&ports, &["eve", "bob", "ann"]);
    let expected = [
        "eve@DOWNPOUR.TEST has no role",
        "eve@DOWNPOUR.TEST has no role",
        ANSWER.trim(),
        "has read",
        ANSWER.trim(),
        "done",
    ];
    assert!(said.len() == 6 && said.iter().zip(expected).all(|(line, expected)| line.contains(expected)), "{said:#?}");
    let newest = cluster.run("audit --limit 1 --json").ok().stdout;
    assert!(newest.contains("ann@DOWNPOUR.TEST") && newest.contains("thrift deactivate words"), "{newest}");
}

//! Logging in to downpour with Kerberos: by its own commands, by curl, and by Storm's Java client.

use super::realm::{REALM, User};
use super::{ANSWER, ASK, staying, with_script};
use crate::cases::repository;
use crate::server;
use crate::support::{Process, Sandbox};

/// Those that let the realm's users in, except for eve.
pub fn options() -> String {
    let roles = ["ann@DOWNPOUR.TEST=admin", "bob@DOWNPOUR.TEST=read", "etl/*@DOWNPOUR.TEST=operate"];
    let keytab = REALM.keytab("server");
    format!(
        "--private-reads --kerberos-keytab {} --kerberos-role {}",
        keytab.display(),
        roles.join(" --kerberos-role ")
    )
}

fn by_name(url: &str) -> String {
    url.replace("127.0.0.1", "localhost")
}

fn serve(host: &User) -> Process {
    staying(&host.sandbox, &mut host.command(&format!("run words.cql --listen 0 {}", options())))
}

#[test]
fn a_ticket_or_a_keytab_admits_a_command_and_each_fault_is_explained() {
    let host = REALM.user(with_script());
    let mut job = serve(&host);
    let ask = format!("{ASK} --server {}", by_name(&job.url()));
    assert_eq!(REALM.logged_in("bob").run(&ask).ok().stdout, ANSWER);
    REALM.logged_in("eve").run(&ask).failed(1, &["eve@DOWNPOUR.TEST has no role"]);
    REALM.expired().run(&ask).failed(1, &["the Kerberos ticket has expired", "kinit"]);
    REALM.logged_in("bob").run(&format!("{ASK} --server {}", job.url())).failed(1, &["HTTP/127.0.0.1", "host name"]);

    let service = REALM.user(Sandbox::new());
    service.run(&ask).failed(1, &["No Kerberos credentials", "kinit"]);
    let with_keytab = |name, principal| {
        let mut command = service.command(&ask);
        command.env("DOWNPOUR_KEYTAB", REALM.keytab(name)).env("DOWNPOUR_PRINCIPAL", principal);
        service.sandbox.spawn(&mut command).wait()
    };
    assert_eq!(with_keytab("etl", "").ok().stdout, ANSWER);
    with_keytab("missing", "").failed(1, &["cannot read the keytab", "missing.keytab"]);
    with_keytab("etl", "ann").failed(1, &["etl.keytab has no keys for ann"]);
    assert!(!service.sandbox.path("tickets").exists(), "a keytab's tickets were written down");

    host.run("run words.cql --listen 0 --kerberos-keytab words --kerberos-role *@A=read").failed(2, &["keytab words"]);
}

#[test]
fn curl_logs_in_and_a_ticket_cannot_be_replayed() {
    let host = REALM.user(with_script());
    let mut job = serve(&host);
    let (url, ann) = (by_name(&job.url()), REALM.logged_in("ann"));
    let curl =
        |options: &str, path: &str| ann.shell(&format!("curl -sS --noproxy '*' {options} {url}/api/{path}")).ok();
    let who = r#"{"name":"ann@DOWNPOUR.TEST","role":"admin"}"#;
    let first = curl("-v --negotiate -u :", "whoami");
    assert_eq!(first.stdout, who);
    let shown = first.stderr.lines().rev().find_map(|line| line.strip_prefix("> Authorization: ")).unwrap().trim();
    assert!(curl(&format!("-H 'Authorization: {shown}'"), "whoami").stdout.contains("replay"));

    assert!(curl("--negotiate -u : -H 'Sec-Fetch-Site: cross-site'", "whoami").stdout.contains("other sites"));
    assert_eq!(curl("--negotiate -u : -X POST -c cookies", "login").stdout, who);
    assert_eq!(curl("-b cookies", "whoami").stdout, who);
}

/// Runs `StormClient.java` once for all these users, and gives its lines.
pub fn storms_clients(addresses: &[String; 2], users: &[&str]) -> Vec<String> {
    let sandbox = Sandbox::new();
    for user in users {
        let keytab = REALM.keytab(user).display().to_string();
        let options = format!("useKeyTab=true storeKey=true keyTab={keytab:?} principal=\"{user}\" serviceName=storm");
        sandbox.write(
            user,
            format!("StormClient {{ com.sun.security.auth.module.Krb5LoginModule required {options}; }};"),
        );
    }
    let mut java = sandbox.program("java");
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
    java.arg(server::home("storm-client").join("*"));
    java.arg(format!("-Djava.security.krb5.conf={}", REALM.0.folder.join("krb5.conf").display()));
    java.arg(repository("crates/downpour/tests/downpour/security/StormClient.java"));
    java.args(addresses.iter().map(|address| address.rsplit_once(':').unwrap().1)).args(users);
    sandbox
        .spawn(&mut java)
        .wait()
        .ok()
        .stdout
        .lines()
        .filter_map(|line| Some(line.strip_prefix("> ")?.to_owned()))
        .collect()
}

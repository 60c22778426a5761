//! Storm's own clients, and streamparse.

use serde_json::{Value, json};

use super::server;
use crate::cases::repository;
use crate::cluster::support::Cluster;
use crate::multilang::with_python;
use crate::server::home;
use crate::support::Ended;

const FOLDER: &str = "crates/downpour/tests/downpour/client";

fn nimbus(options: &str) -> (Cluster, String) {
    let mut cluster = server(&format!("--thrift 0 {options}"));
    let address = cluster.process("server").says("Nimbus clients over Thrift at ");
    (cluster, address)
}

fn python(cluster: &Cluster, folder: &str, line: &str) -> Ended {
    let mut words = line.split(' ');
    let mut command = cluster.sandbox.program(words.next().unwrap());
    command.args(words).env("LEIN_ROOT", "1").current_dir(cluster.sandbox.path(folder));
    cluster.sandbox.spawn(with_python(&mut command)).wait()
}

/// streamparse's sample project in the folder `words`, with its jar, for a virtualenv that is installed already.
fn project(cluster: &Cluster, nimbus: &str) {
    python(cluster, "", "sparse quickstart words").ok();
    let virtualenv = home("python");
    let environment = json!({
        "nimbus": nimbus, "ui.port": cluster.url().rsplit_once(':').unwrap().1.parse::<u16>().unwrap(),
        "use_ssh_for_nimbus": false, "install_virtualenv": false, "log": {},
        "virtualenv_root": virtualenv.parent(), "virtualenv_name": virtualenv.file_name().unwrap().to_str(),
        "options": {"a price": "${5} \u{85}雨"},
    });
    let config = json!({"serializer": "json", "topology_specs": "topologies/", "virtualenv_specs": "virtualenvs/", "envs": {"prod": environment}});
    cluster.sandbox.write("words/config.json", config.to_string());
    std::fs::rename(cluster.sandbox.path("words/src"), cluster.sandbox.path("words/resources")).unwrap();
    std::os::unix::fs::symlink("resources", cluster.sandbox.path("words/src")).unwrap();
    // Several chunks, even when packed.
    cluster.sandbox.write("words/src/noise", (0..400_000).map(|_| fastrand::u8(..)).collect::<Vec<_>>());
    python(cluster, "words", "python3 -m zipfile -c words.jar resources").ok();
}

#[test]
fn streamparse_submits_lists_watches_and_kills() {
    let (cluster, address) = &nimbus("--thrift-anonymous operate");
    project(cluster, address);
    let sparse = |line: &str| python(cluster, "words", &format!("sparse {line} --timeout 100000")).ok().stdout;
    let rest = |path: &str| cluster.get(&format!("/api/v1/{path}")).1;
    let change =
        |path: &str, body: Value| assert_eq!(cluster.change(&format!("/api/v1/{path}"), &body)["status"], "success");
    assert!(sparse("submit -j words.jar --inactive").ends_with("done\n"));
    let job = cluster.until("wordcount", "to be ready", |job| job.state == downpour_cluster::JobState::Inactive);
    let topology = format!("topology/{}", job.id);
    assert_eq!(rest("topology/summary")["topologies"][0]["status"], "INACTIVE");

    change(&format!("{topology}/activate"), json!({}));
    cluster.wait("counted words", || (rest(&topology)["bolts"][0]["emitted"].as_u64() > Some(0)).then_some(()));
    change(&format!("{topology}/deactivate"), json!({}));
    let page = cluster.wait("every word to be counted", || {
        let page = rest(&format!("{topology}?window=600"));
        let (spout, bolt) = (&page["spouts"][0], &page["bolts"][0]);
        let counts = [&spout["transferred"], &bolt["executed"], &bolt["acked"], &bolt["emitted"]];
        (spout["emitted"].is_u64() && counts == [&spout["emitted"]; 4]).then_some(page)
    });
    let (spout, bolt) = (&page["spouts"][0], &page["bolts"][0]);
    assert_eq!(
        json!([
            page["name"],
            page["window"],
            page["tasksTotal"],
            spout["spoutId"],
            bolt["boltId"],
            bolt["tasks"],
            bolt["lastError"]
        ]),
        json!(["wordcount", "600", 3, "word_spout", "count_bolt", 2, ""])
    );
    assert_eq!(bolt["executeLatency"].as_str().unwrap().split_once('.').unwrap().1.len(), 3);
    assert_eq!(page["workers"][0]["componentNumTasks"], json!({"count_bolt": 2, "word_spout": 1}));

    let listed = sparse("list");
    // It wraps the text in each cell.
    let lines = listed.rsplit_once('=').unwrap().1.lines().filter(|line| line.starts_with('|'));
    let cells =
        [1, 2, 5, 7, 9].map(|at| lines.clone().map(|line| line.split('|').nth(at).unwrap().trim()).collect::<String>());
    assert_eq!(cells, [&job.id, "wordcount", "1", "INACTIVE", "anonymous"], "{listed}");
    let shown = python(cluster, "words", &format!("python3 {}", repository(FOLDER).join("storm_pages.py").display()))
        .ok()
        .stdout;
    for text in ["Cluster summary", "Bolt (All time)", "Executors (All time)", "Input stats", "[2-2]", "wordcount"] {
        assert!(shown.contains(text), "no {text} in {shown}");
    }
    let host = &job.workers[0].host;
    assert_eq!(rest(&format!("supervisor?host={host}"))["workers"][0]["topologyId"], job.id);
    assert_eq!(rest(&format!("topology-workers/{}", job.id))["hostPortList"][0]["host"], *host);
    assert_eq!(rest("nimbus/summary")["nimbuses"][0]["status"], "Leader");
    assert_eq!(rest(&format!("{topology}/lag")), json!({}));
    let script = cluster.get("/api/jobs/wordcount/script").1;
    assert!(script["text"].as_str().unwrap().contains(r#""\u0024{5} \u0085雨""#), "{script}");

    change(
        &format!("{topology}/rebalance/0"),
        json!({"rebalanceOptions": {"numWorkers": 2, "executors": {"count_bolt": 1}}}),
    );
    cluster.wait("the new size", || {
        let page = rest(&topology);
        (json!([page["workersTotal"], page["tasksTotal"], page["status"]]) == json!([2, 2, "INACTIVE"])).then_some(())
    });
    sparse("kill --wait 0");
    cluster.wait("the end", || cluster.job("wordcount").is_none().then_some(()));
    let (status, fault) = cluster.get(&format!("/api/v1/{topology}"));
    assert_eq!((status, &fault["error"]), (500, &json!("500 Internal Server Error")));
    assert!(cluster.get("/api/audit").1.to_string().contains("thrift killTopologyWithOpts wordcount"));
}

#[test]
fn without_a_credential_thrift_only_reads() {
    let (cluster, address) = &nimbus("");
    let script = repository(FOLDER).join("nimbus_client.py");
    let said = python(cluster, "", &format!("python3 {} {address}", script.display())).ok().stdout;
    let (read, changes) = said.split_once('\n').unwrap();
    assert_eq!(read, "0 topologies, 16 slots");
    let is_refused =
        |line: &&str| line.starts_with("AuthorizationException") && line.contains("--thrift-anonymous operate");
    assert_eq!(changes.lines().filter(is_refused).count(), 8, "{changes}");
}

#[test]
fn storms_java_client_is_told_which_component_cannot_run() {
    let (cluster, address) = &nimbus("--thrift-anonymous operate");
    cluster.sandbox.write("in", "");
    cluster.submit("words", super::WORDS, json!({}));
    cluster.running("words");
    let mut java = cluster.sandbox.program("java");
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
    java.arg(home("storm-client").join("*")).arg(repository(FOLDER).join("NimbusCalls.java"));
    let said = cluster.sandbox.spawn(java.arg(address.rsplit_once(':').unwrap().1)).wait().ok().stdout;
    let said: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("> ")).collect();
    let expected = [
        "1 supervisors, leader true",
        "words ACTIVE admin",
        "InvalidTopologyException: the spout \"lines\" is the Java class org.apache.storm.testing.TestWordSpout, the bolt",
        "InvalidTopologyException: the jar cannot be unpacked: an entry leads out of its folder",
        "InvalidTopologyException: you have no finished upload",
        "AlreadyAliveException: there is a job words already",
        "NotAliveException: there is no job \"missing\"",
        "AuthorizationException: only the job's owner, admin,",
        "InvalidTopologyException: a rebalance cannot change settings",
        "shell KILLED anonymous",
    ];
    assert!(
        said.len() == expected.len() && said.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{said:#?}"
    );
}

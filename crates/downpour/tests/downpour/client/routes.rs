//! The routes for jobs, held against the OpenAPI document.

use serde_json::{Value, json};

use super::{WORDS, counts, server};
use crate::cluster::support::Cluster;

/// Demands the schema's types, its required keys, and no others.
#[track_caller]
fn check(document: &Value, schema: &Value, value: &Value, place: &str) {
    if let Some(reference) = schema["$ref"].as_str() {
        return check(document, document.pointer(&reference[1..]).expect(reference), value, place);
    }
    if schema["anyOf"].is_array() {
        return if !value.is_null() {
            check(document, &schema["anyOf"][0], value, place)
        };
    }
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(object)) => {
            let mut required = schema["required"].as_array().into_iter().flatten();
            assert_eq!(required.find(|key| !object.contains_key(key.as_str().unwrap())), None, "{place}");
            for (key, value) in object {
                let schema = schema["properties"].get(key).or(schema.get("additionalProperties"));
                check(
                    document,
                    schema.unwrap_or_else(|| panic!("{place} has {key}")),
                    value,
                    &format!("{place}.{key}"),
                );
            }
        }
        (Some("array"), Value::Array(items)) => {
            items.iter().for_each(|it| check(document, &schema["items"], it, place))
        }
        (Some("string"), Value::String(_)) => {
            assert!(schema["enum"].as_array().is_none_or(|words| words.contains(value)), "{place} is {value}");
        }
        (Some("integer"), Value::Number(_)) | (Some("boolean"), Value::Bool(_)) | (None, _) => {}
        (kind, _) => panic!("{place} is {value}, and no {kind:?}"),
    }
}

struct Documented<'a>(&'a Cluster, Value);

impl Documented<'_> {
    /// `route` is as in the document, and is for the job `words`.
    #[track_caller]
    fn ask(&self, expected: u16, route: &str, body: Option<Value>) -> Value {
        let (Self(cluster, document), path) = (self, route.replace("{job}", "words"));
        let (status, answer) = body.as_ref().map_or_else(|| cluster.get(&path), |body| cluster.post(&path, body));
        assert_eq!(status, expected, "{route}: {answer}");
        let operation = &document["paths"][route][if body.is_some() { "post" } else { "get" }];
        let schema = |of: &Value| of["content"]["application/json"]["schema"].clone();
        let response = schema(&operation["responses"][if status == 200 { "200" } else { "default" }]);
        assert!(response.is_object(), "{route} is not documented");
        check(document, &response, &answer, route);
        body.filter(|_| status == 200).inspect(|body| check(document, &schema(&operation["requestBody"]), body, route));
        answer
    }

    #[track_caller]
    fn refuses(&self, status: u16, route: &str, body: Value, text: &str) {
        let problem = self.ask(status, route, Some(body));
        assert!(problem["errorMessage"].as_str().unwrap().contains(text), "{problem}");
    }
}

#[test]
fn the_routes_answer_as_the_document_says() {
    let cluster = &server("");
    let api = Documented(cluster, cluster.get("/api/openapi.json").1);
    cluster.sandbox.write("lines", "rain\n");
    let set = json!({"input": "lines"});
    let explained = api.ask(200, "/api/explain", Some(json!({"text": WORDS, "set": {"unused": ""}})));
    assert!(
        explained["plan"].as_str().unwrap().contains("counts") && explained["warnings"][0].is_string(),
        "{explained}"
    );
    api.refuses(400, "/api/explain", json!({"text": "SELECT x FROM y;"}), "script.cql:1:15: ");
    api.refuses(400, "/api/scripts", json!({"text": WORDS, "worker": 2}), "unknown field `worker`");
    api.refuses(400, "/api/scripts", json!({"text": WORDS, "name": "../up"}), "cannot be a name");
    api.refuses(400, "/api/scripts", json!({"text": WORDS, "dry_run": true}), "is for upgrades");
    api.refuses(400, "/api/jobs", json!({}), "give either text");
    api.refuses(404, "/api/jobs", json!({"artifact": "0", "command": {"kind": "script", "file": "a"}}), "no artifact");
    api.refuses(400, "/api/artifacts", json!("no archive"), "not a whole .tar.gz");
    api.refuses(404, "/api/jobs/{job}/kill", json!({}), "there is no job");

    let submission =
        json!({"name": "words", "text": WORDS, "set": set, "threads": 1, "checkpoint_interval_ms": 3_600_000});
    api.ask(200, "/api/scripts", Some(submission));
    cluster.running("words");
    counts(cluster, "words", "rain", 1);
    let taken = api.ask(200, "/api/jobs/{job}/checkpoint", Some(json!({})))["checkpoint"].as_u64();
    let saved = api.ask(200, "/api/jobs/{job}/savepoints", Some(json!({"label": "now"})))["checkpoint"].as_u64();
    assert!(taken >= Some(1) && saved >= taken, "{taken:?} {saved:?}");
    for route in [
        "cluster",
        "jobs",
        "views",
        "savepoints",
        "jobs/{job}",
        "jobs/{job}/logs",
        "jobs/{job}/views",
        "jobs/{job}/savepoints",
    ] {
        assert_ne!(api.ask(200, &format!("/api/{route}"), None), json!([]));
    }
    let (status, answer) = cluster.get("/api/query?sql=SELECT+seen+FROM+counts");
    assert_eq!((status, &answer["rows"]), (200, &json!([[1]])));
    check(&api.1, &api.1["components"]["schemas"]["Answer"], &answer, "an answer");
    assert_eq!(cluster.get("/drpc/counts/rain"), (200, json!([["rain", 1]])));

    // The job's other files and its values stay.
    let edited = format!("{WORDS}CREATE VIEW total AS SELECT count(*) AS seen FROM words;");
    assert_ne!(api.ask(200, "/api/jobs/{job}/upgrade", Some(json!({"text": edited})))["new"], json!([]));
    assert_eq!(api.ask(200, "/api/jobs/{job}/script", None), json!({"file": "words.cql", "text": edited}));
    cluster.sandbox.append("lines", "rain\n");
    counts(cluster, "words", "rain", 2);
    api.refuses(400, "/api/jobs/{job}/upgrade", json!({"text": WORDS, "fresh": true}), "takes no name, fresh");
    api.refuses(400, "/api/jobs/{job}/rebalance", json!({"workers": 0}), "1 to 256 workers");

    let token = cluster.change("/api/tokens", &json!({"name": "other", "role": "operate"}))["token"].clone();
    cluster.sandbox.write("words.cql", WORDS);
    for line in
        ["kill words", "deactivate words", "rebalance words", "upgrade words.cql", "savepoint words now --delete"]
    {
        let mut command = cluster.command(line);
        let ended = cluster.sandbox.spawn(command.env("DOWNPOUR_TOKEN", token.as_str().unwrap())).wait();
        ended.failed(1, &["only the job's owner, admin, or an admin"]);
    }
    api.ask(200, "/api/jobs/{job}/kill", Some(json!({"wait_secs": 600})));
    assert_eq!(api.ask(200, "/api/jobs/{job}", None)["state"], "killed");
}

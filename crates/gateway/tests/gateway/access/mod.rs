//! Who may ask what.

mod browsers;
mod thrift;
mod tls;
mod tokens;

use std::sync::Arc;

use downpour_cluster::store::{Embedded, Store};
use downpour_gateway::auth::{Access, Digest, Grant};
use downpour_gateway::{Listener, Role, Route, routes};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Served;

const ADMIN: &str = "the-token-of-the-admin";
const LOOPBACK: &str = "127.0.0.1:0";
const EVERYWHERE: &str = "0.0.0.0:0";

fn with_admin() -> Access {
    Access { admin_token: Some(Digest::of(ADMIN)), ..Access::default() }
}

fn new_store() -> (TempDir, Arc<dyn Store>) {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(Embedded::open(folder.path()).unwrap());
    (folder, store)
}

fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

impl Served {
    fn guarded(address: &str, access: Access) -> Self {
        Self::on(Listener::bind(address).unwrap().access(access))
    }

    fn sharing(store: &Arc<dyn Store>) -> Self {
        Self::guarded(EVERYWHERE, Access { store: Some(Arc::clone(store)), ..with_admin() })
    }

    /// The status, the head, and the body if it is JSON. Each of `headers` has its line end.
    fn ask(&self, line: &str, headers: &str, body: Value) -> (u16, String, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let host = if headers.contains("Host: ") { "" } else { "Host: localhost:1\r\n" };
        let headers = format!("{host}{headers}Content-Length: {}\r\n", body.len());
        let (status, head, body) = self.exchange(line, &headers, body.as_bytes());
        (status, head, serde_json::from_str(&body).unwrap_or_default())
    }

    fn status_of(&self, line: &str, headers: &str) -> u16 {
        self.ask(line, headers, Value::Null).0
    }

    #[track_caller]
    fn make_token(&self, name: &str, role: Role) -> String {
        let (status, _, made) = self.ask("POST /api/tokens", &bearer(ADMIN), json!({"name": name, "role": role}));
        assert_eq!(status, 200, "{made}");
        made["token"].as_str().unwrap().into()
    }

    /// The header that shows the new session.
    #[track_caller]
    fn log_in(&self, token: &str) -> String {
        let (status, head, body) = self.ask("POST /api/login", "", json!({ "token": token }));
        assert_eq!(status, 200, "{body}");
        format!("Cookie: other=1; {}\r\n", head.split_once("set-cookie: ").unwrap().1.split_once(';').unwrap().0)
    }
}

/// With something in each segment that varies.
fn request_line(route: &Route) -> String {
    let segments = route.path.split('/').map(|segment| if segment.starts_with('{') { "x" } else { segment });
    format!("{} {}", route.method, segments.collect::<Vec<_>>().join("/"))
}

#[test]
fn every_route_refuses_no_a_wrong_and_a_too_weak_credential() {
    let (_folder, store) = new_store();
    let access = Access { store: Some(store), ..with_admin() };
    for (address, is_private) in [(LOOPBACK, false), (LOOPBACK, true), (EVERYWHERE, false)] {
        let served = Served::guarded(address, Access { is_private, ..access.clone() });
        let anonymous = if address == LOOPBACK && !is_private { Role::Read } else { Role::Open };
        let holders = [Role::Read, Role::Operate, Role::Admin].map(|role| {
            let token = served.make_token(&format!("{role}-{}", served.gateway.address().port()), role);
            (role, [bearer(&token), served.log_in(&token) + "X-Downpour-CSRF: 1\r\n"])
        });
        let wrong = [
            String::new(),
            bearer("wrong"),
            bearer(""),
            bearer(&format!("dp_{}", "0".repeat(48))),
            format!("Authorization: Basic {ADMIN}\r\n"),
            "Authorization: Negotiate AAAA\r\n".into(),
            format!("Cookie: downpour-session-1={ADMIN}\r\nX-Downpour-CSRF: 1\r\n"),
        ];
        for route in routes().iter().filter(|route| route.role > Role::Open) {
            let line = &request_line(route);
            for headers in &wrong {
                let (status, head, _) = served.ask(line, headers, Value::Null);
                assert_eq!(status == 401, route.role > anonymous, "{line} at {address} with {headers:?}: {status}");
                assert_eq!(status == 401, head.contains("www-authenticate: Bearer"), "{line}: {head}");
            }
            if route.role > anonymous {
                let also_wrong = "Host: shop.example\r\nOrigin: null\r\nContent-Length: 99999999\r\n";
                assert_eq!(served.exchange(line, also_wrong, b"").0, 401, "{line} checked something else first");
            }
            for (role, headers) in holders.iter().flat_map(|(role, ways)| ways.iter().map(move |way| (role, way))) {
                let status = served.status_of(line, headers);
                assert!(status != 401 && (status == 403) == (*role < route.role), "{line} as {role}: {status}");
            }
        }
        for line in ["GET /no/such/route", "PUT /api/status"] {
            assert_eq!(served.status_of(line, "") == 401, anonymous == Role::Open, "{line}");
        }
    }
}

#[test]
fn no_route_needs_less_than_it_should() {
    let open = ["/", "/api/login", "/api/logout", "/api/openapi.json", "/healthz", "/readyz"];
    for Route { method, path, role, .. } in routes() {
        let only_reads = method == "GET" || path.ends_with("/query") || path.contains("/drpc/");
        let least = match path {
            _ if open.contains(&path) || path.starts_with("/ui") => Role::Open,
            _ if path.starts_with("/api/tokens") || path == "/api/audit" => Role::Admin,
            _ if only_reads => Role::Read,
            _ => Role::Operate,
        };
        assert!(role >= least, "{method} {path} needs only {role}");
    }
}

#[test]
fn open_routes_tell_a_stranger_nothing_of_the_job() {
    let served = Served::guarded(EVERYWHERE, with_admin());
    for route in routes().iter().filter(|route| route.role == Role::Open) {
        let (_, _, body) = served.exchange(&request_line(route), "Host: localhost\r\n", b"");
        assert!(!body.contains("shop"), "{} names the job: {body:.200}", route.path);
    }
}

#[test]
fn off_loopback_only_the_named_functions_are_open() {
    let served = Served::guarded(EVERYWHERE, Access { open_functions: vec!["echo".into()], ..with_admin() });
    for line in ["GET /drpc/echo/a", "POST /drpc/echo", "GET /api/drpc/%65cho"] {
        assert_eq!(served.status_of(line, ""), 200, "{line}");
    }
    for line in
        ["GET /drpc/invalid/echo", "GET /drpc/ECHO", "GET /drpc/echo%2Fx", "GET /api/query?sql=echo&function=echo"]
    {
        assert_eq!(served.status_of(line, ""), 401, "{line}");
    }
}

#[test]
fn a_grant_covers_only_its_realm_and_its_number_of_parts() {
    for (grant, covered, others) in [
        ("ann@A.ORG", "ann@A.ORG", &["ann@B.ORG", "ann/admin@A.ORG", "Ann@A.ORG", "ann@A.ORG.B", "ann"][..]),
        ("*@A.ORG", "bob@A.ORG", &["bob@B.ORG", "host/one@A.ORG", r"bob\@A.ORG", r"bob\@A.ORG@B.ORG"]),
        ("etl/*@A.ORG", "etl/one@A.ORG", &["etl@A.ORG", "web/one@A.ORG", r"etl\/one@A.ORG"]),
        ("*/*@A.ORG", "etl/one@A.ORG", &["WELLKNOWN/ANONYMOUS@A.ORG"]),
    ] {
        let parsed: Grant = format!("{grant}=read").parse().unwrap();
        assert!(parsed.covers(covered), "{grant}");
        others.iter().for_each(|other| assert!(!parsed.covers(other), "{grant} covers {other}"));
    }
    for wrong in ["ann=admin", "ann@*=read", "a*@A.ORG=read", "@A.ORG=read", "ann@A.ORG", "ann@A.ORG=open"] {
        assert!(wrong.parse::<Grant>().is_err(), "{wrong}");
    }
}

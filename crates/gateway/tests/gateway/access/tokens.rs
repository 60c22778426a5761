//! Named tokens and the audit log, on gateways that share a store.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use downpour_cluster::store::{self, Condition, Entry, Store, StoreError, Wake, Watch, Write};
use downpour_gateway::Role;
use downpour_gateway::auth::{Access, read_or_make_token};
use serde_json::{Value, json};

use super::{ADMIN, EVERYWHERE, bearer, new_store, with_admin};
use crate::Served;

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Served {
    fn knows(&self, headers: &str) -> bool {
        self.status_of("GET /api/whoami", headers) == 200
    }

    fn audit(&self) -> Vec<String> {
        let show = |change: &Value| format!("{} {} {}", change["caller"], change["action"], change["outcome"]);
        let (_, _, changes) = self.ask("GET /api/audit", &bearer(ADMIN), Value::Null);
        changes.as_array().unwrap().iter().map(|change| show(change).replace('"', "")).collect()
    }
}

#[test]
fn a_token_and_its_sessions_work_at_every_gateway_until_it_is_revoked() {
    let (_folder, store) = new_store();
    let (one, other) = (Served::sharing(&store), Served::sharing(&store));
    let token = one.make_token("ann", Role::Operate);
    assert_eq!(other.ask("GET /api/whoami", &bearer(&token), Value::Null).2, json!({"name": "ann", "role": "operate"}));
    let cookie = other.log_in(&token);
    assert!(one.knows(&cookie));

    let listed = other.ask("GET /api/tokens", &bearer(ADMIN), Value::Null).2;
    assert_eq!((&listed[0]["name"], &listed[0]["created_by"]), (&json!("ann"), &json!("admin")));
    let stored = ["tokens", "sessions", "audit"].map(|folder| store.list(folder).unwrap());
    assert!(!format!("{listed} {stored:?}").contains("dp_"), "a secret shows");

    assert_eq!(one.status_of("DELETE /api/tokens/ann", &bearer(ADMIN)), 200);
    assert!(!one.knows(&bearer(&token)) && !one.knows(&cookie));
    eventually(|| !other.knows(&bearer(&token)) && !other.knows(&cookie));
    assert!(other.knows(&bearer(&one.make_token("ann", Role::Read))) && !other.knows(&cookie));
}

#[test]
fn wrong_orders_are_explained_and_a_token_can_expire() {
    let (_folder, store) = new_store();
    let served = Served::sharing(&store);
    let order = |order| served.ask("POST /api/tokens", &bearer(ADMIN), order);
    served.make_token("ann", Role::Read);
    for (name, role, status, complaint) in [
        ("ann", "admin", 409, "already"),
        ("Admin", "read", 400, "reserved"),
        ("anonymous", "operate", 400, "reserved"),
        ("ann@EXAMPLE.COM", "read", 400, "name"),
        ("../jobs", "read", 400, "name"),
        ("", "read", 400, "name"),
        (&"a".repeat(65), "read", 400, "64"),
        ("bob", "open", 400, "the roles are"),
    ] {
        let (found, _, problem) = order(json!({"name": name, "role": role}));
        assert!(found == status && problem.to_string().contains(complaint), "{name}: {found} {problem}");
    }
    assert_eq!(served.status_of("DELETE /api/tokens/bob", &bearer(ADMIN)), 404);

    let lasting = |name, lifetime| order(json!({"name": name, "role": "read", "lifetime_ms": lifetime})).2;
    let [short, long] =
        [lasting("short", 1), lasting("long", u64::MAX)].map(|made| bearer(made["token"].as_str().unwrap()));
    eventually(|| !served.knows(&short));
    assert!(served.knows(&long));

    let alone = Served::guarded(EVERYWHERE, with_admin());
    assert_eq!(alone.ask("POST /api/tokens", &bearer(ADMIN), json!({"name": "ann", "role": "read"})).0, 409);
}

/// A store that can be taken away.
struct Flaky(Arc<dyn Store>, AtomicBool);

impl Flaky {
    fn reach(&self) -> store::Result<&dyn Store> {
        if self.1.load(SeqCst) { Err(StoreError::Unavailable("the store is away".into())) } else { Ok(&*self.0) }
    }
}

impl Store for Flaky {
    fn get(&self, key: &str) -> store::Result<Option<Entry>> {
        self.reach()?.get(key)
    }

    fn list(&self, folder: &str) -> store::Result<Vec<Entry>> {
        self.reach()?.list(folder)
    }

    fn transact(&self, conditions: &[Condition], writes: &[Write]) -> store::Result<bool> {
        self.reach()?.transact(conditions, writes)
    }

    fn watch(&self, folder: &str, wake: Wake) -> Watch {
        self.0.watch(folder, wake)
    }

    fn location(&self) -> String {
        self.0.location()
    }
}

#[test]
fn credentials_work_while_the_store_is_away_and_the_audit_log_catches_up() {
    let (_folder, store) = new_store();
    let flaky = Arc::new(Flaky(Arc::clone(&store), AtomicBool::new(false)));
    let (cut_off, other) = (Served::sharing(&(Arc::clone(&flaky) as _)), Served::sharing(&store));
    let token = other.make_token("ann", Role::Read);
    let early = cut_off.log_in(&token);

    flaky.1.store(true, SeqCst);
    assert!(!cut_off.knows(&bearer("dp_wrong")));
    let late = cut_off.log_in(&token);
    assert!([&bearer(&token), &bearer(ADMIN), &early, &late].iter().all(|headers| cut_off.knows(headers)));
    assert_eq!(cut_off.status_of("DELETE /api/tokens/ann", &bearer(ADMIN)), 503);

    flaky.1.store(false, SeqCst);
    let newer = other.make_token("bob", Role::Read);
    eventually(|| cut_off.knows(&bearer(&newer)) && other.audit().contains(&"admin DELETE /api/tokens/ann 503".into()));
    assert!(cut_off.knows(&late));
}

#[test]
fn changes_and_refused_changes_are_recorded_without_secrets() {
    let (folder, store) = new_store();
    let file = folder.path().join("audit.log");
    let served =
        Served::guarded(EVERYWHERE, Access { store: Some(store), audit_file: Some(file.clone()), ..with_admin() });
    let token = served.make_token("ann", Role::Operate);
    served.log_in(&token);
    assert_eq!(served.status_of("DELETE /api/tokens/ann?secret=1", &bearer(&token)), 403);
    assert_eq!(served.status_of("DELETE /api/tokens/ann", ""), 401);
    assert_eq!(served.status_of("POST /drpc/echo", &bearer(&token)), 200);
    let expected =
        ["ann DELETE /api/tokens/ann 403", "ann POST /api/login 200", "admin POST /api/tokens ann (operate) 200"];
    assert_eq!(served.audit(), expected);

    let text = fs::read_to_string(file).unwrap();
    let first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    assert_eq!((&first["version"], &first["address"], text.lines().count()), (&json!(1), &json!("127.0.0.1"), 3));
    assert!(!text.contains(&token) && !text.contains(ADMIN));
}

#[test]
fn the_store_keeps_only_the_newest_changes() {
    let (_folder, store) = new_store();
    let old = json!({"version": 1, "time": 1, "caller": "old", "address": "::1", "action": "POST /", "outcome": 200});
    let puts: Vec<_> = (0..1000).map(|n| Write::Put(format!("audit/{n:015}"), old.to_string().into())).collect();
    puts.chunks(100).for_each(|some| assert!(store.transact(&[], some).unwrap()));
    let served = Served::sharing(&store);
    served.make_token("ann", Role::Read);
    eventually(|| store.get("audit/000000000000000").unwrap().is_none());
    assert_eq!(store.list("audit").unwrap().len(), 1000);
    assert_eq!(served.audit()[..2], ["admin POST /api/tokens ann (read) 200", "old POST / 200"]);
}

#[test]
fn what_version_1_stored_still_counts_and_a_later_version_admits_nobody() {
    let (_folder, store) = new_store();
    for line in include_str!("../../fixtures/access-1.txt").lines() {
        let (key, value) = line.split_once(' ').unwrap();
        store.put(key, value.to_owned().into()).unwrap();
    }
    let served = Served::sharing(&store);
    for headers in [bearer("dp_of_ann"), "Cookie: downpour-session-1=dp_session\r\n".into()] {
        assert_eq!(served.ask("GET /api/whoami", &headers, Value::Null).2, json!({"name": "ann", "role": "operate"}));
    }
    assert!(!served.knows(&bearer("dp_of_the_future")) && !served.knows("Cookie: downpour-session-1=dp_ended\r\n"));
    assert_eq!(served.audit(), ["admin POST /api/tokens ann (operate) 200"]);
}

#[test]
fn the_token_file_is_made_once_and_for_its_user_alone() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("new/token");
    let tokens = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| read_or_make_token(&file).unwrap())).map(|maker| maker.join().unwrap())
    });
    assert!(tokens.iter().all(|token| *token == fs::read_to_string(&file).unwrap() && token.len() == 51), "{tokens:?}");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    for weak in ["", "hunter2\n", "two words that are long enough"] {
        fs::write(&file, weak).unwrap();
        let error = read_or_make_token(&file).unwrap_err().message;
        assert!(error.contains("new/token") && !error.contains("hunter2"), "{error}");
    }
}

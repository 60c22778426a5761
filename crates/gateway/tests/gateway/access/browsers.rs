//! Sessions, and what the pages of other sites can do with them.

use downpour_gateway::Role;
use downpour_gateway::auth::Access;
use serde_json::{Value, json};

use super::{ADMIN, EVERYWHERE, LOOPBACK, bearer, new_store, with_admin};
use crate::Served;

const OWN_PAGE: &str = "X-Downpour-CSRF: 1\r\n";

#[test]
fn a_session_is_hidden_from_scripts_and_ends_at_logout() {
    let served = Served::guarded(EVERYWHERE, with_admin());
    assert_eq!(served.ask("POST /api/login", "", json!({"token": "wrong"})).0, 401);
    let (_, head, who) = served.ask("POST /api/login", "", json!({ "token": ADMIN }));
    assert_eq!(who, json!({"name": "admin", "role": "admin"}));
    assert!(
        head.contains("; HttpOnly; SameSite=Strict") && !head.contains(ADMIN) && !head.contains("Secure"),
        "{head}"
    );

    let cookie = served.log_in(ADMIN);
    assert_eq!(served.ask("GET /api/whoami", &cookie, Value::Null).2, who);
    assert_eq!(served.status_of("POST /api/login", &format!("{cookie}{OWN_PAGE}")), 401, "it prolonged itself");
    let secret = cookie.rsplit_once('=').unwrap().1.trim();
    assert_eq!(served.status_of("GET /api/whoami", &bearer(secret)), 401, "it passed for a token");
    assert_eq!(served.status_of("POST /api/logout", &format!("{cookie}{OWN_PAGE}")), 200);
    assert_eq!(served.status_of("GET /api/whoami", &cookie), 401);
}

#[test]
fn other_sites_cannot_use_a_session() {
    let (_folder, store) = new_store();
    let served = Served::sharing(&store);
    let (cookie, order) = (served.log_in(ADMIN), json!({"name": "new", "role": Role::Admin}));
    let change = |headers: &str| served.ask("POST /api/tokens", &format!("{cookie}{headers}"), order.clone()).0;
    assert_eq!(change(""), 403);
    for header in ["Origin: http://localhost:2", "Origin: null", "Sec-Fetch-Site: same-site", "Host: shop.example:1"] {
        assert_eq!(change(&format!("{OWN_PAGE}{header}\r\n")), 403, "{header}");
        assert_eq!(served.status_of("GET /drpc/echo", &format!("{cookie}{header}\r\n")), 403, "{header}");
    }
    assert_eq!(served.ask("POST /api/login", "Origin: http://shop.example\r\n", json!({ "token": ADMIN })).0, 403);
    let (_, head, _) = served.ask("OPTIONS /api/tokens", "Origin: http://localhost:2\r\n", Value::Null);
    assert!(!head.contains("access-control") && head.contains("default-src 'none'; frame-ancestors 'none'"), "{head}");
    assert_eq!(change(&format!("{OWN_PAGE}Origin: http://localhost:1\r\nSec-Fetch-Site: same-origin\r\n")), 200);
}

#[test]
fn a_public_name_needs_the_operators_leave_or_a_token() {
    let access = Access { hosts: vec!["nimbus.example".into()], open_functions: vec!["echo".into()], ..with_admin() };
    for (address, with_token) in [(LOOPBACK, 403), (EVERYWHERE, 200)] {
        let served = Served::guarded(address, access.clone());
        let status = |host: &str, more: &str| served.status_of("GET /drpc/echo", &format!("Host: {host}\r\n{more}"));
        assert_eq!(status("Nimbus.example:8080", ""), 200);
        assert_eq!(status("shop.example", ""), 403);
        assert_eq!(status("shop.example", &bearer("wrong")), 403);
        assert_eq!(status("shop.example", &bearer(ADMIN)), with_token);
    }
}

#[test]
fn a_credential_has_only_so_many_sessions() {
    let served = Served::guarded(EVERYWHERE, with_admin());
    let cookies: Vec<_> = (0..40).map(|_| served.log_in(ADMIN)).collect();
    let works = |cookie: &&String| served.status_of("GET /api/whoami", cookie) == 200;
    assert_eq!(cookies.iter().filter(works).count(), 32);
    assert!(works(&&cookies[39]));
}

//! How the web UI's files are served. A browser drives the pages in the tests of the `downpour` crate.

use std::fs;
use std::path::Path;

use super::Served;

const BROWSER: &str = "Accept: text/html,application/xhtml+xml,*/*;q=0.8\r\n";

#[test]
fn a_browser_gets_the_page_under_a_strict_policy_and_others_get_json() {
    let served = Served::new();
    let (status, head, page) = served.exchange("GET /", &format!("Host: localhost\r\n{BROWSER}"), b"");
    assert!(status == 200 && page.starts_with("<!doctype html>"), "{head}");
    assert!(head.contains("default-src 'none'; script-src 'self';") && !head.contains("unsafe"), "{head}");
    assert!(served.send("GET /", "").1.starts_with('{'));
    assert_eq!(served.exchange("GET /", &format!("Host: rebound.example\r\n{BROWSER}"), b"").0, 403);
}

#[test]
fn every_file_is_built_in_and_nothing_else_is_served() {
    let (served, root) = (Served::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("ui/static"));
    let mut names = vec![String::new()];
    while let Some(name) = names.pop() {
        if let Ok(entries) = fs::read_dir(root.join(format!(".{name}"))) {
            names.extend(entries.map(|entry| format!("{name}/{}", entry.unwrap().file_name().display())));
        } else if name != "/index.html" && !name.ends_with(".d.ts") {
            let text = fs::read_to_string(root.join(&name[1..])).unwrap();
            assert!(served.send(&format!("GET /ui{name}"), "") == (200, text), "src/ui.rs must list {name}");
        }
    }
    for name in ["lib", "../package.json", "%2E%2E/package.json"] {
        assert_eq!(served.send(&format!("GET /ui/{name}"), "").0, 404, "{name}");
    }
}

#[test]
fn the_first_page_can_be_chosen() {
    let served = Served::new();
    assert_eq!(served.send("GET /ui/home", ""), (200, String::new()));
    served.gateway.open_on("#/jobs/shop/views");
    assert_eq!(served.send("GET /ui/home", ""), (200, "#/jobs/shop/views".into()));
}

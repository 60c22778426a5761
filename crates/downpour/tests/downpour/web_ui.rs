//! The web UI in headless Chromium. This starts the servers, and the files in `crates/gateway/ui/test` do the rest.

use crate::cases::repository;
use crate::cluster::support::{Cluster, SERVER, TOKEN};
use crate::server::home;

#[test]
fn chromium_drives_the_pages_of_a_cluster_and_of_the_demo() {
    let (tools, mut cluster) = (home("web-tools"), Cluster::server("--slots 2"));
    let sandbox = &cluster.sandbox;
    let mut demo = sandbox.start("demo --rate 100 --listen 127.0.0.1:0");
    let mut node = sandbox.program("node");
    node.args(["--test", "--test-reporter=spec"]);
    node.args(["logic", "pages"].map(|name| repository(&format!("crates/gateway/ui/test/{name}.test.js"))));
    node.env("WEB_TOOLS", tools).env("DEMO_URL", demo.url());
    node.env("SERVER_URL", cluster.url()).env("SERVER_TOKEN", TOKEN);
    // Each step has a deadline of its own.
    let driven = node.env("INPUT_FILE", sandbox.path("orders.txt")).output().unwrap();

    let said = [driven.stdout, driven.stderr].concat();
    let server = cluster.end(SERVER, libc::SIGTERM);
    assert!(driven.status.success(), "{}\nThe server said:\n{}", String::from_utf8_lossy(&said), server.stderr);
    demo.end_with(libc::SIGINT).ok();
}

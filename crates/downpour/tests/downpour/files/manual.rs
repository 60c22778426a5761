//! The example of docs/files.md.

use super::in_remote_stores;
use super::store::unique;
use crate::manual::Reader;
use crate::manual::page::blocks;
use crate::support::Sandbox;

#[test]
fn the_example_archives_orders_by_day() {
    Reader::of("docs/files.md").follow();
    let [script, orders, session] = &blocks("docs/files.md")[..] else { panic!("the page has other blocks") };
    in_remote_stores(|store| {
        let (sandbox, top) = (Sandbox::new(), unique("manual"));
        store.put(&format!("{top}/incoming/orders.csv"), orders.text.as_bytes());
        // The page leaves the endpoint and the keys to the environment.
        let script = script.text.replace("incoming\"", &format!("incoming\"{}", store.access()));
        sandbox.write("job.cql", script.replace("archive\"", &format!("archive\"{}", store.access())));
        sandbox.run(&format!("run job.cql --set root={}", store.url(&top))).ok().said("bad 0, written 3");
        let published = store.visible(&format!("{top}/archive"));
        let without_run = |name: &str| name.rsplit_once('-').unwrap().0.to_owned();
        let shown = session.text.lines().filter_map(|line| line.strip_prefix("data/archive/")).map(without_run);
        assert_eq!(Vec::from_iter(published.iter().map(|name| without_run(name))), Vec::from_iter(shown));
    });
}

//! The example of docs/files.md.

use std::fs;

use super::in_each_store;
use super::store::unique;
use crate::cases::repository;
use crate::support::Sandbox;

#[test]
fn the_example_archives_orders_by_day() {
    let page = fs::read_to_string(repository("docs/files.md")).unwrap();
    let block = |mark: &str| page.split_once(&format!("```{mark}\n")).unwrap().1.split_once("```").unwrap().0;
    in_each_store(|store| {
        let (sandbox, top) = (Sandbox::new(), unique("manual"));
        store.put(&format!("{top}/incoming/orders.csv"), block("text orders.csv").as_bytes());
        // The page leaves the endpoint and the keys to the environment.
        let script = block("sql").replace("incoming\"", &format!("incoming\"{}", store.access()));
        sandbox.write("job.cql", script.replace("archive\"", &format!("archive\"{}", store.access())));
        sandbox.run(&format!("run job.cql --set root={}", store.url(&top))).ok().said("bad 0, written 3");
        let published = store.visible(&format!("{top}/archive"));
        let without_run = |name: &str| name.rsplit_once('-').unwrap().0.to_owned();
        let shown: Vec<_> = block("text archive").lines().map(without_run).collect();
        assert_eq!(published.iter().map(|name| without_run(name)).collect::<Vec<_>>(), shown);
    });
}

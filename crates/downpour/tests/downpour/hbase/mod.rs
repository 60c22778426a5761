//! HBaseOutput and HBaseDataSource against a real HBase, read back by its gateway's scans.

pub mod destination;
mod lookups;
mod output;

use std::sync::LazyLock;

use destination::HBase;
use parking_lot::RwLock;

/// It is slow to start, so all share one. A test that stops it takes the lock for writing.
pub static SHARED: LazyLock<RwLock<HBase>> = LazyLock::new(|| RwLock::new(HBase::new()));

/// Keys that the gateway would take for something else if they stood in a URL as text.
fn awkward_keys() -> Vec<String> {
    let routes = ["schema", "exists", "regions", "scanner", "multiget", "multiget1", "rows"];
    let others =
        ["a", "a*", "*", "a*/b", "a/b", "a,b", "a+b", "a b", "%61", "%2561", "%", "a&row=b", "?#", "..", "杭州"];
    let in_paths = ["a**", "a*b", ".", "/a", "a//b", "../../../b*", "a;b", "\\", "a\0b", "a\tb"];
    let keys = routes.into_iter().chain(others).chain(in_paths).map(str::to_owned);
    keys.chain(["é".repeat(5000), "*".repeat(10_000)]).collect()
}

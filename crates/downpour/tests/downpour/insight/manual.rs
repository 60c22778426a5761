//! The commands of docs/monitoring.md.

use super::{COUNTS, TO_FILES, script};
use crate::manual::Reader;

#[test]
fn a_silent_partition_is_named_and_a_dead_letter_is_fed_back() {
    let (promtool, mut reader) =
        (crate::server::home("promtool").join("bin/promtool"), Reader::of("docs/monitoring.md"));
    reader.sandbox.write("shop.cql", script(COUNTS, TO_FILES));
    reader.sandbox.write("in/a", "3000,ann,1\n3500,ann,one\n");
    reader.sandbox.write("in/b", "60000,bob,1\n");
    reader
        .run("downpour run shop.cql --checkpoint-interval 100ms")
        .until("downpour dead-letters shop", "1 dead letter");
    reader.replace("# correct the column \"record\"", "&& sed -i s/ann,one/ann,1/ letters.csv").follow();
    reader.until("downpour dead-letters shop", "(fed back)");
    reader.run(&format!("{} check config --syntax-only prometheus.yml", promtool.display()));
}

//! A job whose output shows any record or state that is lost or repeated, and its input.
//!
//! Each numbered record is copied to the output with the running sum of its key.

use std::cell::Cell;
use std::fs;

use super::support::Cluster;

const KEYS: u64 = 7;

/// `FOLDER` is the folder that it writes to.
const SCRIPT: &str = r#"
CREATE INPUT STREAM numbers (n LONG, k LONG)
  SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "${root}/numbers", follow = "true");
CREATE OUTPUT STREAM sums (n LONG, total LONG) SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${root}/FOLDER");
INSERT INTO sums SELECT max(n), sum(n) FROM numbers[ROWS 100000 SLIDE PARTITION BY k] GROUP BY k;
"#;
pub const VIEW: &str = "CREATE VIEW counts AS SELECT k, count(*) AS seen FROM numbers GROUP BY k;";

pub fn script(output: &str, more: &str) -> String {
    format!("{}{more}\nSUBMIT APPLICATION tally;", SCRIPT.replace("FOLDER", output))
}

pub struct Tally {
    fed: Cell<u64>,
}

impl Tally {
    pub fn new(cluster: &Cluster) -> Self {
        cluster.sandbox.write("numbers", "");
        Self { fed: Cell::new(0) }
    }

    pub fn fed(&self) -> u64 {
        self.fed.get()
    }

    /// Adds some records.
    pub fn feed(&self, cluster: &Cluster) {
        let from = self.fed.replace(self.fed() + 50);
        cluster
            .sandbox
            .append("numbers", (from..self.fed()).map(|n| format!("{n},{}\n", n % KEYS)).collect::<String>());
    }

    /// What has been published, sorted.
    pub fn rows(cluster: &Cluster, output: &str) -> Vec<(u64, u64)> {
        let text: String = cluster.sandbox.files(output).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        let row = |line: &str| line.split_once(',').map(|(n, sum)| (n.parse().unwrap(), sum.parse().unwrap())).unwrap();
        let mut rows: Vec<_> = text.lines().map(row).collect();
        rows.sort_unstable();
        rows
    }

    /// Waits for the rows of all records from the one numbered `from`, and demands exactly those.
    #[track_caller]
    pub fn check_from(&self, cluster: &Cluster, output: &str, from: u64) {
        let expected: Vec<_> = (from..self.fed()).map(|n| (n, (n % KEYS..=n).step_by(KEYS as usize).sum())).collect();
        cluster.wait("the output", || (Self::rows(cluster, output).len() >= expected.len()).then_some(()));
        assert_eq!(Self::rows(cluster, output), expected);
    }

    /// Adds records, and demands that `sums` then has exactly the rows of all so far.
    #[track_caller]
    pub fn flows(&self, cluster: &Cluster) {
        self.feed(cluster);
        self.check_from(cluster, "sums", 0);
    }
}

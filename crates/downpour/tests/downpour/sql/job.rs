//! A job that copies a file of JSON to a table.

use super::database::Database;
use crate::support::Sandbox;

pub struct Job {
    pub sandbox: Sandbox,
}

impl Job {
    /// `properties` are those of the sink, beside the login.
    pub fn new(database: &Database, columns: &str, properties: &str) -> Self {
        Self::with(columns, &format!("{}, {properties}", database.login()))
    }

    pub fn with(columns: &str, properties: &str) -> Self {
        let sandbox = Sandbox::new();
        let script = format!(
            "SET 'timezone' = '${{timezone:-UTC}}';
            CREATE INPUT STREAM s ({columns}) SERDE JsonSerDe
              SOURCE FileInput PROPERTIES (path = 'rows', follow = '${{follow:-true}}');
            CREATE OUTPUT STREAM o ({columns}) SINK SqlOutput
              PROPERTIES ({properties});
            INSERT INTO o SELECT * FROM s;"
        );
        sandbox.write("job.cql", script);
        sandbox.write("rows", "");
        Self { sandbox }
    }

    pub fn feed(&self, rows: impl IntoIterator<Item = impl ToString>) {
        self.sandbox.append("rows", rows.into_iter().map(|row| row.to_string() + "\n").collect::<String>());
    }

    #[track_caller]
    pub fn run(&self, options: &str) -> crate::support::Ended {
        self.sandbox.run(&format!("run job.cql --set follow=false {options}"))
    }
}

/// The record and the reason of each dead letter of a script or a checkpoint.
#[track_caller]
pub fn dead_letters(sandbox: &Sandbox, of: &str) -> Vec<(String, String)> {
    let listed = sandbox.run(&format!("dead-letters {of} --json")).ok().stdout;
    let letters = listed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    letters.map(|letter| ["record", "reason"].map(|key| letter[key].as_str().unwrap().to_owned()).into()).collect()
}

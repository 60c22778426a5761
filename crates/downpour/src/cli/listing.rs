//! What the commands that list something share: a table for people, or the server's JSON.

use downpour_engine::query::Cell;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::{Client, Server};
use super::failure::Failure;
use super::print;

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    pub server: Server,

    /// Print JSON, as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

impl Listing {
    /// Prints what the server said, with any keys that this release does not know, or else has `show` do it.
    pub fn print<T: DeserializeOwned>(
        &self,
        client: &Client,
        answer: &Value,
        show: impl FnOnce(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.json { print::line(answer) } else { show(client.parse(&answer.to_string())?) }
    }
}

pub fn print_table(columns: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> Result<(), Failure> {
    print::line(print::table(columns, &rows.collect::<Vec<_>>()))
}

//! `downpour token` and `downpour audit`.

use std::time::Duration;

use downpour_engine::Error;
use downpour_engine::query::Cell;
use downpour_gateway::Role;
use downpour_gateway::auth::{Change, IssuedToken, Token, TokenOrder, read_or_make_token};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use ureq::http::Method;

use super::client::{Payload, Server, Wanted, segment};
use super::execute::duration;
use super::failure::Failure;
use super::listing::{Listing, print_table};
use super::{print, running, security};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the admin token of your job or server on this machine
    Show,
    /// Make a named token, and print it this once
    Create {
        /// It owns the jobs that it submits, and stands in the audit log
        name: String,

        /// What it may do: read, operate or admin
        #[arg(long)]
        role: Role,

        /// How long it works, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires: Option<Duration>,

        #[command(flatten)]
        server: Server,
    },
    /// List the named tokens
    List(Listing),
    /// End a named token, and its sessions
    Revoke {
        /// The token's name
        name: String,

        #[command(flatten)]
        server: Server,
    },
}

#[derive(clap::Args)]
pub struct Auditing {
    /// How many of the newest changes to list; a cluster keeps 1000
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,

    #[command(flatten)]
    listing: Listing,
}

pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Show => show(),
        Command::Create { name, role, expires, server } => {
            let order = TokenOrder { name, role, lifetime_ms: expires.map(|time| time.as_millis() as u64) };
            let IssuedToken { token, .. } = server.find(Wanted::Cluster)?.post("/api/tokens", &order)?;
            print::note(format!("the token of {}, with the role {role}; it cannot be shown again:", order.name));
            print::line(token)
        }
        Command::List(listing) => {
            list(&listing, "/api/tokens", ["name", "role", "created", "by", "expires"], |token: Token| {
                let expires = token.expires_at.map_or("never".into(), time);
                [token.name, token.role.to_string(), time(token.created_at), token.created_by, expires]
            })
        }
        Command::Revoke { name, server } => {
            let route = format!("/api/tokens/{}", segment(&name));
            server.find(Wanted::Cluster)?.send(Method::DELETE, &route, &Payload::Nothing)?;
            print::note(format!("revoked the token of {name}; its jobs go on"));
            Ok(())
        }
    }
}

pub fn audit(Auditing { limit, listing }: &Auditing) -> Result<(), Failure> {
    let columns = ["time", "caller", "address", "action", "outcome"];
    list(listing, &format!("/api/audit?limit={limit}"), columns, |change: Change| {
        [time(change.time), change.caller, change.address, change.action, change.outcome.to_string()]
    })
}

fn list<T: DeserializeOwned>(
    listing: &Listing,
    route: &str,
    columns: [&str; 5],
    row: fn(T) -> [String; 5],
) -> Result<(), Failure> {
    let client = listing.server.find(Wanted::Views(&[]))?;
    listing.print(&client, &client.get(route)?, |items: Vec<T>| {
        print_table(&columns, items.into_iter().map(|item| row(item).map(Cell::Text).into()))
    })
}

fn time(milliseconds: i64) -> String {
    format!("{:.0}", Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX))
}

fn show() -> Result<(), Failure> {
    let file = match Vec::from_iter(running::token_files()).as_slice() {
        [] => security::jobs_token_file()?,
        [(file, _)] => file.clone(),
        several => {
            let places: String =
                several.iter().map(|(file, url)| format!("\n  {}  for {url}", file.display())).collect();
            return Err(Error::new("your servers have different tokens")
                .hint(format!("read one of these:{places}"))
                .into());
        }
    };
    print::line(read_or_make_token(&file)?)
}

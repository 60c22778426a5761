//! `downpour token`: shows a server's own token, and manages its named ones.

use downpour_engine::Error;
use downpour_gateway::auth::read_or_make_token;

use super::failure::Failure;
use super::{print, running, security};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the admin token of your job or server on this machine
    Show,
}

pub fn run(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Show => show(),
    }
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

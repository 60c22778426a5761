//! `downpour completions` and `downpour man-pages`, both made from the definitions that `--help` shows.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use downpour_engine::Error;

use super::CommandLine;
use super::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManPages {
    /// Where to write them, such as ~/.local/share/man/man1; it is made if it is missing
    folder: PathBuf,
}

pub fn print(arguments: &Arguments) -> Result<(), Failure> {
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut CommandLine::command(), "downpour", &mut script);
    io::stdout().write_all(&script).map_err(Failure::output)
}

pub fn write_man_pages(ManPages { folder }: &ManPages) -> Result<(), Failure> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(CommandLine::command(), folder))
        .map_err(|error| Error::new(format!("cannot write to the folder {}: {error}", folder.display())).into())
}

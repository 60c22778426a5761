//! Sends a file of corrected dead letters to the running job.

use std::io::Read;
use std::path::{Path, PathBuf};

use downpour_engine::Error;
use downpour_engine::dead_letter::FedBack;
use downpour_gateway::REQUEST_BYTES_MAX;
use downpour_gateway::insight::dead_letters::{Corrected, read_corrections};

use super::query_string;
use crate::cli::client::{Client, job_route};
use crate::cli::failure::Failure;
use crate::cli::print::{self, one_line};

const FILE_BYTES_MAX: u64 = 256 << 20;

#[derive(clap::Args)]
#[group(id = "feeding")]
pub struct Arguments {
    /// Feed the records of this corrected export into the running job; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["csv", "kind", "by", "contains", "pending"])]
    pub feed: Option<PathBuf>,

    /// With --feed: the input for dead letters that do not show which they came from
    #[arg(long, value_name = "NAME", requires = "feed")]
    input: Option<String>,

    /// With --feed: the header line that names the records' fields, for an input that reads one
    #[arg(long, value_name = "LINE", requires = "feed")]
    header: Option<String>,

    /// With --feed: also take records that part of the job may have counted already
    #[arg(long, requires = "feed")]
    force: bool,
}

/// The whole file is checked before any of it is sent.
pub fn read(path: &Path) -> Result<Vec<Corrected>, Failure> {
    let wrong = |why: String| Failure::Usage(Error::new(format!("cannot read {}: {why}", path.display())));
    let file: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(|error| wrong(error.to_string()))?),
    };
    let mut bytes = Vec::new();
    file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes).map_err(|error| wrong(error.to_string()))?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(wrong(format!("it has more than {} MiB; feed it in parts", FILE_BYTES_MAX >> 20)));
    }
    // A byte-order mark makes this UTF-16, which spreadsheets and PowerShell write.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => read_corrections(&text).map_err(wrong),
        _ => Err(wrong("it is not UTF-8; in a spreadsheet, save it as \"CSV UTF-8\"".into())),
    }
}

impl Arguments {
    pub fn send(&self, client: &Client, job: &str, corrections: &[Corrected], json: bool) -> Result<(), Failure> {
        let force = self.force.then_some("true");
        let options =
            query_string([("input", self.input.as_deref()), ("header", self.header.as_deref()), ("force", force)]);
        let (route, mut all) = (job_route(job, &format!("/dead-letters?{options}")), FedBack::default());
        for part in parts(corrections) {
            let FedBack { accepted, already, refused } = client.post(&route, &part)?;
            all.accepted.extend(accepted);
            all.already.extend(already);
            all.refused.extend(refused);
        }
        if json {
            print::line(serde_json::to_string(&all).expect("plain data serializes"))?;
        }
        all.refused.iter().for_each(|refusal| print::note(one_line(&format!("{}: {}", refusal.id, refusal.reason))));
        let counts = format!("{} fed back, {} fed back before", all.accepted.len(), all.already.len());
        match all.refused.len() {
            0 => {
                print::note(counts);
                Ok(())
            }
            refused => Err(Error::new(format!("{refused} refused, {counts}"))
                .hint("correct those and feed the same file again: no record is taken twice")
                .into()),
        }
    }
}

/// Runs that each fit a request, with room for what nimbus adds on the way to the worker.
fn parts(mut corrections: &[Corrected]) -> impl Iterator<Item = &[Corrected]> {
    std::iter::from_fn(move || {
        let sizes = corrections.iter().scan(0, |bytes, corrected| {
            *bytes += serde_json::to_vec(corrected).expect("plain data serializes").len();
            Some(*bytes)
        });
        let count = sizes.take_while(|&bytes| bytes <= REQUEST_BYTES_MAX / 2).count();
        corrections.split_off(..count.max(1))
    })
}

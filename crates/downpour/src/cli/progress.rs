//! The progress bar of a long run on a terminal, and the ledger that ends every run.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use downpour_engine::JobHandle;
use downpour_engine::metrics::{Ledger, Status};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::print;

/// Also how long a run must last to get a bar.
const REDRAW_EVERY: Duration = Duration::from_millis(250);
/// The share of the rate shown that comes from the latest look.
const RATE_WEIGHT: f64 = 0.3;

#[derive(Clone)]
pub struct Progress {
    started: Instant,
    heading: Arc<Mutex<String>>,
}

impl Progress {
    pub fn new() -> Self {
        Self { started: Instant::now(), heading: Arc::default() }
    }

    /// Sets lines to keep above the bar.
    pub fn set_heading(&self, lines: String) {
        *self.heading.lock().unwrap_or_else(PoisonError::into_inner) = lines;
    }

    /// Watches the job while `wait` blocks, and is gone as soon as that returns.
    pub fn show_during<T>(&self, job: &JobHandle, stay: bool, wait: impl FnOnce() -> T) -> T {
        let is_terminal = io::stderr().is_terminal() && !super::logging::is_json();
        if !is_terminal && !stay {
            return wait();
        }
        std::thread::scope(|scope| {
            let (_waiting, ended) = channel::<()>();
            scope.spawn(move || {
                let mut bar = None;
                while ended.recv_timeout(REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let status = job.status();
                    if stay && status.finished {
                        drop(bar);
                        return print::note("the input has ended; answering queries until Ctrl-C");
                    }
                    if is_terminal {
                        let heading = self.heading.lock().unwrap_or_else(PoisonError::into_inner).clone();
                        bar.get_or_insert_with(|| Bar::new(self.started)).draw(heading, &status);
                    }
                }
            });
            wait()
        })
    }

    /// `ledger` covers the whole run, of which this process has read `read_here` records.
    pub fn print_ledger(&self, ending: &str, ledger: Ledger, read_here: u64) {
        let Ledger { read, filtered, late, bad, written } = ledger;
        let seconds = self.started.elapsed().as_secs_f64();
        let is_long = seconds >= 1.0 && read_here > 0;
        let rate = if is_long { format!(" at {}", per_second(read_here as f64 / seconds)) } else { String::new() };
        print::note(format!(
            "{ending} after {seconds:.2} s{rate}: read {read}, filtered {filtered}, late {late}, bad {bad}, written {written}"
        ));
    }
}

fn per_second(rate: f64) -> String {
    if rate >= 1e6 { format!("{:.1} M records/s", rate / 1e6) } else { format!("{rate:.0} records/s") }
}

struct Bar {
    bar: ProgressBar,
    /// When the job was last looked at, and what it had read by then.
    last: (Instant, u64),
    rate: Option<f64>,
}

impl Bar {
    fn new(started: Instant) -> Self {
        let bar = ProgressBar::no_length().with_elapsed(started.elapsed());
        print::set_bar(Some(bar.clone()));
        Self { bar, last: (started, 0), rate: None }
    }

    fn draw(&mut self, heading: String, status: &Status) {
        let Ledger { read, late, bad, written, .. } = status.ledger;
        let (then, read_then) = std::mem::replace(&mut self.last, (Instant::now(), read));
        let latest = read.saturating_sub(read_then) as f64 / then.elapsed().as_secs_f64();
        let rate = *self.rate.insert(self.rate.map_or(latest, |rate| rate + RATE_WEIGHT * (latest - rate)));

        let mut figures = format!("{}, read {}", per_second(rate), HumanCount(read));
        for (name, count) in [("late", late), ("bad", bad), ("written", written)] {
            if count > 0 {
                figures += &format!(", {name} {}", HumanCount(count));
            }
        }
        let template = match status.progress {
            Some(_) => "{prefix}[{bar:20}] {percent:>3}% {wide_msg}",
            None => "{prefix}{spinner} {elapsed} {wide_msg}",
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("a sound template").progress_chars("=> "));
        self.bar.set_prefix(heading);
        self.bar.set_message(figures);
        self.bar.update(|state| {
            let (done, total) = status.progress.unwrap_or((0, 1));
            state.set_len(total);
            state.set_pos(done);
        });
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        print::set_bar(None);
        self.bar.finish_and_clear();
    }
}

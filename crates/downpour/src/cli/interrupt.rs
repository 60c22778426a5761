//! Ctrl-C, SIGTERM and a hang-up. The first asks for a clean stop; the second ends the process, as a crash would.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::print;

/// A signal this soon after the first is the same request: `timeout` signals both a process and its group.
const ECHO_TIME: Duration = Duration::from_secs(1);
const SLOW_STOP: Duration = Duration::from_secs(2);

type Stop = Box<dyn Fn() + Send>;

enum State {
    /// No [`Interrupt`] exists.
    Unwatched,
    Watching(Option<Stop>),
    Interrupted,
}

static STATE: Mutex<State> = Mutex::new(State::Unwatched);

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, a signal asks for a clean stop. There is one at a time.
pub struct Interrupt(());

impl Interrupt {
    pub fn watch() -> Self {
        static INSTALLED: Once = Once::new();
        *state() = State::Watching(None);
        INSTALLED.call_once(install);
        Self(())
    }

    /// Calls `stop` at the first signal, or now if that has come already.
    pub fn then(&self, stop: impl Fn() + Send + 'static) {
        match &mut *state() {
            State::Watching(action) => *action = Some(Box::new(stop)),
            _ => stop(),
        }
    }

    pub fn has_come(&self) -> bool {
        matches!(*state(), State::Interrupted)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        *state() = State::Unwatched;
    }
}

/// `first` is when the latest clean stop was asked for.
fn on_signal(first: &mut Option<Instant>) {
    let mut guard = state();
    let State::Watching(stop) = &mut *guard else {
        if first.is_some_and(|first| first.elapsed() < ECHO_TIME) {
            return;
        }
        // Nothing is printed: the terminal or the pipe may be the very thing that is stuck.
        std::process::exit(1)
    };
    let stop = stop.take();
    (*guard, *first) = (State::Interrupted, Some(Instant::now()));
    drop(guard);
    stop.iter().for_each(|stop| stop());
    std::thread::spawn(|| {
        std::thread::sleep(SLOW_STOP);
        if matches!(*state(), State::Interrupted) {
            print::note("stopping; press Ctrl-C again to quit at once");
        }
    });
}

fn install() {
    #[cfg(unix)]
    // SAFETY: ignoring a signal runs no code of ours.
    let ignore = |signal| unsafe { libc::signal(signal, libc::SIG_IGN) };
    #[cfg(unix)]
    let is_under_nohup = ignore(libc::SIGHUP) == libc::SIG_IGN;
    let mut first = None;
    if let Err(error) = ctrlc::set_handler(move || on_signal(&mut first)) {
        print::note(format!("warning: Ctrl-C will end the job abruptly: {error}"));
    }
    #[cfg(unix)]
    {
        if is_under_nohup {
            ignore(libc::SIGHUP);
        }
        // A write past the file size limit then fails with a cause that can be reported.
        ignore(libc::SIGXFSZ);
    }
}

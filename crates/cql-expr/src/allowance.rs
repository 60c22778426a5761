//! Bounds the time and memory of a one-off query. A job has no such bounds, as its results would depend on how its rows
//! are batched.
//!
//! The allowance belongs to the thread that computes the query, and overdrawing it unwinds to [`within`]. So no kernel
//! or operator needs a way to give up.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

const HELD_BYTES_MAX: u64 = 1 << 30;
const GROWTH_BYTES_MAX: u64 = 256 << 20;

/// Why a query was given up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overdrawn {
    /// Its time ran out.
    Time,
    /// It asked for too much memory, as the text says.
    Memory(String),
}

#[derive(Clone, Copy)]
struct Account {
    deadline: Option<Instant>,
    held_bytes: u64,
    growth_bytes: u64,
}

thread_local! {
    static ACCOUNT: Cell<Option<Account>> = const { Cell::new(None) };
}

/// Does `work`, unless the expressions that it binds and computes on this thread take too much time or memory.
pub fn within<T>(time: Duration, work: impl FnOnce() -> T) -> Result<T, Overdrawn> {
    let account = Account { deadline: Instant::now().checked_add(time), held_bytes: 0, growth_bytes: 0 };
    let outer = ACCOUNT.replace(Some(account));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    ACCOUNT.set(outer);
    outcome.map_err(|cause| *cause.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Accounts for memory that is about to be taken, and looks at the time. Outside [`within`] it does nothing.
pub fn hold(bytes: u64) {
    change(|account| account.held_bytes += bytes);
}

pub(crate) fn check_time() {
    change(|_| {});
}

/// `None` outside [`within`].
pub(crate) fn held() -> Option<u64> {
    ACCOUNT.get().map(|account| account.held_bytes)
}

/// Says what is still held after a step, whose operands have been let go.
pub(crate) fn hold_only(bytes: u64) {
    change(|account| account.held_bytes = bytes);
}

/// Accounts for the text that a function is about to add.
pub(crate) fn grow(function: &str, bytes: impl FnOnce() -> u64) {
    change(|account| {
        account.growth_bytes += bytes();
        if account.growth_bytes > GROWTH_BYTES_MAX {
            let most = GROWTH_BYTES_MAX >> 20;
            give_up(Overdrawn::Memory(format!("{function}: the query would make more than {most} MiB of text")));
        }
    });
}

fn change(entry: impl FnOnce(&mut Account)) {
    let Some(mut account) = ACCOUNT.get() else { return };
    entry(&mut account);
    ACCOUNT.set(Some(account));
    if account.held_bytes > HELD_BYTES_MAX {
        let most = HELD_BYTES_MAX >> 30;
        give_up(Overdrawn::Memory(format!("the query would hold more than {most} GiB; ask for fewer rows or columns")));
    }
    if account.deadline.is_some_and(|deadline| Instant::now() > deadline) {
        give_up(Overdrawn::Time);
    }
}

fn give_up(why: Overdrawn) -> ! {
    resume_unwind(Box::new(why))
}

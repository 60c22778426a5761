//! What runs on the job's threads.
//!
//! | Query | Operators |
//! |---|---|
//! | Needs no other row | [`stages`] |
//! | A summary that does not depend on order | [`combiner`], exchange, [`panes`], [`finish`] |
//! | Two equal clock batches joined under such a summary | [`batch_join`] |
//! | Anything else | [`ordered`] |

pub mod batch_join;
pub mod candidates;
pub mod combiner;
pub mod finish;
pub mod gather;
pub mod hopping;
pub mod input;
pub mod layout;
pub mod lookup;
pub mod ordered;
pub mod output;
pub mod panes;
pub mod parcel;
pub mod program;
pub mod retained;
pub mod stages;
mod unnest;

use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Changes, Entry, State, Table, Values};
use downpour_engine::time::Mark;
use downpour_engine::{Context, Data};

use crate::data::{Clock, Tally};

/// What every operator knows about its node.
#[derive(Clone)]
pub struct Setting {
    pub tally: Tally,
    pub clock: Clock,
    /// The node's word in the places of rows.
    pub query: u32,
    /// Whether a later query depends on the order of this one's output, so that each row needs a place of its own.
    pub is_ordered: bool,
    /// Whether anything needs places at all: a later query, or an output that several threads or queries feed.
    pub is_placed: bool,
}

impl Setting {
    /// The clock before the current epoch, or `None` if the input ended in an earlier one.
    fn clock_before<O: Data>(&self, context: &Context<'_, O>) -> Option<i64> {
        (context.clocks().event != Mark::END).then(|| self.clock.time(context.clocks()))
    }

    /// On the wall clock, time passes without input.
    fn wake_at<O: Data>(&self, due: Option<i64>, context: &mut Context<'_, O>) {
        due.filter(|_| self.clock == Clock::Wall).into_iter().for_each(|due| context.wake_at(due));
        context.waits_for(due.filter(|_| self.clock != Clock::Wall));
    }

    /// Ends a call of [`downpour_engine::Operator::end_epoch`], which has found when its next step is due.
    fn conclude<O: Data>(&mut self, next: Result<Option<i64>, Paused>, context: &mut Context<'_, O>) {
        self.tally.report(context);
        match next {
            Ok(due) => self.wake_at(due, context),
            Err(Paused) => context.pause(),
        }
    }
}

/// Work on state that is on disk has stopped after a page, and goes on at the next call: see [`Context::pause`].
struct Paused;

/// Shows `work` a table, or if some of that is on disk, its next page.
fn by_pages<V: Values>(table: &mut Table<V>, work: impl FnOnce(&mut Table<V>)) -> Result<(), Paused> {
    let is_spilled = table.is_spilled();
    let Some(page) = table.next_page() else { return Ok(()) };
    work(page);
    if is_spilled || table.next_page().is_some() { Err(Paused) } else { Ok(()) }
}

/// The size of what an operator rebuilds from its other state after a restore: counted, but not saved.
struct Derived(usize);

impl State for Derived {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        self.0
    }
}

//! A window of aggregates: a value for each key and pane, merged when the window slides.

use std::sync::Arc;

use downpour_engine::Operator;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Grouping, Panes, Rows, Slot, State, Table};
use downpour_engine::time::{Clocks, Tick};

use super::Span;
use crate::Record;
use crate::packed::{Check, packed};
use crate::runtime::fault::{Site, guard};
use crate::runtime::fold::{Absorb, Groups};
use crate::runtime::gather::Inbox;
use crate::runtime::parcel::{Body, Out, Parcel, describe_pair, send_keyed};
use crate::runtime::plan::Cadence;
use crate::state::cells::{Cells, check_keys};

#[derive(Clone)]
pub struct Inverse<A> {
    pub subtract: Absorb<A>,
    pub keep: Arc<dyn Fn(&A) -> bool + Send + Sync>,
    pub site: Site,
}

#[derive(Clone)]
pub struct Settings<A> {
    pub name: String,
    pub(super) span: Span,
    pub merge: Absorb<A>,
    pub zero: Option<A>,
    pub inverse: Option<Inverse<A>>,
    pub check_key: Check,
}

pub struct Merging<A> {
    settings: Settings<A>,
    inbox: Inbox,
    panes: Panes<Cells<A>>,
    /// With an inverse: each key's value in the last window, marked with how many of its panes have the key.
    totals: Table<Cells<A>>,
    merged: Groups<A>,
    slots: Vec<Slot>,
    cadence: Cadence,
    thread: ThreadId,
}

impl<A: Record> Merging<A> {
    pub fn new(settings: Settings<A>, cadence: Cadence, thread: ThreadId) -> Self {
        let name = settings.name.clone();
        Self {
            totals: Table::new(Cells::new(&name), Grouping::Key),
            panes: Panes::new(move || Cells::new(&name), Grouping::Key),
            settings,
            inbox: Inbox::new(1),
            merged: Groups::default(),
            slots: Vec::new(),
            cadence,
            thread,
        }
    }

    fn contents(&mut self, pane: i64) -> Parcel {
        let (index, cells) = self.panes.get(pane).expect("the pane was listed").parts();
        let (mut keys, mut values) = (Rows::default(), Vec::with_capacity(index.len()));
        for (slot, value) in cells.iter() {
            index.copy_key(slot, &mut keys);
            values.push(value.clone());
        }
        Parcel { keys: Arc::new(keys), body: Body::of(values), ..Parcel::default() }
    }

    fn merge_all(&mut self, end: u64, out: &mut Out<'_>) {
        let span = self.settings.span;
        for pane in self.panes.range(..).collect::<Vec<_>>() {
            let parcel = self.contents(pane);
            self.merged.absorb(parcel, &self.settings.merge, out);
            if pane <= span.before(end + span.slide) {
                self.panes.remove(pane);
            }
        }
        self.merged.drain(self.settings.zero.as_ref(), self.thread, out);
    }

    fn slide(&mut self, end: u64, inverse: &Inverse<A>, out: &mut Out<'_>) {
        let span = self.settings.span;
        for pane in self.panes.range(..).collect::<Vec<_>>() {
            let leaves = pane <= span.before(end);
            if !leaves && pane <= (end - span.slide) as i64 {
                continue;
            }
            let parcel = self.contents(pane);
            self.totals.slots(&parcel.keys, 0..parcel.keys.len(), &mut self.slots);
            let Cells { values, marks, .. } = &mut self.totals.values;
            self.slots.iter().for_each(|&slot| marks[slot as usize] += if leaves { -1 } else { 1 });
            (if leaves { &inverse.subtract } else { &self.settings.merge })(parcel, &self.slots, values, out);
            if leaves {
                self.panes.remove(pane);
            }
        }
        let (index, cells) = self.totals.parts();
        let (mut kept, mut gone) = (Vec::new(), Vec::new());
        for (slot, value) in cells.iter() {
            let verdict = guard(|| (inverse.keep)(value)).unwrap_or_else(|reason| {
                out.reject(inverse.site.letter(reason, describe_pair(index.key(slot), &packed(value))));
                false
            });
            if verdict {
                kept.push((slot, value.clone()));
            } else if cells.marks[slot as usize] <= 0 {
                gone.push(slot);
            }
        }
        send_keyed((self.thread.index, 0), index, kept.into_iter(), out);
        gone.into_iter().for_each(|slot| self.totals.remove(slot));
    }
}

impl<A: Record> Operator<Parcel, Parcel> for Merging<A> {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Out<'_>) {
        self.inbox.put(port, parcel);
    }

    fn end_epoch(&mut self, tick: &Tick, out: &mut Out<'_>) {
        let (Some(batch), span) = (self.cadence.due(tick), self.settings.span) else { return };
        for parcel in self.inbox.take(0).into_iter().filter(|_| span.covers(batch.number)) {
            let table = self.panes.open(span.pane(batch.number));
            table.slots(&parcel.keys, 0..parcel.keys.len(), &mut self.slots);
            (self.settings.merge)(parcel, &self.slots, &mut table.values.values, out);
        }
        if batch.number.is_multiple_of(span.slide) {
            match self.settings.inverse.clone() {
                Some(inverse) => self.slide(batch.number, &inverse, out),
                None => self.merge_all(batch.number, out),
            }
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.panes);
        visit(&mut self.totals);
    }

    fn restored(&mut self, _: &Clocks) {
        let Settings { name, check_key, .. } = &self.settings;
        for pane in self.panes.range(..).collect::<Vec<_>>() {
            check_keys(name, self.panes.open(pane).keys(), *check_key);
        }
        check_keys(name, self.totals.keys(), *check_key);
    }
}

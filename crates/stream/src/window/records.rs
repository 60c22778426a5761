//! A window of records: each batch is a pane of packed parcels, which a checkpoint writes once.

use std::sync::Arc;

use downpour_engine::Operator;
use downpour_engine::state::{Grouping, KeyGroup, Panes, Rows, State};
use downpour_engine::time::{Clocks, Tick};

use super::Span;
use crate::packed::{Check, packed};
use crate::runtime::fault::type_changed;
use crate::runtime::gather::Inbox;
use crate::runtime::parcel::{Body, Label, Out, Parcel, unpacked};
use crate::runtime::plan::{Builder, Cadence, Edge};
use crate::state::cells::Cells;

struct Recent {
    name: String,
    span: Span,
    check: Check,
    inbox: Inbox,
    /// By batch and label.
    panes: Panes<Cells<Arc<Rows>>>,
    cadence: Cadence,
}

pub(super) fn build(
    builder: &mut Builder,
    input: Edge,
    (name, signature): (String, String),
    span: Span,
    check: Check,
) -> Edge {
    let spread =
        builder.exchange(input, |parcel, threads| [(KeyGroup::of(&packed(&parcel.label)).thread(threads), parcel)]);
    let cadence = builder.cadence(1);
    builder.graph.operator(&name.clone(), Some(signature), &[spread], move |_| {
        let own_name = name.clone();
        let panes = Panes::new(move || Cells::new(&own_name), Grouping::Key);
        Recent { name: name.clone(), span, check, inbox: Inbox::new(1), panes, cadence: cadence.clone() }
    })
}

impl Operator<Parcel, Parcel> for Recent {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Out<'_>) {
        self.inbox.put(port, parcel);
    }

    fn end_epoch(&mut self, tick: &Tick, out: &mut Out<'_>) {
        let (Some(batch), span) = (self.cadence.due(tick), self.span) else { return };
        for parcel in self.inbox.take(0).into_iter().filter(|_| span.covers(batch.number)) {
            let table = self.panes.open(batch.number as i64);
            let slot = table.slot(&packed(&parcel.label));
            table.values.values[slot as usize] = Some(parcel.body.packed());
        }
        if !batch.number.is_multiple_of(span.slide) {
            return;
        }
        for pane in self.panes.range(..).collect::<Vec<_>>() {
            let (index, cells) = self.panes.get(pane).expect("the pane was listed").parts();
            for (slot, rows) in cells.iter() {
                let mut label: Label = unpacked(index.key(slot));
                label.place.insert(0, pane as u64);
                out.send(Parcel::new(label, Body::Packed(Arc::clone(rows))));
            }
            if pane <= span.before(batch.number + span.slide) {
                self.panes.remove(pane);
            }
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.panes);
    }

    fn restored(&mut self, _: &Clocks) {
        for pane in self.panes.range(..).collect::<Vec<_>>() {
            for row in self.panes.open(pane).values.iter().flat_map(|(_, rows)| rows.iter()) {
                (self.check)(row).unwrap_or_else(|misfit| type_changed(&self.name, row, &misfit).raise());
            }
        }
    }
}

//! COMBINE: once every stream has a row with some key, the oldest of each are used up together.

use downpour_engine::state::{Lists, State};
use smallvec::SmallVec;

use super::record::Arrival;
use super::window::pop_while;
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::NULL_KEY;

pub struct Combine(Vec<Lists>);

impl Combine {
    pub fn new(query: &Prepared) -> Self {
        Self(query.plan.sides.iter().map(|_| Lists::new(query.grouping()).spillable()).collect())
    }
}

impl Stepper for Combine {
    fn warm(&self, arrivals: &[Arrival]) {
        self.0.iter().for_each(|side| side.warm(arrivals.iter().map(|arrival| arrival.partition)));
    }

    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        if arrival.record.join_key() == NULL_KEY {
            steps.setting.tally.filtered += 1;
            return;
        }
        self.0.iter_mut().for_each(|side| side.fetch(arrival.partition));
        self.0[arrival.side].push(arrival.partition, &[arrival.record.values()]);
        let oldest = self.0.iter().map(|side| side.first(side.keys().find(arrival.partition)?));
        if let Some(items) = oldest.collect::<Option<SmallVec<[_; 4]>>>() {
            let rows = self.0.iter().zip(&items).map(|(side, &item)| Some(side.row(item)));
            steps.push(Role::PASSES, &rows.collect::<SmallVec<[_; 4]>>());
            self.0.iter_mut().zip(items).for_each(|(side, item)| side.remove(item));
        }
    }

    fn forget(&mut self, side: usize, partition: &[u8], _: &mut Steps) {
        pop_while(&mut self.0[side], partition, |_, _| true, |_| {});
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.0.iter_mut().for_each(|side| visit(side));
    }
}

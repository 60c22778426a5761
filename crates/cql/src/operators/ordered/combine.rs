//! COMBINE: once every stream has a row with some key, the oldest of each are used up together.

use downpour_engine::state::{Lists, State};

use super::record::Arrival;
use super::window::pop_while;
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::NULL_KEY;

pub struct Combine(Vec<Lists>);

impl Combine {
    pub fn new(query: &Prepared) -> Self {
        Self(query.plan.sides.iter().map(|_| Lists::new(query.grouping())).collect())
    }
}

impl Stepper for Combine {
    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        if arrival.record.join_key() == NULL_KEY {
            steps.setting.tally.filtered += 1;
            return;
        }
        self.0[arrival.side].push(arrival.partition, arrival.record.values().into());
        if let Some(lists) = self.0.iter().map(|side| side.keys().find(arrival.partition)).collect::<Option<Vec<_>>>() {
            let rows: Vec<_> = self.0.iter_mut().zip(lists).map(|(side, list)| side.remove(list, 0)).collect();
            steps.push(Role::PASSES, &rows.iter().map(Option::as_deref).collect::<Vec<_>>());
        }
    }

    fn forget(&mut self, side: usize, partition: &[u8], _: &mut Steps) {
        pop_while(&mut self.0[side], partition, |_, _| true, drop);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.0.iter_mut().for_each(|side| visit(side));
    }
}

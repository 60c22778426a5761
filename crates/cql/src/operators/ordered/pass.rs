//! Only puts rows in order, for a program that runs after it.

use downpour_engine::state::State;

use super::record::Arrival;
use super::{Role, Stepper, Steps};

pub struct Pass;

impl Stepper for Pass {
    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        steps.push(Role::PASSES, &[Some(arrival.record.values())]);
    }

    fn forget(&mut self, _: usize, _: &[u8], _: &mut Steps) {}

    fn state(&mut self, _: &mut dyn FnMut(&mut dyn State)) {}
}

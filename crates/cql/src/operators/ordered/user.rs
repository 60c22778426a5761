//! Runs a user's operator, with a checkpointed value for each key.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use downpour_engine::dead_letter::Kind;
use downpour_engine::state::{Rows, Sorted, State};
use downpour_formats::Type;

use super::record::Arrival;
use super::{Prepared, Role, Stepper, Steps};
use crate::RowOperator;
use crate::data::codec::{decode, put_value, take_value};
use crate::data::{Batch, Value};

pub struct User {
    operator: Arc<dyn RowOperator>,
    input: Vec<Type>,
    output: Vec<Type>,
    states: Sorted,
}

impl User {
    pub fn new(query: &Prepared, operator: Arc<dyn RowOperator>) -> Self {
        Self {
            operator,
            input: query.layout.types(0),
            output: query.stepped.types(0),
            states: Sorted::new(query.grouping()).spillable(),
        }
    }

    fn call(&self, mut values: &[u8], state: &mut Vec<u8>) -> Result<Rows, String> {
        let row: Vec<_> = self.input.iter().map(|&ty| take_value(ty, &mut values)).collect();
        let (mut emitted, mut misfit) = (Rows::default(), None);
        let mut emit = |row: &[Option<Value>]| {
            let fits = |(value, &ty): (&Option<Value>, &Type)| value.is_none_or(|value| value.fits(ty));
            if row.len() != self.output.len() || !row.iter().zip(&self.output).all(fits) {
                misfit = Some(format!("the operator gave {row:?}, which does not fit its OUTPUT columns"));
                return;
            }
            row.iter().zip(&self.output).for_each(|(&value, &ty)| put_value(ty, value, &mut emitted.bytes));
            emitted.end_row();
        };
        catch_unwind(AssertUnwindSafe(|| self.operator.process(&row, state, &mut emit))).map_err(|panic| {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            format!("the operator panicked: {}", text.unwrap_or("no message"))
        })??;
        misfit.map_or(Ok(emitted), Err)
    }
}

impl Stepper for User {
    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        self.states.fetch(arrival.partition);
        let before = self.states.get(arrival.partition).unwrap_or_default();
        let (values, mut state) = (arrival.record.values(), before.to_vec());
        match self.call(values, &mut state) {
            Ok(emitted) => {
                emitted.iter().for_each(|row| steps.push(Role::PASSES, &[Some(row)]));
                if state.is_empty() {
                    self.states.remove(arrival.partition);
                } else if state != before {
                    self.states.insert(arrival.partition, state.into());
                }
            }
            Err(why) => {
                let row = Batch::due(decode(self.input.iter().copied(), [values].into_iter()), 1, 0, 0);
                steps.setting.tally.reject(&row, 0, Kind::Bad, why);
            }
        }
    }

    fn forget(&mut self, _: usize, partition: &[u8], _: &mut Steps) {
        self.states.fetch(partition);
        self.states.remove(partition);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.states);
    }
}

//! `first_value` and `last_value`, in groups that never lose rows: one value each, in place of DataFusion's state.

use downpour_cql_expr::ForeignAggregate;

use super::fold::{Fold, Outcome};
use crate::data::codec::{put_value, take_bytes, take_value};
use crate::data::{Owned, Reader, Value};

/// Starts an exported state. Release 0.2 stored DataFusion's, whose first byte is its length plus one.
const OWN_FORM: u8 = 0;

pub struct End {
    aggregate: ForeignAggregate,
    is_last: bool,
}

impl End {
    pub fn of(aggregate: &ForeignAggregate) -> Option<Self> {
        let is_last = ["first_value", "last_value"].iter().position(|name| *name == aggregate.name())? == 1;
        matches!(aggregate.arguments(), [argument] if argument.ty == aggregate.result_type())
            .then(|| Self { aggregate: aggregate.clone(), is_last })
    }
}

impl Fold for End {
    type State = Option<Owned>;

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|end| end.as_ref().map_or(0, Owned::heap_bytes));

    #[inline]
    fn update(&self, end: &mut Self::State, value: Value, _: i64) {
        if self.is_last || end.is_none() {
            *end = Some(Owned::new(value));
        }
    }

    fn value<'a>(&self, end: &'a Self::State) -> Outcome<'a> {
        Ok(end.as_ref().map(Owned::get))
    }

    fn export(&self, end: &Self::State, _: bool, out: &mut Vec<u8>) {
        out.push(OWN_FORM);
        put_value(self.aggregate.result_type(), end.as_ref().map(Owned::get), out);
    }

    fn merge(&self, end: &mut Self::State, exported: &mut &[u8], sign: i64) {
        let mut update = |value: Option<Value>| value.into_iter().for_each(|value| self.update(end, value, sign));
        if let Some(rest) = exported.strip_prefix(&[OWN_FORM]) {
            *exported = rest;
            return update(take_value(self.aggregate.result_type(), exported));
        }
        let mut state = self.aggregate.accumulator();
        state.merge(take_bytes(exported));
        state.value().iter().for_each(|value| update(Reader::new(value).get(0)));
    }
}

//! Queries whose result depends on the order of their rows: one design for every window and join.
//!
//! ```text
//! ship ─▶ exchange ─▶ sequencer ─▶ stepper ─▶ steps ─▶ summary ─▶ finish
//! ```
//!
//! Rows are encoded with their place and sent to the thread that owns their partition. There they wait until the clock
//! shows that no earlier row can come. A [`Stepper`] takes them one at a time and says which stored rows enter and
//! leave in each step. Those are collected over many steps, so that all expressions still run on whole columns.

mod combine;
mod contenders;
mod deadlines;
mod join;
mod pass;
mod record;
mod retention;
mod runs;
mod sequencer;
mod ship;
mod single;
mod sorting;
mod steps;
mod summary;
mod user;
mod window;
mod within;

use downpour_cql_expr::Expr;
use downpour_engine::state::{Grouping, KeyGroup, State};
use downpour_formats::Column;

use super::layout::{Field, Layout};
use super::stages::{Columns, columns_of};
use crate::aggregate::{Aggregate, Removal};
use crate::plan::{Logic, Ordered, Select, Window};
use record::Arrival;
pub use sequencer::Sequencer;
pub use ship::Ship;
pub use steps::Role;
use steps::Steps;
pub use summary::Summary;

/// Turns arrivals and the passing of time into steps.
trait Stepper {
    /// Prepares for a block of arrivals that will come soon.
    fn warm(&self, _arrivals: &[Arrival]) {}

    /// Adds the rows of the arrival's step, which the caller ends.
    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps);

    /// When the clock next causes a step. While `draining`, at the end of input, only windows that close count.
    fn next_due(&self, _draining: bool) -> Option<i64> {
        None
    }

    /// Makes the steps that are due at that time.
    fn fire(&mut self, _due: i64, _draining: bool, _steps: &mut Steps) {}

    /// Makes the last steps, once the input has ended and the clock can do no more.
    fn finish(&mut self, _steps: &mut Steps) {}

    /// Frees what is kept for a partition, with no output. The caller ends the step.
    fn forget(&mut self, side: usize, partition: &[u8], steps: &mut Steps);

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State));

    /// Rebuilds some of what is not saved, and lets the rows that aggregates cover enter again. It is called after a
    /// start until it returns `false`.
    fn restore_some(&mut self, _clock: i64, _steps: &mut Steps) -> bool {
        false
    }
}

/// An ordered query with all that its operators share.
pub struct Prepared {
    pub plan: Ordered,
    /// How many columns each input has.
    widths: Vec<usize>,
    /// What is sent and stored.
    pub layout: Layout,
    /// What the stepper's rows hold. Only a user's operator makes others than it was given.
    stepped: Layout,
    /// [`Select::row_exprs`], over the stepper's rows.
    row_exprs: Vec<Expr>,
    /// Whether the first stored value is WHERE, so that the others need not be sound for rows that fail it.
    is_guarded: bool,
    /// The one key group of a query that is not keyed.
    group: KeyGroup,
}

impl Prepared {
    /// `needed` are the columns of `output` that something reads.
    pub fn new(plan: Ordered, name: &str, inputs: &[&[Column]], output: &[Column], needed: &Columns) -> Self {
        let all = |columns: &[Column]| Layout::of_columns(&[columns], &(0..columns.len()).collect());
        let mut row_exprs = plan.select.as_ref().map(Select::row_exprs).unwrap_or_default();
        let (mut stepped, mut is_guarded) = (None, false);
        // A join finds a leaving row by its values. Rows with equal values must then be sure to leave oldest first.
        let (mut identifying, mut offset) = (Columns::new(), 0);
        for (side, columns) in plan.sides.iter().zip(inputs) {
            let partition = side.partition.iter().filter(|expr| !side.join_key.contains(expr));
            identifying.extend(columns_of(partition.chain(&side.sort)).into_iter().map(|column| offset + column));
            offset += columns.len();
        }
        let layout = match (&plan.logic, &plan.select) {
            (Logic::User(_), _) => {
                stepped = Some(all(output));
                all(inputs[0])
            }
            (_, None) => Layout::of_columns(inputs, &(needed | &identifying)),
            // Values are computed once and in parallel, and a row leaves with just what it entered with.
            (Logic::Window { previous, .. }, Some(select)) if previous.is_empty() => {
                is_guarded = select.condition.is_some();
                let mut stored = Vec::new();
                for expr in &mut row_exprs {
                    let known = stored.iter().position(|known| known == expr && !expr.is_volatile());
                    let column = Expr::column(known.unwrap_or(stored.len()), expr.ty);
                    stored.extend(Some(std::mem::replace(expr, column)).filter(|_| known.is_none()));
                }
                Layout::of_exprs(stored)
            }
            (Logic::Window { previous, .. }, _) => {
                let mut needed = columns_of(&row_exprs);
                needed.extend(previous.iter().map(|previous| previous.column));
                let mut layout = Layout::of_columns(inputs, &needed);
                for previous in previous {
                    layout.sides[0].push(Field { expr: None, ty: inputs[0][previous.column].ty, column: layout.width });
                    layout.width += 1;
                }
                layout
            }
            _ => Layout::of_columns(inputs, &(&columns_of(&row_exprs) | &identifying)),
        };
        let stepped = stepped.unwrap_or_else(|| layout.clone());
        Self {
            plan,
            widths: inputs.iter().map(|columns| columns.len()).collect(),
            layout,
            stepped,
            row_exprs,
            is_guarded,
            group: KeyGroup::of(name.as_bytes()),
        }
    }

    /// Everything that is computed from a side's rows before the exchange, starting with what is stored.
    pub fn shipped(&self, side: usize) -> impl Iterator<Item = &Expr> {
        let plan = &self.plan.sides[side];
        self.layout.stored(side).chain(&plan.partition).chain(&plan.join_key).chain(&plan.sort).chain(&plan.trigger)
    }

    /// All state is kept by partition.
    fn grouping(&self) -> Grouping {
        if self.plan.is_keyed { Grouping::Key } else { Grouping::Fixed(self.group) }
    }

    fn has_groups(&self) -> bool {
        self.plan.select.as_ref().is_some_and(Select::has_groups)
    }

    /// Whether each session is one group, which can then take its rows as they come instead of the window keeping them.
    pub fn folds_sessions(&self) -> bool {
        let side = &self.plan.sides[0];
        let is_one_group =
            |select: &Select| select.is_summary && select.condition.is_none() && select.keys == side.partition;
        matches!(side.window, Window::Session(_))
            && self.plan.select.as_ref().is_some_and(is_one_group)
            && !side.partition.iter().any(Expr::is_volatile)
            && self.plan.retain.is_none()
    }

    fn removal(&self) -> Removal {
        let (side, keys) = (&self.plan.sides[0], self.plan.select.as_ref().map_or(&[][..], |select| &select.keys));
        match (&self.plan.logic, &side.window) {
            (Logic::Window { .. }, Window::Unbounded) => Removal::Never,
            _ if self.folds_sessions() => Removal::Never,
            (Logic::Window { .. }, window) if window.is_transient() => Removal::OldestFirst,
            (Logic::Window { .. }, window)
                if !window.is_sorted() && side.partition.iter().all(|expr| keys.contains(expr)) =>
            {
                Removal::OldestFirst
            }
            // No pair ever leaves, though a restore still counts them all again.
            (Logic::Join { only: None, .. }, _)
                if self.plan.retain.is_none()
                    && self.plan.sides.iter().all(|side| side.window == Window::Unbounded) =>
            {
                Removal::OldestFirst
            }
            _ => Removal::AnyOrder,
        }
    }

    /// Whether the aggregates come out the same if rows are restored a few partitions at a time.
    fn restores_in_parts(&self) -> bool {
        self.removal() != Removal::AnyOrder
            || !self.plan.select.iter().flat_map(|select| &select.aggregates).any(Aggregate::needs_order)
    }

    fn stepper(&self) -> Box<dyn Stepper> {
        match &self.plan.logic {
            Logic::Window { excludes_now, previous } => Box::new(single::Single::new(self, *excludes_now, previous)),
            Logic::Join { preserved, only } => Box::new(join::Join::new(self, *preserved, *only)),
            Logic::Within { preserved, length } => Box::new(within::Within::new(self, *preserved, *length)),
            Logic::Pass => Box::new(pass::Pass),
            Logic::Combine => Box::new(combine::Combine::new(self)),
            Logic::User(operator) => Box::new(user::User::new(self, operator.clone())),
        }
    }
}

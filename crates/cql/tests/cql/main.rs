//! Whole scripts, planned and run.

mod limits;
mod live;
mod lookups;
mod model;
mod state;
mod views;
mod wall_clock;

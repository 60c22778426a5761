//! Whole scripts, planned and run.

mod large;
mod limits;
mod live;
mod lookups;
mod model;
mod state;
mod views;
mod wall_clock;

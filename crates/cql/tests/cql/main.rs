//! Whole scripts, planned and run.

mod live;
mod model;
mod state;
mod views;
mod wall_clock;

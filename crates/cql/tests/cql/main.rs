//! Whole scripts, planned and run.

mod model;

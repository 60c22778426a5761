//! Runs jobs on many hosts. It knows a job only as an artifact to run.

pub mod store;
pub mod tls;
pub mod worker;

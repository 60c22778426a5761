//! The HTTP interface of a running job.

//! Typed CQL expressions and their evaluation over Arrow columns.

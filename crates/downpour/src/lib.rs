//! Stream processing with exact results after any crash.

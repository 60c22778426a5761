//! Runs a dataflow graph: epochs, watermarks, keyed state, checkpoints and queries.

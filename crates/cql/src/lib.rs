//! Plans CQL scripts and builds their operators.

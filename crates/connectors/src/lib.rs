//! Sources and sinks for outside systems.

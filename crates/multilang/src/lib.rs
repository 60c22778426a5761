//! Child processes that speak Storm's multilang protocol.

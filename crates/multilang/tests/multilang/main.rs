//! The host's side of the protocol, against small children in Python.
#![cfg(unix)]

mod bolts;
mod faults;
mod spouts;
mod support;

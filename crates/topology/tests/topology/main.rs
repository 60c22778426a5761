//! Topologies as their users see them: in local mode, and as jobs.

mod acking;
mod building;
mod connect;
mod crashes;
mod crew;
mod drpc;
mod flow;
mod flux;
mod groupings;
mod lifecycle;
mod relays;
mod shell;
mod state;
mod status;
mod support;
mod values;
mod verdicts;
mod windows;
mod workers;

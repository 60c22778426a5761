//! Topologies as their users see them: in local mode, and as jobs.

mod acking;
mod building;
mod crashes;
mod drpc;
mod flow;
mod groupings;
mod lifecycle;
mod state;
mod support;
mod values;
mod verdicts;
mod windows;
mod connect;
mod flux;
mod shell;

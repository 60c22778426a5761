//! What the public operations are made of. A [`plan`] of nodes becomes the engine's graph, on whose edges go
//! [`parcel`]s. Closures for single records run fused in a [`chain`]; [`fold`] aggregates by key, and [`gather`] holds
//! a batch until it is whole. [`fault`] turns a panic into a dead letter.

pub mod chain;
pub mod fault;
pub mod fold;
pub mod gather;
pub mod parcel;
pub mod plan;

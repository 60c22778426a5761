//! Storm's model: spouts, bolts, groupings, acking and Flux.

//! HTTPInput, fed by curl, and HTTPOutput, with a server in the test.

pub mod hook;
mod input;
mod output;

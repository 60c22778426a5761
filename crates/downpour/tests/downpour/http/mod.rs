//! HTTPInput, fed by curl, and HTTPOutput, with a server in the test.

mod hook;
mod input;
mod output;

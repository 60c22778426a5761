//! RedisOutput and RedisDataSource against a real server, read back with redis-cli.

pub mod destination;
mod faults;
mod lookups;
mod types;

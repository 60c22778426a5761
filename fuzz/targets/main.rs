//! Every fuzz target in one program; `FUZZ_TARGET` chooses. No input may cause a panic, a hang or a huge allocation.

#![cfg_attr(fuzzing, no_main)]

mod checkpoints;
mod cql;
mod flux;
mod protocols;
mod serdes;
mod table;

// These are private to their crates, and need little from them.
#[path = "../../crates/connectors/src/kafka/batch/mod.rs"]
#[allow(dead_code, unused_imports)]
mod kafka_batch;
#[path = "../../crates/multilang/src/message.rs"]
#[allow(dead_code)]
mod multilang_message;
#[path = "../../crates/gateway/src/storm/codec.rs"]
#[allow(dead_code)]
mod thrift_codec;

use std::alloc::{GlobalAlloc, Layout, System};

use downpour_multilang::Level;

type Fault = String;
type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("cql-syntax", cql::syntax),
    ("cql-plan", cql::plan),
    ("cql-expressions", cql::expressions),
    ("csv", |input| serdes::text("CSVSerDe", input)),
    ("simple", |input| serdes::text("SimpleSerDe", input)),
    ("line", |input| serdes::text("LineSerDe", input)),
    ("key-value", |input| serdes::text("KeyValueSerDe", input)),
    ("json", |input| serdes::text("JsonSerDe", input)),
    ("debezium", serdes::debezium),
    ("binary", serdes::binary),
    ("avro", serdes::avro),
    ("avro-schema", serdes::avro_schema),
    ("parquet", serdes::parquet),
    ("time-pattern", serdes::time_pattern),
    ("multilang", protocols::multilang),
    ("thrift", protocols::thrift),
    ("kafka", protocols::kafka),
    ("flux", flux::file),
    ("properties", flux::properties),
    ("manifest", checkpoints::manifest),
    ("segment", checkpoints::segment),
];

/// Twice the largest limit that an input of a few kilobytes may claim to reach.
const ALLOCATION_BYTES_MAX: usize = 512 << 20;

/// libFuzzer sees allocations only through a sanitizer, and memory that is never touched does not show as resident.
struct Wary;

fn refuse_if_huge(bytes: usize) {
    if bytes > ALLOCATION_BYTES_MAX {
        eprintln!("asked for {bytes} bytes at once\n{}", std::backtrace::Backtrace::force_capture());
        std::process::abort();
    }
}

// SAFETY: each call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Wary {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        refuse_if_huge(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        refuse_if_huge(bytes);
        unsafe { System.realloc(pointer, layout, bytes) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Wary = Wary;

/// With none chosen, lists them and exits.
fn chosen() -> Target {
    let Ok(name) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0);
    };
    TARGETS.iter().find(|(known, _)| *known == name).unwrap_or_else(|| panic!("there is no target {name}")).1
}

#[cfg(fuzzing)]
static TARGET: std::sync::LazyLock<Target> = std::sync::LazyLock::new(chosen);

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    init: {
        // The library's hook would abort even on the panics of other libraries that downpour contains.
        drop(std::panic::take_hook());
        std::sync::LazyLock::force(&TARGET);
    },
    |input: &[u8]| TARGET(input)
);

/// Without libFuzzer, tries the files that are named.
#[cfg(not(fuzzing))]
fn main() {
    let target = chosen();
    std::env::args_os().skip(1).for_each(|path| target(&std::fs::read(path).unwrap()));
}

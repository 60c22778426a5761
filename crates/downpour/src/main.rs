//! The `downpour` command.

// Built with MinGW, it keeps the memory of every thread that has ended.
#[cfg(not(all(windows, target_env = "gnu")))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    downpour::command_line(downpour::UserCode::default())
}

//! Lets a request in at once while the job keeps every core busy.

/// Asks Linux for short turns on a core, which come sooner, and for a higher priority. The system may refuse the
/// latter, or ignore both. Child processes inherit neither.
///
/// Real-time priority could starve the host, so it is taken only if the operator asks for it.
#[cfg(target_os = "linux")]
pub fn wake_promptly() {
    const TURN_NANOS: u64 = 500_000;
    const NICE_STEPS: i32 = 15;

    let may_be_real_time = std::env::var_os("DOWNPOUR_REAL_TIME_QUERIES").is_some_and(|value| value == "1");
    // SAFETY: it takes no pointer.
    let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, std::process::id()) };
    let ordinary = [nice - NICE_STEPS, nice].map(|nice| (libc::SCHED_OTHER, nice, 0));
    for (policy, sched_nice, sched_priority) in
        may_be_real_time.then_some((libc::SCHED_RR, 0, 1)).into_iter().chain(ordinary)
    {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: policy as u32,
            sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
            sched_nice,
            sched_priority,
            sched_runtime: TURN_NANOS,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the structure outlives the call and states its own size.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } == 0 {
            break;
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn wake_promptly() {}

//! How the engine's own threads are scheduled.

/// Keeps this thread from taking the core of one that wakes it, such as a writer that has just sealed a memtable. Its
/// share of the processor is unchanged, and so is any policy that the application has chosen.
pub fn become_background_thread() {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are a valid `sched_param`, which outlives the call that reads it.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

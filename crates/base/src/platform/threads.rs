//! Lowers the priority of a thread, for users who ask for that.

/// Has the scheduler prefer other threads to this one, for the rest of its life. Only Linux can do that for one thread.
///
/// Beside one busy thread of normal priority, this one then gets about a tenth of a core.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    {
        const NICE_INCREMENT: i32 = 10;
        // A refusal leaves the thread as it was, which does no harm.
        let _ = rustix::process::nice(NICE_INCREMENT);
    }
}

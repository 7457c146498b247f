//! Turns hangs and panics into failures that can be reported with their seed.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use crate::Violation;

/// Far beyond what any workload takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `work` on a thread of its own, which is left behind if it hangs.
pub fn guarded<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Violation> + Send + 'static,
) -> Result<T, Violation> {
    let (sender, receiver) = channel();
    thread::spawn(move || sender.send(work()).is_ok());
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|error| {
        Err(Violation(if error == RecvTimeoutError::Timeout { "a call hangs" } else { "a call panicked" }.to_owned()))
    })
}

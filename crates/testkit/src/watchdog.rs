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
    match receiver.recv_timeout(PATIENCE) {
        Ok(result) => result,
        Err(RecvTimeoutError::Timeout) => Err(Violation::hang()),
        Err(RecvTimeoutError::Disconnected) => Err(Violation("a call panicked".to_owned())),
    }
}

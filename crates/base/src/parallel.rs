//! Spreads a list of jobs over threads that last as long as it does.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

use crate::Result;

/// How many threads the process may run at once. Asking takes twenty system calls, so it is done once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// What `work` makes of each item, in their order, on up to `threads` threads, of which this is one.
///
/// After an error no further item is begun, and the error that came first is returned.
pub fn in_parallel<'i, T: Sync, U: Send>(
    threads: usize,
    items: &'i [T],
    work: impl Fn(&'i T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let (next, failure) = (AtomicUsize::new(0), Mutex::new(None));
    let serve = || {
        let mut made = Vec::new();
        loop {
            let at = next.fetch_add(1, Relaxed);
            match items.get(at).map(&work) {
                None => return made,
                Some(Ok(outcome)) => made.push((at, outcome)),
                Some(Err(error)) => {
                    next.store(items.len(), Relaxed);
                    failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
                }
            }
        }
    };
    let mut made = thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let spawn = |_| thread::Builder::new().name("ebbdb-assist".to_owned()).spawn_scoped(scope, serve).ok();
        let others: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut made = serve();
        made.extend(others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))));
        made
    });
    made.sort_unstable_by_key(|&(at, _)| at);
    let failure = failure.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or_else(|| Ok(made.into_iter().map(|(_, outcome)| outcome).collect()), Err)
}

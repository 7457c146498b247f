//! Runs requests on threads of their own, so that a caller may be on any thread, even one of another async runtime.

use std::sync::mpsc::{Receiver, sync_channel};

use ebbdb_base::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use super::{Failure, Outcome};

/// They only sign, encrypt and copy.
const THREADS_MAX: usize = 4;

pub(super) struct Runtime(Handle);

impl Runtime {
    /// There is one for all stores. It is never dropped, which would panic inside another runtime.
    pub(super) fn shared() -> Result<Self> {
        static SHARED: Mutex<Option<tokio::runtime::Runtime>> = Mutex::new(None);
        let mut shared = SHARED.lock();
        if let Some(runtime) = &*shared {
            return Ok(Self(runtime.handle().clone()));
        }
        let threads = ebbdb_base::cores().min(THREADS_MAX);
        let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("ebbdb-s3").enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start S3's threads: {cause}")))?;
        Ok(Self(shared.insert(runtime).handle().clone()))
    }

    pub(super) fn start<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = sync_channel(1);
        self.0.spawn(async move { _ = sender.send(request.await.map_err(|error| Failure::of(&error))) });
        Task(receiver)
    }
}

/// A request under way. Its time-outs and its count of retries see that it ends.
pub(super) struct Task<T>(Receiver<Outcome<T>>);

impl<T> Task<T> {
    pub(super) fn wait(self) -> Outcome<T> {
        self.0.recv().unwrap_or_else(|_| Err(Failure::other("the S3 client panicked")))
    }
}

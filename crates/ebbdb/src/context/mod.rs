//! What every part of an open database is given. It knows none of those parts.

mod status;

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Env, Error, ErrorKind, Result, cores};
use ebbdb_compaction::{JobContext, Parallelism};
use ebbdb_executor::Background;
use ebbdb_ratelimit::{Priority, ThrottledFs};
use ebbdb_sst::TableDir;
use ebbdb_tree::Tree;
use ebbdb_tree::{MergeOperator, Readers};

pub(crate) use self::status::Status;
use crate::events::Recorder;
use crate::options::Tuning;
use crate::resources::SharedResources;
use crate::time::Timeline;

pub(crate) struct Context {
    pub(crate) dir: Arc<TableDir>,
    pub(crate) tuning: Tuning,
    pub(crate) status: Status,
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) recorder: Recorder,
    pub(crate) resources: Arc<SharedResources>,
    pub(crate) background: Background,
}

impl Context {
    #[inline]
    pub(crate) fn env(&self) -> &Env {
        &self.dir.env
    }

    pub(crate) fn monotonic(&self) -> Duration {
        self.env().clock.monotonic()
    }

    /// The room on the database's file system, if that says.
    pub(crate) fn free_bytes(&self) -> Option<u64> {
        self.env().fs.space(&self.dir.path).ok().map(|space| space.available_bytes)
    }

    /// The directory, with the tables that are written to it held to the I/O limit until the database closes.
    pub(crate) fn limited_dir(&self, priority: Priority) -> Arc<TableDir> {
        let throttle = self.resources.limiter.throttle(priority, self.status.is_closed.clone());
        let fs = Arc::new(ThrottledFs { inner: self.env().fs.clone(), throttle });
        Arc::new(TableDir { env: Env { fs, ..self.env().clone() }, ..TableDir::clone(&self.dir) })
    }

    /// How a flush or a merge is spread over the cores when it has them to itself.
    pub(crate) fn full_parallelism(&self) -> Parallelism {
        let threads = self.resources.threads.limit.lock().map_or(self.tuning.cores, |limit| limit.min(cores()));
        // There are twice as many parts as threads, so that threads which finish unevenly wait less for each other.
        let wide =
            Parallelism { subcompactions: 2 * threads, threads: if self.tuning.has_threads { threads } else { 1 } };
        if threads > 1 { wide } else { Parallelism::SERIAL }
    }

    /// Gives `run` all that it needs to write tables of `tree` to `dir`.
    pub(crate) fn rewriting<T>(
        &self,
        tree: &Tree,
        operator: Option<&dyn MergeOperator>,
        readers: &Readers,
        dir: &Arc<TableDir>,
        parallelism: Parallelism,
        run: impl FnOnce(&JobContext<'_>) -> T,
    ) -> T {
        let (sizes, time_source) = (self.tuning.table_sizes(), self.timeline.source());
        let reserve = &|bytes| self.resources.memory.reserve(bytes);
        run(&JobContext { tree, readers, operator, dir, sizes, time_source, reserve, parallelism })
    }

    /// Blocks until `outcome` gives one, or the database stops.
    pub(crate) fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        self.background.wait_for(|| outcome().or_else(|| self.status.check_writable().err().map(Err)))
    }

    /// Stops the database, unless `error` is a shortage that may pass. Returns the error.
    pub(crate) fn fail(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::NoSpace {
            self.recorder.found_disk_full(&error);
        } else if error.is_passing() {
            tracing::warn!(target: "ebbdb", %error, "the process is short of descriptors or memory");
        } else {
            self.status.stop(&error);
            self.recorder.stopped(&error);
        }
        self.background.notify();
        error
    }

    /// A context with no threads and nothing to do their work, for the tests of single parts.
    #[cfg(test)]
    pub(crate) fn for_tests(env: Env) -> Arc<Self> {
        use ebbdb_executor::{Lane, Next, Worker};
        struct Nobody;
        impl Worker for Nobody {
            fn work(&self, _: Lane) -> Next {
                Next::WhenWoken
            }
        }
        let memory = crate::resources::MemoryBudget::new(64 << 20, usize::MAX).unwrap();
        let resources = Arc::new(SharedResources::new(memory, env.clock.clone()));
        let wall = crate::time::WallClock::new(env.clock.clone(), Default::default(), Default::default());
        env.create_dirs("/db".as_ref()).unwrap();
        Arc::new(Self {
            tuning: Tuning { has_threads: false, ..Tuning::for_memory(64 << 20).unwrap() },
            status: Status::new(false),
            timeline: Arc::new(Timeline::new(&Default::default(), wall)),
            recorder: Recorder::new("/db".into(), env.clock.clone(), None),
            background: Background::new(std::sync::Weak::<Nobody>::new(), resources.threads.clone(), None),
            dir: resources.memory.table_dir(env, "/db".into(), ebbdb_base::Access::Random),
            resources,
        })
    }
}

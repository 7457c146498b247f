//! A checkpointer, whose requests and answers go into the ledger.

use std::sync::Arc;

use ebbdb::checkpoint::{CheckpointManifest, Checkpointer, Pending};
use ebbdb::{Db, Error, ErrorKind};

use super::ledger::{Begun, WriterNo};
use super::moment::Moment;
use super::scene::Scene;
use super::{is_local_fault, require};
use crate::runner::PATH;
use crate::{Rng, Violation, World};

/// The checkpointer refuses more.
const UPLOADS_WAITING_MAX: usize = 16;

pub(super) struct Writer {
    checkpointer: Checkpointer,
    requests: Requests,
}

struct Requests {
    scene: Arc<Scene>,
    world: World,
    writer: WriterNo,
    /// How many the store had had before the takeover.
    store_faults: u64,
    last_id: Option<u64>,
    is_dropped: bool,
    uploads: Vec<Pending<CheckpointManifest>>,
    /// Each notice with whether this writer had acknowledged its checkpoint when it was sent.
    completions: Vec<(Pending<bool>, bool)>,
    aborts: Vec<(Pending<()>, bool)>,
}

impl Writer {
    /// `None` if a fault has made the takeover fail.
    pub fn take_over(scene: &Arc<Scene>, world: &World, db: &Db) -> Result<Option<Self>, Violation> {
        let (store_faults, options) = (scene.store_faults(), scene.options());
        let (writer, checkpointer) = scene.taking_over(|| db.checkpointer(&scene.remote.store(), options));
        let requests = Requests {
            scene: scene.clone(),
            world: world.clone(),
            writer,
            store_faults,
            last_id: None,
            is_dropped: false,
            uploads: Vec::new(),
            completions: Vec::new(),
            aborts: Vec::new(),
        };
        scene.count("takeovers");
        Ok(requests.judge("takeover", None, checkpointer)?.map(|checkpointer| Self { checkpointer, requests }))
    }

    pub fn begin(&mut self, moment: Moment, rng: &mut Rng) -> Result<(), Violation> {
        let Self { checkpointer, requests } = self;
        let metadata = rng.next_u64().to_le_bytes().to_vec();
        let file_ops = requests.world.fs.op_count();
        let begun = match requests.last_id.filter(|_| rng.one_in(4)) {
            Some(last) => checkpointer.begin_with_id(last + 1 + rng.below(3) as u64, metadata.clone()),
            None => checkpointer.begin(metadata.clone()),
        };
        require(requests.world.fs.op_count() == file_ops, || "a barrier did I/O".to_owned())?;
        if requests.uploads.len() == UPLOADS_WAITING_MAX && begun.is_err() {
            return Ok(());
        }
        if let Some(pending) = requests.judge("barrier", None, begun)? {
            let begun = Begun { writer: requests.writer, id: pending.id(), moment: Arc::new(moment) };
            requests.scene.ledger().begun.insert(metadata, begun);
            requests.last_id = Some(pending.id());
            requests.uploads.push(pending);
        }
        Ok(())
    }

    /// Sends a notice about a recent checkpoint of any writer, or about one that is yet to come.
    pub fn notify(&mut self, rng: &mut Rng) {
        let Self { checkpointer, requests } = self;
        let mut ledger = requests.scene.ledger();
        let last = requests.last_id.or(ledger.stored.keys().next_back().copied()).unwrap_or(0);
        let id = last.saturating_add_signed(*rng.pick(&[0, 0, 0, 0, -1, -1, -2, -4, 1]));
        let is_own = ledger.stored.get(&id).is_some_and(|metadata| ledger.begun[metadata].writer == requests.writer);
        if rng.one_in(4) {
            ledger.aborts_sent.insert(id);
            requests.aborts.push((checkpointer.abort(id), is_own));
        } else {
            ledger.completions_sent.insert(id);
            requests.completions.push((checkpointer.complete(id), is_own));
        }
    }

    pub fn step(&mut self) -> Result<(), Violation> {
        self.checkpointer.step();
        self.requests.take_answers()
    }

    pub fn close(self) -> Result<(), Violation> {
        let Self { checkpointer, requests } = self;
        requests.judge("close", None, checkpointer.close())?;
        requests.take_last_answers()
    }

    pub fn abandon(self) -> Result<(), Violation> {
        let Self { checkpointer, mut requests } = self;
        drop(checkpointer);
        requests.is_dropped = true;
        requests.take_last_answers()
    }
}

impl Requests {
    /// `None` for an error that has an excuse.
    fn judge<T>(&self, what: &str, id: Option<u64>, outcome: ebbdb::Result<T>) -> Result<Option<T>, Violation> {
        self.scene.say(format_args!("writer {}: {what} {id:?} gave {:?}", self.writer, outcome.as_ref().err()));
        match outcome {
            Err(error) if self.excuses(&error, id) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    fn excuses(&self, error: &Error, id: Option<u64>) -> bool {
        match error.kind() {
            ErrorKind::Fenced => {
                self.scene.count("calls fenced off");
                self.scene.ledger().may_be_fenced(self.writer)
            }
            ErrorKind::Aborted => self.is_dropped || id.is_some_and(|id| self.scene.ledger().aborts_sent.contains(&id)),
            _ => self.scene.excuses(error, self.store_faults) || is_local_fault(&self.world, error),
        }
    }

    fn take_answers(&mut self) -> Result<(), Violation> {
        for pending in self.uploads.extract_if(.., |pending| pending.is_done()).collect::<Vec<_>>() {
            if let Some(manifest) = self.judge("upload", Some(pending.id()), pending.wait())? {
                self.note_stored(manifest)?;
            }
        }
        for (pending, is_own) in self.completions.extract_if(.., |(pending, _)| pending.is_done()).collect::<Vec<_>>() {
            let id = pending.id();
            match self.judge("completion", Some(id), pending.wait())? {
                Some(true) => _ = self.scene.ledger().completed.insert(id),
                Some(false) if is_own && self.scene.ledger().is_wanted(id) => {
                    return Err(Violation(format!("checkpoint {id} could not be completed")));
                }
                _ => {}
            }
        }
        for (pending, is_own) in self.aborts.extract_if(.., |(pending, _)| pending.is_done()).collect::<Vec<_>>() {
            let id = pending.id();
            if self.judge("abort", Some(id), pending.wait())?.is_some() && is_own {
                self.scene.ledger().aborted.insert(id);
            }
        }
        self.scene.crash_store()
    }

    fn take_last_answers(mut self) -> Result<(), Violation> {
        self.take_answers()?;
        let unanswered = self.uploads.len() + self.completions.len() + self.aborts.len();
        require(unanswered == 0, || format!("{unanswered} requests are never answered"))
    }

    fn note_stored(&self, manifest: CheckpointManifest) -> Result<(), Violation> {
        self.scene.count("checkpoints stored");
        let local = self.world.fs.files();
        if manifest.files.iter().any(|file| !file.is_new && !local.contains(&format!("{PATH}/{}", file.name()).into()))
        {
            self.scene.count("checkpoints that reuse tables which compaction has replaced");
        }
        let mut ledger = self.scene.ledger();
        if !ledger.waits_for_notices {
            ledger.completed.insert(manifest.id);
        }
        let earlier = ledger.stored.insert(manifest.id, manifest.metadata);
        require(earlier.is_none(), || format!("two checkpoints were acknowledged as {}", manifest.id))
    }
}

//! The actor that takes checkpoints, restores them, and compares each with the model at its barrier.

use std::convert::Infallible;

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::{Db, Result};
use ebbdb_testkit::Rng;

use crate::round::{Round, pause};

pub fn take(round: &Round<'_>, mut rng: Rng) -> Result<Infallible> {
    let (mut model, store) = (round.start.clone(), CheckpointStore::open(round.run.dir.join("store"))?);
    let checkpointer = round.db.checkpointer(&store, CheckpointerOptions::default())?;
    loop {
        let dir = tempfile::tempdir_in(&round.run.dir).expect("the run's directory takes another");
        let path = dir.path().join("db");
        let (kind, window) = if rng.one_in(2) {
            let (pending, window) = round.fixing(|| checkpointer.begin([]));
            Db::builder().restore(&path, &Restore::id(&store, pending?.wait()?.id), |_| {})?;
            ("checkpoints restored from a store", window)
        } else {
            let (barrier, window) = round.fixing(|| round.db.barrier([]));
            pause(&mut rng);
            if rng.one_in(2) {
                barrier?.checkpoint_to(&path).map(|()| ("local checkpoints", window))?
            } else {
                barrier?.savepoint_to(&path, |_| {}).map(|()| ("savepoints", window))?
            }
        };
        // Nothing closes the copy, so no error of its own may pass for the close of the original.
        let checked = Db::builder().open_read_only(&path).and_then(|copy| model.check_db(&copy, &window));
        checked.unwrap_or_else(|error| panic!("one of the {kind} cannot be read: {error:?}"));
        round.run.count(kind, 1);
        pause(&mut rng);
    }
}

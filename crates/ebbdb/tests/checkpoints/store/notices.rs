//! Checkpoints that count only once their host says so.

use std::sync::mpsc::channel;

use ebbdb::checkpoint::{CheckpointStore, Checkpointer, CheckpointerOptions, Restore};
use ebbdb::{ErrorKind, Result};
use parking_lot::Mutex;

use super::watched::{Call, watched};
use crate::fixture::{Job, Site, assert_tidy, listed};
use crate::support::{Contents, assert_fails};

fn waiting(job: &Job, store: &CheckpointStore) -> Checkpointer {
    job.db.checkpointer(store, CheckpointerOptions::default().wait_for_notices()).unwrap()
}

/// Begins them all before it waits for any, and gives what each should hold.
fn store_pending<const N: usize>(job: &mut Job, checkpointer: &Checkpointer, ids: [u64; N]) -> [Contents; N] {
    let begun = ids.map(|id| {
        job.write(id as usize * 5..id as usize * 5 + 200);
        (checkpointer.begin_with_id(id, "").unwrap(), job.model.clone())
    });
    begun.map(|(pending, model)| pending.wait().map(|_| model).unwrap())
}

#[test]
fn notices_may_be_lost_late_or_repeated() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    let checkpointer = waiting(&job, &store);
    let [first, second, _, fourth] = store_pending(&mut job, &checkpointer, [10, 20, 30, 40]);
    assert_eq!(listed(&store), (vec![], vec![10, 20, 30, 40]));
    assert!(store.latest()?.is_none());
    site.assert_restores(&Restore::id(&store, 10), &first);

    // The notice for 10 is lost, and 40 builds on the tables of 30.
    for _ in 0..2 {
        assert!(checkpointer.complete(20).wait()?);
        checkpointer.abort(30).wait()?;
        assert_eq!(listed(&store), (vec![20], vec![40]));
    }
    checkpointer.abort(20).wait()?;
    for late in [10, 30, 99] {
        assert!(!checkpointer.complete(late).wait()?);
    }
    assert_eq!(listed(&store), (vec![20], vec![40]));
    site.assert_restores(&Restore::latest(&store), &second);

    assert!(checkpointer.complete(40).wait()?);
    site.assert_restores(&Restore::latest(&store), &fourth);
    assert_fails(checkpointer.begin_with_id(40, ""), ErrorKind::InvalidInput, "must rise");
    checkpointer.close()?;
    assert_tidy(&store);
    Ok(())
}

#[test]
fn a_notice_may_reach_the_next_writer() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    let earlier = waiting(&job, &store);
    let [first, _] = store_pending(&mut job, &earlier, [1, 2]);
    let later = waiting(&site.job(), &store);
    assert_fails(earlier.complete(2).wait(), ErrorKind::Fenced, "another writer");
    assert!(later.complete(1).wait()?);
    later.abort(2).wait()?;
    assert_eq!(listed(&store), (vec![1], vec![]));
    site.assert_restores(&Restore::latest(&store), &first);
    assert_tidy(&store);
    Ok(())
}

#[test]
fn an_abort_stops_an_upload_under_way() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    let ((started, has_started), (go_on, may_go_on)) = (channel(), channel::<()>());
    let may_go_on = Mutex::new(may_go_on);
    let held = watched(&store, move |call| {
        if let Call::Create(_) = call {
            _ = (started.send(()), may_go_on.lock().recv());
        }
        Ok(())
    });
    let checkpointer = waiting(&job, &held);
    job.write(0..200);
    let pending = checkpointer.begin("")?;
    has_started.recv().unwrap();
    let aborted = checkpointer.abort(pending.id());
    drop(go_on);
    assert_fails(pending.wait(), ErrorKind::Aborted, "aborted");
    aborted.wait()?;
    checkpointer.close()?;
    assert_eq!(listed(&store), (vec![], vec![]));
    assert_tidy(&store);
    Ok(())
}

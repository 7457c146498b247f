//! What threads and processes share: syncs, and a directory with a live writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::{Db, Durability, Result};
use ebbdb_testkit::{OpKind, World};

use crate::support::*;

#[test]
fn commits_that_wait_together_share_one_sync() -> Result<()> {
    const WRITERS: usize = 16;
    without_hanging(|| {
        let world = World::new(1);
        let (_db, data) = create(threaded(&world).durability(Durability::Synced), plain())?;
        fill(&data, [WRITERS])?;
        let (syncs, reader) = (Arc::new(AtomicUsize::new(0)), data.clone());
        world.fs.before_each_op({
            let syncs = syncs.clone();
            move |_, op| {
                if op.kind == OpKind::Sync && syncs.fetch_add(1, SeqCst) == 0 {
                    eventually("all have written during the first sync", || reader.iter().count() > WRITERS);
                }
            }
        });
        let write = |writer| {
            fill(&data, [writer])?;
            assert!(after_power_cut(&world)?.contains(key(writer))?, "a commit returned before its sync");
            Ok(())
        };
        race(&[&write as Job; WRITERS], &[]);
        world.fs.clear_hook();
        assert!((1..=2).contains(&syncs.load(SeqCst)), "{syncs:?} syncs");
        Ok(())
    })
}

#[test]
fn read_only_opens_beside_a_busy_writer_see_a_prefix_of_its_commits() -> Result<()> {
    const KEPT: usize = 300;
    without_hanging(|| {
        let dir = tempfile::tempdir().unwrap();
        let open = || {
            let db = Db::builder().tuning(tiny()).open_or_create(&dir)?;
            Ok((db.family("rows", plain())?, db.family("count", plain())?, db))
        };
        open()?;
        let (committed, opens) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let write = |_| {
            let mut next = 0;
            while next < 3000 || opens.load(SeqCst) < 100 {
                let (rows, count, db) = open()?;
                for _ in 0..1000 {
                    let mut batch = db.batch();
                    batch.put(&rows, key(next), noise(next, 100)).put(&count, "", (next as i64 + 1).to_le_bytes());
                    next.checked_sub(KEPT).inspect(|&old| _ = batch.delete(&rows, key(old)));
                    batch.commit(Durability::Logged)?;
                    next += 1;
                    committed.store(next, SeqCst);
                }
            }
            Ok(())
        };
        let read = |_| {
            let acknowledged = committed.load(SeqCst);
            let db = Db::builder().open_read_only(&dir)?;
            let count = number_at(&*db.existing_family("count")?, "") as usize;
            assert!(count >= acknowledged, "{count} of {acknowledged} commits");
            assert_holds(&*db.existing_family("rows")?, &entries(count.saturating_sub(KEPT)..count));
            opens.fetch_add(1, SeqCst);
            db.close()
        };
        race(&[&write], &[&read, &read]);
        Ok(())
    })
}

/// The writer runs inside one file operation of the reader's, for each in turn.
#[test]
fn a_read_only_open_survives_a_flush_and_compaction_at_any_point() -> Result<()> {
    for point in 0.. {
        let world = World::new(2);
        let (_db, data) = create(stepped(&world), plain())?;
        fill(&data, 0..600)?;
        let (at, writer) = (world.fs.op_count() + point, data.clone());
        world.fs.before_each_op(move |_, op| {
            if op.number == at {
                fill(&writer, 600..700).and_then(|()| writer.compact()).and_then(|()| fill(&writer, 700..710)).unwrap();
            }
        });
        let reader = stepped(&world).open_read_only(DIR)?.existing_family("data")?;
        world.fs.clear_hook();
        let count = reader.iter().count();
        assert!(count >= 600, "{count} entries at point {point}");
        assert_holds(&reader, &entries(0..count));
        if !data.contains(key(600))? {
            assert!(point > 10);
            break;
        }
    }
    Ok(())
}

//! The commit pipeline by itself, over a simulated disk. Nothing flushes what it seals.

use ebbdb_base::{Access, KeyHash, Kind, Stamp};
use ebbdb_directory::log_path;
use ebbdb_testkit::{Failure, Fault, OpKind};
use ebbdb_wal::{LogReader, WRITE_AHEAD_LOG};

use super::*;
use crate::read::Get;
use crate::versions::tests::Fixture;

struct Pipeline {
    below: Fixture,
    pipeline: CommitPipeline,
    family: Arc<FamilyState>,
}

impl Pipeline {
    fn new() -> Self {
        let below = Fixture::new();
        let Fixture { context, versions, files, .. } = &below;
        let pipeline = CommitPipeline::new(
            context.clone(),
            versions.families.clone(),
            Arc::new(SealedQueue::new(context.clone())),
            Arc::new(SealPolicy::new(context.clone())),
            LogMaker::new(context.clone(), versions.clone(), files.clone(), Access::Sequential),
            OpenMemtables::default(),
            RecoveredLogs { numbers: Vec::new(), used_below: 1, last_logged: SeqNo(0) },
        );
        let family = below.create_family("orders").unwrap();
        pipeline.lock().unwrap().add_family(&family).unwrap();
        Self { below, pipeline, family }
    }

    fn commit(&self, family: FamilyId, keys: &[&[u8]], durability: Durability, check: Result<()>) -> Result<Outcome> {
        let put = |key| Op::Write { family, kind: Kind::Put, stamp: Stamp::Timeless, key, value: b"value" };
        let (ops, mut record) = (keys.iter().copied().map(put), CommitRecord::default());
        record.fill(|out| ops.clone().for_each(|op| op.encode(out)));
        let refusal = || check.clone();
        let mut request = WriteRequest::new(ops, WriteOptions::new(durability));
        request.check = check.is_err().then_some(&refusal);
        self.pipeline.commit(&request, (durability != Durability::Unlogged).then_some(&mut record), Disk::HasRoom)
    }

    fn put(&self, keys: &[&[u8]], durability: Durability) -> Result<Outcome> {
        self.commit(self.family.id, keys, durability, Ok(()))
    }

    fn has(&self, key: &[u8]) -> bool {
        let (view, read_point) = self.family.present().unwrap();
        Get::new(&self.family, &view, &read_point, key).run(KeyHash::of(key), |_| ()).unwrap().is_some()
    }

    /// For each record of the first log, the logged commit before it and its own first and last numbers.
    fn logged(&self) -> Vec<[u64; 3]> {
        let context = &self.below.context;
        let mut log = LogReader::open(&*context.env().fs, &log_path(&context.dir.path, 1), WRITE_AHEAD_LOG).unwrap();
        let headers = std::iter::from_fn(|| Some(Header::decode(log.next_record().unwrap()?).unwrap().0));
        headers.map(|header| [header.follows.0, header.seq.0, header.last_seq().0]).collect()
    }

    /// Has `writers` queue behind the commit lock, and then lets them go. Returns their outcomes.
    fn as_one_group(&self, writers: &[(FamilyId, &[u8])]) -> Vec<Result<Outcome>> {
        let lock = self.pipeline.lock().unwrap();
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for &(family, key) in writers {
                threads.push(scope.spawn(move || self.commit(family, &[key], Durability::Logged, Ok(()))));
                while self.pipeline.waiting.lock().len() < threads.len() {
                    std::thread::yield_now();
                }
            }
            drop(lock);
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }
}

#[test]
fn each_record_names_the_logged_commit_before_it() -> Result<()> {
    let pipeline = Pipeline::new();
    pipeline.put(&[b"a", b"b"], Durability::Logged)?;
    pipeline.put(&[b"c"], Durability::Unlogged)?;
    pipeline.put(&[b"d"], Durability::Logged)?;
    assert_eq!(pipeline.logged(), [[0, 1, 2], [2, 4, 4]]);
    assert_eq!(pipeline.below.context.timeline.visible(), SeqNo(4));
    assert!([b"a", b"b", b"c", b"d"].iter().all(|key| pipeline.has(*key)));
    Ok(())
}

#[test]
fn only_a_synced_commit_leaves_its_writer_a_sync() -> Result<()> {
    let pipeline = Pipeline::new();
    for durability in [Durability::Unlogged, Durability::Logged, Durability::Synced] {
        let Outcome::Committed(receipt) = pipeline.put(&[b"a"], durability)? else { panic!("not committed") };
        assert_eq!(receipt.tail.is_some(), durability == Durability::Synced);
    }
    Ok(())
}

#[test]
fn a_refused_commit_takes_no_number_and_leaves_no_record() -> Result<()> {
    let pipeline = Pipeline::new();
    assert!(pipeline.commit(pipeline.family.id, &[b"a"], Durability::Logged, Err(Error::invalid("no"))).is_err());
    assert!(pipeline.commit(FamilyId(9), &[b"a"], Durability::Logged, Ok(())).is_err());
    pipeline.put(&[b"b"], Durability::Logged)?;
    assert_eq!(pipeline.logged(), [[0, 1, 1]]);
    assert!(!pipeline.has(b"a"));
    Ok(())
}

#[test]
fn waiting_writers_share_one_write_and_fail_one_by_one() -> Result<()> {
    let pipeline = Pipeline::new();
    let (id, disk) = (pipeline.family.id, &pipeline.below.world.fs);
    pipeline.put(&[b"first"], Durability::Logged)?;
    let before = disk.mutation_count();
    let outcomes = pipeline.as_one_group(&[(id, b"a"), (FamilyId(9), b"b"), (id, b"c"), (id, b"d")]);
    assert_eq!(disk.mutation_count() - before, 1);
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(pipeline.logged(), [[0, 1, 1], [1, 2, 2], [2, 3, 3], [3, 4, 4]]);
    assert!(pipeline.has(b"a") && !pipeline.has(b"b") && pipeline.has(b"d"));
    Ok(())
}

#[test]
fn a_failed_write_fails_its_whole_group_and_ends_the_log() -> Result<()> {
    let pipeline = Pipeline::new();
    let id = pipeline.family.id;
    pipeline.put(&[b"first"], Durability::Logged)?;
    pipeline.below.world.fs.inject(Fault::when(|op| op.kind == OpKind::Append, Failure::NoSpace));
    let outcomes = pipeline.as_one_group(&[(id, b"a"), (id, b"b")]);
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace)));
    assert!(pipeline.has(b"first") && !pipeline.has(b"a") && !pipeline.has(b"b"));
    assert!(matches!(pipeline.put(&[b"c"], Durability::Logged)?, Outcome::AwaitsFlush(Stall::Recovery, _)));
    Ok(())
}

#[test]
fn a_seal_does_no_io_and_makes_a_generation_only_after_a_change() -> Result<()> {
    let pipeline = Pipeline::new();
    pipeline.put(&[b"a", b"b"], Durability::Logged)?;
    let before = pipeline.below.world.fs.op_count();
    let first = pipeline.pipeline.lock()?.seal();
    assert!(pipeline.pipeline.lock()?.seal() == first);
    assert_eq!(pipeline.below.world.fs.op_count(), before);
    let generations = pipeline.pipeline.sealed.generations();
    assert_eq!(generations.iter().map(|generation| generation.seq).collect::<Vec<_>>(), [SeqNo(2)]);
    assert!(pipeline.has(b"a") && pipeline.pipeline.open_bytes() == 0);
    Ok(())
}

//! A panic in a user's code hangs nothing, and costs no acknowledged write.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use ebbdb::{Append, Comparator, Db, Decision, ErrorKind, Family, FamilyOptions, MergeOperator, Result, Style};
use ebbdb_testkit::World;

use crate::support::*;

/// User's code that panics once, after a set number of calls.
#[derive(Clone)]
struct Fuse(Arc<AtomicI64>);

impl Fuse {
    fn unlit() -> Self {
        Self(Arc::new(AtomicI64::new(-1)))
    }

    fn light(&self, calls: i64) {
        self.0.store(calls, SeqCst);
    }

    /// Says whether it has blown since it was lit, and puts it out.
    fn has_blown(&self) -> bool {
        self.0.swap(-1, SeqCst) < 0
    }

    fn burn(&self) {
        if self.0.fetch_sub(1, SeqCst) == 0 {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new("the fuse blew"));
        }
    }
}

impl Comparator for Fuse {
    fn name(&self) -> &str {
        "fuse"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.burn();
        left.cmp(right)
    }

    fn equal_means_same_bytes(&self) -> bool {
        true
    }
}

impl MergeOperator for Fuse {
    fn name(&self) -> &str {
        "fuse"
    }

    fn merge(&self, key: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        self.burn();
        Append.merge(key, base, operands, out)
    }
}

/// Three runs, so that the next makes a compaction due, and a memtable whose order is a little behind.
fn prepare(db: &Db, data: &Family) -> Result<Contents> {
    for part in [0, 0, 1, 2] {
        db.flush()?;
        fill(data, (0..40).map(|at| at * 4 + part))?;
        data.delete_range(key(900 + part)..key(910))?;
    }
    scan(data)?;
    fill(data, (0..8).map(|at| at * 20 + 3))?;
    Ok(entries((0..160).filter(|number| number % 4 != 3 || number % 20 == 3)))
}

/// Has the comparator panic at many points of `call`, which must change no answer.
fn panic_throughout(call: impl Fn(&Db, &Family) -> Result<()>) -> Result<()> {
    let mut calls = 0;
    loop {
        let (world, fuse) = (World::new(1), Fuse::unlit());
        let builder = stepped(&world).comparator(fuse.clone());
        let (db, data) = create(builder.clone(), plain().comparator("fuse").ttl(DAY).style(Style::Leveled))?;
        let expected = prepare(&db, &data)?;
        fuse.light(calls);
        let outcome = catch_unwind(AssertUnwindSafe(|| call(&db, &data)));
        if !fuse.has_blown() {
            assert!(calls > 0, "the call never compared");
            return outcome.unwrap();
        }
        if data.stats().is_ok() {
            assert_holds(&data, &expected);
            match (0..30).try_for_each(|_| fill(&data, [0, 158]).and_then(|()| db.flush())).and_then(|()| db.settle()) {
                Ok(()) => assert!(data.stats()?.runs.len() <= 24, "compaction has ceased after {calls} calls"),
                Err(error) => assert!(error.to_string().contains("panicked"), "{error} after {calls} calls"),
            }
            assert_holds(&data, &expected);
            _ = db.close();
        }
        assert_eq!(world.fs.open_handles(), 0, "after {calls} calls");
        let (db, data) = reopen(builder)?;
        assert_holds(&data, &expected);
        db.verify(|_| {})?;
        calls += 1 + calls / 16;
    }
}

#[test]
fn a_comparator_panics_in_a_scan() -> Result<()> {
    without_hanging(|| panic_throughout(|_, data| scan(data).map(drop)))
}

#[test]
fn a_comparator_panics_in_a_commit() -> Result<()> {
    without_hanging(|| panic_throughout(|_, data| data.delete_range(key(800)..key(905))))
}

#[test]
fn a_comparator_panics_in_a_flush() -> Result<()> {
    without_hanging(|| panic_throughout(|db, _| db.flush()))
}

#[test]
fn a_comparator_panics_in_a_change_of_ttl() -> Result<()> {
    without_hanging(|| panic_throughout(|_, data| data.configure(plain().ttl(2 * DAY))))
}

#[test]
fn a_comparator_panics_in_a_manual_compaction() -> Result<()> {
    without_hanging(|| panic_throughout(|_, data| data.compact_range(key(10)..key(90), |_| {})))
}

#[test]
fn a_comparator_panics_in_a_bulk_load() -> Result<()> {
    let load = |_: &Db, data: &Family| {
        let mut loader = data.loader()?;
        entries([0, 1, 2]).iter().try_for_each(|(key, value)| loader.put(key, value))?;
        loader.finish()
    };
    without_hanging(move || panic_throughout(load))
}

#[test]
fn a_comparator_panics_in_close() -> Result<()> {
    without_hanging(|| panic_throughout(|db, _| db.clone().close()))
}

/// Writers go on until the panic, on a background thread, has stopped them all.
fn panic_in_the_background(options: impl Fn(Fuse) -> FamilyOptions) -> Result<()> {
    let (world, fuse) = (World::new(2), Fuse::unlit());
    let builder = threaded(&world).comparator(fuse.clone()).merge_operator(fuse.clone());
    let (db, data) = create(builder.clone(), options(fuse.clone()))?;
    let can_merge = data.stats()?.merge_operator.is_some();
    fuse.light(3);
    let written = std::sync::Mutex::new(Vec::new());
    let write = |writer: usize| {
        for number in (0..).map(|turn| turn * 7919 % 5000 * 3 + writer) {
            match fill(&data, [number]).and_then(|()| if can_merge { data.merge(key(number), "") } else { Ok(()) }) {
                Ok(()) => written.lock().unwrap().push(number),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Stopped);
                    assert!(error.to_string().contains("panicked: the fuse blew"), "{error}");
                    break;
                }
            }
        }
        Ok(())
    };
    race(&[&write as Job; 3], &[]);
    for outcome in [db.flush(), db.settle(), data.compact(), db.close()] {
        assert!(outcome.unwrap_err().to_string().contains("the fuse blew"));
    }
    let survived = scan(&reopen(builder)?.1)?;
    assert!(entries(written.into_inner().unwrap()).iter().all(|(key, value)| survived.get(key) == Some(value)));
    Ok(())
}

#[test]
fn a_comparator_that_panics_in_the_background_stops_writes_by_name() -> Result<()> {
    without_hanging(|| panic_in_the_background(|_| plain().comparator("fuse")))
}

#[test]
fn a_merge_operator_that_panics_in_the_background_stops_writes_by_name() -> Result<()> {
    without_hanging(|| panic_in_the_background(|fuse| plain().merge_operator(fuse)))
}

#[test]
fn a_filter_that_panics_stops_writes_by_name() -> Result<()> {
    let filter = |fuse: Fuse| move |_: &[u8], _: &[u8]| (fuse.burn(), Decision::Keep).1;
    without_hanging(move || panic_in_the_background(|fuse| plain().compaction_filter(move |_| filter(fuse.clone()))))
}

#[test]
fn a_filter_factory_that_panics_stops_writes_by_name() -> Result<()> {
    let keep = |_: &[u8], _: &[u8]| Decision::Keep;
    without_hanging(move || panic_in_the_background(|fuse| plain().compaction_filter(move |_| (fuse.burn(), keep).1)))
}

#[test]
fn a_panic_in_a_read_or_a_progress_report_reaches_only_its_caller() -> Result<()> {
    without_hanging(|| {
        let fuse = Fuse::unlit();
        let (db, data) = create(threaded(&World::new(3)), plain().merge_operator(fuse.clone()))?;
        fill(&data, scattered(1000))?;
        db.settle()?;
        data.merge(key(0), "")?;
        let calls: [&dyn Fn(); 5] = [
            &|| _ = data.get(key(0)),
            &|| _ = data.iter().next(),
            &|| _ = data.get_with(key(1), |_| fuse.burn()),
            &|| _ = db.verify(|_| fuse.burn()),
            &|| {
                fuse.light(-1);
                _ = data.compact_range(.., |_| (fuse.light(0), fuse.burn()).1);
            },
        ];
        for call in calls {
            fuse.light(0);
            assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
        }
        data.compact()?;
        assert_eq!(data.stats()?.runs.len(), 1);
        assert_holds(&data, &entries(0..1000));
        db.close()
    })
}

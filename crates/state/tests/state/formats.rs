//! What earlier releases stored still opens. The fixtures are never changed; their READMEs say what they hold.

use std::path::Path;
use std::time::Duration;

use ebbdb_state::{
    Aggregate, AggregatingState, Backend, BackendBuilder, CheckpointStore, Compact, Declaration, KeyGroups, ListState,
    MapState, ReducingState, Result, Timers, Ttl, ValueState, Verbatim,
};
use tempfile::TempDir;

use crate::shapes::{MoreRegions, Reordered, reordered};
use crate::support::assert_refused;

/// A job's directory that holds a copy of a fixture's store.
fn with_fixture(name: &str) -> TempDir {
    let (dir, fixtures) = (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    ebbdb_testkit::copy_dir(&fixtures.join(name).join("checkpoints"), &dir.path().join("checkpoints")).unwrap();
    dir
}

/// The least and the greatest input.
struct Extremes;

impl Aggregate for Extremes {
    type Input = i32;
    type Accumulator = (i32, i32);
    type Output = (i32, i32);

    fn empty(&self) -> (i32, i32) {
        (i32::MAX, i32::MIN)
    }

    fn add(&self, (least, greatest): &mut (i32, i32), input: i32) {
        (*least, *greatest) = (input.min(*least), input.max(*greatest));
    }

    fn output(&self, extremes: (i32, i32)) -> (i32, i32) {
        extremes
    }
}

/// The job that wrote the fixture.
struct Job {
    backend: Backend<str>,
    name: ValueState<str>,
    seen: ValueState<(u8, String)>,
    pages: ListState<[u8]>,
    cart: MapState<str, u32>,
    clicks: ReducingState<u64, i64>,
    extremes: AggregatingState<Extremes, i64>,
    window_ends: Timers<i64>,
    reminders: Timers,
}

impl Job {
    fn open(builder: BackendBuilder, dir: &Path) -> Result<Self> {
        let mut backend = builder.event_time().open(dir)?;
        let ttl = Ttl::after_write(Duration::from_secs(60));
        Ok(Self {
            name: backend.value(Declaration::with_codec("name", Verbatim))?,
            seen: backend.value(Declaration::with_codec("seen", Compact::named("seen/1")).ttl(ttl))?,
            pages: backend.list(Declaration::with_codec("pages", Verbatim).ttl(ttl))?,
            cart: backend.map("cart")?,
            clicks: backend.reducing("clicks", |sum, more| sum + more)?,
            extremes: backend.aggregating("extremes", Extremes)?,
            window_ends: backend.event_timers("window-ends")?,
            reminders: backend.processing_timers("reminders")?,
            backend,
        })
    }

    /// Checks all that it holds, and uses the timers up.
    fn check(mut self) -> Result<()> {
        assert_eq!(self.backend.watermark(), 31_000);
        assert_eq!(*self.backend.restored_offsets(), [("clicks/0".to_owned(), 4711), ("orders".to_owned(), 7)].into());
        for (user, number) in [("ines", 1), ("omar", 2)] {
            let scope = &mut self.backend.key(user)?;
            assert_eq!(self.name.get(scope)?, Some(user.to_uppercase()));
            assert_eq!(self.seen.get(scope)?, Some((number, "é".to_owned())));
            assert_eq!(self.pages.get(scope)?, [b"home".to_vec(), Vec::new(), vec![number; 200]]);
            let cart = self.cart.iter(scope)?.collect::<Result<Vec<_>>>()?;
            assert_eq!(cart, [("figs".to_owned(), 300), ("pears".to_owned(), number.into())]);
            let window = &mut self.backend.key_in(user, &-60_000)?;
            assert_eq!(self.clicks.get(window)?, Some(10 + u64::from(number)));
            assert_eq!(self.extremes.get(window)?, Some((-5, number.into())));
        }

        self.backend.advance_watermark(61_000)?;
        let mut fired = Vec::new();
        while let Some(timer) = self.window_ends.next_due(&mut self.backend)? {
            fired.push((timer.time, timer.key, timer.namespace));
        }
        assert_eq!(fired, [(-1, "ines".to_owned(), -60_000), (59_999, "omar".to_owned(), 0)]);
        let reminder = self.reminders.next_due(&mut self.backend)?.unwrap();
        assert_eq!((reminder.time, reminder.key.as_str()), (1, "omar"));
        assert_eq!(self.reminders.earliest(&mut self.backend)?, Some(i64::MAX));

        // What was written at 1,000 has now expired.
        let scope = &mut self.backend.key("ines")?;
        assert_eq!(self.seen.get(scope)?, None);
        self.pages.push(scope, b"later")?;
        assert_eq!(self.pages.get(scope)?, [Vec::new(), vec![1; 200], b"later".to_vec()]);
        self.backend.checkpoint([("orders", 8)])?;
        self.backend.close()
    }
}

#[test]
fn a_job_resumes_and_is_rescaled_from_format_1() -> Result<()> {
    let (old, new) = (with_fixture("format-1"), TempDir::new().unwrap());
    let (old, new) = (old.path(), new.path());
    let store = CheckpointStore::open(old.join("checkpoints"))?;
    store.verify(None, |_| {})?;

    Job::open(BackendBuilder::new().key_groups(KeyGroups::of_task(0, 1, 128)?).rescale_from([&store]), new)?.check()?;
    Job::open(BackendBuilder::new(), old)?.check()?;
    assert_eq!(Job::open(BackendBuilder::new(), old)?.backend.restored_offsets()["orders"], 8);
    Ok(())
}

#[test]
fn state_of_format_1_takes_the_shapes_that_are_first_declared() -> Result<()> {
    let dir = with_fixture("format-1");
    Job::open(BackendBuilder::new(), dir.path())?.check()?;
    let latest = CheckpointStore::open(dir.path().join("checkpoints"))?.latest()?.unwrap();
    // The first release reads only version 1.
    assert!(latest.metadata.starts_with(br#"{"ebbdb_state":2,"#));
    let mut backend: Backend<str> = BackendBuilder::new().event_time().open(dir.path())?;
    assert_refused(backend.map::<str, i32, ()>("cart"), "it was u32, and is now i32");
    Ok(())
}

#[test]
fn a_job_resumes_from_format_2() -> Result<()> {
    let dir = with_fixture("format-2");
    let mut backend: Backend<MoreRegions> = BackendBuilder::new().open(dir.path())?;
    let orders: MapState<MoreRegions, Reordered, MoreRegions> = backend.map("orders")?;
    for (region, cents) in [(MoreRegions::East, 1999), (MoreRegions::North, 250)] {
        assert_eq!(orders.get(&mut backend.key_in(&region, &region)?, &region)?, Some(reordered(cents)));
    }
    Ok(())
}

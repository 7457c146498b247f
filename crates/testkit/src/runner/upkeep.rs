//! Operations on families as a whole, and background work.

use std::time::Duration;

use ebbdb::{Db, Error, ErrorKind, Family};

use super::calls::unexcused;
use super::{Runner, Step, ensure, ensure_same};
use crate::history::{Promise, Route};
use crate::model::Change;
use crate::workload::{Bounds, FamilyNo, FamilySpec, Millis, Options};

/// Background work is taken to be endless after this many steps, and this many more for each file.
const STEPS_MAX: usize = 1000;
const STEPS_PER_FILE_MAX: usize = 200;

impl Runner {
    /// The family's handle. It is created if need be.
    pub(super) fn family(&mut self, number: FamilyNo) -> Step<Family> {
        if !self.model.families.contains_key(&number) {
            let spec = self.setup.families.get(usize::from(number)).copied().unwrap_or_default();
            self.create_family(number, &spec)?;
        }
        self.db().existing_family(&number.to_string()).map_err(|error| unexcused(&error))
    }

    pub(super) fn create_family(&mut self, number: FamilyNo, spec: &FamilySpec) -> Step {
        let (db, name) = (self.db().clone(), number.to_string());
        if self.model.families.contains_key(&number) {
            let open = |options: &Options| db.family(&name, options.for_engine()).map(drop);
            return self.change_options(number, &spec.options, Route::Flush, open);
        }
        let spec = FamilySpec { options: spec.options.suited_to(spec.operator), ..*spec };
        let start = self.start();
        let result = db.family(&name, spec.for_engine()).map(drop);
        self.conclude(start, result, Change::Create(number, spec), Route::Direct, Promise::Nothing)
    }

    pub(super) fn configure(&mut self, number: FamilyNo, options: &Options) -> Step {
        let family = self.family(number)?;
        self.change_options(number, options, Route::Flush, |options| family.configure(options.for_engine()))?;
        let style = family.stats().map_err(|error| unexcused(&error))?.style;
        ensure_same("the style", style, self.model.families[&number].style().unwrap_or(style))
    }

    fn change_options(
        &mut self,
        number: FamilyNo,
        options: &Options,
        route: Route,
        call: impl FnOnce(&Options) -> ebbdb::Result<()>,
    ) -> Step {
        let family = &self.model.families[&number];
        let options = options.suited_to(family.operator);
        if !family.is_changed_by(&options) {
            return self.call(Promise::Nothing, |_| call(&options));
        }
        let start = self.start();
        let result = call(&options);
        self.follow_system_time()?;
        // A change that goes by itself does not wait for a flush that lacks room.
        let is_flushed =
            route == Route::Flush || self.world.fs.capacity().is_none() && self.start().faults == start.faults;
        let promise = if is_flushed { Promise::Everything } else { Promise::Nothing };
        let (ttl, is_refused) = (self.model.families[&number].ttl(), result.as_ref().is_err_and(Error::is_passing));
        let concluded = self.conclude(start, result, Change::Configure(number, options), route, promise);
        ensure(!is_refused || self.model.families[&number].ttl() == ttl, || "a refused call changed a TTL".to_owned())?;
        concluded
    }

    pub(super) fn drop_family(&mut self, number: FamilyNo) -> Step {
        let family = self.family(number)?;
        let start = self.start();
        let result = self.db().drop_family(family.name());
        let concluded = self.conclude(start, result, Change::Drop(number), Route::Direct, Promise::Nothing);
        if !self.model.families.contains_key(&number) {
            self.forget_family_in_transactions(number);
        }
        concluded?;
        self.snapshots.values_mut().for_each(|(_, model)| drop(model.families.remove(&number)));
        ensure_same("a get in a dropped family", family.get("").map_err(|error| error.kind()), Err(ErrorKind::NotFound))
    }

    pub(super) fn compact(&mut self, number: FamilyNo, bounds: &Bounds) -> Step {
        let family = self.family(number)?;
        self.slowly(|runner| runner.call(Promise::Everything, |_| family.compact_range(bounds.clone(), |_| {})))
    }

    pub(super) fn reclaim(&mut self, number: FamilyNo, ttl: Option<Millis>) -> Step {
        let family = self.family(number)?;
        // Short of room, the change of TTL does not wait for the commits before it.
        let route = if self.world.fs.may_fail() { Route::Direct } else { Route::Flush };
        let options = Options { ttl: ttl.map(Some), ..Options::default() };
        let reclaim = |_: &Options| family.reclaim(ttl.map(Duration::from_millis), |_| {});
        self.clock.is_vouched_for = true;
        let reclaimed = self.change_options(number, &options, route, reclaim);
        self.clock.is_vouched_for = false;
        reclaimed
    }

    pub(super) fn step(&mut self, count: u8, step: fn(&Db) -> bool) -> Step {
        for _ in 0..count {
            step(self.db());
            self.follow_time()?;
        }
        Ok(())
    }

    pub(super) fn settle(&mut self) -> Step {
        // `settle` would never return from endless work.
        let steps_max = STEPS_MAX + STEPS_PER_FILE_MAX * self.world.fs.files().len();
        let has_rested = (0..steps_max).any(|_| !self.db().step());
        ensure(has_rested, || format!("background work has not come to rest in {steps_max} steps"))?;
        self.call(Promise::Nothing, Db::settle)?;

        self.check_clock_is_noticed()?;
        if self.cursors.is_empty() && !self.has_pins && !self.has_litter() {
            let files = self.world.fs.files();
            let on_disk = files.iter().filter(|path| path.extension().is_some_and(|end| end == "sst")).count();
            ensure_same("counting the tables on the disk", on_disk as u64, self.verify()?)?;
        }
        Ok(())
    }

    /// Returns the number of tables.
    pub(super) fn verify(&self) -> Step<u64> {
        Ok(self.judge_read(self.start(), self.db().verify(|_| {}))?.tables)
    }
}

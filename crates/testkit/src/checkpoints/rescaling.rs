//! Rescales a job from two databases to three and back to two, with the workload between.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bytes::Bytes;
use ebbdb::checkpoint::{CheckpointManifest, CheckpointerOptions, Restore};

use super::bucket::Bucket;
use super::moment::Moment;
use super::remote::Remote;
use super::restoring::check_restored;
use super::{CheckpointTally, require};
use crate::model::{FamilyModel, Model, Times};
use crate::runner::PATH;
use crate::workload::{Bounds, Case, FamilyNo, Millis, Op, Options, Setup};
use crate::{Rng, Runner, Violation, World};

const WIDTHS: [usize; 3] = [2, 3, 2];

/// One database of the job, as of its last checkpoint.
struct Shard {
    bounds: Bounds,
    remote: Remote,
    moment: Moment,
    manifest: CheckpointManifest,
}

struct Rescaling {
    setup: Setup,
    rng: Rng,
    has_buckets: bool,
    /// The keys at which ranges may meet, in the families' order.
    keys: Vec<Bytes>,
    ttls: Vec<Option<Millis>>,
    /// Directories share a machine, so that they can share files.
    stores: World,
    tally: CheckpointTally,
}

/// Each database does its own part of the workload, so they differ in time, history and sequence numbers.
pub(super) fn rescale(case: &Case, mut rng: Rng) -> Result<CheckpointTally, Violation> {
    let mut setup = case.setup.clone();
    // One range must mean the same in every family, and the databases must agree on their operators.
    let order = setup.families[0].order;
    setup.families.iter_mut().for_each(|spec| spec.order = order);
    let ops: Vec<_> = case.ops.iter().filter(|op| !matches!(op, Op::CreateFamily(..) | Op::Upload)).collect();
    let ranks: BTreeSet<_> = ops.iter().flat_map(|op| op.keys_written()).map(|key| order.rank(key)).collect();
    let keys = ranks.into_iter().map(|rank| rank.key).collect();
    let ttl_of = |op: &&Op| if let Op::Configure(_, options) = op { options.ttl } else { None };
    let ttls = ops.iter().filter_map(ttl_of).chain([None]).chain(setup.families[0].options.ttl).collect();
    let (has_buckets, stores) = (rng.one_in(2), World::new(rng.next_u64()));
    let mut job = Rescaling { setup, rng, has_buckets, keys, ttls, stores, tally: CheckpointTally::default() };

    let mut parts = ops.chunks(ops.len().div_ceil(WIDTHS.iter().sum()).max(1));
    let mut shards = Vec::new();
    for width in WIDTHS {
        let ttls = (0..job.setup.families.len()).map(|_| *job.rng.pick(&job.ttls)).collect::<Vec<_>>();
        let mut next = Vec::new();
        for bounds in job.ranges(width) {
            let context = format!("the range {bounds:?}, one of {width}, after {}", shards.len());
            let ran = job.run_shard(&shards, bounds, parts.next().unwrap_or_default(), &ttls);
            next.push(ran.map_err(|found| found.during(context))?);
        }
        shards = next;
    }
    job.restore(&shards, &(Bound::Unbounded, Bound::Unbounded))?;
    Ok(job.tally)
}

impl Rescaling {
    fn ranges(&mut self, count: usize) -> Vec<Bounds> {
        let mut cuts: Vec<_> = (1..count).map(|_| self.rng.below(self.keys.len())).collect();
        cuts.sort_unstable();
        let cuts: Vec<_> = cuts.into_iter().map(|at| self.keys.get(at).cloned().unwrap_or_default()).collect();
        let starts = [Bound::Unbounded].into_iter().chain(cuts.iter().cloned().map(Bound::Included));
        starts.zip(cuts.iter().cloned().map(Bound::Excluded).chain([Bound::Unbounded])).collect()
    }

    fn run_shard(
        &mut self,
        sources: &[Shard],
        bounds: Bounds,
        ops: &[&Op],
        ttls: &[Option<Millis>],
    ) -> Result<Shard, Violation> {
        let mut runner = match sources {
            [] => Runner::new(World::new(self.rng.next_u64()), self.setup.clone()),
            _ => self.restore(sources, &bounds)?,
        };
        for op in ops.iter().copied().chain([&Op::ReadAll]) {
            runner.apply(op).map_err(|found| found.during(format_args!("{op:?}")))?;
        }
        for number in runner.model().families.keys().copied().collect::<Vec<_>>() {
            let ttl = Some(ttls[usize::from(number)]);
            runner.apply(&Op::Configure(number, Options { ttl, ..Options::default() }))?;
        }
        let remote = match self.has_buckets {
            true => Remote::Bucket(Bucket::default()),
            false => Remote::Directory(self.stores.clone(), format!("/{}", self.rng.next_u64())),
        };
        let inherit = |options: CheckpointerOptions, source: &Shard| options.inherit_from(&source.remote.store());
        let options = sources.iter().fold(CheckpointerOptions::default(), inherit);
        let checkpointer = runner.handle().expect("it is open").checkpointer(&remote.store(), options)?;
        let moment = Moment::of(&runner)?;
        let manifest = checkpointer.begin([])?.wait()?;
        checkpointer.close()?;
        remote.check_tidy(1)?;
        for file in &manifest.files {
            let was_stored = sources.iter().any(|source| source.manifest.files.iter().any(|old| old.id == file.id));
            require(file.is_new != was_stored, || format!("{file:?} was stored before: {was_stored}"))?;
        }
        Ok(Shard { bounds, remote, moment, manifest })
    }

    fn restore(&mut self, sources: &[Shard], bounds: &Bounds) -> Result<Runner, Violation> {
        let moment = Moment { model: self.combine(sources, bounds), setup: self.setup.clone() };
        let parts = sources.iter().map(|source| Restore::latest(&source.remote.store()).range(source.bounds.clone()));
        let restore = parts.reduce(Restore::and).expect("there are sources").range(bounds.clone());
        let world = World::new(self.rng.next_u64());
        moment.builder(&world).restore(PATH, &restore, |_| {})?;
        check_restored(&world, &moment)?;
        let stored =
            sources.iter().flat_map(|source| &source.manifest.files).map(|file| file.name()).collect::<Vec<_>>();
        let mut tables = world.fs.files().into_iter().filter(|file| file.extension().is_some_and(|end| end == "sst"));
        let is_rewritten = tables.any(|table| !stored.iter().any(|name| table.ends_with(name)));
        require(!is_rewritten, || "a rescale wrote a table".to_owned())?;
        self.tally.count("rescaled databases", world.fs.used_bytes());
        Ok(Runner::resume(world, self.setup.clone(), moment.history()))
    }

    fn combine(&self, sources: &[Shard], bounds: &Bounds) -> Model {
        let mut families = BTreeMap::<FamilyNo, FamilyModel>::new();
        for Shard { bounds: own, moment: Moment { model, .. }, .. } in sources {
            for (&number, family) in &model.families {
                families.entry(number).or_insert_with(|| family.emptied()).take_in(
                    family,
                    &[own, bounds],
                    model.times.now,
                );
            }
        }
        let times = sources.iter().map(|source| source.moment.model.times.now);
        let now = times.min().unwrap_or_default();
        let families = families.into_iter().map(|(number, family)| (number, family.into())).collect();
        Model { families, times: Times::at(now), time_floor: now, ..Model::default() }
    }
}

//! The version set by itself, over a simulated disk.

use ebbdb_base::KeyOrder;
use ebbdb_directory::Reserve;
use ebbdb_manifest::{Retirement, read_manifest};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, Survival, World};

use super::*;
use crate::files::LogArchive;

/// An empty version set, with the parts below it.
pub(crate) struct Fixture {
    pub(crate) world: World,
    pub(crate) context: Arc<Context>,
    pub(crate) files: Arc<LiveFiles>,
    pub(crate) versions: Arc<VersionSet>,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let world = World::new(1);
        let context = Context::for_tests(world.env());
        let (env, dir) = (context.env(), &context.dir.path);
        let reserve = Reserve::new(env, dir, context.tuning.table_sizes(), &[]);
        let files = Arc::new(LiveFiles::new(context.clone(), reserve, LogArchive::new(context.clone(), None, false)));
        let catalog = Catalog { next_log: 1, ..Catalog::default() };
        let mut manifest = ManifestWriter::new(env.clone(), dir, 1 << 20);
        manifest.rewrite(&catalog).unwrap();
        let versions = VersionSet::new(context.clone(), Arc::default(), files.clone(), catalog, Some(manifest), &[]);
        Self { world, context, files, versions: Arc::new(versions) }
    }

    fn install(&self, change: Change) -> Result<()> {
        self.versions.install(Install::default(), |_| Edit::from(change))
    }

    pub(crate) fn create_family(&self, name: &str) -> Result<Arc<FamilyState>> {
        let family = FamilyId(self.versions.with_catalog(|catalog| catalog.next_family));
        self.install(Change::CreateFamily { family, name: name.into(), comparator: KeyOrder::BYTEWISE_NAME.into() })?;
        Ok(self.versions.families.get(family).unwrap())
    }

    fn names_after_a_power_cut(&self) -> Vec<String> {
        let (catalog, _) =
            read_manifest(&*self.world.fork(Crash::PowerCut(Survival::Nothing)).env().fs, &self.context.dir.path)
                .unwrap();
        catalog.families.into_values().map(|family| family.name.clone()).collect()
    }

    fn has_log(&self, number: u64) -> bool {
        self.world.fs.files().contains(&log_path(&self.context.dir.path, number))
    }

    fn create_log(&self, number: u64) {
        self.context.env().fs.create_new(&log_path(&self.context.dir.path, number)).unwrap();
    }

    fn fail_the_next_sync(&self) {
        self.world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::Io));
    }
}

#[test]
fn an_installed_edit_is_durable_and_visible() -> Result<()> {
    let fixture = Fixture::new();
    let orders = fixture.create_family("orders")?;
    fixture.create_family("users")?;
    assert_eq!(fixture.names_after_a_power_cut(), ["orders", "users"]);

    fixture.install(Change::DropFamily { family: orders.id })?;
    assert_eq!(fixture.names_after_a_power_cut(), ["users"]);
    assert!(fixture.versions.families.named("orders").is_none());
    assert_eq!(orders.view().err().unwrap().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn a_failed_edit_shows_no_family_and_the_next_edit_overrules_it() -> Result<()> {
    let fixture = Fixture::new();
    let before = fixture.versions.with_catalog(Catalog::clone);
    fixture.fail_the_next_sync();
    assert!(fixture.create_family("refused").is_err());
    // A replica may have seen the refused family, so its id is not given out again.
    assert_eq!(fixture.versions.with_catalog(Catalog::clone), Catalog { next_family: 1, ..before });
    assert!(fixture.versions.families.all().is_empty());

    fixture.create_family("accepted")?;
    assert_eq!(fixture.names_after_a_power_cut(), ["accepted"]);
    Ok(())
}

#[test]
fn a_file_that_a_failed_edit_named_stays_until_an_edit_succeeds() -> Result<()> {
    let fixture = Fixture::new();
    fixture.create_log(1);
    fixture.fail_the_next_sync();
    assert!(fixture.install(Change::AddLog(1)).is_err());
    assert!(fixture.has_log(1));

    fixture.create_family("orders")?;
    assert!(!fixture.has_log(1));
    Ok(())
}

#[test]
fn a_close_does_not_succeed_while_a_failed_edit_may_be_on_the_disk() -> Result<()> {
    let fixture = Fixture::new();
    let family = fixture.create_family("orders")?.id;
    fixture.world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::NoSpace).until_healed());
    assert!(fixture.install(Change::DropFamily { family }).is_err());
    assert!(fixture.versions.write_snapshot().is_err());
    Ok(())
}

#[test]
fn a_log_is_removed_only_once_its_retirement_is_durable() -> Result<()> {
    let fixture = Fixture::new();
    let retire = || fixture.install(Change::RetireLogs(Retirement { below: 2, last_logged: SeqNo(0) }));
    fixture.create_log(1);
    fixture.install(Change::AddLog(1))?;
    fixture.fail_the_next_sync();
    assert!(retire().is_err() && fixture.has_log(1));
    assert!(retire().is_ok() && !fixture.has_log(1));
    Ok(())
}

#[test]
fn work_on_a_family_that_was_dropped_meanwhile_is_thrown_away() -> Result<()> {
    let fixture = Fixture::new();
    let family = fixture.create_family("orders")?.id;
    fixture.install(Change::DropFamily { family })?;
    fixture.install(Change::Configure { family, settings: Default::default() })?;
    assert!(fixture.versions.families.all().is_empty() && fixture.names_after_a_power_cut().is_empty());
    Ok(())
}

#[test]
fn an_edit_leaves_the_super_versions_of_other_families_alone() -> Result<()> {
    let fixture = Fixture::new();
    let (orders, users) = (fixture.create_family("orders")?, fixture.create_family("users")?);
    let before = users.shared_view()?;
    fixture.install(Change::Configure { family: orders.id, settings: Default::default() })?;
    assert!(Arc::ptr_eq(&before, &users.shared_view()?));
    Ok(())
}

#[test]
fn a_closed_version_set_takes_no_edit() {
    let fixture = Fixture::new();
    fixture.versions.close();
    assert_eq!(fixture.create_family("late").err().unwrap().kind(), ErrorKind::Stopped);
    assert!(fixture.names_after_a_power_cut().is_empty());
}

//! Targets on new volumes, and on file systems whose locks work differently.

use ebbdb_rocksdb_files::Export;
use ebbdb_testkit::Crash;

use super::*;

#[test]
fn a_new_volume_counts_as_empty() {
    let world = world_with("7.8-bzip2");
    ["/db/lost+found", "/out/lost+found"].iter().for_each(|dir| world.env().create_dirs(dir.as_ref()).unwrap());
    import(&world).into_new(DB, |_| {}).unwrap();
    assert_eq!(contents(&world, DB).unwrap(), expected("7.8-bzip2"));
    Export::new(&builder(&world).open(DB).unwrap()).env(world.env()).write("/out", |_| {}).unwrap();
    assert!(files(&world, "/out").contains_key("export.json"));
}

#[test]
fn an_export_that_was_killed_can_be_run_again() {
    let (world, mut killed) = (world_with("7.8-bzip2"), None);
    import(&world).into_new(DB, |_| {}).unwrap();
    let db = builder(&world).open(DB).unwrap();
    let export = |world: &World| Export::new(&db).env(world.env());
    export(&world).write("/out", |_| _ = killed.get_or_insert_with(|| world.fork(Crash::Process))).unwrap();

    let killed = killed.unwrap();
    export(&killed).write("/out", |_| {}).unwrap();
    assert!(files(&killed, "/out").keys().eq(files(&world, "/out").keys()));
    assert_refused(export(&killed).write("/out", |_| {}), ErrorKind::InvalidInput, "not empty");
}

#[cfg(target_os = "linux")]
mod one_list_of_locks {
    use std::ffi::OsString;
    use std::io;
    use std::sync::Arc;

    use ebbdb::env::{Access, DirLock, Env, ReadFile, WriteFile};
    use rustix::fs::{FlockOperation, fcntl_lock};

    use super::*;

    /// The real file system, with locks that meet RocksDB's as they do on NFS, SMB, macOS and the BSDs.
    struct Share(Arc<dyn Fs>);

    macro_rules! unchanged {
        ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
            fn $name(&self, $($argument: $type),*) -> io::Result<$result> {
                self.0.$name($($argument),*)
            }
        )*};
    }

    impl Fs for Share {
        unchanged! {
            create_new(path: &Path) -> Box<dyn WriteFile>;
            open(path: &Path, access: Access) -> Box<dyn ReadFile>;
            rename(from: &Path, to: &Path) -> ();
            hard_link(from: &Path, to: &Path) -> ();
            remove_file(path: &Path) -> ();
            create_dir(path: &Path) -> ();
            list(dir: &Path) -> Vec<OsString>;
            sync_dir(dir: &Path) -> ();
        }

        fn lock(&self, path: &Path) -> io::Result<DirLock> {
            let file = fs::File::create(path)?;
            fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
            Ok(Box::new(file))
        }
    }

    #[test]
    fn import_conversion_and_destruction_do_not_block_themselves() {
        let (dir, env) = (tempfile::tempdir().unwrap(), Env::default());
        let env = Env { fs: Arc::new(Share(env.fs.clone())), ..env };
        let source = |name: &str| {
            let rocks = dir.path().join(name);
            ebbdb_testkit::copy_dir(&fixture("7.8-bzip2").join("db"), &rocks).unwrap();
            fs::write(rocks.join("LOCK"), "").unwrap();
            Source::new(rocks).env(env.clone())
        };
        let imported = Import::new(source("imported")).into_new(dir.path().join("db"), |_| {}).unwrap();
        assert_eq!(Import::new(source("converted")).in_place(|_| {}).unwrap().unwrap().families, imported.families);
        source("destroyed").destroy().unwrap();
        assert!(!dir.path().join("destroyed/CURRENT").exists());
    }
}

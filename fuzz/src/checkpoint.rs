//! A checkpoint's manifest and a store's head, through restoring, rescaling, collecting and writing on.
//!
//! An input is a byte that chooses the database and the document, and then that document.

use std::path::{Component, Path};
use std::sync::LazyLock;

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, CheckpointerOptions, Restore};
use ebbdb_base::Result;
use ebbdb_testkit::{Crash, Rng, World};

use crate::database::{DIR, IMAGE_COUNT, builder, exercise, image};

const STORE: &str = "/store";
/// The checkpointed database, which also serves as a host's directory of files.
const SOURCE: &str = "/source";

/// Each has a store with a complete and a pending checkpoint, and nothing in [`DIR`].
static IMAGES: LazyLock<Vec<World>> = LazyLock::new(|| (0..IMAGE_COUNT).map(|choice| build(choice).unwrap()).collect());

fn store_in(world: &World) -> CheckpointStore {
    CheckpointStore::in_directory(STORE, world.env()).expect("its path is not empty")
}

fn build(choice: u8) -> Result<World> {
    let (world, options) = (image(choice), CheckpointerOptions::default().wait_for_notices());
    let db = builder(&world).open(DIR)?;
    let checkpointer = db.checkpointer(&store_in(&world), options)?;
    checkpointer.complete(checkpointer.begin("offset=1")?.wait()?.id).wait()?;
    db.existing_family("lists")?.put("key-9", "later")?;
    checkpointer.begin("offset=2")?.wait()?;
    checkpointer.close()?;
    db.close()?;
    builder(&world).restore(SOURCE, &Restore::latest(&store_in(&world)), |_| {})?;
    world.fs.files().iter().filter(|path| path.starts_with(DIR)).for_each(|path| world.fs.remove(path).unwrap());
    Ok(world)
}

pub fn run(input: &[u8]) {
    let Some((&choice, document)) = input.split_first() else { return };
    let world = IMAGES[usize::from(choice % IMAGE_COUNT)].fork(Crash::Process);
    world.fs.before_each_op(|_, op| assert!(is_confined(op.path), "{:?} is outside", op.path));
    match choice / IMAGE_COUNT % 3 {
        0 => use_head(&world, document),
        kind => use_manifest(&world, document, kind == 2),
    }
}

fn is_confined(path: &Path) -> bool {
    let is_within = [DIR, STORE, SOURCE, "/saved"].iter().any(|dir| path.starts_with(dir));
    (is_within || path == Path::new("/")) && !path.components().any(|part| part == Component::ParentDir)
}

fn use_manifest(world: &World, document: &[u8], rescales: bool) {
    let Ok(manifest) = CheckpointManifest::from_json(document) else { return };
    assert_eq!(CheckpointManifest::from_json(&manifest.to_json()).ok().as_ref(), Some(&manifest));
    let _ = manifest.figures();
    let mut restore = Restore::manifest(manifest, SOURCE);
    if rescales {
        // One family's order is descending, so only ranges with one bound split both.
        restore = restore.range(.."key-4").and(Restore::id(&store_in(world), 2).range("key-4"..));
    }
    if builder(world).restore(DIR, &restore, |_| {}).is_ok() {
        // A restore that succeeds has made a database, though one that may need code which is not here.
        let opened = builder(world).open_read_only(DIR).map(drop);
        assert!(opened.as_ref().err().is_none_or(|error| error.kind() == ebbdb::ErrorKind::Unsupported), "{opened:?}");
        exercise(world);
    }
}

fn use_head(world: &World, document: &[u8]) {
    let store = store_in(world);
    let (_, version) = store.backend().read_head().unwrap().expect("the image has a head");
    store.backend().swap_head(Some(&version), document).unwrap();
    if store.list().is_err() {
        return;
    }
    let _ = builder(world).restore(DIR, &Restore::latest(&store).take_over(), |_| {});
    let _ = (store.verify(None, |_| {}), store.collect_garbage());
    let db = builder(world).open(SOURCE).unwrap();
    if let Ok(checkpointer) = db.checkpointer(&store, CheckpointerOptions::default().retain(1)) {
        let _ = checkpointer.complete(2).wait();
        if let Ok(manifest) = checkpointer.begin("").and_then(|pending| pending.wait()) {
            store.verify(Some(manifest.id), |_| {}).expect("a new checkpoint is sound, whatever was there before");
        }
    }
}

/// Half the time it puts an extreme in place of a number, which changing bytes would seldom do to decimal text.
pub fn mutate(buffer: &mut [u8], len: usize, len_max: usize, seed: u32) -> usize {
    const EXTREMES: [u64; 12] =
        [0, 1, 2, 1 << 31, (1 << 32) - 1, (1 << 55) - 2, 1 << 55, (1 << 56) - 1, 1 << 56, (1 << 63) - 2, !0 - 1, !0];
    let starts: Vec<_> =
        (2..len).filter(|&at| buffer[at].is_ascii_digit() && b":,[".contains(&buffer[at - 1])).collect();
    if seed.is_multiple_of(2) || starts.is_empty() {
        return libfuzzer_sys::fuzzer_mutate(buffer, len, len_max);
    }
    let mut rng = Rng::new(seed.into());
    let start = *rng.pick(&starts);
    let end = start + buffer[start..len].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let changed = [&buffer[..start], rng.pick(&EXTREMES).to_string().as_bytes(), &buffer[end..len]].concat();
    let len = changed.len().min(len_max);
    buffer[..len].copy_from_slice(&changed[..len]);
    len
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let mut seeds = Vec::new();
    for (choice, world) in (0..).zip(IMAGES.iter()) {
        let store = store_in(world);
        let (head, manifest) = (store.backend().read_head()?.expect("it has one").0, store.manifest(1)?.to_json());
        for (kind, document) in (0..).zip([&head, &manifest, &manifest]) {
            seeds.push([&[choice + kind * IMAGE_COUNT], &document[..]].concat());
        }
    }
    Ok(seeds)
}

//! What RocksDB wrote imports to what it read.

use std::sync::Arc;
use std::time::Duration;

use ebbdb::{Comparator, Stamp};
use ebbdb_rocksdb_files::{Contents, Note, StockOperator};
use ebbdb_testkit::workload::Order::Caseless;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn every_listed_fixture_imports_to_its_listing_within_any_limits() {
    let names = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| fixture(name).join("expected.tsv").exists()).collect();
    assert!(names.len() >= 6);
    for (name, limits) in names.iter().flat_map(|name| [(name, Limits::default()), (name, TIGHT)]) {
        let (world, mut reports) = (world_with(name), Vec::new());
        let before = files(&world, ROCKS);
        let imported = import(&world).limits(limits).into_new(DB, |progress| reports.push(progress)).unwrap();

        assert_eq!(contents(&world, DB).unwrap(), expected(name), "{name}");
        assert_eq!(
            imported.families.iter().map(|family| family.entries).sum::<u64>(),
            expected(name).lines().count() as u64
        );
        assert_eq!(imported.notes, []);
        assert_eq!(files(&world, ROCKS), before);
        assert!(world.fs.files().iter().all(|path| path.components().count() == 3), "{:?}", world.fs.files());
        assert!(reports.is_sorted_by_key(|progress| progress.done_bytes));
        assert!(reports.last().is_some_and(|last| last.done_bytes == last.total_bytes && last.total_bytes > 0));
    }
}

#[test]
#[ignore = "needs LISTED, a directory with RocksDB's `db` and its `expected.tsv`: see `make test-listed`"]
fn a_given_directory_imports_to_its_listing() {
    let (given, dir) = (PathBuf::from(std::env::var_os("LISTED").unwrap()), tempfile::tempdir().unwrap());
    Import::new(Source::new(given.join("db"))).into_new(dir.path(), |_| {}).unwrap();
    let found = listing(Db::builder().open(dir.path()).unwrap().families());
    assert!(found == fs::read_to_string(given.join("expected.tsv")).unwrap(), "the import differs");
}

#[test]
fn families_and_options_are_read_without_importing() {
    let source = source(&world_with("11.8-v5-zstd-raw"));
    assert_eq!(source.contents().unwrap(), Contents::RocksDb);
    let (families, options) = (source.families().unwrap(), source.options().unwrap().unwrap());
    assert_eq!(families[0].comparator, ReverseBytewise.name());
    assert!(families.iter().map(|family| &family.name).eq(options.families.iter().map(|family| &family.name)));
    assert_eq!(families[1].name, "odd: #\"name\" é/..");
    assert_eq!(options.db["recycle_log_file_num"], "2");
    assert_eq!(options.families[2].table["format_version"], "5");
}

/// Sets the machine's clock to when the fixture was written, and returns that time.
fn go_to_time_of_writing(world: &World) -> ebbdb::Timestamp {
    let raw = world.fork(ebbdb_testkit::Crash::Process);
    assert_eq!(import(&raw).into_new(DB, |_| {}).unwrap().notes, [Note::TtlSuffixKept]);
    let stored = builder(&raw).open(DB).unwrap().existing_family("default").unwrap().get("logged").unwrap().unwrap();
    let seconds = u32::from_le_bytes(stored[..].try_into().unwrap());
    set_time(world, seconds);
    ebbdb::Timestamp::from_millis(u64::from(seconds) * 1000)
}

#[test]
fn a_ttl_suffix_becomes_the_time_of_writing() {
    let world = world_with("ttl");
    let written = go_to_time_of_writing(&world);
    world.clock.advance(HOUR / 2);
    import(&world).ttl(HOUR).into_new(DB, |_| {}).unwrap();
    assert_eq!(pairs(builder(&world)), "flushed=1 list=a,b,c logged=");
    let mut cursor = builder(&world).open_read_only(DB).unwrap().existing_family("default").unwrap().cursor(..);
    cursor.seek_last().unwrap();
    assert_eq!(cursor.stamp(), Some(Stamp::Written(written)));

    world.clock.advance(HOUR / 2);
    assert_eq!(pairs(builder(&world)), "");
    let late = &import(&world).ttl(HOUR).into_new("/late", |_| {}).unwrap().families[0];
    assert_eq!((late.entries, late.expired), (0, 3));
    let kept = &import(&world).ttl(HOUR).ttl_of("default", None).into_new("/kept", |_| {}).unwrap().families[0];
    assert_eq!((kept.entries, kept.ttl), (3, None));
}

#[test]
fn only_committed_transactions_count() {
    let world = world_with("transactions");
    let imported = import(&world).into_new(DB, |_| {}).unwrap();
    assert_eq!(pairs(builder(&world)), "early=once late=once plain=put");
    assert_eq!(imported.notes, [Note::UndecidedTransaction("undecided".into())]);
}

#[test]
fn a_programs_own_code_is_asked_for_by_name_and_then_used() {
    let world = world_with("own-code");
    assert_refused(import(&world).into_new(DB, |_| {}), ErrorKind::Unsupported, "comparator \"caseless\"");
    let ordered = import(&world).comparator(Arc::new(Caseless));
    assert_refused(ordered.into_new(DB, |_| {}), ErrorKind::Unsupported, "operator \"concatenate\"");
    assert_refused(builder(&world).open(DB), ErrorKind::NotFound, "no database");

    let failing = ordered.clone().merge_operator(Arc::new(ebbdb::Counter));
    assert_refused(failing.into_new(DB, |_| {}), ErrorKind::InvalidInput, "failed on the key \"B\"");
    ordered.merge_operator_of("default", Arc::new(ebbdb::Append)).into_new(DB, |_| {}).unwrap();
    assert_eq!(pairs(builder(&world).comparator(Caseless)), "a=1 B=2+");
}

#[test]
fn a_delimiter_that_is_not_recorded_is_assumed_only_where_it_had_no_choice() {
    let outcome = |release: &str, operator: &str| {
        let world = world_with("transactions");
        let options =
            format!("[Version]\nrocksdb_version={release}\n[CFOptions \"default\"]\nmerge_operator={operator}\n");
        write_file(&world, "/rocks/OPTIONS-000099", options.as_bytes());
        import(&world).into_new(DB, |_| {})
    };
    outcome("6.20.3", "StringAppendTESTOperator").unwrap();
    assert_refused(outcome("8.10.0", "StringAppendTESTOperator"), ErrorKind::Unsupported, "delimiter");
    assert_refused(outcome("6.20.3", "StringAppendOperator"), ErrorKind::Unsupported, "delimiter");
    assert_eq!(
        StockOperator::parse("{id=StringAppendOperator;delimiter=\\:;}").unwrap(),
        StockOperator::StringAppend(b":".into())
    );
}

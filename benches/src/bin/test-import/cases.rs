//! Features that the seeded workload does not reach.

use std::cmp::Ordering;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebbdb::{Comparator, Db, MergeOperator, Stamp};
use ebbdb_rocksdb_files::{Change, Compression, Export, Import, Note, Source, SstReader, SstWriter};
use rocksdb::checkpoint::Checkpoint;
use rocksdb::{DB, DBPath, MergeOperands, Options, SstFileWriter, TransactionDB, TransactionDBOptions};

use crate::contents::{self, Contents, check_same, imported, open_ebbdb};
use crate::options;

type Case = fn(&Path) -> Result<()>;

pub const ALL: [(&str, Case); 8] = [
    ("a source in use", in_use),
    ("DBWithTTL, in and out", ttl),
    ("two-phase commits", transactions),
    ("the program's own comparator and operator", own_code),
    ("delimiters and sorted lists", operators),
    ("wal_dir and db_paths", elsewhere),
    ("other table formats", other_formats),
    ("external files, both ways", external_files),
];

const HOUR: Duration = Duration::from_secs(3600);

fn creating(text: &str) -> Result<Options> {
    options::parse(&format!("create_if_missing=true;{text}"))
}

fn import_of(dir: &Path) -> Import {
    Import::new(Source::new(dir.join("rocks")))
}

fn default_family(pairs: &[(&str, &str)]) -> Contents {
    [("default".to_owned(), pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect())].into()
}

fn check_holds(import: &Import, target: &Path, pairs: &[(&str, &str)]) -> Result<Vec<Note>> {
    let (found, report) = imported(import, target)?;
    check_same(&found, &default_family(pairs)).map(|_| report.notes)
}

fn check_refused<T>(outcome: ebbdb::Result<T>, words: &str) -> Result<()> {
    let error = outcome.err().with_context(|| format!("there was no error about {words:?}"))?;
    ensure!(error.to_string().contains(words), "{error} does not say {words:?}");
    Ok(())
}

fn in_use(dir: &Path) -> Result<()> {
    let db = DB::open_default(dir.join("rocks"))?;
    db.put("a", "1")?;
    check_refused(import_of(dir).into_new(dir.join("db"), |_| {}), "RocksDB has this database open")?;
    check_refused(import_of(dir).in_place(|_| {}), "RocksDB has this database open")?;
    // The refusals must not have released the lock that RocksDB holds in this process.
    let inode = std::os::unix::fs::MetadataExt::ino(&dir.join("rocks/LOCK").metadata()?);
    ensure!(std::fs::read_to_string("/proc/locks")?.contains(&format!(":{inode} ")), "RocksDB has lost its lock");

    Checkpoint::new(&db)?.create_checkpoint(dir.join("checkpoint"))?;
    check_holds(&Import::new(Source::new(dir.join("checkpoint"))), &dir.join("db"), &[("a", "1")])?;
    drop(db);
    let mut opened = Vec::new();
    import_of(dir).into_new(dir.join("again"), |_| opened.push(DB::open_default(dir.join("rocks")).is_ok()))?;
    ensure!(!opened.is_empty() && !opened.contains(&true), "RocksDB opened the source during the import");
    Ok(())
}

pub fn write_with_ttl(path: &Path) -> Result<()> {
    let db = DB::open_with_ttl(&creating("merge_operator=stringappend")?, path, HOUR)?;
    db.put("flushed", "1")?;
    db.put("list", "a")?;
    db.merge("list", "b")?;
    db.flush()?;
    db.merge("list", "c")?;
    Ok(db.put("logged", "")?)
}

fn ttl(dir: &Path) -> Result<()> {
    let pairs = [("flushed", "1"), ("list", "a,b,c"), ("logged", "")];
    write_with_ttl(&dir.join("rocks"))?;
    ensure!(imported(&import_of(dir), &dir.join("raw"))?.1.notes == [Note::TtlSuffixKept]);
    check_holds(&import_of(dir).ttl(HOUR), &dir.join("db"), &pairs)?;

    let db = open_ebbdb(&dir.join("db"))?;
    let old = Stamp::Written(db.now().minus(HOUR / 2));
    db.existing_family("default")?.put_stamped("old", "half an hour", old)?;
    Export::new(&db).ttl_suffix(true).write(dir.join("export"), |_| {})?;
    let back = DB::open_with_ttl(&creating("")?, dir.join("back"), HOUR / 4)?;
    back.ingest_external_file(vec![dir.join("export/000-000001.sst")])?;
    ensure!(back.get("old")? == Some("half an hour".into()));
    back.put("logged", "")?;
    back.compact_range(None::<&[u8]>, None::<&[u8]>);
    check_same(&contents::of_rocksdb(&back, ["default"])?, &default_family(&pairs)).map(|_| ())
}

pub fn write_transactions(path: &Path) -> Result<()> {
    let options = creating("merge_operator=stringappend;allow_2pc=true")?;
    let db: TransactionDB = TransactionDB::open(&options, &TransactionDBOptions::default(), path)?;
    let prepare = |name: &str| {
        let transaction = db.transaction();
        transaction.set_name(name.as_bytes())?;
        transaction.merge(name, "once")?;
        transaction.prepare().map(|()| transaction)
    };
    prepare("early")?.commit()?;
    let (late, rolled_back, undecided) = (prepare("late")?, prepare("rolled back")?, prepare("undecided")?);
    // The flush starts a log, so that these are decided in another than they were prepared in.
    db.flush()?;
    db.put("plain", "put")?;
    late.commit()?;
    rolled_back.rollback()?;
    drop(undecided);
    Ok(())
}

fn transactions(dir: &Path) -> Result<()> {
    write_transactions(&dir.join("rocks"))?;
    let notes =
        check_holds(&import_of(dir), &dir.join("db"), &[("early", "once"), ("late", "once"), ("plain", "put")])?;
    ensure!(notes == [Note::UndecidedTransaction("undecided".into())], "{notes:?}");
    check_refused(import_of(dir).in_place(|_| {}), "\"undecided\" is prepared")
}

struct Caseless;

impl Comparator for Caseless {
    fn name(&self) -> &str {
        "caseless"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        left.to_ascii_lowercase().cmp(&right.to_ascii_lowercase())
    }
}

pub fn write_with_own_code(path: &Path) -> Result<()> {
    let mut options = creating("")?;
    options.set_comparator("caseless", Box::new(|left, right| Caseless.compare(left, right)));
    options.set_merge_operator_associative(
        "concatenate",
        |key: &[u8], base: Option<&[u8]>, operands: &MergeOperands| {
            let mut value = Vec::new();
            ebbdb::Append.merge(key, base, &Vec::from_iter(operands), &mut value).ok().map(|()| value)
        },
    );
    let db = DB::open(&options, path)?;
    db.put("a", "1")?;
    db.put("B", "2")?;
    db.put("c", "3")?;
    db.flush()?;
    db.merge("B", "+")?;
    Ok(db.delete("C")?)
}

fn own_code(dir: &Path) -> Result<()> {
    write_with_own_code(&dir.join("rocks"))?;
    let (import, target) = (import_of(dir), dir.join("db"));
    check_refused(import.into_new(&target, |_| {}), "comparator \"caseless\"")?;
    let import = import.comparator(Arc::new(Caseless));
    check_refused(import.into_new(&target, |_| {}), "operator \"concatenate\"")?;
    import.merge_operator(Arc::new(ebbdb::Append)).into_new(&target, |_| {})?;
    let found = contents::of_ebbdb(&Db::builder().comparator(Caseless).open(target)?)?;
    check_same(&found, &default_family(&[("a", "1"), ("B", "2+")])).map(|_| ())
}

fn operators(dir: &Path) -> Result<()> {
    let delimiters = ["{ }", "|", "{;}", "=", "#", "a:b", "\\", "a b", "é", "a\nb"];
    let appends = delimiters.map(|delimiter| format!("{{id=StringAppendOperator;delimiter={delimiter}}}"));
    for (number, operator) in appends.iter().map(String::as_str).chain(["sortlist"]).enumerate() {
        let dir = dir.join(number.to_string());
        std::fs::create_dir(&dir)?;
        let db = DB::open(&creating(&format!("merge_operator={operator}"))?, dir.join("rocks"))?;
        db.put("key", "4")?;
        ["1,5,9", "-2,7"].into_iter().try_for_each(|operand| db.merge("key", operand))?;
        let value = String::from_utf8(db.get("key")?.unwrap_or_default())?;
        drop(db);
        check_holds(&import_of(&dir), &dir.join("db"), &[("key", &value)]).with_context(|| operator.to_owned())?;
    }
    Ok(())
}

fn elsewhere(dir: &Path) -> Result<()> {
    let mut options = creating("")?;
    options.set_wal_dir(dir.join("logs"));
    options.set_db_paths(&[DBPath::new(dir.join("tables"), 1 << 30)?]);
    let db = DB::open(&options, dir.join("rocks"))?;
    db.put("flushed", "1")?;
    db.flush()?;
    db.put("logged", "2")?;
    drop(db);
    let (source, target) = (Source::new(dir.join("rocks")), dir.join("db"));
    check_refused(Import::new(source.clone()).into_new(&target, |_| {}), "wal_dir")?;
    let source = source.wal_dir(dir.join("logs"));
    check_refused(Import::new(source.clone()).into_new(&target, |_| {}), "db_paths")?;
    check_holds(&Import::new(source.table_dir(dir.join("tables"))), &target, &[("flushed", "1"), ("logged", "2")])
        .map(|_| ())
}

fn other_formats(dir: &Path) -> Result<()> {
    for (factory, refusal) in [("PlainTable", "plain tables"), ("CuckooTable", "cuckoo tables")] {
        let path = dir.join(factory);
        let text = format!("table_factory={factory};allow_mmap_reads=true;prefix_extractor=rocksdb.CappedPrefix.2");
        let db = DB::open(&creating(&text)?, &path)?;
        db.put("key", "value")?;
        db.flush()?;
        drop(db);
        check_refused(Import::new(Source::new(path)).into_new(dir.join("db"), |_| {}), refusal)?;
    }
    Ok(())
}

fn external_files(dir: &Path) -> Result<()> {
    let changes = [(&b"b"[..], Change::Put(b"new")), (b"c", Change::Merge(b"more")), (b"e", Change::Delete)];
    let mut ours = SstWriter::create(dir.join("ours"), None, Compression::Lz4)?;
    ours.delete_range(b"f", b"g")?;
    ours.delete_range(b"a", b"c")?;
    changes.iter().try_for_each(|&(key, change)| ours.add(key, change))?;
    ours.finish()?;
    let options = creating("merge_operator=stringappend")?;
    let db = DB::open(&options, dir.join("rocks"))?;
    ["a", "b", "c", "d", "e", "f"].into_iter().try_for_each(|key| db.put(key, "old"))?;
    db.ingest_external_file(vec![dir.join("ours")])?;
    db.compact_range(None::<&[u8]>, None::<&[u8]>);
    db.put("z", "later")?;
    let expected = default_family(&[("b", "new"), ("c", "old,more"), ("d", "old"), ("z", "later")]);
    check_same(&contents::of_rocksdb(&db, ["default"])?, &expected)?;

    let mut theirs = SstFileWriter::create(&options);
    theirs.open(dir.join("theirs"))?;
    theirs.put("b", "new")?;
    theirs.merge("c", "more")?;
    theirs.delete("e")?;
    theirs.delete_range("a", "c")?;
    theirs.finish()?;
    let mut reader = SstReader::open(dir.join("theirs"), None)?;
    ensure!(reader.range_deletes().eq([(&b"a"[..], &b"c"[..])]));
    for expected in changes.map(Some).into_iter().chain([None]) {
        ensure!(reader.next()? == expected, "RocksDB's file does not hold {expected:?}");
    }
    Ok(())
}

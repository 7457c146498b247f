//! Which versions survive a rewrite.
//!
//! The commands are `compact` and `flush`. Beside the arguments of a [`Family`], they take `operator=append` or
//! `counter`, and the flag `filter`, for one that removes the value `bad` and changes `raw` to `cooked`.
//!
//! The input and the output list versions in key order, newest first, and then range deletes, whose end is left out:
//!
//! ```text
//! pear@9 del
//! pear@7 merge ripe deadline=30
//! pear@4 put green written=10
//! apple..plum@2 delrange
//! ```
//!
//! In the input, a line `run` starts an older run of the rewrite, and `below` one that lies under the rewrite. With
//! none of the latter the rewrite is at the bottom, where a compaction gives the number 0 to what every reader sees.

use ebbdb_base::{Direction, Edge, InternalEntry, Kind, MemoryAccount, RangeDelete, SeqNo, Span, Stamp, Timestamp};
use ebbdb_compaction::{CompactionFilter, Decision, JobContext, Parallelism, Rewrite, TableSizes};
use ebbdb_manifest::{Tier, TimeSource};
use ebbdb_sst::ReadPattern;
use ebbdb_tree::{Append, Counter, Merge, MergeOperator, RunCursor, Tree};

use crate::family::{Contents, Family, Version};
use crate::script::{Arguments, Case, parse, time};

crate::case_files!(retention: snapshots, tombstones, range_deletes, expiry, operands, filters);

fn run(Case { command, mut arguments, input }: Case<'_>) -> Vec<String> {
    let is_compaction = match command {
        "compact" => true,
        "flush" => false,
        _ => panic!("unknown command {command:?}"),
    };
    let family = Family::new(&mut arguments);
    let runs = input.split(|line| ["run", "below"].contains(line));
    let tree = family.tree(runs.map(|lines| (Tier::L0, vec![family.write_table(contents(lines))])).collect());
    let (inputs, below) = tree.runs.split_at(1 + input.iter().filter(|&&line| line == "run").count());

    let operator = arguments.text("operator").map(|name| match name {
        "append" => &Append as &dyn MergeOperator,
        "counter" => &Counter,
        _ => panic!("unknown operator {name:?}"),
    });
    let context = JobContext {
        tree: &tree,
        readers: &family.readers,
        operator,
        dir: &family.dir,
        sizes: TableSizes { least: 1 << 20, most: 1 << 20 },
        time_source: TimeSource::System,
        reserve: &|bytes| MemoryAccount::default().charge(bytes),
        parallelism: Parallelism::SERIAL,
    };
    let mut shown = Vec::new();
    let mut decide = |key: &[u8], value: &[u8]| {
        shown.push(format!("the filter saw {} {}", key.escape_ascii(), value.escape_ascii()));
        match value {
            b"bad" => Decision::Remove,
            b"raw" => Decision::Change(b"cooked".to_vec()),
            _ => Decision::Keep,
        }
    };
    let filter = arguments.flag("filter").then_some(&mut decide as &mut dyn CompactionFilter);
    let rewrite = Rewrite::of_runs(inputs, below, Span::ALL, &context, family.readers.durable_time);
    let rewritten = Rewrite { is_compaction, filter, ..rewrite }.run(&context).unwrap();

    let mut lines = Vec::new();
    if !rewritten.tables.is_empty() {
        lines = listing(&family.tree(vec![(Tier::L0, rewritten.tables)]));
    }
    lines.extend(shown);
    lines.extend(rewritten.has_filtered.then(|| "answers change".to_owned()));
    lines
}

fn contents(lines: &[&str]) -> Contents {
    let mut contents = Contents::default();
    for line in lines {
        let mut words = line.split_whitespace();
        let (key, seq) = words.next().unwrap().split_once('@').expect("a version starts with key@number");
        let seq = SeqNo(parse(seq));
        let (kind, value) = match words.next() {
            Some("put") => (Kind::Put, words.next().unwrap()),
            Some("merge") => (Kind::Merge, words.next().unwrap()),
            Some("del") => (Kind::Delete, ""),
            Some("delrange") => {
                let (start, end) = key.split_once("..").expect("a range is start..end");
                let [start, end] = [start, end].map(|key| Edge::Before(key.as_bytes()).owned());
                contents.range_deletes.push(RangeDelete { span: Span { start, end }, seq });
                continue;
            }
            kind => panic!("unknown kind {kind:?}"),
        };
        let mut arguments = Arguments::new(words);
        let written = arguments.number("written").map(time).map(Stamp::Written);
        let stamp = written.or(arguments.number("deadline").map(time).map(Stamp::Deadline)).unwrap_or_default();
        contents.versions.push(Version { key: key.into(), seq, kind, stamp, value: value.into() });
    }
    contents
}

/// All that a tree of one run holds.
fn listing(tree: &Tree) -> Vec<String> {
    let mut lines = Vec::new();
    let mut cursor = Merge::new(vec![RunCursor::new(tree.runs[0].clone(), ReadPattern::Streaming)], tree.order.clone());
    let mut has_key = cursor.seek(Edge::Min, Direction::Forward).unwrap();
    while has_key {
        cursor.load().unwrap();
        lines.push(describe(cursor.key(), cursor.version()));
        while cursor.older().unwrap() {
            lines.push(describe(cursor.key(), cursor.version()));
        }
        has_key = cursor.step(Direction::Forward).unwrap();
    }
    let key = |edge: &Edge| edge.borrowed().key().unwrap().escape_ascii().to_string();
    let deletes = tree.virtual_tables().flat_map(|table| table.range_deletes_in(&Span::ALL, &tree.order));
    let mut deletes: Vec<_> =
        deletes.map(|delete| (key(&delete.span.start), key(&delete.span.end), delete.seq)).collect();
    deletes.sort();
    lines.extend(deletes.iter().map(|(start, end, seq)| format!("{start}..{end}@{} delrange", seq.0)));
    lines
}

fn describe(key: &[u8], InternalEntry { seq, kind, stamp, value }: InternalEntry<'_>) -> String {
    let write = match kind {
        Kind::Put => format!("put {}", value.escape_ascii()),
        Kind::Merge => format!("merge {}", value.escape_ascii()),
        Kind::Delete => "del".to_owned(),
    };
    let seconds = |time: Timestamp| time.as_millis() / 1000;
    let stamp = match stamp {
        Stamp::Timeless => String::new(),
        Stamp::Written(time) => format!(" written={}", seconds(time)),
        Stamp::Deadline(time) => format!(" deadline={}", seconds(time)),
    };
    format!("{}@{} {write}{stamp}", key.escape_ascii(), seq.0)
}

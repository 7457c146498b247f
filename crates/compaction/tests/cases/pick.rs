//! What the pickers choose.
//!
//! The commands are `pick`, `backlog`, `rescue` and `manual`, which may have `keys=`. Beside the arguments of a
//! [`Family`], they take the flags `writing`, `filter`, `event_time` and `disk_full`, the runs that are `busy=`, and
//! what `reads=` have cost on each run.
//!
//! Each line of input is a run, newest first: its tier, a colon, and its tables with `|` between them.
//!
//! ```text
//! l0 times=4 shift=100 earlier=10: 0-99 written=50
//! level flushed=20: 0-899 + 900-999 del | 1000-1999 deadline=60-80
//! ```
//!
//! - `times=` repeats the run. Each older copy has its keys higher by `shift=`, and its times lower by `earlier=`.
//! - A table is one or more ranges of keys, both ends included, with `+` between them. Each key has a value of 100
//!   bytes, or `versions=` of them, unless its range is marked `del` or `delrange`.
//! - `written=` and `deadline=` take one time, or a range of times to spread over the keys.
//!
//! Runs are numbered from 1 for the newest. The oldest has the sequence number 10, the next 20, and so on.

use std::ops::RangeInclusive;

use ebbdb_base::{Edge, KeyHash, Kind, RangeDelete, SeqNo, Span, Stamp};
use ebbdb_compaction::{PickInput, Plan, Policy, backlog, manual, manual_groups, pick, rescue, room_to_rescue};
use ebbdb_manifest::{RunId, Tier};
use ebbdb_tree::Tree;

use crate::family::{Contents, Family, Version};
use crate::script::{Arguments, Case, parse, time};

crate::case_files!(pick: leveled, universal, windows, fifo, expired, tombstones, periodic, small_tables, reads, busy,
    full_disk, backlogs);

const VALUE_BYTES: usize = 100;
/// A full table has about 1,200 keys, and a small one under 150.
const TABLE_BYTES: u64 = 128 << 10;

fn run(Case { command, mut arguments, input }: Case<'_>) -> Vec<String> {
    let family = Family::new(&mut arguments);
    let tree = build_tree(&family, &input);
    // Only sizes are scaled down, so that the cases hold the counts and shares that the documentation gives.
    let policy = Policy { loading_run_bytes_min: 50_000, ..Policy::default() };
    let read_cost = arguments.number("reads").unwrap_or(0);
    let input = PickInput {
        policy: &policy,
        oldest: family.readers.oldest(tree.ttl()),
        wall: family.readers.durable_time,
        is_system_time: !arguments.flag("event_time"),
        has_filter: arguments.flag("filter"),
        is_writing: arguments.flag("writing"),
        is_disk_full: arguments.flag("disk_full"),
        table_bytes: TABLE_BYTES,
        read_costs: &tree.runs.iter().map(|run| (run.id(), read_cost)).collect(),
        busy: &arguments.list("busy").map(|id| RunId(parse(id))).collect::<Vec<_>>(),
    };
    match command {
        "pick" => pick(&tree, &input).iter().map(describe).collect(),
        "backlog" => {
            let backlog = backlog(&tree, &input);
            vec![format!("excess={} pressure={:.2}", backlog.excess_runs, backlog.pressure)]
        }
        "rescue" => {
            let kilobytes = room_to_rescue(&tree, &input).map(|bytes| (bytes + 5000) / 10_000 * 10);
            let room = kilobytes.map(|kilobytes| format!("needs about {kilobytes} kB"));
            rescue(&tree, &input).iter().map(describe).chain(room).collect()
        }
        "manual" => {
            let span = arguments.text("keys").map_or(Span::ALL, |keys| span_of(&range(keys)));
            let plans = manual_groups(&tree).into_iter().filter_map(|run| manual(&tree, run, &span));
            plans.map(|plan| describe(&plan)).collect()
        }
        _ => panic!("unknown command {command:?}"),
    }
}

fn describe(plan: &Plan) -> String {
    let (first, last) = (plan.runs[0].0, plan.runs[plan.runs.len() - 1].0);
    assert!(plan.runs.iter().map(|run| run.0).eq(first..=last), "the runs of {plan:?} are not neighbours");
    let runs = if first == last { format!("run {first}") } else { format!("runs {first}-{last}") };
    let number = |edge: &Edge| parse::<u64>(str::from_utf8(edge.borrowed().key().unwrap()).unwrap());
    let keys = |span: &Span| {
        if *span == Span::ALL { "all".to_owned() } else { format!("{}-{}", number(&span.start), number(&span.end)) }
    };
    let spans: Vec<_> = plan.spans.iter().map(keys).collect();
    let level = if plan.makes_level { ", into a level" } else { "" };
    format!("{:?}: {:?} {runs}, keys {}{level}", plan.trigger, plan.method, spans.join(" "))
}

/// One run of the input.
struct RunSpec<'a> {
    tier: Tier,
    tables: &'a str,
    flushed: u64,
    key_shift: u64,
    seconds_earlier: u64,
}

fn build_tree(family: &Family, lines: &[&str]) -> Tree {
    let specs: Vec<_> = lines.iter().flat_map(|line| run_specs(line)).collect();
    let runs = specs.iter().zip((1..=specs.len() as u64).rev()).map(|(spec, height)| {
        let tables = spec.tables.split('|').map(|table| {
            let mut contents = Contents { flushed: time(spec.flushed), ..Contents::default() };
            table.split('+').for_each(|keys| add_keys(&mut contents, keys, spec, 10 * height));
            family.write_table(contents)
        });
        (spec.tier, tables.collect())
    });
    family.tree(runs.collect())
}

fn run_specs(line: &str) -> Vec<RunSpec<'_>> {
    let (header, tables) = line.split_once(':').expect("a colon follows a run's tier");
    let mut words = header.split_whitespace();
    let tier = match words.next() {
        Some("l0") => Tier::L0,
        Some("level") => Tier::Level,
        Some("restored") => Tier::Restored,
        tier => panic!("unknown tier {tier:?}"),
    };
    let mut arguments = Arguments::new(words);
    let [shift, earlier, flushed] = ["shift", "earlier", "flushed"].map(|name| arguments.number(name).unwrap_or(0));
    let copy = |copy: u64| RunSpec {
        tier,
        tables,
        flushed: flushed.saturating_sub(copy * earlier),
        key_shift: copy * shift,
        seconds_earlier: copy * earlier,
    };
    (0..arguments.number("times").unwrap_or(1)).map(copy).collect()
}

fn add_keys(contents: &mut Contents, text: &str, run: &RunSpec<'_>, seq: u64) {
    let mut words = text.split_whitespace();
    let (first, last) = range(words.next().expect("a range of keys")).into_inner();
    let keys = first + run.key_shift..=last + run.key_shift;
    let mut arguments = Arguments::new(words);
    if arguments.flag("delrange") {
        return contents.range_deletes.push(RangeDelete { span: span_of(&keys), seq: SeqNo(seq) });
    }
    let kind = if arguments.flag("del") { Kind::Delete } else { Kind::Put };
    let (written, deadline) = (arguments.text("written").map(range), arguments.text("deadline").map(range));
    let versions = arguments.number("versions").unwrap_or(1);
    for (at, number) in (0..).zip(keys) {
        let spread = |times: &RangeInclusive<u64>| {
            time(times.start() + (times.end() - times.start()) * at / (last - first).max(1) - run.seconds_earlier)
        };
        let stamp = match (&written, &deadline) {
            (Some(times), _) => Stamp::Written(spread(times)),
            (None, Some(times)) => Stamp::Deadline(spread(times)),
            (None, None) => Stamp::Timeless,
        };
        for seq in (0..versions).map(|older| seq - older) {
            let value = if kind == Kind::Put { noise(number, seq) } else { Vec::new() };
            contents.versions.push(Version { key: key(number), seq: SeqNo(seq), kind, stamp, value });
        }
    }
}

/// A value that does not compress, so that a table's size follows from its number of keys.
fn noise(number: u64, seq: u64) -> Vec<u8> {
    let words = (0..).map(|word| KeyHash::of([number, seq, word].map(u64::to_le_bytes).as_flattened()).0);
    words.flat_map(u64::to_le_bytes).take(VALUE_BYTES).collect()
}

fn range(text: &str) -> RangeInclusive<u64> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    parse(first)..=parse(last)
}

fn key(number: u64) -> Vec<u8> {
    format!("{number:06}").into_bytes()
}

fn span_of(keys: &RangeInclusive<u64>) -> Span {
    Span { start: Edge::Before(&key(*keys.start())[..]).owned(), end: Edge::After(&key(*keys.end())[..]).owned() }
}

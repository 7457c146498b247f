//! Options in TOML.

use std::time::Duration;

use ebbdb::units::{parse_duration, parse_size};
use ebbdb::{Db, ErrorKind, IoLimit, Options, Resources, Result, Style};
use ebbdb_testkit::{Crash, World};
use proptest::prelude::*;

use crate::support::*;

/// The example in the reference, which has every key.
fn example() -> &'static str {
    let reference = include_str!("../../../../docs/options.md");
    reference.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn every_option_of_the_reference_takes_effect() -> Result<()> {
    let world = World::new(1);
    let db = Db::builder().env(world.env()).options(&Options::from_toml(example())?).open_or_create(DIR)?;
    let memory = db.resources().memory();
    assert_eq!((memory.budget_bytes, memory.write_buffer_budget_bytes), (512 << 20, 128 << 20));
    assert_eq!(db.resources().io_limit(), IoLimit::Auto { max_bytes_per_second: 200_000_000 });
    assert!(db.has_event_time() && db.families().is_empty());
    let (sessions, trail) = (db.family("sessions", plain())?, db.family("audit.trail", plain())?);
    assert_eq!(sessions.stats()?.ttl, Some(90 * MINUTE));
    assert_eq!(trail.stats()?.style, Style::Fifo { max_bytes: Some(20_000_000_000), max_age: Some(7 * DAY) });

    fill(&sessions, 0..1000)?;
    assert_eq!(stepped(&world.fork(Crash::Process)).open(DIR)?.existing_family("sessions")?.iter().count(), 0);
    db.advance_time(db.now().plus(95 * MINUTE))?;
    assert!((400..600).contains(&sessions.iter().count()), "half of the jitter has passed");
    db.flush()?;
    assert_eq!(db.resources().memory().mapped_bytes, 0);
    Ok(())
}

#[test]
fn the_file_changes_stored_families_and_wins_over_the_code() -> Result<()> {
    let world = World::new(1);
    create(stepped(&world), plain().ttl(HOUR).style(Style::Leveled))?.0.close()?;
    let builder = stepped(&world).options(&Options::from_toml("[families.data]\nttl = '7d'")?);
    assert_eq!(builder.clone().open_read_only(DIR)?.family("data", plain())?.stats()?.ttl, Some(HOUR));
    let (db, data) = reopen(builder)?;
    assert_eq!((data.stats()?.ttl, data.stats()?.style), (Some(7 * DAY), Style::Leveled));
    db.family("data", plain().ttl(HOUR).style(Style::Universal))?;
    assert_eq!((data.stats()?.ttl, data.stats()?.style), (Some(7 * DAY), Style::Universal));
    db.close()?;

    let options = Options::from_toml("families.data = { ttl = 'none', style = 'auto' }")?;
    let stats = reopen(stepped(&world).options(&options))?.1.stats()?;
    assert_eq!((stats.ttl, stats.style), (None, Style::Leveled));
    Ok(())
}

#[test]
fn budgets_go_to_shared_resources_and_a_later_call_wins() -> Result<()> {
    let (options, shared) = (Options::from_toml("memory = '64MiB'\nio_limit = '1 MB/s'")?, Resources::new(1 << 20)?);
    let builder = || Db::builder().env(World::new(1).env());
    builder().resources(&shared).options(&options).open_or_create(DIR)?;
    assert_eq!((shared.memory().budget_bytes, shared.io_limit()), (64 << 20, IoLimit::BytesPerSecond(1_000_000)));
    let db = builder().options(&options).memory(8 << 20).open_or_create(DIR)?;
    assert_eq!(db.resources().memory().budget_bytes, 8 << 20);
    Ok(())
}

#[test]
fn sizes_and_durations_are_read_as_people_write_them() -> Result<()> {
    for text in ["256MiB", "256 MiB", "256mib", "256Mi", "0.25 GiB", " 256\u{a0}MiB ", "268_435_456", "268435456 B"] {
        assert_eq!(parse_size(text)?, 256 << 20, "{text}");
    }
    assert_eq!(parse_size("256MB")?, 256_000_000);
    for text in ["1h 30m", "1h30m", "90 minutes", "1.5h", "5400s", "1 Hour 30 Min", "5400000ms"] {
        assert_eq!(parse_duration(text)?, Duration::from_mins(90), "{text}");
    }
    Ok(())
}

#[test]
fn a_mistake_is_refused_with_its_line_and_its_fix() {
    let of_database = [
        ("memroy = '1GB'", "`memroy`: unknown key; the nearest is `memory`"),
        ("Memory_Budget = '1GB'", "the nearest is `memory`"),
        ("[family.seen]", "the nearest is `families`"),
        ("ttl = '1d'", "belongs under [families.NAME]"),
        ("families.ttl = '1d'", "must be a table, as in [families.NAME]"),
        ("threads = 'many'", "is not a number of threads"),
        ("threads = 0", "from 1 to 1024"),
        ("thread_priority = 'high'", "normal"),
        ("memory = 256", "256 has no unit: write \"256 MiB\""),
        ("memory = '256M'", "write \"256 MB\" or \"256 MiB\""),
        ("memory = '1,5 GB'", "is not a size"),
        ("memory = '-1GB'", "is not a size"),
        ("memory = '99999999 PB'", "too large"),
        ("memory = '4 KiB'", "under the least, 1 MiB"),
        ("memory = 256MB", "must be quoted"),
        ("memory = ['1GB']", "a single value"),
        ("write_buffer_share = 50", "such as 0.5 or \"50%\""),
        ("write_buffer_share = nan", "such as 0.5"),
        ("write_buffer_share = '95%'", "from 0.05 to 0.8"),
        ("io_limit = '100MB'", "is not a rate such as \"100MB/s\""),
        ("io_limit = '100 Mb/s'", "could be in bits"),
        ("io_limit = '0 B/s'", "64 KiB"),
        ("durability = 'sync'", "not one of synced, logged, unlogged"),
        ("event_time = 1", "not one of true, false"),
    ];
    let of_family = [
        ("tll = '1d'", "the nearest is `ttl`"),
        ("compaction-period = '1d'", "the nearest is `compaction_period`"),
        ("memory = '1GB'", "belongs above the first table"),
        ("ttl = 3600", "3600 has no unit: write \"3600s\""),
        ("ttl = '3600'", "has no unit"),
        ("ttl = '1h 30'", "is not a duration"),
        ("ttl = '30M'", "minutes or months"),
        ("ttl = 01:30:00", "is not a duration"),
        ("ttl = 0", "cannot be zero: give a duration, or \"none\""),
        ("ttl = '5us'", "at least 1ms"),
        ("ttl = '9999999 years'", "too long"),
        ("compaction_period = '5ms'", "at least a second"),
        ("max_age = '1d'", "needs style = \"fifo\""),
        ("merge_operator = 'sum'", "`FamilyOptions::merge_operator`"),
    ];
    for (head, cases) in [("# Options", &of_database[..]), ("[families.seen]", &of_family)] {
        for (line, fix) in cases {
            let text = format!("\u{feff}{head}\r\n\r\n{line}\r\n");
            assert_fails(Options::from_toml(&text), ErrorKind::InvalidInput, "line 3: ");
            assert_fails(Options::from_toml(&text), ErrorKind::InvalidInput, fix);
        }
    }
}

proptest! {
    #[test]
    fn any_edit_of_the_example_is_read_or_refused_by_its_line(at in 0..example().len(), cut in 0..9usize, new in ".{0,6}") {
        let text = [&example()[..at], &new, &example()[(at + cut).min(example().len())..]].concat();
        if let Err(error) = Options::from_toml(&text) {
            prop_assert!(error.to_string().starts_with("line "), "{error}");
        }
    }
}

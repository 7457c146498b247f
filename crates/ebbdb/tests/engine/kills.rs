//! A real process is killed at random moments, and must lose nothing that it acknowledged.
//!
//! `KILLS=1000` sets the count.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{io, thread};

use ebbdb::{Counter, Db, Durability, ErrorKind, Family, Result};
use ebbdb_testkit::Rng;

use crate::support::*;

const WRITERS: [Durability; 5] =
    [Durability::Synced, Durability::Synced, Durability::Logged, Durability::Logged, Durability::Unlogged];
/// Each writer keeps this many of its latest rows.
const ROWS: usize = 200;
const UNLOGGED_COMMITS_PER_FLUSH: usize = 300;
const KILLS_PER_DIRECTORY: usize = 25;

/// How many commits each writer has made.
type Counts = [usize; WRITERS.len()];

fn row(writer: usize, commit: usize) -> (Vec<u8>, Vec<u8>) {
    ([key(writer), key(commit)].concat(), noise(commit * WRITERS.len() + writer, 20 + commit % 200))
}

/// A logged writer whose commits `writer` looks at, so that the order between threads can be checked.
fn neighbour(writer: usize) -> usize {
    (writer + 1) % (WRITERS.len() - 1)
}

fn tell(line: &str) {
    // One write, so that a kill cannot split the line.
    io::stdout().write_all(format!("\n{line}\n").as_bytes()).unwrap();
}

fn write_until_killed(dir: &Path) -> Result<()> {
    tell("opening");
    let db = Db::builder().tuning(tiny()).open_or_create(dir)?;
    let (rows, counts) = (db.family("rows", plain().ttl(DAY))?, db.family("counts", plain().merge_operator(Counter))?);
    db.flush()?;
    tell("recovered");
    let write = |writer: usize| -> Result<()> {
        for commit in number_at(&counts, key(writer)) as usize.. {
            let (mut batch, (name, value)) = (db.batch(), row(writer, commit));
            batch.put(&rows, name, value).merge(&counts, key(writer), 1i64.to_le_bytes());
            batch.put(&counts, format!("seen by {writer}"), number_at(&counts, key(neighbour(writer))).to_le_bytes());
            commit.checked_sub(ROWS).inspect(|&old| _ = batch.delete(&rows, row(writer, old).0));
            batch.commit(WRITERS[writer])?;
            if WRITERS[writer] == Durability::Unlogged {
                if commit % UNLOGGED_COMMITS_PER_FLUSH != 0 {
                    continue;
                }
                db.flush()?;
            }
            tell(&format!("{writer} {}", commit + 1));
        }
        Ok(())
    };
    thread::scope(|scope| {
        for writer in 0..WRITERS.len() {
            scope.spawn(move || {
                // A failure must not pass for a kill.
                eprintln!("{:?}", std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| write(writer))));
                std::process::exit(1)
            });
        }
    });
    Ok(())
}

/// Kills a writer `delay` after it has said `cue`. Returns what it said from then on, and how long the cue took.
fn kill_writer(dir: &Path, cue: &str, delay: Duration) -> (Vec<String>, Duration) {
    let mut child = child_in(dir).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "opening").expect("the writer starts");
    let start = Instant::now();
    let mut said: Vec<_> = (cue != "opening").then(|| lines.find(|line| line == cue)).flatten().into_iter().collect();
    let until_cue = start.elapsed();
    thread::scope(|scope| {
        scope.spawn(|| said.extend(lines));
        thread::sleep(delay);
        child.kill().unwrap();
    });
    let status = child.wait().unwrap();
    assert!(!cfg!(unix) || status.code().is_none(), "the writer ended by itself: {status}");
    (said, until_cue)
}

/// Reads without recovering, which is left for the next writer to be killed in.
fn check(dir: &Path, acknowledged: &Counts) -> Result<Counts> {
    let open = || -> Result<(Family, Family)> {
        let db = Db::builder().open_read_only(dir)?;
        db.verify(|_| {})?;
        Ok((db.existing_family("rows")?, db.existing_family("counts")?))
    };
    let (rows, counts) = match open() {
        Err(error) if error.kind() == ErrorKind::NotFound && *acknowledged == Counts::default() => {
            return Ok(*acknowledged);
        }
        opened => opened?,
    };
    let found: Counts = std::array::from_fn(|writer| number_at(&counts, key(writer)) as usize);
    let mut expected = Contents::new();
    for (writer, &count) in found.iter().enumerate() {
        assert!(count >= acknowledged[writer], "found {found:?} of {acknowledged:?}");
        let seen = number_at(&counts, format!("seen by {writer}")) as usize;
        assert!(seen <= found[neighbour(writer)], "writer {writer} has outlived a logged commit that it saw");
        expected.extend((count.saturating_sub(ROWS)..count).map(|commit| row(writer, commit)));
    }
    assert_holds(&rows, &expected);
    Ok(found)
}

#[test]
fn a_killed_writer_loses_no_acknowledged_commit() -> Result<()> {
    if let Some(dir) = child_dir() {
        return write_until_killed(&dir);
    }
    let (kills, mut rng) = (count_from_env("KILLS", 20), Rng::new(std::process::id().into()));
    let (mut dir, mut acknowledged) = (tempfile::tempdir().unwrap(), Counts::default());
    let (mut in_recovery, mut acknowledgements, mut recovery_time) = (0, 0, Duration::from_millis(5));
    for kill in 1..=kills {
        let share = rng.below(1000) as f64 / 1000.0;
        let said = if rng.one_in(3) {
            kill_writer(dir.path(), "opening", recovery_time.mul_f64(share)).0
        } else {
            let said;
            (said, recovery_time) = kill_writer(dir.path(), "recovered", Duration::from_millis(60).mul_f64(share));
            said
        };
        in_recovery += usize::from(!said.iter().any(|line| line == "recovered"));
        for (writer, count) in said.iter().filter_map(|line| line.split_once(' ')) {
            acknowledged[writer.parse::<usize>().unwrap()] = count.parse().unwrap();
            acknowledgements += 1;
        }
        // What one recovery has shown, no later one may lose.
        acknowledged = check(dir.path(), &acknowledged)?;
        if kill % KILLS_PER_DIRECTORY == 0 || kill == kills {
            Db::builder().open_or_create(&dir)?.close()?;
            assert_eq!(check(dir.path(), &acknowledged)?, acknowledged);
            (dir, acknowledged) = (tempfile::tempdir().unwrap(), Counts::default());
        }
    }
    assert!(acknowledgements > 0);
    println!("{kills} kills, {in_recovery} of them in recovery: none of {acknowledgements} acknowledgements was lost");
    Ok(())
}

/// With no syncs and large memtables, the log is written through a mapping where the system allows that.
#[test]
fn a_writer_that_is_killed_in_a_burst_loses_no_acknowledged_commit() -> Result<()> {
    let value = |number: usize| noise(number, 100 + number % 3000);
    if let Some(dir) = child_dir() {
        tell("opening");
        let data = Db::builder().open_or_create(dir)?.family("data", plain())?;
        for number in 0.. {
            data.put(key(number), value(number))?;
            tell(&if number == 300 { "busy".to_owned() } else { number.to_string() });
        }
    }
    let mut rng = Rng::new(std::process::id().into());
    for _ in 0..count_from_env("KILLS", 20).div_ceil(4) {
        let dir = tempfile::tempdir().unwrap();
        let (said, _) = kill_writer(dir.path(), "busy", Duration::from_micros(rng.below(30_000) as u64));
        let acknowledged = said.iter().rev().find_map(|line| line.parse().ok()).unwrap_or(300) + 1;
        let data = Db::builder().open(&dir)?.existing_family("data")?;
        let found = scan(&data)?;
        assert!((acknowledged..=acknowledged + 1).contains(&found.len()), "{} of {acknowledged}", found.len());
        assert!(found.into_iter().zip(0..).all(|(entry, number)| entry == (key(number), value(number))));
    }
    Ok(())
}

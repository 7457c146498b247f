//! A stream job that counts each user's clicks, and forgets the users who have gone quiet.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, Checkpointer, Pending};
use ebbdb::{Db, Durability, Family, FamilyOptions, Timestamp};

use crate::{Result, scramble};

pub const USERS: u64 = 2_000_000;
pub const TTL: Duration = Duration::from_mins(15);
pub const CLICKS_PER_CHECKPOINT: u64 = 150_000;
pub const HEADINGS: &str = "checkpoint    offset     pause    upload    new MB   full MB  files";

/// The source can be replayed from any offset. It has a thousand clicks a second.
struct Click {
    user: u64,
    time: Timestamp,
}

impl Click {
    fn at(offset: u64) -> Self {
        Self { user: scramble(offset) % USERS, time: Timestamp::from_millis(offset / 1000 * 1000) }
    }
}

pub struct Job {
    clicks: Family,
    checkpointer: Checkpointer,
    uploading: Option<Pending<CheckpointManifest>>,
    /// The state holds every click before this one.
    offset: u64,
}

impl Job {
    pub fn open(dir: &Path, store: &CheckpointStore, offset: u64) -> Result<Self> {
        // No log is needed: after a crash the job goes back to a checkpoint, and replays its source from there.
        let db = Db::builder().event_time().durability(Durability::Unlogged).open_or_create(dir)?;
        let clicks = db.family("clicks", FamilyOptions::default().ttl(TTL))?;
        Ok(Self { clicks, checkpointer: db.checkpointer(store, Default::default())?, uploading: None, offset })
    }

    /// Handles the clicks up to the next checkpoint, and begins it. The last one is uploaded meanwhile.
    pub fn run_to_checkpoint(&mut self) -> Result {
        for _ in 0..CLICKS_PER_CHECKPOINT {
            self.handle(Click::at(self.offset))?;
            self.offset += 1;
            if self.uploading.as_ref().is_some_and(Pending::is_done) {
                self.report_upload()?;
            }
        }
        self.report_upload()?;
        self.uploading = Some(self.checkpointer.begin(self.offset.to_string())?);
        Ok(())
    }

    fn handle(&self, Click { user, time }: Click) -> Result {
        if time > self.clicks.db().now() {
            self.clicks.db().advance_time(time)?;
        }
        let key = user.to_be_bytes();
        let count = self.clicks.get_with(key, number_in)?.transpose()?.unwrap_or(0);
        Ok(self.clicks.put(key, (count + 1).to_be_bytes())?)
    }

    /// Waits for the checkpoint that is on its way, if any, and prints its figures.
    pub fn report_upload(&mut self) -> Result {
        let Some(manifest) = self.uploading.take().map(Pending::wait).transpose()? else { return Ok(()) };
        let figures = manifest.figures();
        Ok(writeln!(
            io::stdout(),
            "{:>10} {:>9} {:>6} µs {:>6} ms {:>9.2} {:>9.2} {:>6}",
            manifest.id,
            offset_of(&manifest)?,
            figures.pause.as_micros(),
            figures.upload_time.as_millis(),
            figures.new_bytes as f64 / 1e6,
            figures.full_bytes as f64 / 1e6,
            figures.files,
        )?)
    }

    /// Compares all of the state with a count made afresh from the source, with no database.
    pub fn check(&self) -> Result {
        let mut sessions = vec![(0u64, Timestamp::ZERO); USERS as usize];
        for Click { user, time } in (0..self.offset).map(Click::at) {
            let (count, expires) = &mut sessions[user as usize];
            (*count, *expires) = (if time < *expires { *count + 1 } else { 1 }, time.plus(TTL));
        }
        let now = Click::at(self.offset.saturating_sub(1)).time;
        let (mut cursor, mut live, mut expired) = (self.clicks.cursor(..), 0, 0);
        for (user, (count, expires)) in (0u64..).zip(sessions).filter(|(_, (count, _))| *count > 0) {
            if expires <= now {
                expired += 1;
            } else if cursor.next()? == Some((&user.to_be_bytes(), &count.to_be_bytes())) {
                live += 1;
            } else {
                return Err(format!("the state is wrong at user {user}").into());
            }
        }
        if cursor.next()?.is_some() {
            return Err("the state holds a user too many".into());
        }
        println!("At offset {}, all {live} counts are right, and the {expired} expired ones are gone.", self.offset);
        Ok(())
    }

    pub fn close(self) -> Result {
        self.checkpointer.close()?;
        Ok(self.clicks.db().clone().close()?)
    }
}

/// Where in the source a job that was restored from this checkpoint goes on.
pub fn offset_of(manifest: &CheckpointManifest) -> Result<u64> {
    Ok(str::from_utf8(&manifest.metadata)?.parse()?)
}

fn number_in(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(bytes.try_into()?))
}

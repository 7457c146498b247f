//! The log reader. An input is a byte that chooses a database, and then the whole file of its write-ahead log.

use ebbdb_base::{Access, Fs, Result};
use ebbdb_wal::{LogReader, WRITE_AHEAD_LOG};

use crate::database::{IMAGE_COUNT, exercise, image, log_path};
use crate::write_file;

pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let world = image(choice);
    let path = log_path(&world);
    write_file(&world, &path, bytes);
    let file = world.fs.open(&path, Access::Sequential).expect("it was just written");
    if let Ok((log, _)) = LogReader::salvage(file, &path, WRITE_AHEAD_LOG, |stored| stored) {
        account_for_every_byte(log, bytes).expect("the simulated disk has no faults");
    }
    exercise(&world);
}

/// Records and skipped damage must follow one another to the very end of the file.
fn account_for_every_byte(mut log: LogReader, bytes: &[u8]) -> Result<()> {
    loop {
        while log.next_record()?.is_some() {}
        let (start, verdict) = (log.offset(), log.finish(0));
        let is_only_room_left = bytes[start as usize..].iter().all(|&byte| byte == 0);
        assert_eq!(matches!(verdict, Ok(None)), is_only_room_left);
        let skipped = log.skip_damage()?;
        assert_eq!(skipped, start..log.offset());
        if skipped.end == log.size() {
            return Ok(());
        }
        assert!(log.next_record()?.is_some(), "damage was skipped to where there is no record");
    }
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let seed = |choice| {
        let world = image(choice);
        [vec![choice], world.fs.read(log_path(&world)).expect("it is there")].concat()
    };
    Ok((0..IMAGE_COUNT).map(seed).collect())
}

//! Repairs a database in place, and writes nothing outside its directory.
//!
//! The engine repairs from one directory into another. So the files are linked into a folder of `lost`, repaired from
//! there into a second folder, and that is restored over them, which is safe against a crash.

use std::io;
use std::path::Path;

use ebbdb::checkpoint::Restore;
use ebbdb::env::{Access, Env};

use super::directory::{LOCK, builder, destroy, locked, no_database};
use crate::error::Result;
use crate::{Error, Options};

const REPAIRED_FOLDER: &str = "ebbdb-repaired";
const LOST_FOLDER: &str = "lost";

pub(crate) fn repair(options: &Options, dir: &Path) -> Result<()> {
    let (env, logger) = (options.database.native_env(), &options.database.logger);
    if env.names_in(dir)?.is_empty() {
        return Err(no_database(dir));
    }
    let lock = env.fs.lock(&dir.join(LOCK)).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            let absolute = env.fs.absolute(dir).unwrap_or_else(|_| dir.to_owned());
            locked(ebbdb::Error::new(ebbdb::ErrorKind::Locked, "the database is open").in_file(&absolute), dir)
        }
        _ => Error::io("locking", dir, &error),
    })?;
    let stamps = (env.clock.wall().as_millis()..).map(|stamp| dir.join(LOST_FOLDER).join(stamp.to_string()));
    let old = { stamps }.find(|old| env.fs.list(old).is_err()).expect("the stamps have no end");
    let new = dir.join(REPAIRED_FOLDER);
    // An earlier repair may have been cut short.
    remove_folder(&env, &new)?;
    let report = link_files(&env, dir, &old).and_then(|()| Ok(builder(options).repair(&old, &new, |_| {})?));
    match &report {
        Ok(report) if !report.is_lossless() => {
            report.damage.iter().for_each(|damage| logger.warn(format_args!("repair: {damage}")));
            report.guesses.iter().for_each(|guess| logger.warn(format_args!("repair: {guess}")));
            logger.warn(format_args!("repair: the old files are in {}", old.display()));
        }
        _ => {
            _ = remove_folder(&env, &old);
            _ = env.fs.remove_dir(&dir.join(LOST_FOLDER));
        }
    }
    // The restore takes the lock itself.
    drop(lock);
    let restored = report.and_then(|_| restore(options, &new, dir));
    restored.and(destroy(options, &new))
}

fn restore(options: &Options, from: &Path, to: &Path) -> Result<()> {
    let repaired = builder(options).open(from)?;
    let checkpoint = repaired.barrier([])?.wait()?;
    let restore = Restore::manifest(checkpoint.manifest().clone(), from).replace();
    builder(options).restore(to, &restore, |_| {}).map_err(|error| locked(error, to))?;
    Ok(repaired.close()?)
}

fn remove_folder(env: &Env, folder: &Path) -> Result<()> {
    env.names_in(folder)?.iter().try_for_each(|name| env.remove_if_present(&folder.join(name)))?;
    _ = env.fs.remove_dir(folder);
    Ok(())
}

fn link_files(env: &Env, from: &Path, to: &Path) -> Result<()> {
    env.create_dirs(to)?;
    for name in env.names_in(from)?.into_iter().filter(|name| name != LOCK) {
        let (path, link) = (from.join(&name), to.join(&name));
        if env.fs.list(&path).is_err_and(|error| error.kind() == io::ErrorKind::NotADirectory) {
            let kept = env.fs.hard_link(&path, &link).or_else(|_| copy(env, &path, &link));
            kept.map_err(|error| Error::io("keeping", &path, &error))?;
        }
    }
    Ok(env.sync_dir(to)?)
}

/// For a file system that has no hard links.
fn copy(env: &Env, from: &Path, to: &Path) -> io::Result<()> {
    const PIECE_BYTES: usize = 1 << 20;
    let (source, copy) = (env.fs.open(from, Access::Sequential)?, env.fs.create_new(to)?);
    let mut piece = Vec::new();
    for offset in (0..source.size()).step_by(PIECE_BYTES) {
        piece.resize((source.size() - offset).min(PIECE_BYTES as u64) as usize, 0);
        source.read_exact_at(&mut piece, offset)?;
        copy.append(&piece)?;
    }
    copy.sync()
}

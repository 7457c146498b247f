//! Small jobs on files and their names.

use std::fmt::Write;
use std::io;
use std::path::Path;

use ebbdb::env::{Access, Env, ReadFile};
use ebbdb::{Error, Result};
use ebbdb_base::IoContext;

pub(crate) const CURRENT: &str = "CURRENT";
pub(crate) const LOCK: &str = "LOCK";
/// A new ext4 volume has this directory, and only root can remove it.
const LOST_AND_FOUND: &str = "lost+found";

/// The number in a name such as `000017.log` or `OPTIONS-000005`.
pub(crate) fn number_in(name: &str, prefix: &str, suffix: &str) -> Option<u64> {
    let digits = name.strip_prefix(prefix)?.strip_suffix(suffix)?;
    // Longer ones would be ebbdb's table ids.
    (digits.len() <= 20 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}

/// `bytes` as text, with `\xNN` for each byte that is not UTF-8.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

pub(crate) fn open_if_present(env: &Env, path: &Path) -> Result<Option<Box<dyn ReadFile>>> {
    match env.fs.open(path, Access::Sequential) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        file => file.trying("open", path).map(Some),
    }
}

/// The first `bytes_max` bytes of a file, if it exists.
pub(crate) fn read_start(env: &Env, path: &Path, bytes_max: usize) -> Result<Option<Vec<u8>>> {
    let Some(file) = open_if_present(env, path)? else { return Ok(None) };
    let mut bytes = vec![0; file.size().min(bytes_max as u64) as usize];
    file.read_exact_at(&mut bytes, 0).trying("read", path)?;
    Ok(Some(bytes))
}

/// The name under which [`publish`] writes a file first.
pub(crate) fn draft_of(name: &str) -> String {
    format!("{name}.draft")
}

/// Creates or replaces a file, whole and durably.
pub(crate) fn publish(env: &Env, dir: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (draft, path) = (dir.join(draft_of(name)), dir.join(name));
    env.remove_if_present(&draft)?;
    let file = env.fs.create_new(&draft).trying("create", &draft)?;
    file.append(bytes).trying("write", &draft)?;
    file.sync().trying("sync", &draft)?;
    env.fs.rename(&draft, &path).trying("create", &path)?;
    env.sync_dir(dir)
}

/// Refuses a directory that holds anything but the `tolerated` names.
pub(crate) fn check_empty(env: &Env, dir: &Path, tolerated: &[&str]) -> Result<()> {
    let names = match env.fs.list(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        names => names.trying("list", dir)?,
    };
    match names
        .iter()
        .filter(|name| !tolerated.iter().chain([&LOST_AND_FOUND]).any(|tolerated| name == tolerated))
        .min()
    {
        Some(name) => Err(Error::invalid(format!("the directory is not empty: it holds {name:?}")).in_file(dir)),
        None => Ok(()),
    }
}

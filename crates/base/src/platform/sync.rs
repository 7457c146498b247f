//! Syncs files and directories, as far as the file system can.

use std::fs::File;
use std::io;
use std::path::Path;

/// On Apple's systems this also empties the drive's cache, with `F_FULLFSYNC`. Network shares refuse that request, and
/// a plain `fsync` is then what hands the data to the server.
pub(super) fn sync_file(file: &File) -> io::Result<()> {
    let synced = file.sync_data();
    #[cfg(target_vendor = "apple")]
    let synced = if_unsupported(synced, || Ok(rustix::fs::fsync(file)?));
    synced
}

#[cfg(unix)]
pub(super) fn sync_dir(dir: &Path) -> io::Result<()> {
    let dir = File::open(dir)?;
    let synced = if_unsupported(dir.sync_all(), || Ok(rustix::fs::fsync(&dir)?));
    // Some shares cannot sync a directory at all, because their server has made each change of a name when it answers.
    if_unsupported(synced, || Ok(()))
}

/// Windows cannot open a directory as a file, and NTFS journals names in order with the next sync of a file.
#[cfg(not(unix))]
pub(super) fn sync_dir(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Only a refusal leads to `fallback`. After a real failure, a second sync could report a false success.
#[cfg(unix)]
fn if_unsupported(synced: io::Result<()>, fallback: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    const REFUSALS: [i32; 4] = [libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY, libc::EINVAL];
    match synced {
        Err(error) if error.raw_os_error().is_some_and(|code| REFUSALS.contains(&code)) => fallback(),
        synced => synced,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_refused_sync_falls_back_and_a_failed_one_does_not() {
        let outcome = |code| if_unsupported(Err(io::Error::from_raw_os_error(code)), || Ok(()));
        assert!(outcome(libc::ENOTSUP).is_ok() && outcome(libc::ENOTTY).is_ok());
        assert!(outcome(libc::EIO).is_err() && outcome(libc::ENOSPC).is_err());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_directory_that_has_no_sync_is_no_error() {
        assert!(File::open("/proc").unwrap().sync_all().is_err());
        sync_dir(Path::new("/proc")).unwrap();
    }
}

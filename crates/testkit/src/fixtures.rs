//! Files that are committed beside the tests.

use std::path::Path;
use std::{fs, io};

/// Copies all that is under `from` into `to`, which is created if need be, so that a test may change it.
#[allow(clippy::disallowed_methods, reason = "fixtures are real files")]
pub fn copy_dir(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let (path, copy) = (entry.path(), to.join(entry.file_name()));
        if path.is_dir() { copy_dir(&path, &copy) } else { fs::copy(path, copy).map(drop) }
    })
}

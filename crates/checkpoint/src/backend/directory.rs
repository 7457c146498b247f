//! A store in a directory, which may be on a network file system.
//!
//! The head is the `HEAD-` file with the highest number. A swap links the next number into place, which only one writer
//! can do, and takes no lock that a paused writer could hold.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ebbdb_base::{Env, Error, ErrorKind, Fs, IoContext, Result, WriteFile};

use super::{Backend, HeadVersion, Upload};
use crate::transfer::{collecting, read_range};

const HEAD_PREFIX: &str = "HEAD-";
const DRAFT_PREFIX: &str = "DRAFT-";
const READ_TRIES: usize = 100;

pub(crate) struct DirectoryBackend {
    env: Env,
    root: PathBuf,
    objects: PathBuf,
}

impl DirectoryBackend {
    pub(crate) fn new(env: Env, path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the checkpoint store's path is empty"));
        }
        let root = env.fs.absolute(path).trying("resolve", path)?;
        Ok(Self { env, objects: root.join("objects"), root })
    }

    fn head_path(&self, number: u64) -> PathBuf {
        self.root.join(format!("{HEAD_PREFIX}{number:012}"))
    }

    fn head_number(name: &str) -> Option<u64> {
        name.strip_prefix(HEAD_PREFIX)?.parse().ok()
    }

    fn latest_head(names: &[String]) -> Option<u64> {
        names.iter().filter_map(|name| Self::head_number(name)).max()
    }

    /// Says whether this call made the link.
    fn link_head(&self, number: u64, bytes: &[u8]) -> Result<bool> {
        let draft = self.root.join(format!("{DRAFT_PREFIX}{number:012}-{:032x}", self.env.entropy.unique()));
        let head = self.head_path(number);
        let linked = FileUpload::create(&*self.env.fs, &draft).and_then(|mut file| {
            file.write(bytes)?;
            file.sync()?;
            match self.env.fs.hard_link(&draft, &head) {
                // The winner removes the drafts of those who lost.
                Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {
                    Ok(false)
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                    let message = format!("a store needs hard links, to keep a stale writer out: {error}");
                    Err(Error::unsupported(message).in_file(&self.root))
                }
                linked => linked.trying("link", &head).map(|()| true),
            }
        });
        _ = self.env.fs.remove_file(&draft);
        linked
    }
}

impl Backend for DirectoryBackend {
    fn place(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.root.clone() } else { self.objects.join(name) }
    }

    fn create(&self, name: &str) -> Result<Box<dyn Upload + '_>> {
        Ok(Box::new(FileUpload::create(&*self.env.fs, &self.place(name))?))
    }

    fn read(&self, name: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        read_range(&*self.env.fs, &self.place(name), Some(range), sink)
    }

    fn copy_from(&self, source: &dyn Backend, from: &str, to: &str) -> Result<bool> {
        let is_directory = (source as &dyn Any).is::<Self>();
        Ok(is_directory && self.env.fs.hard_link(&source.place(from), &self.place(to)).is_ok())
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.env.remove_if_present(&self.place(name))
    }

    fn list(&self) -> Result<Vec<String>> {
        self.env.names_in(&self.objects)
    }

    fn sync_objects(&self) -> Result<()> {
        self.env.sync_dir(&self.objects)
    }

    fn read_head(&self) -> Result<Option<(Vec<u8>, HeadVersion)>> {
        let latest = || self.env.names_in(&self.root).map(|names| Self::latest_head(&names));
        let mut chosen = latest()?;
        for _ in 0..READ_TRIES {
            let Some(number) = chosen else { return Ok(None) };
            let mut bytes = Vec::new();
            let read = read_range(&*self.env.fs, &self.head_path(number), None, &mut collecting(&mut bytes));
            // Once there is a later one, this may be gone, or be a stale writer's that was never the head.
            if std::mem::replace(&mut chosen, latest()?) == chosen {
                return read.map(|()| Some((bytes, HeadVersion(number.to_string()))));
            }
        }
        Err(Error::new(ErrorKind::Busy, "the store's head keeps changing").in_file(&self.root))
    }

    fn sync_head(&self) -> Result<()> {
        self.env.sync_dir(&self.root)
    }

    fn swap_head(&self, expected: Option<&HeadVersion>, bytes: &[u8]) -> Result<Option<HeadVersion>> {
        let number =
            expected.and_then(|version| version.0.parse::<u64>().ok()).map_or(1, |number| number.saturating_add(1));
        if expected.is_none() {
            self.env.create_dirs(&self.root)?;
            self.env.create_dirs(&self.objects)?;
        }
        if !self.link_head(number, bytes)? {
            return Ok(None);
        }
        self.sync_head()?;
        // A stale writer can link a number that was used and removed. It then finds a higher one here.
        let names = self.env.names_in(&self.root)?;
        if Self::latest_head(&names) != Some(number) {
            return Ok(None);
        }
        // A power cut can leave a draft of any number. If one is that of a takeover under way, it starts over.
        let is_outdated = |name: &&String| {
            Self::head_number(name).is_some_and(|head| head < number) || name.starts_with(DRAFT_PREFIX)
        };
        names.iter().filter(is_outdated).for_each(|name| _ = self.env.fs.remove_file(&self.root.join(name)));
        Ok(Some(HeadVersion(number.to_string())))
    }
}

/// A file that goes to the device as it is written.
pub(crate) struct FileUpload {
    file: Box<dyn WriteFile>,
    path: PathBuf,
    len: u64,
}

impl FileUpload {
    pub(crate) fn create(fs: &dyn Fs, path: &Path) -> Result<Self> {
        Ok(Self { file: fs.create_new(path).trying("create", path)?, path: path.to_owned(), len: 0 })
    }

    #[track_caller]
    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync().trying("sync", &self.path)
    }
}

impl Upload for FileUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        /// A smaller piece is likely to be followed by more in the same page.
        const WRITEBACK_BYTES_MIN: usize = 1 << 20;
        self.file.append(bytes).trying("write", &self.path)?;
        if bytes.len() >= WRITEBACK_BYTES_MIN {
            self.file.start_writeback(self.len, bytes.len() as u64);
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sync()
    }
}

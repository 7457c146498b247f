//! Reading and spoiling files behind the engine's back.

use std::io;
use std::path::Path;

use super::SimFs;

/// Damage is durable at once, along with the rest of the damaged file. It shows through hard links and open files, but
/// not in forks or mappings that already exist. Reaching past the end of a file fails with `UnexpectedEof`.
impl SimFs {
    /// The whole of a file, as the engine would read it.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let mut tree = self.0.tree.lock();
        let id = tree.find(path.as_ref())?;
        Ok(tree.data(id).cache().to_vec())
    }

    /// Replaces the bytes at `offset`.
    pub fn overwrite(&self, path: impl AsRef<Path>, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.rewrite(path.as_ref(), |contents| {
            contents.get_mut(offset..)?.get_mut(..bytes.len()).map(|target| target.copy_from_slice(bytes))
        })
    }

    /// Inverts bit `bit % 8` of byte `bit / 8`.
    pub fn flip_bit(&self, path: impl AsRef<Path>, bit: usize) -> io::Result<()> {
        self.rewrite(path.as_ref(), |contents| contents.get_mut(bit / 8).map(|byte| *byte ^= 1 << (bit % 8)))
    }

    /// Shortens a file to `len` bytes.
    pub fn truncate(&self, path: impl AsRef<Path>, len: usize) -> io::Result<()> {
        self.rewrite(path.as_ref(), |contents| (len <= contents.len()).then(|| contents.truncate(len)))
    }

    /// Adds zeros to a file's end, as a log does to have room. Unlike damage, they are not synced.
    pub fn add_room(&self, path: impl AsRef<Path>, len: usize) -> io::Result<()> {
        let mut tree = self.0.tree.lock();
        let id = tree.find(path.as_ref())?;
        tree.append(id, &vec![0; len])
    }

    /// Exchanges the contents of two files.
    pub fn swap(&self, first: impl AsRef<Path>, second: impl AsRef<Path>) -> io::Result<()> {
        let (first, second) = (first.as_ref(), second.as_ref());
        for (path, mut others) in [(first, self.read(second)?), (second, self.read(first)?)] {
            self.rewrite(path, |contents| {
                std::mem::swap(contents, &mut others);
                Some(())
            })?;
        }
        Ok(())
    }

    /// Removes a file's name, beyond the power of a crash to bring it back.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut tree = self.0.tree.lock();
        tree.remove(path.as_ref())?;
        tree.sync_name(path.as_ref())
    }

    /// As [`remove`](Self::remove), for every file in `dir`, and every one that was there. `dir` need not exist.
    pub fn empty_dir(&self, dir: impl AsRef<Path>) {
        let files = self.files().into_iter().filter(|file| file.parent() == Some(dir.as_ref()));
        files.for_each(|file| self.remove(file).expect("it was just listed"));
        _ = self.0.tree.lock().sync_dir(dir.as_ref());
    }

    /// `change` returns `None` if the file is too short for it.
    fn rewrite(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> io::Result<()> {
        let mut tree = self.0.tree.lock();
        let id = tree.find(path)?;
        tree.data(id).rewrite(|contents| Ok(change(contents).ok_or(io::ErrorKind::UnexpectedEof)?))
    }
}

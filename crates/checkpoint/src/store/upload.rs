//! Groups a checkpoint's new files into objects, and writes those.

use std::path::Path;

use ebbdb_base::{Env, Result, TableId};
use ebbdb_sst::{TableDir, TableFile};

use super::ObjectName;
use crate::{Backend, Location, Transfer};

/// A store charges for each object, in time and in money, so files under this size share one.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// An object stays while any of its files is needed, so a shared one is kept small.
const PACK_BYTES_MAX: u64 = 4 << 20;

/// One object to write.
pub(super) struct Parcel {
    pub(super) object: String,
    files: Vec<TableFile>,
}

/// The largest first, so that no thread is left with one at the end. `files` should have each family's together, since
/// those tend to be retired together.
pub(super) fn parcels(files: impl Iterator<Item = TableFile>, epoch: u64, env: &Env) -> Vec<Parcel> {
    let (small, mut large): (Vec<_>, Vec<_>) = files.partition(|file| file.size < SMALL_FILE_BYTES);
    large.sort_by_key(|file| std::cmp::Reverse(file.size));
    let mut groups: Vec<_> = large.into_iter().map(|file| vec![file]).collect();
    let mut room = 0;
    for file in small {
        match groups.last_mut() {
            Some(pack) if file.size <= room => pack.push(file),
            _ => {
                groups.push(vec![file]);
                room = PACK_BYTES_MAX;
            }
        }
        room -= file.size;
    }
    let name = |files: &[TableFile]| {
        ObjectName::new(epoch, &*env.entropy, if files.len() == 1 { ObjectName::TABLE } else { ObjectName::PACK })
            .to_string()
    };
    groups.into_iter().map(|files| Parcel { object: name(&files), files }).collect()
}

impl Parcel {
    pub(super) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = (TableId, Location)> {
        self.files.iter().scan(0, |end, file| {
            let offset = std::mem::replace(end, *end + file.size);
            Some((file.id, Location { object: self.object.clone(), offset }))
        })
    }

    /// Writes the object from the tables in `dir`. A damaged table fails it, so that damage is not spread.
    pub(super) fn send(&self, backend: &dyn Backend, env: &Env, dir: &Path, transfer: &Transfer<'_>) -> Result<()> {
        let mut upload = backend.create(&self.object)?;
        for file in &self.files {
            transfer
                .read_local(&*env.fs, &dir.join(TableDir::name_of(file.id)), file, &mut |piece| upload.write(piece))?;
        }
        upload.finish()
    }
}

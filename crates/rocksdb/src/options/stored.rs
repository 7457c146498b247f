//! The one file that this crate adds to a database: its identity, and the options that `load_latest` gives back.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use ebbdb::env::{Access, Env as NativeEnv};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{Cache, ColumnFamilyDescriptor, ColumnFamilyTtl, Env, Error, ErrorKind, Options, files};

const NAME: &str = "DROP-IN.json";
const DRAFT_NAME: &str = "DROP-IN.json.new";
const BYTES_MAX: u64 = 64 << 20;

/// Options are option strings.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredOptions {
    pub(crate) identity: String,
    pub(crate) database: String,
    pub(crate) families: BTreeMap<String, String>,
}

impl StoredOptions {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json_wasm::to_vec(self).expect("it holds only strings")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json_wasm::from_slice(bytes).ok()
    }

    /// `None` in a database that was made through ebbdb's own API.
    pub(crate) fn read(env: &NativeEnv, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(NAME);
        let read = || {
            let file = env.fs.open(&path, Access::Sequential)?;
            let mut bytes = vec![0; file.size().min(BYTES_MAX) as usize];
            file.read_exact_at(&mut bytes, 0).map(|()| bytes)
        };
        let damaged = || Error::corruption(format_args!("{}: the file is damaged", path.display()));
        match read() {
            Ok(bytes) => Self::decode(&bytes).map(Some).ok_or_else(damaged),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("reading", &path, &error)),
        }
    }

    pub(crate) fn write(&self, env: &NativeEnv, dir: &Path) -> Result<()> {
        let (draft, path) = (dir.join(DRAFT_NAME), dir.join(NAME));
        env.remove_if_present(&draft)?;
        let write = || {
            let file = env.fs.create_new(&draft)?;
            file.append(&self.encode())?;
            file.sync()?;
            env.fs.rename(&draft, &path)
        };
        write().map_err(|error| Error::io("writing", &path, &error))?;
        Ok(env.sync_dir(dir)?)
    }

    pub(crate) fn remove(env: &NativeEnv, dir: &Path) -> Result<()> {
        Ok([DRAFT_NAME, NAME].into_iter().try_for_each(|name| env.remove_if_present(&dir.join(name)))?)
    }
}

fn no_options(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format_args!("No options files found in the DB directory: {}", path.display()))
}

impl Options {
    /// The options that the database in `path` was last opened with, and its families, each with `cache`. The directory
    /// may be one that RocksDB wrote.
    ///
    /// Hints are not stored. Nor is the program's own code: set comparators, operators and filters again.
    pub fn load_latest<P: AsRef<Path>>(
        path: P,
        env: Env,
        ignore_unknown_options: bool,
        cache: Cache,
    ) -> Result<(Options, Vec<ColumnFamilyDescriptor>), Error> {
        let path = path.as_ref();
        if let Some(source) = files::rocksdb_in(&env.native, path)? {
            return files::load_latest(&source, &env, ignore_unknown_options, &cache)?.ok_or_else(|| no_options(path));
        }
        let families = match ebbdb::compat::stored_families(&ebbdb::Db::builder().env(env.native.clone()), path) {
            Err(error) if error.kind() == ebbdb::ErrorKind::NotFound => return Err(no_options(path)),
            families => families?,
        };
        let stored = StoredOptions::read(&env.native, path)?.unwrap_or_default();
        let describe = |family: ebbdb::compat::StoredFamily| {
            let text = stored.families.get(&family.name).map_or("", String::as_str);
            let mut options = Self::default().get_options_from_string(text)?;
            options.family.cache = Some(cache.clone());
            Ok(ColumnFamilyDescriptor::new_with_ttl(family.name, options, ColumnFamilyTtl::Disabled))
        };
        let families = families.into_iter().map(describe).collect::<Result<_>>()?;
        let mut options = Self::default().get_options_from_string(&stored.database)?;
        options.set_env(&env);
        Ok((options, families))
    }
}

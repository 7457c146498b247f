//! A back end in memory that behaves as S3 does.
//!
//! An object appears whole or not at all, the head's version is a hash of its bytes, and a request that has failed may
//! have taken effect or may yet do so.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use ebbdb::checkpoint::{Backend, HeadVersion, Upload};
use ebbdb::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Served,
    Refused,
    /// It takes effect, and its answer is lost.
    Unanswered,
    /// It fails, and takes effect after so many more requests.
    Late(usize),
    /// Its answer is lost, and the client sends it again.
    Repeated,
}

/// Is told whether a request changes anything.
type Hook = Arc<dyn Fn(bool) -> Fate + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Bucket(Arc<Mutex<State>>);

#[derive(Clone, Default)]
struct State {
    objects: BTreeMap<String, Bytes>,
    head: Option<Bytes>,
    in_flight: Vec<(usize, Request)>,
    hook: Option<Hook>,
}

#[derive(Clone)]
enum Request {
    Put(String, Bytes),
    Remove(String),
    Swap(Option<HeadVersion>, Bytes),
}

fn version_of(head: &[u8]) -> HeadVersion {
    HeadVersion(xxh3_128(head).to_string())
}

fn timed_out() -> Error {
    Error::new(ErrorKind::Io, "the request timed out")
}

impl State {
    /// Says whether its condition held.
    fn serve(&mut self, request: Request) -> bool {
        match request {
            Request::Put(name, bytes) => _ = self.objects.insert(name, bytes),
            Request::Remove(name) => _ = self.objects.remove(&name),
            Request::Swap(expected, _) if expected != self.head.as_deref().map(version_of) => return false,
            Request::Swap(_, bytes) => self.head = Some(bytes),
        }
        true
    }
}

impl Bucket {
    pub fn before_each_request(&self, hook: impl Fn(bool) -> Fate + Send + Sync + 'static) {
        self.0.lock().hook = Some(Arc::new(hook));
    }

    /// A copy with no hook, in which the requests that are under way have landed or are lost.
    pub fn fork(&self, do_requests_land: bool) -> Self {
        let mut state = State { hook: None, ..self.0.lock().clone() };
        for (_, request) in std::mem::take(&mut state.in_flight).into_iter().filter(|_| do_requests_land) {
            state.serve(request);
        }
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.lock().objects.keys().cloned().collect()
    }

    fn begin(&self, mutates: bool) -> Fate {
        let hook = self.0.lock().hook.clone();
        let fate = hook.map_or(Fate::Served, |hook| hook(mutates));
        let mut state = self.0.lock();
        for (delay, request) in std::mem::take(&mut state.in_flight) {
            match delay.checked_sub(1) {
                Some(delay) => state.in_flight.push((delay, request)),
                None => _ = state.serve(request),
            }
        }
        fate
    }

    fn get<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T> {
        match self.begin(false) {
            Fate::Served | Fate::Repeated => Ok(read(&self.0.lock())),
            _ => Err(timed_out()),
        }
    }

    fn object(&self, name: &str) -> Result<Bytes> {
        let found = self.get(|state| state.objects.get(name).cloned())?;
        found.ok_or_else(|| Error::corruption("the object is missing").in_file(&self.place(name)))
    }

    fn send(&self, request: Request) -> Result<bool> {
        match self.begin(true) {
            Fate::Served => return Ok(self.0.lock().serve(request)),
            Fate::Refused => {}
            Fate::Unanswered => _ = self.0.lock().serve(request),
            Fate::Late(delay) => self.0.lock().in_flight.push((delay, request)),
            Fate::Repeated => {
                self.0.lock().serve(request.clone());
                return self.send(request);
            }
        }
        Err(timed_out())
    }
}

impl Backend for Bucket {
    fn place(&self, name: &str) -> PathBuf {
        format!("bucket/{name}").into()
    }

    fn create(&self, name: &str) -> Result<Box<dyn Upload + '_>> {
        Ok(Box::new(Parts { bucket: self, name: name.to_owned(), bytes: Vec::new() }))
    }

    fn read(&self, name: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let object = self.object(name)?;
        let part = object.get(range.start as usize..range.end as usize);
        sink(part.ok_or_else(|| Error::corruption("the object is cut short"))?)
    }

    fn copy_from(&self, source: &dyn Backend, from: &str, to: &str) -> Result<bool> {
        let Some(source) = (source as &dyn Any).downcast_ref::<Self>() else { return Ok(false) };
        self.send(Request::Put(to.to_owned(), source.object(from)?))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.send(Request::Remove(name.to_owned())).map(drop)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.get(|state| state.objects.keys().cloned().collect())
    }

    fn read_head(&self) -> Result<Option<(Vec<u8>, HeadVersion)>> {
        self.get(|state| state.head.as_deref().map(|head| (head.to_vec(), version_of(head))))
    }

    fn swap_head(&self, expected: Option<&HeadVersion>, bytes: &[u8]) -> Result<Option<HeadVersion>> {
        let has_swapped = self.send(Request::Swap(expected.cloned(), Bytes::copy_from_slice(bytes)))?;
        Ok(has_swapped.then(|| version_of(bytes)))
    }
}

struct Parts<'a> {
    bucket: &'a Bucket,
    name: String,
    bytes: Vec<u8>,
}

impl Upload for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.bucket.send(Request::Put(self.name, self.bytes.into())).map(drop)
    }
}

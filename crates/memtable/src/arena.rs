//! Entries, laid out in chunks of memory that never move.
//!
//! A node is one version of a key. The first node of a key also holds the key, and points to its newest version.
//! Nothing in a node changes after it is written, except that pointer.
#![allow(unsafe_code, reason = "nodes are read in place while others are written beside them")]

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{ptr, slice};

use ebbdb_base::platform::{HUGE_PAGE_BYTES, prefetch};
use ebbdb_base::{Charge, InternalEntry, PageLease, PageRequest, SeqNo, Timestamp};
use parking_lot::Mutex;

use crate::shortcuts::{self, Shortcut, ShortcutMaker};
use crate::sync::Published;
use crate::words::Words;

const ALIGN: usize = 4;
const OFFSET_BITS: u32 = (HUGE_PAGE_BYTES / ALIGN).ilog2();
const CHUNK_BYTES_MIN: usize = 1 << 10;
/// A larger node gets a chunk of its own, so that at most a quarter of a shared one is wasted.
const SHARED_NODE_BYTES_MAX: usize = HUGE_PAGE_BYTES / 4;
const IS_FIRST: u8 = 0x10;
const HAS_SHORTCUT: u8 = 0x20;

/// A node's chunk and offset. It is valid only in the arena that gave it out, and the crate never mixes arenas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle(NonZeroU32);

impl Handle {
    /// The inverse of `to_bits`, for bits that came from there.
    #[inline]
    pub(crate) fn from_bits(bits: u32) -> Option<Self> {
        NonZeroU32::new(bits).map(Self)
    }

    #[inline]
    pub(crate) fn to_bits(handle: Option<Self>) -> u32 {
        handle.map_or(0, |handle| handle.0.get())
    }
}

/// Followed by the time if the tag says so, the key in a first node, the value, and any shortcut.
#[repr(C)]
struct Header {
    previous_write: Option<Handle>,
    value_len: u32,
    /// The sequence number above the tag, as bytes so that the header is aligned to four.
    trailer: [u8; 8],
    /// In a first node, the key's newest version. In any other, the next older one.
    link: AtomicU32,
    /// In a first node, the key's length. In any other, the first node.
    key: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Arena {
    /// The address of each chunk. Chunk zero is never used, so that no handle is zero.
    starts: Words,
    chunks: Mutex<Vec<PageLease>>,
}

impl Arena {
    #[inline]
    pub(crate) fn node(&self, handle: Handle) -> Node<'_> {
        let bits = handle.0.get() as usize;
        let start = self.starts.current()[bits >> OFFSET_BITS].load(Relaxed) as usize;
        let offset = (bits & ((1 << OFFSET_BITS) - 1)) * ALIGN;
        Node { header: ptr::with_exposed_provenance(start + offset), arena: PhantomData }
    }

    /// The first node of the key that `handle` is a version of.
    #[inline]
    pub(crate) fn first_of(&self, handle: Handle) -> Handle {
        let node = self.node(handle);
        Handle::from_bits(node.header().key).filter(|_| !node.is_first()).unwrap_or(handle)
    }

    /// The handle of a new chunk's first byte.
    fn add_chunk(&self, bytes: usize, charge: &Charge) -> u32 {
        let mut chunks = self.chunks.lock();
        let number = chunks.len() + 1;
        assert!(number < 1 << (u32::BITS - OFFSET_BITS), "the limits on a batch and a memtable bound the chunks");
        let starts = self.starts.current();
        if number >= starts.len() {
            self.starts.replace((number + 1) * 32, charge, |grown| {
                grown.iter().zip(starts).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
            });
        }
        let chunk = charge.take(PageRequest::Any(bytes));
        self.starts.current()[number].publish(chunk.start().expose_provenance() as u64);
        chunks.push(chunk);
        (number as u32) << OFFSET_BITS
    }
}

/// The right to add nodes to an arena.
#[derive(Debug, Default)]
pub(crate) struct ArenaWriter {
    arena: Arc<Arena>,
    next: u32,
    room: usize,
    shared_bytes: usize,
    previous_write: Option<Handle>,
    shortcuts: ShortcutMaker,
}

impl ArenaWriter {
    pub(crate) fn arena(&self) -> &Arc<Arena> {
        &self.arena
    }

    /// Adds a key with its first version.
    #[inline]
    pub(crate) fn add_key(&mut self, key: &[u8], version: &InternalEntry<'_>, charge: &Charge) -> Handle {
        self.write(key, version, None, charge, |own| (IS_FIRST, own, key.len() as u32))
    }

    /// Adds a version to the key whose first node is `first`, and shows it to readers.
    #[inline]
    pub(crate) fn add_version(&mut self, first: Handle, version: &InternalEntry<'_>, charge: &Charge) -> Handle {
        let older = self.arena.node(first).header().link.load(Relaxed);
        let shortcut = self.shortcuts.make(first, version.seq, &self.arena);
        let flags = if shortcut.is_some() { HAS_SHORTCUT } else { 0 };
        let handle = self.write(&[], version, shortcut, charge, |_| (flags, older, first.0.get()));
        if shortcut.is_some() {
            charge.grow(self.shortcuts.note(first, handle));
        }
        self.arena.node(first).header().link.publish(handle.0.get());
        handle
    }

    #[inline]
    fn write(
        &mut self,
        key: &[u8],
        version: &InternalEntry<'_>,
        shortcut: Option<Shortcut>,
        charge: &Charge,
        links: impl FnOnce(u32) -> (u8, u32, u32),
    ) -> Handle {
        let time = version.stamp.time().map(|time| time.as_millis().to_ne_bytes());
        let parts = [time.as_ref().map_or(&[][..], |time| time), key, version.value];
        let fixed_bytes = size_of::<Header>() + shortcut.map_or(0, |_| size_of::<Shortcut>());
        let handle = self.reserve(fixed_bytes + parts.iter().map(|part| part.len()).sum::<usize>(), charge);
        let (flags, link, key) = links(handle.0.get());
        let header = Header {
            previous_write: self.previous_write.replace(handle),
            value_len: version.value.len() as u32,
            trailer: (version.seq.0 << 8 | u64::from(version.tag() | flags)).to_ne_bytes(),
            link: AtomicU32::new(link),
            key,
        };
        let start = self.arena.node(handle).header.cast_mut();
        // SAFETY: `reserve` gave aligned room for the header, the parts and the shortcut, which no reader can reach yet.
        unsafe {
            start.write(header);
            let mut at = start.add(1).cast::<u8>();
            for part in parts {
                ptr::copy_nonoverlapping(part.as_ptr(), at, part.len());
                at = at.add(part.len());
            }
            if let Some(shortcut) = shortcut {
                at.cast::<Shortcut>().write_unaligned(shortcut);
            }
        }
        handle
    }

    #[inline]
    fn reserve(&mut self, bytes: usize, charge: &Charge) -> Handle {
        let bytes = bytes.next_multiple_of(ALIGN);
        let bits = if bytes > SHARED_NODE_BYTES_MAX {
            self.arena.add_chunk(bytes, charge)
        } else {
            if bytes > self.room {
                // Chunks start small, because a process may hold a thousand quiet families.
                self.room =
                    (self.shared_bytes / 4).max(bytes).next_power_of_two().clamp(CHUNK_BYTES_MIN, HUGE_PAGE_BYTES);
                self.shared_bytes += self.room;
                self.next = self.arena.add_chunk(self.room, charge);
                // Only huge pages are prepared ahead, since the fault of a small page is too short to matter.
                if self.shared_bytes / 4 > HUGE_PAGE_BYTES / 2 {
                    charge.request(PageRequest::Any(HUGE_PAGE_BYTES));
                }
            }
            self.room -= bytes;
            let bits = self.next;
            self.next = bits.wrapping_add((bytes / ALIGN) as u32);
            bits
        };
        Handle::from_bits(bits).expect("chunk zero is never used")
    }
}

/// A view of one node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a> {
    header: *const Header,
    arena: PhantomData<&'a Arena>,
}

// SAFETY: a node is a shared reference to bytes that never change, and to one atomic.
unsafe impl Send for Node<'_> {}
// SAFETY: as above.
unsafe impl Sync for Node<'_> {}

impl<'a> Node<'a> {
    #[inline]
    fn header(self) -> &'a Header {
        // SAFETY: a handle reaches a reader only after its node is written, and chunks live as long as the arena.
        unsafe { &*self.header }
    }

    #[inline]
    fn trailer(self) -> u64 {
        u64::from_ne_bytes(self.header().trailer)
    }

    /// The time, the key and the value.
    #[inline]
    fn parts(self) -> (&'a [u8], &'a [u8], &'a [u8]) {
        let time_len = if self.trailer() as u8 & InternalEntry::TAG_TIMED == 0 { 0 } else { 8 };
        let key_len = if self.is_first() { self.header().key as usize } else { 0 };
        // SAFETY: `ArenaWriter::write` put parts of these lengths after the header, and they never change.
        unsafe {
            let time = self.header.add(1).cast::<u8>();
            (
                slice::from_raw_parts(time, time_len),
                slice::from_raw_parts(time.add(time_len), key_len),
                slice::from_raw_parts(time.add(time_len + key_len), self.header().value_len as usize),
            )
        }
    }

    pub(crate) fn shortcut(self) -> Option<Shortcut> {
        let after_value = || self.parts().2.as_ptr_range().end.addr();
        // SAFETY: with this flag, `ArenaWriter::write` put a shortcut after the value, and it never changes.
        let read = || unsafe { self.header.with_addr(after_value()).cast::<Shortcut>().read_unaligned() };
        (self.trailer() as u8 & HAS_SHORTCUT != 0).then(read)
    }

    #[inline]
    pub(crate) fn seq(self) -> SeqNo {
        SeqNo(self.trailer() >> 8)
    }

    #[inline]
    pub(crate) fn is_first(self) -> bool {
        self.trailer() as u8 & IS_FIRST != 0
    }

    /// The key of a first node.
    #[inline]
    pub(crate) fn key(self) -> &'a [u8] {
        self.parts().1
    }

    #[inline(always)]
    pub(crate) fn version(self) -> InternalEntry<'a> {
        let (time, _, value) = self.parts();
        let time = time.first_chunk().map_or(0, |time| u64::from_ne_bytes(*time));
        InternalEntry::from_tag(self.trailer() as u8, self.seq(), Timestamp::from_millis(time), value)
    }

    /// The newest version of a first node's key.
    #[inline]
    pub(crate) fn newest(self) -> Handle {
        Handle::from_bits(self.header().link.observe()).expect("a key has a version")
    }

    #[inline]
    pub(crate) fn older(self) -> Option<Handle> {
        if self.is_first() { None } else { Handle::from_bits(self.header().link.load(Relaxed)) }
    }

    /// The node that was written just before this one, under any key.
    #[inline]
    pub(crate) fn previous_write(self) -> Option<Handle> {
        // Earlier writes lie at lower addresses, and a chain of dependent loads is too slow without a hint.
        prefetch(self.header.wrapping_byte_sub(2048));
        self.header().previous_write
    }

    #[inline]
    pub(crate) fn prefetch(self, cache_lines: usize) {
        (0..cache_lines).for_each(|line| prefetch(self.header.wrapping_byte_add(64 * line)));
    }
}

/// A key and one of its versions, kept together with the arena that they are in.
#[derive(Debug)]
pub(crate) struct Position {
    arena: Arc<Arena>,
    /// Not really `'static`: they live as long as `arena`, and leave only with the lifetime of `self`.
    key: &'static [u8],
    version: Option<Node<'static>>,
}

impl Position {
    pub(crate) fn new(arena: Arc<Arena>) -> Self {
        Self { arena, key: &[], version: None }
    }

    #[inline]
    fn node(&self, handle: Handle) -> Node<'static> {
        Node { header: self.arena.node(handle).header, arena: PhantomData }
    }

    /// Goes to the newest version of the key whose first node is `first`.
    #[inline]
    pub(crate) fn go_to(&mut self, first: Handle) {
        let first = self.node(first);
        self.key = first.key();
        self.version = Some(self.node(first.newest()));
    }

    #[inline]
    pub(crate) fn go_older(&mut self) -> bool {
        let Some(older) = self.version.and_then(Node::older) else { return false };
        self.version = Some(self.node(older));
        true
    }

    /// Goes to the newest version up to `seq`, or stays and returns `false`.
    pub(crate) fn skip_newer(&mut self, seq: SeqNo) -> bool {
        let found = self.version.and_then(|node| shortcuts::skip_newer(node, seq, |older| self.node(older)));
        self.version = found.or(self.version);
        found.is_some()
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        self.key
    }

    #[inline(always)]
    pub(crate) fn version(&self) -> InternalEntry<'_> {
        match self.version {
            Some(node) => node.version(),
            None => InternalEntry::delete(SeqNo(0)),
        }
    }
}

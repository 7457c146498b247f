//! Lets a reader pass the versions of a key that are too new for it in logarithmic time.
//!
//! A random few versions carry a shortcut, so most writes pay nothing. Each points to the key's previous such version,
//! and to one further back. Those distances are chosen as in Myers's applicative random-access stack, which needs only
//! a look at the previous shortcut to make the next.

use ebbdb_base::SeqNo;
use foldhash::HashMap;

use crate::arena::{Arena, Handle, Node};

/// One version in two to this power has a shortcut.
const SPACING_BITS: u32 = 4;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Shortcut {
    near: Option<Handle>,
    far: Option<Handle>,
    /// How many of the key's versions up to this one have a shortcut.
    depth: u32,
}

/// The writer's note of each key's newest version with a shortcut.
#[derive(Debug, Default)]
pub(crate) struct ShortcutMaker {
    newest: HashMap<Handle, Handle>,
}

impl ShortcutMaker {
    /// The shortcut for the version `seq` of the key whose first node is `first`, if that is to have one.
    #[inline]
    pub(crate) fn make(&self, first: Handle, seq: SeqNo, arena: &Arena) -> Option<Shortcut> {
        // The number is mixed twice, because a key's numbers often have a fixed stride.
        let mixed = seq.0.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let is_chosen = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> (u64::BITS - SPACING_BITS) == 0;
        is_chosen.then(|| self.next_shortcut(first, arena))
    }

    fn next_shortcut(&self, first: Handle, arena: &Arena) -> Shortcut {
        const ROOT: Shortcut = Shortcut { near: None, far: None, depth: 0 };
        let shortcut_of = |node: Option<Handle>| node.and_then(|node| arena.node(node).shortcut()).unwrap_or(ROOT);
        let near = self.newest.get(&first).copied();
        let previous = shortcut_of(near);
        let second = shortcut_of(previous.far);
        let are_even = previous.depth - second.depth == second.depth - shortcut_of(second.far).depth;
        Shortcut { near, far: if are_even { second.far } else { near }, depth: previous.depth + 1 }
    }

    /// Takes note of a version that has a shortcut. Gives the bytes of memory that this has added.
    pub(crate) fn note(&mut self, first: Handle, version: Handle) -> usize {
        let capacity = self.newest.capacity();
        self.newest.insert(first, version);
        (self.newest.capacity() - capacity) * 2 * size_of::<(Handle, Handle)>()
    }
}

/// The newest version up to `seq`, from `node` down.
#[inline]
pub(crate) fn skip_newer<'a>(mut node: Node<'a>, seq: SeqNo, follow: impl Fn(Handle) -> Node<'a>) -> Option<Node<'a>> {
    while node.seq() > seq {
        let ahead = node.shortcut().into_iter().flat_map(|shortcut| [shortcut.far, shortcut.near]).flatten();
        node = match ahead.map(&follow).find(|ahead| ahead.seq() > seq) {
            Some(ahead) => ahead,
            None => follow(node.older()?),
        };
    }
    Some(node)
}

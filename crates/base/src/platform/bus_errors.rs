//! Keeps a fault in one of our mappings from ending the process.
//!
//! When the kernel cannot back a page of a mapped file, because the device fails or the file has been cut, it sends
//! `SIGBUS` to the thread that touched the page. The handler here marks that mapping as failed and puts zeros in its
//! place, so that the thread goes on and then finds the mark. Every other `SIGBUS` goes to the handler that was there
//! before, such as a JVM's.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

use super::mapping_limits::{self, MAPPINGS_MAX};

/// Mappings start at multiples of this, whatever the size of a page.
const UNIT_BYTES: u64 = 4096;
const LEN_BITS: u32 = 24;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// If the host puts a handler of its own over ours, the next of these goes over that. Each passes signals on to the
/// one that it replaced, so the chain has no loop even if the host's handler passes them on too.
const HANDLERS: [Handler; 4] = [handle::<0>, handle::<1>, handle::<2>, handle::<3>];
static REPLACED: [OnceLock<libc::sigaction>; HANDLERS.len()] = [const { OnceLock::new() }; _];

/// A handler may take no lock, so it searches this array.
static SLOTS: [Slot; MAPPINGS_MAX] =
    [const { Slot { extent: AtomicU64::new(0), has_failed: AtomicBool::new(false) } }; _];
static ALLOCATOR: Mutex<SlotAllocator> = Mutex::new(SlotAllocator { ever_used: 0, returned: Vec::new() });

struct Slot {
    /// The start above the length, both in units. They share a word so that the handler never mixes two mappings.
    extent: AtomicU64,
    has_failed: AtomicBool,
}

impl Slot {
    fn addresses(&self) -> Range<u64> {
        let extent = self.extent.load(SeqCst);
        let start = (extent >> LEN_BITS) * UNIT_BYTES;
        start..start + extent % (1 << LEN_BITS) * UNIT_BYTES
    }
}

struct SlotAllocator {
    ever_used: usize,
    returned: Vec<&'static Slot>,
}

fn allocator() -> MutexGuard<'static, SlotAllocator> {
    ALLOCATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The protection of one mapping. It must be dropped before the mapping is.
pub(super) struct FaultGuard(&'static Slot);

impl FaultGuard {
    /// Protects the mapping of `len` bytes at `start`, unless the process cannot afford it or we cannot handle faults.
    pub(super) fn new(start: *const u8, len: usize) -> Option<Self> {
        let (start, len) = (start.expose_provenance() as u64 / UNIT_BYTES, (len as u64).div_ceil(UNIT_BYTES));
        if start >> (u64::BITS - LEN_BITS) != 0 || len >> LEN_BITS != 0 || !install_handler() {
            return None;
        }
        let mut allocator = allocator();
        if !mapping_limits::allow_another(allocator.ever_used - allocator.returned.len()) {
            return None;
        }
        let slot = match allocator.returned.pop() {
            Some(slot) => slot,
            None => SLOTS.get(allocator.ever_used).inspect(|_| allocator.ever_used += 1)?,
        };
        slot.has_failed.store(false, SeqCst);
        slot.extent.store(start << LEN_BITS | len, SeqCst);
        Some(Self(slot))
    }

    /// Whether any access so far may have met zeros in place of the file.
    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        // The caller's reads of the mapping must not move past this load.
        fence(Acquire);
        self.0.has_failed.load(Relaxed)
    }

    /// Takes the mapping out of use.
    pub(super) fn give_up(&self) {
        self.0.has_failed.store(true, SeqCst);
    }
}

impl Drop for FaultGuard {
    fn drop(&mut self) {
        self.0.extent.store(0, SeqCst);
        allocator().returned.push(self.0);
    }
}

fn current_action() -> Option<libc::sigaction> {
    // SAFETY: zeros are a valid `sigaction`, and the call only writes to it.
    unsafe {
        let mut action = mem::zeroed();
        (libc::sigaction(libc::SIGBUS, ptr::null(), &mut action) == 0).then_some(action)
    }
}

/// Makes sure that `SIGBUS` comes to us first, and says whether it does.
pub(super) fn install_handler() -> bool {
    let is_ours = |action: &libc::sigaction| HANDLERS.iter().any(|&ours| ours as usize == action.sa_sigaction);
    if current_action().as_ref().is_some_and(is_ours) {
        return true;
    }
    let _one_thread_at_a_time = allocator();
    let Some(mut action) = current_action() else { return false };
    if is_ours(&action) {
        return true;
    }
    let Some(level) = REPLACED.iter().position(|replaced| replaced.set(action).is_ok()) else { return false };
    action.sa_sigaction = HANDLERS[level] as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: the handler takes the arguments that `SA_SIGINFO` gives, and neither locks nor allocates.
    unsafe { libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()) == 0 }
}

extern "C" fn handle<const LEVEL: usize>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    /// The codes of a fault in the thread's own access, as opposed to a signal that somebody sent.
    const FAULT_CODES: Range<c_int> = 1..5;
    // SAFETY: the kernel gives a valid `info`. A handler that passes the signal on gives the same, or none.
    let fault = unsafe { info.as_ref().filter(|info| FAULT_CODES.contains(&info.si_code)).map(|info| info.si_addr()) };
    if fault.is_some_and(|address| replace_with_zeros(address.addr() as u64)) {
        return;
    }
    let Some(replaced) = REPLACED[LEVEL].get() else { return };
    // SAFETY: the replaced handler is called with the arguments that its flags ask for.
    unsafe {
        match replaced.sa_sigaction {
            libc::SIG_IGN if fault.is_none() => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if replaced.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Says whether `address` was ours. The whole mapping is replaced, because a page at a time would split it into many.
fn replace_with_zeros(address: u64) -> bool {
    let Some(slot) = SLOTS.iter().find(|slot| slot.addresses().contains(&address)) else { return false };
    slot.has_failed.store(true, SeqCst);
    let Range { start, end } = slot.addresses();
    let (start, len) = (ptr::with_exposed_provenance_mut(start as usize), (end - start) as usize);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
    // Otherwise Linux may refuse a large mapping for want of memory that it will never need.
    #[cfg(target_os = "linux")]
    let flags = flags | libc::MAP_NORESERVE;
    // SAFETY: the range is a mapping of ours, which the interrupted thread keeps alive. Nothing refers to its bytes.
    unsafe { libc::mmap(start, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) != libc::MAP_FAILED }
}

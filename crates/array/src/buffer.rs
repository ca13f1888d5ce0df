//! A buffer, which all views of one array share.
//!
//! Ownership: the context that made a buffer is the only one to change it, through `&mut`. The flags
//! are atomics so that a front end can see, without that, whether an element can be used at once.
//! A buffer may have no memory yet, and gets other memory when statements run, unless it is *exposed*:
//! lent out, or another library's and still visible there. A [`Claim`] says that for now nobody else looks.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::layout::Layout;
use crate::memory::Memory;
use crate::{Error, lock};

/// A recorded statement reads it.
pub(crate) const READ: u8 = 1;
/// A recorded statement writes it.
pub(crate) const WRITTEN: u8 = 2;
/// It has no memory.
pub(crate) const ABSENT: u8 = 4;
/// A statement that wrote it has failed. It is absent too.
pub(crate) const SPOILED: u8 = 8;

/// Bytes, or a promise of them.
pub struct Buffer {
    bytes: usize,
    start: AtomicPtr<u8>,
    flags: AtomicU8,
    /// Its position in the record's table, while it is [`READ`] or [`WRITTEN`].
    slot: AtomicU32,
    loans: AtomicUsize,
    claims: AtomicUsize,
    was_visible: AtomicBool,
    is_anchored: AtomicBool,
    contents: Mutex<Contents>,
}

/// What a buffer has.
#[derive(Default)]
pub(crate) enum Contents {
    #[default]
    Nothing,
    Memory(Memory),
    Spoiled(Box<Error>),
}

/// A view of a buffer.
#[derive(Clone)]
pub struct View {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) layout: Layout,
}

/// Keeps a buffer's address, and makes statements on it finish before they return.
pub struct Loan(Arc<Buffer>);

/// Lets statements on an exposed buffer wait. Its holder has them run before anybody else looks.
pub struct Claim(Arc<Buffer>);

impl Buffer {
    #[inline]
    pub(crate) fn new(bytes: usize, memory: Option<Memory>) -> Arc<Self> {
        Arc::new(Self {
            bytes,
            start: (memory.as_ref())
                .map_or(std::ptr::null_mut(), Memory::start)
                .into(),
            flags: if memory.is_some() { 0 } else { ABSENT }.into(),
            slot: 0.into(),
            loans: 0.into(),
            claims: 0.into(),
            was_visible: false.into(),
            is_anchored: false.into(),
            contents: memory.map_or(Contents::Nothing, Contents::Memory).into(),
        })
    }

    /// Its size.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of its first byte, if it has memory.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has(&self, flags: u8) -> bool {
        self.flags.load(Acquire) & flags != 0
    }

    #[inline]
    pub(crate) fn slot(&self) -> Option<u32> {
        self.has(READ | WRITTEN).then(|| self.slot.load(Relaxed))
    }

    #[inline]
    pub(crate) fn enter(&self, slot: u32, uses: u8) {
        self.slot.store(slot, Relaxed);
        self.flags.store(self.flags.load(Relaxed) | uses, Release);
    }

    /// Notes the `uses` that the record still has of it.
    pub(crate) fn stay(&self, slot: u32, uses: u8) {
        self.slot.store(slot, Relaxed);
        (self.flags).store(self.flags.load(Relaxed) & !(READ | WRITTEN) | uses, Release);
    }

    /// Its address and flags stay as they are until [`Self::put`].
    pub(crate) fn take(&self) -> Contents {
        std::mem::take(&mut lock(&self.contents))
    }

    pub(crate) fn put(&self, contents: Contents) {
        let (start, absent) = match &contents {
            Contents::Memory(memory) => (memory.start(), 0),
            Contents::Nothing => (std::ptr::null_mut(), ABSENT),
            Contents::Spoiled(_) => (std::ptr::null_mut(), ABSENT | SPOILED),
        };
        *lock(&self.contents) = contents;
        self.start.store(start, Relaxed);
        (self.flags).store(
            self.flags.load(Relaxed) & (READ | WRITTEN) | absent,
            Release,
        );
    }

    /// Fails if it is spoiled.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.has(SPOILED).then(|| lock(&self.contents)).as_deref() {
            Some(Contents::Spoiled(error)) => Err((**error).clone()),
            _ => Ok(()),
        }
    }

    /// Whether it may have been exposed when [`Self::is_exposed`] was last asked.
    #[inline]
    pub(crate) fn was_exposed(&self) -> bool {
        self.loans.load(Relaxed) > 0 || self.was_visible.load(Relaxed)
    }

    /// Whether it has to keep its memory.
    pub(crate) fn is_pinned(&self) -> bool {
        self.was_exposed() || self.is_anchored.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_exposed(&self) -> bool {
        if self.was_visible.load(Relaxed) {
            let contents = lock(&self.contents);
            let is_visible = matches!(&*contents, Contents::Memory(it) if it.is_visible());
            self.was_visible.store(is_visible, Relaxed);
        }
        self.was_exposed() && self.claims.load(Relaxed) == 0
    }

    /// Whether it is exposed, and its memory is another library's.
    #[inline]
    pub fn is_foreign(&self) -> bool {
        self.was_visible.load(Relaxed) && self.is_exposed() && self.was_visible.load(Relaxed)
    }
}

impl View {
    /// A view of `bytes` of another library's `memory`, if `layout` stays within them.
    pub fn foreign(memory: Memory, bytes: usize, layout: Layout) -> Option<Self> {
        let buffer = Buffer::new(bytes, Some(memory));
        buffer.was_visible.store(true, Relaxed);
        Self::of(buffer, layout)
    }

    #[inline]
    fn of(buffer: Arc<Buffer>, layout: Layout) -> Option<Self> {
        let span = layout.span();
        (span.start >= 0 && span.end as usize <= buffer.bytes).then_some(Self { buffer, layout })
    }

    /// Another view of its buffer, if `layout` stays within that.
    #[inline]
    pub fn with(&self, layout: Layout) -> Option<Self> {
        Self::of(self.buffer.clone(), layout)
    }

    /// # Safety
    ///
    /// Each element of `layout` is one of its own.
    #[inline]
    #[allow(unsafe_code)]
    pub unsafe fn slice(&self, layout: Layout) -> Self {
        self.part(layout)
    }

    /// For a layout that was made from its own.
    #[inline]
    pub(crate) fn part(&self, layout: Layout) -> Self {
        let buffer = self.buffer.clone();
        Self { buffer, layout }
    }

    /// What it is a view of.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Where its elements are in that.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether another view, a loan or a statement has its buffer.
    pub fn has_other_holders(&self) -> bool {
        Arc::strong_count(&self.buffer) > 1
    }

    /// Whether both have one buffer.
    #[inline]
    pub fn shares_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }

    /// Whether they have different buffers, but those stand for one piece of another library's memory.
    #[inline]
    pub(crate) fn is_alias_of(&self, other: &Self) -> bool {
        let bytes = |it: &Buffer| it.start().addr()..it.start().addr() + it.bytes;
        (self.buffer.was_exposed() && other.buffer.was_exposed() && !self.shares_with(other)) && {
            let (own, its) = (bytes(&self.buffer), bytes(&other.buffer));
            own.start.max(its.start) < own.end.min(its.end)
        }
    }

    /// Whether it is such an alias, and has the same element at each index.
    #[inline]
    pub(crate) fn is_twin_of(&self, other: &Self) -> bool {
        let moved = || Layout {
            offset: other.layout.offset,
            ..self.layout.clone()
        };
        self.is_alias_of(other)
            && self.address() == other.address()
            && moved().is_same(&other.layout)
    }

    /// Whether writing one may change the other.
    pub(crate) fn may_change(&self, other: &Self) -> bool {
        self.shares_with(other) || self.is_alias_of(other)
    }

    /// Whether its elements are there to be read.
    #[inline]
    pub fn is_readable(&self) -> bool {
        !self.buffer.has(WRITTEN | ABSENT)
    }

    /// Whether its elements can be changed at once.
    #[inline]
    pub fn is_writable(&self) -> bool {
        !self.buffer.has(READ | WRITTEN | ABSENT)
    }

    /// The address of its first element. It lasts until a statement on the buffer runs.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.buffer.start().wrapping_offset(self.layout.offset)
    }

    /// A claim on its whole buffer.
    pub fn claim(&self) -> Claim {
        self.buffer.claims.fetch_add(1, Relaxed);
        Claim(self.buffer.clone())
    }

    /// How many views, loans, claims and statements have its buffer.
    pub fn holders(&self) -> usize {
        Arc::strong_count(&self.buffer)
    }

    pub(crate) fn loan(&self) -> Loan {
        self.buffer.loans.fetch_add(1, Relaxed);
        Loan(self.buffer.clone())
    }
}

impl Loan {
    /// Keeps the address, though not the rest of the loan, for as long as the buffer lasts.
    pub fn anchor(&self) {
        self.0.is_anchored.store(true, Relaxed);
    }

    /// For a borrower that will not say when it is done: the loan lasts as long as the buffer.
    pub fn extend_for_good(&self) {
        self.0.loans.fetch_add(1, Relaxed);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.loans.fetch_sub(1, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.fetch_sub(1, Relaxed);
    }
}

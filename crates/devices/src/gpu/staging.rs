//! Copies between the host and a GPU, through two pinned buffers.
//!
//! A GPU can copy beside its kernels only from pinned memory. While it moves one buffer, the host
//! fills or empties the other, and closes the gaps between rows as it does.
//!
//! # Ownership
//!
//! The driver never sees the caller's host addresses. The host touches a buffer only after the
//! stream has passed that buffer's fence.

use std::ptr;

use anabranch_base::strided::{Axis, StridedCopy};
use anabranch_engine::device::{Rows, Side};

use super::api::{Direction, Status, Word};
use super::context::{Entered, Fence, Object};
use crate::driver::joined;

const BUFFER_BYTES: usize = 2 << 20;

/// Small uploads share a buffer, each at an address that suits the GPU.
const ALIGNMENT: usize = 256;

/// Two pinned buffers, for the copies in one direction.
pub(super) struct Staging {
    buffers: [Buffer; 2],
    /// For uploads: how many buffers have been filled, and the bytes used of the next.
    filled: usize,
    used: usize,
}

struct Buffer {
    memory: Object,
    fence: Fence,
}

impl Staging {
    pub fn new(gpu: &Entered<'_>) -> Result<Self, Status> {
        let buffer = || {
            let (memory, fence) = (gpu.pinned(BUFFER_BYTES)?, gpu.fence()?);
            Ok::<_, Status>(Buffer { memory, fence })
        };
        Ok(Self {
            buffers: [buffer()?, buffer()?],
            filled: 0,
            used: 0,
        })
    }

    /// Queues the copy, and waits only while both buffers are full.
    ///
    /// # Safety
    /// The rows can be read at `from`, and lie within the GPU's memory at `to`. `stream` is always
    /// the same.
    pub unsafe fn upload(
        &mut self,
        (gpu, stream): (&Entered<'_>, &Object),
        from: *const u8,
        to: Word,
        rows: Rows,
    ) -> Result<(), Status> {
        pieces(rows).try_for_each(|piece| {
            let bytes = piece.width * piece.count;
            if self.used + bytes > BUFFER_BYTES {
                gpu.mark(&mut self.buffers[self.filled % 2].fence, stream);
                if self.filled > 0 {
                    gpu.wait(Some(&self.buffers[(self.filled + 1) % 2].fence), stream)?;
                }
                (self.filled, self.used) = (self.filled + 1, 0);
            }
            let (buffer, at) = (&self.buffers[self.filled % 2], self.used);
            self.used = (at + bytes).next_multiple_of(ALIGNMENT);
            let (inward, mut outward) = (into_buffer(piece), out_of_buffer(piece));
            (outward.from.offset, outward.to.offset) =
                (buffer.memory.raw + at, to + piece.to.offset);
            // SAFETY: the piece fits that part of the buffer, which is idle. The caller vouches for
            // the rest.
            unsafe {
                copy_on_host(from, buffer.start().add(at), inward);
                gpu.copy(Direction::Up, outward, stream)
            }
        })
    }

    /// # Safety
    /// The rows lie within the GPU's memory at `from`, and can be written at `to`.
    pub unsafe fn download(
        &mut self,
        (gpu, stream): (&Entered<'_>, &Object),
        from: Word,
        to: *mut u8,
        rows: Rows,
    ) -> Result<(), Status> {
        let mut arriving = None;
        // Each step asks for a piece, and then takes the one before it.
        let mut steps = pieces(rows).map(Some).chain([None]).enumerate();
        let ended = steps.try_for_each(|(number, piece)| {
            if let Some(mut inward) = piece.map(into_buffer) {
                let buffer = &mut self.buffers[number % 2];
                inward.from.offset += from;
                inward.to.offset = buffer.memory.raw;
                // SAFETY: the piece fits the buffer, which is idle. The caller vouches for the rest.
                unsafe { gpu.copy(Direction::Down, inward, stream) }?;
                gpu.mark(&mut buffer.fence, stream);
            }
            if let Some(outward) = std::mem::replace(&mut arriving, piece.map(out_of_buffer)) {
                let buffer = &self.buffers[(number - 1) % 2];
                gpu.wait(Some(&buffer.fence), stream)?;
                // SAFETY: the piece has arrived, and the caller vouches for the rows.
                unsafe { copy_on_host(buffer.start(), to, outward) };
            }
            Ok(())
        });
        ended.inspect_err(|_| _ = gpu.drain(stream))
    }
}

impl Buffer {
    fn start(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.memory.raw)
    }
}

/// Parts of `rows` that each fit a buffer: whole rows, or else parts of one row.
fn pieces(rows: Rows) -> impl Iterator<Item = Rows> {
    let rows = joined(rows);
    let together = (BUFFER_BYTES / rows.width).max(1);
    let piece = move |row: usize, column: usize| {
        let side = |side: Side| Side {
            offset: side.offset + row * side.pitch + column,
            ..side
        };
        Rows {
            width: BUFFER_BYTES.min(rows.width - column),
            count: together.min(rows.count - row),
            from: side(rows.from),
            to: side(rows.to),
        }
    };
    (0..rows.count).step_by(together).flat_map(move |row| {
        let columns = (0..rows.width).step_by(BUFFER_BYTES);
        columns.map(move |column| piece(row, column))
    })
}

/// The copy of `piece` to the start of a buffer with no gaps.
fn into_buffer(piece: Rows) -> Rows {
    let to = Rows::contiguous(piece.width).to;
    joined(Rows { to, ..piece })
}

/// The copy of `piece` from there to where it is going.
fn out_of_buffer(piece: Rows) -> Rows {
    let from = Rows::contiguous(piece.width).from;
    joined(Rows { from, ..piece })
}

/// # Safety
/// The rows can be read at `from` and written at `to`, and do not overlap.
unsafe fn copy_on_host(from: *const u8, to: *mut u8, rows: Rows) {
    let axis = Axis {
        length: rows.count,
        from: rows.from.pitch as isize,
        to: rows.to.pitch as isize,
    };
    // SAFETY: the caller promises the same.
    unsafe {
        StridedCopy::new(rows.width, [axis])
            .copy(from.add(rows.from.offset), to.add(rows.to.offset))
    };
}

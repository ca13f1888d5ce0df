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

/// A stream and two pinned buffers, which carry one copy at a time.
pub(super) struct Staging {
    stream: Object,
    buffers: [Buffer; 2],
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
            stream: gpu.stream()?,
            buffers: [buffer()?, buffer()?],
        })
    }

    /// # Safety
    /// The rows can be read at `from`, and lie within the GPU's memory at `to`.
    pub unsafe fn upload(
        &mut self,
        gpu: &Entered<'_>,
        from: *const u8,
        to: Word,
        rows: Rows,
    ) -> Result<(), Status> {
        let mut last = 0;
        let queued = (pieces(rows).enumerate()).try_for_each(|(number, piece)| {
            last = number % 2;
            let buffer = &mut self.buffers[last];
            if number >= 2 {
                gpu.wait(&buffer.fence, &self.stream)?;
            }
            let (inward, mut outward) = (into_buffer(piece), out_of_buffer(piece));
            (outward.from.offset, outward.to.offset) = (buffer.memory.raw, to + piece.to.offset);
            // SAFETY: the piece fits the buffer, which is idle. The caller vouches for the rest.
            unsafe {
                copy_on_host(from, buffer.start(), inward);
                gpu.copy(Direction::Up, outward, &self.stream)?;
            }
            gpu.mark(&mut buffer.fence, &self.stream);
            Ok(())
        });
        let ended = queued.and_then(|()| gpu.wait(&self.buffers[last].fence, &self.stream));
        ended.inspect_err(|_| _ = gpu.drain(&self.stream))
    }

    /// # Safety
    /// The rows lie within the GPU's memory at `from`, and can be written at `to`.
    pub unsafe fn download(
        &mut self,
        gpu: &Entered<'_>,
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
                unsafe { gpu.copy(Direction::Down, inward, &self.stream) }?;
                gpu.mark(&mut buffer.fence, &self.stream);
            }
            if let Some(outward) = std::mem::replace(&mut arriving, piece.map(out_of_buffer)) {
                let buffer = &self.buffers[(number - 1) % 2];
                gpu.wait(&buffer.fence, &self.stream)?;
                // SAFETY: the piece has arrived, and the caller vouches for the rows.
                unsafe { copy_on_host(buffer.start(), to, outward) };
            }
            Ok(())
        });
        ended.inspect_err(|_| _ = gpu.drain(&self.stream))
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

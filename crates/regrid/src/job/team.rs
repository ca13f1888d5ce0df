//! The ranks of a job: who does what, and failing together.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anabranch::ranks::{Communicator, Op};
use ndarray::ArrayViewMut1;

use crate::error::{Error, Result, invalid_in};

/// One rank needs no communicator.
#[derive(Clone, Copy)]
pub(super) struct Team<'w>(pub Option<&'w Communicator>);

/// What one rank reads, computes and writes.
pub(super) struct Share {
    pub steps: Range<usize>,
    pub rows: Range<usize>,
    /// Whether the ranks differ in their steps, or else in their rows.
    pub is_by_steps: bool,
}

impl Team<'_> {
    pub fn rank(self) -> usize {
        self.0.map_or(0, Communicator::rank)
    }

    /// By steps, no two ranks unpack the same chunk of a compressed source. But each then holds all
    /// the weights, so a large target is shared by rows, as is a short series.
    pub fn share(self, steps: usize, (rows, columns): (usize, usize)) -> Share {
        const LARGE_TARGET: usize = 1 << 22;
        let (rank, size) = (self.rank(), self.0.map_or(1, Communicator::size));
        let part = |count: usize| count * rank / size..count * (rank + 1) / size;
        let is_by_steps = steps >= 2 * size && rows * columns <= LARGE_TARGET;
        let (steps, rows) = if is_by_steps {
            (part(steps), 0..rows)
        } else {
            (0..steps, part(rows))
        };
        Share {
            steps,
            rows,
            is_by_steps,
        }
    }

    /// Fails on all ranks if `result` has on any. All that can fail on one rank alone has to pass
    /// through here, so that the ranks stay in step.
    pub fn agree<T>(self, result: Result<T>) -> Result<T> {
        let Some(world) = self.0 else {
            return result;
        };
        let mine = if result.is_err() {
            world.rank()
        } else {
            world.size()
        };
        let first = world.all_reduce_scalar(mine as u64, Op::Min)? as usize;
        if first == world.size() {
            return result;
        }
        let cause = result
            .as_ref()
            .err()
            .filter(|_| first == world.rank())
            .map(Error::to_string);
        let cause = world.broadcast(cause, first)?;
        result.and(Err(Error::Elsewhere { rank: first, cause }))
    }

    /// Whether the path of rank 0's draft leads all ranks to that file, on one machine.
    pub fn all_reach(self, draft: Option<&Path>) -> Result<bool> {
        let Some(world) = self.0.filter(|world| world.size() > 1) else {
            return Ok(true);
        };
        let path = self.share_path(draft)?;
        let machine = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let identity = (machine.zip(path.metadata().ok()))
            .map(|(machine, file)| format!("{machine} {} {}", file.dev(), file.ino()));
        let first = (self.rank() == 0).then(|| identity.clone().unwrap_or_default());
        let first: String = world.broadcast(first, 0)?;
        Ok(self.sum(usize::from(identity != Some(first)))? == 0)
    }

    fn share_path(self, path: Option<&Path>) -> Result<PathBuf> {
        let bytes = path.map(|path| path.as_os_str().as_bytes().to_vec());
        let bytes = match self.0 {
            Some(world) => world.broadcast(bytes, 0)?,
            None => bytes.unwrap_or_default(),
        };
        Ok(OsString::from_vec(bytes).into())
    }

    /// Gives all the path of a draft that rank 0 has made for `output`.
    pub fn find_draft(self, draft: Option<&Path>, output: &Path) -> Result<PathBuf> {
        let path = self.share_path(draft)?;
        self.agree(match path.exists() {
            true => Ok(path),
            false => Err(invalid_in(
                output,
                "it has to be on a file system that all ranks share",
            )),
        })
    }

    pub fn sum(self, count: usize) -> Result<usize> {
        let sum = |world: &Communicator| world.all_reduce_scalar(count as u64, Op::Add);
        Ok(self.0.map_or(Ok(count as u64), sum)? as usize)
    }

    /// Sets each flag that any rank has set.
    pub fn merge(self, flags: &mut [bool]) -> Result {
        let merge = |world: &Communicator| {
            world.all_reduce_in_place(&mut ArrayViewMut1::from(flags), Op::Or)
        };
        Ok(self.0.map_or(Ok(()), merge)?)
    }
}

//! Partitions of ranks into groups of one size.

use std::fmt;

use super::MOST_RANKS;
use crate::{Error, Result};

/// A partition of ranks into groups of one size. Members are ordered by rank.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grouping {
    assignment: Vec<usize>,
    group_size: usize,
}

impl Grouping {
    /// Groups of `size` ranks that lie `stride` apart. The default size is `ranks / stride`.
    ///
    /// # Errors
    /// Unless both are positive and their product divides `ranks`, which is at most 2^24.
    pub fn strided(ranks: usize, stride: usize, size: Option<usize>) -> Result<Self> {
        if ranks > MOST_RANKS {
            let message = format!("cannot group {ranks} ranks: at most {MOST_RANKS} are possible");
            return Err(Error::invalid(message));
        }
        let group_size = size.unwrap_or(ranks / stride.max(1));
        let period = stride.saturating_mul(group_size);
        if ranks == 0 || !ranks.is_multiple_of(period) {
            return Err(Error::invalid(format!(
                "cannot group {ranks} ranks with stride {stride} and size {group_size}: both must \
                 be positive, and their product must divide the number of ranks"
            )));
        }
        let group_of = |rank| rank % stride + stride * (rank / period);
        let assignment = (0..ranks).map(group_of).collect();
        Ok(Self {
            assignment,
            group_size,
        })
    }

    /// The grouping that puts rank `r` into group `assignment[r]`.
    ///
    /// # Errors
    /// Unless the groups have one size, and are numbered 0, 1, 2, ... in order of first appearance.
    pub fn assigned(assignment: &[usize]) -> Result<Self> {
        let refused =
            |why: String| Error::invalid(format!("cannot group by {assignment:?}: {why}"));
        let mut sizes = Vec::new();
        for &group in assignment {
            if group == sizes.len() {
                sizes.push(0);
            }
            let next = sizes.len();
            let early = || refused(format!("group {group} appears before group {next}"));
            *sizes.get_mut(group).ok_or_else(early)? += 1;
        }
        let group_size = *(sizes.first()).ok_or_else(|| refused("there are no ranks".into()))?;
        if sizes.iter().any(|&size| size != group_size) {
            return Err(refused(format!("the groups have unequal sizes {sizes:?}")));
        }
        Ok(Self {
            assignment: assignment.to_vec(),
            group_size,
        })
    }

    /// The group of each rank.
    pub fn assignment(&self) -> &[usize] {
        &self.assignment
    }

    /// The number of ranks in each group.
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// The ranks of `group`, in ascending order.
    pub(crate) fn members(&self, group: usize) -> impl Iterator<Item = usize> {
        (0..self.assignment.len()).filter(move |&rank| self.assignment[rank] == group)
    }

    /// The stride with which [`strided`](Self::strided) gives this grouping, if there is one.
    pub fn stride(&self) -> Option<usize> {
        let stride = self.members(0).nth(1).unwrap_or(1);
        let regular = Self::strided(self.assignment.len(), stride, Some(self.group_size));
        (regular.as_ref() == Ok(self)).then_some(stride)
    }

    /// The grouping whose group `i` has member `i` of each of these groups.
    pub fn transpose(&self) -> Self {
        let mut seen = vec![0; self.assignment.len() / self.group_size];
        let position = |&group: &usize| {
            seen[group] += 1;
            seen[group] - 1
        };
        Self {
            assignment: self.assignment.iter().map(position).collect(),
            group_size: seen.len(),
        }
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stride() {
            Some(stride) => write!(f, "stride {stride} and size {}", self.group_size),
            None => write!(f, "the assignment {:?}", self.assignment),
        }
    }
}

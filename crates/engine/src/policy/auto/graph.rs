//! The unfinished tasks in order of submission, and the longest path behind each.

use std::ops::Range;

use super::kinds::Kind;
use crate::policy::{Submitted, TaskKey};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    /// With its row among the ready tasks.
    Ready(u32),
    Held,
    Finished,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) state: State,
    /// A slot of [`Kinds`](super::kinds::Kinds).
    pub(super) kind: Option<usize>,
    pub(super) priority: i32,
    /// The seconds of the longest path after it, as of the last ranking.
    pub(super) tail: f64,
    /// The same with its own seconds.
    pub(super) rank: f64,
    /// The tail if every task ran where it is fastest.
    pub(super) fastest_tail: f64,
    /// Its place in the [`Front`](super::front::Front), if it has one.
    pub(super) place: Option<u32>,
    predecessors: Range<u32>,
}

/// A node's index holds until the next [`compact`](Self::compact).
#[derive(Default)]
pub(super) struct Graph {
    pub(super) keys: Vec<TaskKey>,
    pub(super) nodes: Vec<Node>,
    edges: Vec<u32>,
    moved_to: Vec<Option<u32>>,
}

impl Graph {
    pub(super) fn find(&self, key: TaskKey) -> Option<usize> {
        // Among recent tasks there are seldom gaps.
        let behind = usize::try_from(self.keys.last()?.checked_sub(key)?).unwrap_or(usize::MAX);
        let earliest = (self.keys.len() - 1).saturating_sub(behind);
        match self.keys[earliest] == key {
            true => Some(earliest),
            false => Some(earliest + self.keys[earliest..].binary_search(&key).ok()?),
        }
    }

    pub(super) fn add(&mut self, task: Submitted<'_>, kind: Option<usize>) {
        let first = self.edges.len() as u32;
        for &key in task.after {
            self.edges.extend(self.find(key).map(|index| index as u32));
        }
        self.keys.push(task.key);
        self.nodes.push(Node {
            state: State::Waiting,
            kind,
            priority: task.priority,
            tail: 0.0,
            rank: 0.0,
            fastest_tail: 0.0,
            place: None,
            predecessors: first..self.edges.len() as u32,
        });
    }

    /// Drops the finished tasks.
    pub(super) fn compact(&mut self) {
        self.moved_to.clear();
        let (mut kept, mut edges) = (0, 0);
        for index in 0..self.nodes.len() {
            let node = self.nodes[index].clone();
            let is_kept = node.state != State::Finished;
            self.moved_to.push(is_kept.then_some(kept as u32));
            if is_kept {
                let first = edges;
                for edge in node.predecessors {
                    if let Some(moved) = self.moved_to[self.edges[edge as usize] as usize] {
                        self.edges[edges as usize] = moved;
                        edges += 1;
                    }
                }
                self.keys[kept] = self.keys[index];
                self.nodes[kept] = Node {
                    predecessors: first..edges,
                    tail: 0.0,
                    fastest_tail: 0.0,
                    place: None,
                    ..node
                };
                kept += 1;
            }
        }
        self.keys.truncate(kept);
        self.nodes.truncate(kept);
        self.edges.truncate(edges as usize);
    }

    /// Sets every tail and rank of a compacted graph.
    ///
    /// Tasks count with the times that they have where they suit best, as far as there is enough
    /// work to hide such paths. Beyond that, the times shrink towards the fastest. Each task
    /// in a tail also waits for its data for `fetch` seconds, or a long path would seem to have slack.
    pub(super) fn rank<'a>(&mut self, kind: impl Fn(usize) -> &'a Kind, fetch: f64) {
        let (mut fastest_path, mut usual_path, mut work) = (0.0_f64, 0.0_f64, 0.0);
        for index in (0..self.nodes.len()).rev() {
            let node = &self.nodes[index];
            let (mut fastest, mut usual) = (node.fastest_tail, node.tail);
            if let Some(kind) = node.kind.map(&kind) {
                fastest += fetch + kind.least;
                usual += fetch + kind.usual;
                work += kind.work;
            }
            (fastest_path, usual_path) = (fastest_path.max(fastest), usual_path.max(usual));
            for edge in node.predecessors.clone() {
                let earlier = &mut self.nodes[self.edges[edge as usize] as usize];
                earlier.fastest_tail = earlier.fastest_tail.max(fastest);
                earlier.tail = earlier.tail.max(usual);
            }
        }
        let share = match usual_path > work.max(fastest_path) {
            true => ((work - fastest_path) / (usual_path - fastest_path)).max(0.0),
            false => 1.0,
        };
        let blend = |fastest: f64, usual: f64| fastest + share * (usual - fastest);
        for node in &mut self.nodes {
            node.tail = blend(node.fastest_tail, node.tail);
            let own = node.kind.map(&kind).map(|k| blend(k.least, k.usual));
            node.rank = node.tail + own.unwrap_or(0.0);
        }
    }
}

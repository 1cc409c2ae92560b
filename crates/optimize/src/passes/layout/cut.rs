//! Divides operators between two layouts at the least cost: a minimum cut of a hypergraph.

use std::collections::VecDeque;

/// Something that makes or uses a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pin {
    /// In the new layout.
    Turned,
    /// In the present one.
    Kept,
    /// In that of the operator with this number.
    Free(usize),
}

const SOURCE: usize = 0;
const SINK: usize = 1;
const FIRST_FREE: usize = 2;
const UNLIMITED: u64 = u64::MAX / 4;

/// A network in which each value is an edge as wide as its cost, which all its pins can enter and
/// leave. It is cut exactly if they lie on both sides.
pub(super) struct Cut {
    free: usize,
    /// The edges that leave each vertex.
    leaving: Vec<Vec<usize>>,
    /// Each edge's end, and the room that it has left. Edge `e ^ 1` is the reverse of `e`.
    edges: Vec<(usize, u64)>,
    /// The cost while no operator is turned.
    present: u64,
}

impl Cut {
    pub(super) fn new(free: usize) -> Self {
        Self {
            free,
            leaving: vec![Vec::new(); FIRST_FREE + free],
            edges: Vec::new(),
            present: 0,
        }
    }

    fn connect(&mut self, from: usize, to: usize, room: u64) {
        for (start, end, room) in [(from, to, room), (to, from, 0)] {
            self.leaving[start].push(self.edges.len());
            self.edges.push((end, room));
        }
    }

    /// Charges `cost` unless all of `pins` have one layout.
    pub(super) fn join(&mut self, cost: u64, pins: &[Pin]) {
        if pins.contains(&Pin::Turned) && pins.iter().any(|&pin| pin != Pin::Turned) {
            self.present += cost;
        }
        let (entry, exit) = (self.leaving.len(), self.leaving.len() + 1);
        self.leaving.resize(exit + 1, Vec::new());
        self.connect(entry, exit, cost);
        for pin in pins {
            let vertex = match pin {
                Pin::Turned => SOURCE,
                Pin::Kept => SINK,
                Pin::Free(number) => FIRST_FREE + number,
            };
            self.connect(vertex, entry, UNLIMITED);
            self.connect(exit, vertex, UNLIMITED);
        }
    }

    /// How much the best division saves, and which operators it turns: as few as it can.
    pub(super) fn solve(mut self) -> (u64, Vec<bool>) {
        let mut saving = self.present;
        loop {
            let arrivals = self.search();
            let back = |&edge: &usize| arrivals[self.edges[edge ^ 1].0];
            let path: Vec<_> = std::iter::successors(arrivals[SINK], back).collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).min() else {
                return (
                    saving,
                    arrivals[FIRST_FREE..][..self.free]
                        .iter()
                        .map(Option::is_some)
                        .collect(),
                );
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
            saving -= flow;
        }
    }

    /// The edge by which a shortest path with room reaches each vertex, until one reaches the sink.
    fn search(&self) -> Vec<Option<usize>> {
        let (mut arrivals, mut queue) = (vec![None; self.leaving.len()], VecDeque::from([SOURCE]));
        while let Some(vertex) = queue.pop_front().filter(|_| arrivals[SINK].is_none()) {
            for &edge in &self.leaving[vertex] {
                let (end, room) = self.edges[edge];
                if room > 0 && end != SOURCE && arrivals[end].is_none() {
                    arrivals[end] = Some(edge);
                    queue.push_back(end);
                }
            }
        }
        arrivals
    }
}

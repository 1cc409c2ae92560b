//! Sets of tensors that share one scale.
//!
//! An operator that only moves or compares elements works at the scale of its result. Its operand
//! takes that scale too where this costs it little; otherwise it is converted on the way.

use litesmith_ir::ops::{BatchMatMul, Kept, Maximum, Minimum, Quantizing};
use litesmith_ir::{Graph, Node, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::{data, float_results, shares_scale};
use crate::{Grid, Plan, Range, aware, carried};

/// A tensor gives up at most this factor in precision to spare another a conversion.
const MOST_COARSENING: f32 = 2.0;

/// Tensors that share one scale.
#[derive(Debug, Clone)]
pub(crate) struct Group {
    pub dtype: DType,
    pub members: Vec<Value>,
    /// The levels that a kernel, training or the user has given it.
    pub fixed: Option<Grid>,
    /// What its members and constants hold, if that is known of any.
    pub range: Option<Range>,
    /// Whether XNNPACK needs its zero point to be 0.
    pub prefers_symmetry: bool,
    /// The narrowest range of a member that several operators use.
    finest_shared: f32,
}

/// The groups of a graph. A tensor has one for each integer type in which it is used.
#[derive(Debug, Clone, Default)]
pub(crate) struct Groups {
    /// One that has joined another is left without members.
    pub all: Vec<Group>,
    positions: FxHashMap<(Value, DType), usize>,
}

impl Groups {
    pub fn of(graph: &Graph, plan: &Plan) -> Self {
        let mut groups = Self::default();
        for (values, dtype) in [
            (graph.inputs(), plan.input_type),
            (graph.outputs(), plan.output_type),
        ] {
            for (&value, dtype) in values
                .iter()
                .filter_map(|value| Some((value, signed(dtype?))))
            {
                if graph.dtype(value) == DType::F32 {
                    groups.enter(graph, plan, value, dtype);
                }
            }
        }
        for node in graph.walk(graph.body()) {
            if let Some(dtype) = plan.integers(node) {
                groups.add(graph, plan, node, dtype);
            }
        }
        for link in carried::links(graph) {
            for dtype in [DType::I8, DType::I16] {
                groups.unite(link.values(graph), dtype);
            }
        }
        groups
    }

    /// Joins the groups of tensors that take one another's place, as a loop's next value does.
    fn unite(&mut self, values: impl Iterator<Item = Value>, dtype: DType) {
        let is_free = |at: usize| self.all[at].fixed.is_none() && self.all[at].range.is_some();
        let values: Vec<_> = values
            .filter(|&value| self.position(value, dtype).is_some_and(is_free))
            .collect();
        for pair in values.windows(2) {
            self.join(
                self.positions[&(pair[0], dtype)],
                self.positions[&(pair[1], dtype)],
            );
        }
    }

    /// The position of a tensor's group in [`Self::all`].
    pub fn position(&self, value: Value, dtype: DType) -> Option<usize> {
        self.positions.get(&(value, dtype)).copied()
    }

    /// Whether each tensor of an integer operator has a known range.
    pub fn covers(&self, graph: &Graph, plan: &Plan, node: Node) -> bool {
        if aware::rounds(graph.op(node)) {
            return true;
        }
        let mut tensors = data(graph, node).chain(float_results(graph, node));
        tensors.all(|value| {
            let position = plan
                .integers(node)
                .and_then(|dtype| self.position(value, dtype));
            graph.constant(value).is_some()
                || position.is_some_and(|at| self.all[at].extent().is_some())
        })
    }

    fn enter(&mut self, graph: &Graph, plan: &Plan, value: Value, dtype: DType) -> usize {
        *self.positions.entry((value, dtype)).or_insert_with(|| {
            let range = plan.range(graph, value);
            let is_shared = graph.uses(value).len() > 1;
            self.all.push(Group {
                dtype,
                members: vec![value],
                fixed: plan.given_grid(value, dtype),
                range,
                prefers_symmetry: false,
                finest_shared: range
                    .filter(|_| is_shared)
                    .map_or(f32::INFINITY, Range::span),
            });
            self.all.len() - 1
        })
    }

    fn add(&mut self, graph: &Graph, plan: &Plan, node: Node, dtype: DType) {
        let (constants, operands): (Vec<_>, Vec<_>) =
            data(graph, node).partition(|&value| graph.constant(value).is_some());
        let results: Vec<_> = float_results(graph, node).collect();
        for &value in operands.iter().chain(&results) {
            self.enter(graph, plan, value, dtype);
        }
        let at = |groups: &Self, value| groups.positions[&(value, dtype)];
        if graph.op(node).is::<BatchMatMul>() && constants.is_empty() {
            let right = at(self, operands[1]);
            self.all[right].prefers_symmetry = true;
        }
        let Some(&first) = results.first() else {
            return;
        };
        if let Quantizing::Range(min, max) = graph.op(node).spec().quantize {
            let result = at(self, first);
            self.all[result].fixed = Some(Grid::of_kernel(Range::new(min, max), dtype));
        }
        if let Some(&[min, max]) = graph.get::<Kept>(node).map(|kept| &kept.range[..]) {
            for &result in &results {
                let result = at(self, result);
                self.all[result].fixed = Some(Grid::of_kernel(Range::new(min, max), dtype));
            }
        }
        if !shares_scale(graph, node) {
            return;
        }
        for &other in &results[1..] {
            self.join(at(self, other), at(self, first));
        }
        let extent = |value| match graph.constant(value) {
            Some(_) => plan.range(graph, value),
            None => self.all[at(self, value)].extent(),
        };
        // Constants count even where no sample picked their extremes.
        let counts =
            |value: &Value| constants.contains(value) || self.all[at(self, first)].range.is_none();
        let extents = ranged_data(graph, node).filter(counts).map(extent);
        let (result, held) = (at(self, first), self.all[at(self, first)].range);
        let range = extents
            .chain(held.map(Some))
            .reduce(|a, b| Some(a?.union(b?)));
        self.all[result].range = range.flatten();
        for &operand in &operands {
            // Its other users may need more of its unknown range than this one keeps.
            let is_blind =
                self.all[at(self, operand)].extent().is_none() && graph.uses(operand).len() > 1;
            let (operand, result) = (at(self, operand), at(self, first));
            if !is_blind
                && self.all[operand].suits(&self.all[result], operands.len() + constants.len() == 1)
            {
                self.join(operand, result);
            }
        }
    }

    fn join(&mut self, one: usize, other: usize) {
        let (kept, emptied) = match self.all[one].members.len() >= self.all[other].members.len() {
            _ if one == other => return,
            true => (one, other),
            false => (other, one),
        };
        let members = std::mem::take(&mut self.all[emptied].members);
        let gone = self.all[emptied].clone();
        self.positions
            .extend(members.iter().map(|&member| ((member, gone.dtype), kept)));
        let group = &mut self.all[kept];
        group.members.extend(members);
        group.fixed = group.fixed.or(gone.fixed);
        group.range = group
            .range
            .into_iter()
            .chain(gone.range)
            .reduce(Range::union);
        group.prefers_symmetry |= gone.prefers_symmetry;
        group.finest_shared = group.finest_shared.min(gone.finest_shared);
    }
}

impl Group {
    /// The range that its levels will cover, before any is clipped.
    pub fn extent(&self) -> Option<Range> {
        self.fixed.map(Grid::range).or(self.range)
    }

    /// Whether an operand of this group can take the scale of a result's.
    fn suits(&self, result: &Self, is_only_source: bool) -> bool {
        let (Some(own), Some(other)) = (self.extent(), result.extent()) else {
            return true;
        };
        let holds = |grid: Grid, range: Range| {
            let Range { min, max } = grid.range();
            min - grid.scale <= range.min && range.max <= max + 1.5 * grid.scale
        };
        let is_fine_enough =
            |span: f32| span <= MOST_COARSENING * self.finest_shared.min(result.finest_shared);
        match (self.fixed, result.fixed) {
            (Some(own), Some(other)) => own == other,
            (Some(grid), None) => {
                is_only_source || holds(grid, other) && own.span() <= MOST_COARSENING * other.span()
            }
            (None, Some(grid)) => {
                self.finest_shared.is_infinite() || holds(grid, own) && is_fine_enough(other.span())
            }
            (None, None) => is_only_source || is_fine_enough(own.union(other).span()),
        }
    }
}

/// The data whose whole range an operator's scales must cover. A constant bound may saturate.
pub(super) fn ranged_data(graph: &Graph, node: Node) -> impl Iterator<Item = Value> {
    let bounds = graph.op(node).is::<Maximum>() || graph.op(node).is::<Minimum>();
    data(graph, node).filter(move |&value| !bounds || graph.constant(value).is_none())
}

/// The type that operators compute in for an input or output of this one.
pub(super) fn signed(dtype: DType) -> DType {
    if dtype == DType::U8 { DType::I8 } else { dtype }
}

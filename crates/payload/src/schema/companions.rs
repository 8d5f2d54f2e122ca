//! The subschemas that describe a value together with a given one: the other parts of an `allOf`,
//! the object around a branch, and what those say of the same property. Closing admits their properties.

use std::cell::Cell;

use super::graph::{Edge, Graph, NodeId};

/// A definition is written once for each set of companions, which can multiply.
const MAX_STEPS: usize = 5_000_000;
const STEPS_PER_WRITTEN_VALUE: usize = 20;

pub struct Companions<'a> {
    graph: &'a Graph,
    steps_left: Cell<usize>,
}

impl<'a> Companions<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            steps_left: Cell::new(MAX_STEPS),
        }
    }

    /// From then on no node has companions, so the document is not to be used.
    pub fn is_exhausted(&self) -> bool {
        self.steps_left.get() == 0
    }

    pub fn charge_for_values(&self, count: usize) {
        self.spend(count * STEPS_PER_WRITTEN_VALUE);
    }

    fn spend(&self, steps: usize) {
        self.steps_left
            .set(self.steps_left.get().saturating_sub(steps));
    }

    /// The subschemas of a node that apply to its own value, and that the test chooses.
    pub fn parts(&self, id: NodeId, is_chosen: impl Fn(&Edge) -> bool) -> Vec<NodeId> {
        let edges = self.graph.nodes[id].edges.iter();
        let chosen = edges.filter(|edge| is_part(edge) && is_chosen(edge));
        self.with_their_parts(&Vec::from_iter(chosen.map(|edge| edge.to)))
    }

    /// The companions of a subschema that applies to the same value as its parent.
    pub fn of_part(&self, parent: NodeId, beside: &[NodeId], edge: &Edge) -> Vec<NodeId> {
        if self.is_exhausted() {
            return Vec::new();
        }
        self.spend(self.graph.nodes[parent].edges.len());
        let mut found = self.parts(parent, |other| match is_alternative(edge) {
            true => other.keyword != edge.keyword,
            false => !std::ptr::eq(other, edge),
        });
        found.extend(beside);
        found.push(parent);
        self.describing(found)
    }

    /// The companions of a property or an item, given all that describe its container.
    pub fn of_member(&self, around: &[NodeId], edge: &Edge) -> Vec<NodeId> {
        if self.is_exhausted() {
            return Vec::new();
        }
        let edges = around.iter().flat_map(|&id| &self.graph.nodes[id].edges);
        let namesakes = edges
            .inspect(|_| self.spend(1))
            .filter(|other| (other.keyword, &other.slot) == (edge.keyword, &edge.slot));
        let others = namesakes.map(|other| other.to).filter(|&to| to != edge.to);
        self.with_their_parts(&Vec::from_iter(others))
    }

    fn with_their_parts(&self, ids: &[NodeId]) -> Vec<NodeId> {
        if self.is_exhausted() {
            return Vec::new();
        }
        self.describing(self.graph.reach(ids, is_part))
    }

    /// Those that say something of properties or items, sorted.
    fn describing(&self, mut ids: Vec<NodeId>) -> Vec<NodeId> {
        self.spend(ids.len());
        ids.retain(|&id| {
            self.graph.nodes[id]
                .edges
                .iter()
                .any(|edge| !edge.is_in_place())
        });
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

fn is_part(edge: &Edge) -> bool {
    edge.is_in_place() && !edge.is_condition()
}

/// The branches of these keywords are no companions of each other, so all have the same ones.
pub fn is_alternative(edge: &Edge) -> bool {
    matches!(edge.keyword, "anyOf" | "oneOf")
}

//! Bounds the subschemas that apply to one value: no cycle, no long chain, no exponential growth.

use super::{
    SchemaError,
    graph::{Graph, NodeId},
};

/// References and combinators in a row, with no step into the event between them.
pub const MAX_CHAIN: usize = 64;
/// Subschemas that apply to one value, counting each as often as it is referred to.
pub const MAX_APPLIED: usize = 10_000;

#[derive(Clone, Copy)]
struct Extent {
    chain: usize,
    applied: usize,
}

pub fn check(graph: &Graph) -> Result<(), SchemaError> {
    let mut search = Search {
        graph,
        known: vec![None; graph.nodes.len()],
        trail: Vec::new(),
    };
    (0..graph.nodes.len()).try_for_each(|id| search.extent(id).map(drop))
}

struct Search<'a> {
    graph: &'a Graph,
    known: Vec<Option<Extent>>,
    trail: Vec<NodeId>,
}

impl Search<'_> {
    fn extent(&mut self, id: NodeId) -> Result<Extent, SchemaError> {
        if let Some(extent) = self.known[id] {
            return Ok(extent);
        }
        if let Some(start) = self.trail.iter().position(|&earlier| earlier == id) {
            let cycle = self.trail[start..].iter().chain([&id]);
            let cycle: Vec<String> = cycle.map(|&id| self.graph.place(id)).collect();
            let cause = format!(
                "a $ref cycle never steps into the event: {}",
                cycle.join(" -> ")
            );
            return Err(SchemaError::at(&cycle[0], cause));
        }
        if self.trail.len() > MAX_CHAIN {
            return Err(self.too_long(self.trail[0]));
        }
        self.trail.push(id);
        let mut extent = Extent {
            chain: 0,
            applied: 1,
        };
        for edge in self.graph.nodes[id]
            .edges
            .iter()
            .filter(|edge| edge.is_in_place())
        {
            let inner = self.extent(edge.to)?;
            extent.chain = extent.chain.max(inner.chain + 1);
            extent.applied += inner.applied;
        }
        self.trail.pop();
        if extent.chain > MAX_CHAIN {
            return Err(self.too_long(id));
        }
        if extent.applied > MAX_APPLIED {
            let cause = format!(
                "$refs and combinators apply more than {MAX_APPLIED} subschemas to one value"
            );
            return Err(SchemaError::at(&self.graph.place(id), cause));
        }
        self.known[id] = Some(extent);
        Ok(extent)
    }

    fn too_long(&self, id: NodeId) -> SchemaError {
        let cause =
            format!("a chain or cycle of more than {MAX_CHAIN} $refs and combinators starts here");
        SchemaError::at(&self.graph.place(id), cause)
    }
}

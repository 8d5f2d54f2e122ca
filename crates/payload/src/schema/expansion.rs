//! Bounds the subschemas that apply to one value: no cycle, no long chain, no exponential growth.

use super::{
    SchemaError,
    graph::{Graph, NodeId},
};

/// References and combinators in a row, with no step into the event between them.
const MAX_CHAIN: usize = 64;
/// Subschemas that apply to one value, counting each as often as it is referred to.
const MAX_APPLIED: usize = 10_000;

#[derive(Clone, Copy)]
struct Expansion {
    chain: usize,
    applied: usize,
}

pub fn check(graph: &Graph) -> Result<(), SchemaError> {
    let mut expander = Expander {
        graph,
        known: vec![None; graph.nodes.len()],
        trail: Vec::new(),
    };
    (0..graph.nodes.len()).try_for_each(|id| expander.expansion(id).map(drop))
}

struct Expander<'a> {
    graph: &'a Graph,
    known: Vec<Option<Expansion>>,
    trail: Vec<NodeId>,
}

impl Expander<'_> {
    fn expansion(&mut self, id: NodeId) -> Result<Expansion, SchemaError> {
        if let Some(expansion) = self.known[id] {
            return Ok(expansion);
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
        let mut expansion = Expansion {
            chain: 0,
            applied: 1,
        };
        let edges = self.graph.nodes[id].edges.iter();
        for edge in edges.filter(|edge| edge.is_in_place()) {
            let inner = self.expansion(edge.to)?;
            expansion.chain = expansion.chain.max(inner.chain + 1);
            expansion.applied += inner.applied;
        }
        self.trail.pop();
        if expansion.chain > MAX_CHAIN {
            return Err(self.too_long(id));
        }
        if expansion.applied > MAX_APPLIED {
            let cause = format!(
                "$refs and combinators apply more than {MAX_APPLIED} subschemas to one value"
            );
            return Err(SchemaError::at(&self.graph.place(id), cause));
        }
        self.known[id] = Some(expansion);
        Ok(expansion)
    }

    fn too_long(&self, id: NodeId) -> SchemaError {
        let cause =
            format!("a chain or cycle of more than {MAX_CHAIN} $refs and combinators starts here");
        SchemaError::at(&self.graph.place(id), cause)
    }
}

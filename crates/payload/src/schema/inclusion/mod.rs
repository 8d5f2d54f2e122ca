//! Whether one schema takes every event that another takes.
//!
//! The proof is sound but not complete: what it cannot show is reported as a gap. Each gap suggests
//! events that might prove it, for the validator to confirm. Libraries for this give a verdict only,
//! with no place, no bound on their time, and no way to pass over a property that was added.

mod arrays;
mod cases;
mod equality;
mod gap;
mod memo;
mod objects;
mod prover;
mod rules;
mod samples;
mod scalars;
mod types;

use rioni_model::event_type::Category;
use serde_json::Value;

use self::{prover::Prover, rules::Rules, types::Types};
use super::{
    Schema, SchemaError, TypeSettings, effective, expansion,
    graph::{Graph, ROOT},
    loader,
    report::{Lines, line},
    stack::on_large_stack,
};

/// For each of the four comparisons.
const MAX_STEPS: usize = 1_500_000;
const MAX_SAMPLE_STEPS: usize = 200_000;
const MAX_GAPS_SAMPLED: usize = 5;
const TOO_COMPLEX: &str = "the two schemas differ too much to compare them";

/// Where one schema may take more than the other.
#[derive(Clone, Default)]
pub struct Difference {
    /// Empty if it is shown not to.
    pub lines: Vec<String>,
    /// Values that may prove it, without their category's envelope.
    pub candidates: Vec<Value>,
}

/// An addition is a property that only the new schema declares. Readers with the old schema are
/// taken to ignore it, and old events not to have it.
pub struct Differences {
    pub widened: Difference,
    pub widened_beyond_additions: Difference,
    pub narrowed: Difference,
    pub narrowed_beyond_additions: Difference,
}

impl Difference {
    fn unknown(cause: &str) -> Self {
        Self {
            lines: vec![line("#", cause)],
            candidates: Vec::new(),
        }
    }
}

pub fn compare(old: &Schema, new: &Schema, settings: TypeSettings) -> Differences {
    let work = || {
        let graphs = [closed(old, settings)?, closed(new, settings)?];
        Ok(compare_graphs(&graphs, settings))
    };
    let outcome = on_large_stack(work).map_err(SchemaError).flatten();
    outcome.unwrap_or_else(|error| {
        let unknown = Difference::unknown(&format!("{TOO_COMPLEX}: {error}"));
        Differences {
            widened: unknown.clone(),
            widened_beyond_additions: unknown.clone(),
            narrowed: unknown.clone(),
            narrowed_beyond_additions: unknown,
        }
    })
}

/// What the validator is given, so that the two cannot disagree on closing or on a draft's quirks.
fn closed(schema: &Schema, settings: TypeSettings) -> Result<Graph, SchemaError> {
    let document = effective::without_envelope(schema.graph()?, settings.mode)?;
    let graph = loader::load(&document, schema.dialect)?;
    expansion::check(&graph)?;
    Ok(graph)
}

fn compare_graphs([old, new]: &[Graph; 2], settings: TypeSettings) -> Differences {
    let first_new = old.nodes.len();
    let mut rules = Rules::of_graph(old, 0);
    rules.extend(Rules::of_graph(new, first_new));
    // An event is an object whether or not the root says so. Only its `data` can be null.
    let names_null = [old, new]
        .iter()
        .any(|graph| graph.nodes[ROOT].has_type("null"));
    let types = match names_null && settings.category == Category::Data {
        true => Types::OBJECT | Types::NULL,
        false => Types::OBJECT,
    };
    let mut prover = Prover::new(&rules, first_new);
    let mut both_ways = |left, right| {
        let exact = difference(&mut prover, left, types, right, false);
        match exact.lines.is_empty() {
            true => (exact.clone(), exact),
            false => (exact, difference(&mut prover, left, types, right, true)),
        }
    };
    let (widened, widened_beyond_additions) = both_ways(first_new + ROOT, ROOT);
    let (narrowed, narrowed_beyond_additions) = both_ways(ROOT, first_new + ROOT);
    Differences {
        widened,
        widened_beyond_additions,
        narrowed,
        narrowed_beyond_additions,
    }
}

fn difference(
    prover: &mut Prover,
    left: usize,
    types: Types,
    right: usize,
    skips_additions: bool,
) -> Difference {
    prover.start(MAX_STEPS);
    let gaps = prover.gaps(&[left], types, right, skips_additions);
    if prover.is_exhausted() {
        return Difference::unknown(TOO_COMPLEX);
    }
    let mut lines = Lines::default();
    for gap in &gaps {
        lines.push(|| line(&gap.place(), &gap.what));
    }
    prover.start(MAX_SAMPLE_STEPS);
    let sampled = gaps.iter().take(MAX_GAPS_SAMPLED);
    Difference {
        lines: lines.finish(),
        candidates: sampled.flat_map(|gap| prover.candidates(gap)).collect(),
    }
}

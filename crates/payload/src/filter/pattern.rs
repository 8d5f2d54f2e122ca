//! The regular expressions of `matches()`: compiled once, with a price for each byte searched.

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use rioni_model::quoted;

pub const MAX_PATTERNS: usize = 16;
const MAX_COMPILED_BYTES: usize = 512 * 1024;
/// How many positions of a pattern the slowest search tries on one byte in the time of a step.
const POSITIONS_PER_STEP: usize = 8;

#[derive(Debug)]
pub struct MatchPattern {
    pub regex: Regex,
    positions: usize,
}

impl MatchPattern {
    pub fn compile(text: &str) -> Result<MatchPattern, String> {
        let bad = |cause: &str| format!("has the regular expression {}, {cause}", quoted(text));
        let tree = regex_syntax::parse(text).map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            bad(&format!("which is not valid: {cause}"))
        })?;
        let regex = RegexBuilder::new(text)
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(|_| bad(r"which is too large: repeat less, or write [a-z0-9] for \w"))?;
        let positions = positions(&tree);
        Ok(MatchPattern { regex, positions })
    }

    /// The worst case, in which every position is alive at every byte.
    pub fn steps(&self, text: &str) -> usize {
        text.len().saturating_mul(self.positions) / POSITIONS_PER_STEP
    }
}

fn positions(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => positions(&group.sub).saturating_add(1),
        HirKind::Repetition(repeat) => {
            let copies = repeat.max.unwrap_or(repeat.min).max(1);
            positions(&repeat.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
    }
}

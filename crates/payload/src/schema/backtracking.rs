//! Patterns with look-around or back-references. They cannot run in linear time, so each match first
//! pays for its worst case out of the event's steps. The validator's own engine for them counts
//! nothing, and would backtrack in some other patterns too.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use fancy_regex::Expr;
use jsonschema::{
    Keyword, ValidationError,
    json::{Json, Node},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::meter::{self, Metered};

/// A match that needs more backtracking than one limit allows starts again under the next.
const BACKTRACK_LIMITS: [usize; 4] = [64, 512, 4096, 32_768];
const BYTES_PER_STEP: usize = 16;

pub struct Backtracking {
    translated: String,
    tree: Expr,
    size_limit_bytes: usize,
    engines: [OnceLock<Option<fancy_regex::Regex>>; BACKTRACK_LIMITS.len()],
}

/// Whether the pattern has look-around or a back-reference.
pub fn is_needed_for(pattern: &str) -> bool {
    parse(pattern).is_some()
}

fn parse(pattern: &str) -> Option<(String, Expr)> {
    let translated = jsonschema_regex::to_rust_regex(pattern).ok()?;
    let tree = Expr::parse_tree(&translated).ok()?.expr;
    let needs_it = regex_syntax::parse(&translated).is_err() && scans(&tree, 1, 1) > 0;
    needs_it.then(|| (translated.into_owned(), tree))
}

impl Backtracking {
    /// How many times as large as its limit it can get. Each part of each engine has that limit.
    pub fn size_factor(&self) -> usize {
        BACKTRACK_LIMITS.len() * (1 + parts(&self.tree))
    }

    pub fn new(pattern: &str, size_limit_bytes: usize) -> Option<Self> {
        let (translated, tree) = parse(pattern)?;
        let compiled = Self {
            translated,
            tree,
            size_limit_bytes,
            engines: Default::default(),
        };
        compiled.engine(0).is_some().then_some(compiled)
    }

    fn engine(&self, index: usize) -> Option<&fancy_regex::Regex> {
        let build = || {
            fancy_regex::RegexBuilder::new(&self.translated)
                .backtrack_limit(BACKTRACK_LIMITS[index])
                .delegate_size_limit(self.size_limit_bytes)
                .build()
                .ok()
        };
        self.engines[index].get_or_init(build).as_ref()
    }

    fn matches(&self, text: &str) -> bool {
        for (index, limit) in BACKTRACK_LIMITS.into_iter().enumerate() {
            // After each backtrack, and in each look-around, the rest of the text may be read again.
            let passes = scans(&self.tree, text.len(), limit).saturating_add(limit);
            meter::spend(passes.saturating_mul(1 + text.len() / BYTES_PER_STEP));
            if let Some(Ok(verdict)) = self.engine(index).map(|engine| engine.is_match(text)) {
                return verdict;
            }
        }
        meter::stop()
    }
}

/// How often look-arounds and back-references may run beyond what the engine counts as backtracking.
fn scans(tree: &Expr, text_bytes: usize, limit: usize) -> usize {
    let inner = tree
        .children_iter()
        .map(|child| scans(child, text_bytes, limit));
    let inner = inner.fold(0, usize::saturating_add);
    match *tree {
        Expr::LookAround(..) => inner.saturating_mul(limit).saturating_add(1),
        Expr::Backref { .. } => 1,
        Expr::Repeat { lo, hi, .. } => {
            let forced = if lo > 1 { lo.saturating_mul(limit) } else { 0 };
            inner.saturating_mul(forced.saturating_add(hi.min(text_bytes + 1)))
        }
        _ => inner,
    }
}

fn parts(tree: &Expr) -> usize {
    let own = usize::from(matches!(tree, Expr::LookAround(..) | Expr::Backref { .. }));
    own + tree.children_iter().map(parts).sum::<usize>()
}

enum Matcher {
    Linear(regex::Regex),
    Backtracking(Box<Backtracking>),
}

/// The keyword `pattern`, for a schema in which some pattern backtracks. The others stay linear.
pub struct PatternKeywords {
    size_limit_bytes: usize,
    compiled: Mutex<HashMap<String, PatternKeyword>>,
}

#[derive(Clone)]
struct PatternKeyword(Arc<(String, Matcher)>);

impl PatternKeywords {
    pub fn new(size_limit_bytes: usize) -> Self {
        Self {
            size_limit_bytes,
            compiled: Mutex::default(),
        }
    }

    pub fn make(
        &self,
        pattern: &Value,
    ) -> Result<Box<dyn for<'i> Keyword<'i, Metered>>, ValidationError<'static>> {
        let pattern = pattern.as_str().unwrap_or_default();
        let mut compiled = self.compiled.lock();
        if !compiled.contains_key(pattern) {
            let invalid = || ValidationError::custom("the pattern cannot be compiled");
            let matcher = self.compile(pattern).ok_or_else(invalid)?;
            let keyword = PatternKeyword(Arc::new((pattern.to_owned(), matcher)));
            compiled.insert(pattern.to_owned(), keyword);
        }
        Ok(Box::new(compiled[pattern].clone()))
    }

    fn compile(&self, pattern: &str) -> Option<Matcher> {
        if let Some(compiled) = Backtracking::new(pattern, self.size_limit_bytes) {
            return Some(Matcher::Backtracking(Box::new(compiled)));
        }
        let translated = jsonschema_regex::to_rust_regex(pattern).ok()?;
        let built = regex::RegexBuilder::new(&translated)
            .size_limit(self.size_limit_bytes)
            .build();
        built.ok().map(Matcher::Linear)
    }
}

impl<'i> Keyword<'i, Metered> for PatternKeyword {
    fn validate(&self, value: <Metered as Json>::Node<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        // The meter counts errors by this call.
        value.lazy_value();
        Err(ValidationError::custom(format!(
            "value does not match \"{}\"",
            self.0.0
        )))
    }

    fn is_valid(&self, value: <Metered as Json>::Node<'i>) -> bool {
        value.as_string().is_none_or(|text| match &self.0.1 {
            Matcher::Linear(regex) => regex.is_match(&text),
            Matcher::Backtracking(pattern) => pattern.matches(&text),
        })
    }
}

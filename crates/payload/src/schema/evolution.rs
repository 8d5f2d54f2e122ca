//! Judges a change of schema: whether the mode accepts it, and how far the version moves.
//!
//! What Nakadi accepts keeps Nakadi's verdict. Any other change is judged by the events that it lets in.

use rioni_model::{
    compatibility::CompatibilityRule,
    event_type::CompatibilityMode,
    schema_version::ChangeLevel::{self, Major, Minor, Patch},
};
use serde_json::Value;

use super::{
    Schema, SchemaError, TypeSettings,
    changes::{self, Effect, SchemaChange},
    graph::Graph,
    inclusion::{self, Difference, Differences},
    report::{Lines, line},
};

/// A longer counterexample is not repeated in a refusal's text.
const MAX_QUOTED_BYTES: usize = 1000;

/// What a change is judged under.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// The rule before the change.
    pub rule: CompatibilityRule,
    pub next_rule: CompatibilityRule,
    /// Whether what Nakadi overlooks is judged too.
    pub is_strict: bool,
    pub settings: TypeSettings<'a>,
}

/// An accepted change of schema.
#[derive(Debug)]
pub struct Evolution {
    pub level: ChangeLevel,
    pub warnings: Vec<String>,
}

/// A refused change of schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Incompatible {
    pub detail: String,
    /// An event that one version accepts and the other refuses.
    pub counterexample: Option<Box<Value>>,
}

impl Incompatible {
    /// For a version that is not the latest.
    pub fn against(self, version: impl std::fmt::Display) -> Self {
        Self {
            detail: format!("Against version {version}, {}", self.detail),
            ..self
        }
    }
}

impl From<SchemaError> for Incompatible {
    fn from(error: SchemaError) -> Self {
        Self {
            detail: error.0,
            counterexample: None,
        }
    }
}

pub fn evolve(old: &Schema, new: &Schema, mut terms: Terms) -> Result<Evolution, Incompatible> {
    let mode = terms.rule.mode();
    terms.settings.mode = mode;
    let by_meaning = || Judge::new(old, new, terms).verdict();
    if terms.rule.is_backward() && mode == CompatibilityMode::None {
        return by_meaning();
    }
    let nakadi = NakadiVerdict::of(old.graph()?, new.graph()?, terms);
    if !nakadi.is_accepted {
        return by_meaning();
    }
    if mode == CompatibilityMode::None && nakadi.evolution.level == Major {
        let forward = Terms {
            rule: CompatibilityRule::Forward,
            ..terms
        };
        return Ok(Judge::new(old, new, forward)
            .accepted()
            .unwrap_or(nakadi.evolution));
    }
    if mode == CompatibilityMode::Compatible {
        // Nakadi has no such drafts, so no user of it relies on what it would overlook in them.
        if nakadi.has_overlooked && new.draft().is_modern() {
            return by_meaning();
        }
        // To Nakadi a new property is always safe, since it leaves nothing open.
        let may_narrow =
            nakadi.evolution.level == Minor && !nakadi.has_overlooked && old.dialect == new.dialect;
        if may_narrow
            && !old.is_read_alike_by_nakadi(terms.settings)
            && let Err(
                proved @ Incompatible {
                    counterexample: Some(_),
                    ..
                },
            ) = by_meaning()
        {
            return Err(proved);
        }
    }
    Ok(nakadi.evolution)
}

pub(super) struct NakadiVerdict {
    pub is_accepted: bool,
    has_overlooked: bool,
    pub evolution: Evolution,
}

impl NakadiVerdict {
    pub fn of(old: &Graph, new: &Graph, terms: Terms) -> Self {
        let mode = terms.rule.mode();
        let is_closed = mode == CompatibilityMode::Compatible;
        let is_closing = (mode, terms.next_rule.mode())
            == (CompatibilityMode::Forward, CompatibilityMode::Compatible);
        let mut level = Patch;
        let mut is_accepted = true;
        let mut has_overlooked = false;
        let mut warnings = Lines::default();
        changes::find(old, new, &mut |change: SchemaChange| {
            let describe = || line(&new.place(change.at), &change.what);
            let is_minor = match change.effect {
                Effect::PropertyAdded => true,
                Effect::RequiredAdded => !is_closed,
                Effect::Narrowed => !is_closed && !is_closing,
                Effect::ClosedOrOpened
                | Effect::Breaking
                | Effect::Undetected
                | Effect::DraftChanged => false,
            };
            let is_seen = change.is_seen
                && !matches!(change.effect, Effect::Undetected | Effect::DraftChanged);
            if is_minor {
                level = level.max(if is_seen { Minor } else { Patch });
                if change.effect != Effect::PropertyAdded {
                    warnings.push(|| narrowing(&describe()));
                }
            } else if is_seen || terms.is_strict {
                level = Major;
                is_accepted &= mode == CompatibilityMode::None
                    || is_closing && change.effect == Effect::ClosedOrOpened;
            } else {
                has_overlooked |= change.effect != Effect::DraftChanged;
                warnings.push(|| format!("{}, which can break producers or consumers", describe()));
            }
        });
        let warnings = warnings.finish();
        Self {
            is_accepted,
            has_overlooked,
            evolution: Evolution { level, warnings },
        }
    }
}

fn narrowing(change: &str) -> String {
    format!("{change}, so old producers may now be refused")
}

struct Judge<'a> {
    old: &'a Schema,
    new: &'a Schema,
    terms: Terms<'a>,
    found: Differences,
}

impl<'a> Judge<'a> {
    fn new(old: &'a Schema, new: &'a Schema, terms: Terms<'a>) -> Self {
        let found = inclusion::compare(old, new, terms.settings);
        Self {
            old,
            new,
            terms,
            found,
        }
    }

    /// Each difference that the rule forbids, and whether it is the new schema that takes more there.
    fn forbidden(&self) -> impl Iterator<Item = (&Difference, bool)> {
        let rule = self.terms.rule;
        // Where both directions count, no old event may be refused.
        let narrowed = if rule.is_forward() {
            &self.found.narrowed
        } else {
            &self.found.narrowed_beyond_additions
        };
        let widened = rule
            .is_forward()
            .then_some((&self.found.widened_beyond_additions, true));
        let narrowed = rule.is_backward().then_some((narrowed, false));
        widened
            .into_iter()
            .chain(narrowed)
            .filter(|(found, _)| !found.lines.is_empty())
    }

    fn accepted(&self) -> Option<Evolution> {
        if self.forbidden().next().is_some() {
            return None;
        }
        let found = &self.found;
        let warnings = match self.terms.rule.is_backward() {
            false => Vec::from_iter(
                found
                    .narrowed_beyond_additions
                    .lines
                    .iter()
                    .map(|it| narrowing(it)),
            ),
            true => Vec::from_iter(found.narrowed.lines.iter().map(|it| {
                format!(
                    "{it}, which is safe only if no old event has used that name for something else"
                )
            })),
        };
        let is_same = found.widened.lines.is_empty() && found.narrowed.lines.is_empty();
        let level = if is_same { Patch } else { Minor };
        Some(Evolution { level, warnings })
    }

    fn verdict(&self) -> Result<Evolution, Incompatible> {
        if let Some(evolution) = self.accepted() {
            return Ok(evolution);
        }
        let mut lines = Lines::default();
        for text in self.forbidden().flat_map(|(found, _)| &found.lines) {
            lines.push(|| text.clone());
        }
        let proof = self.counterexample();
        let conclusion = match &proof {
            None => {
                "No counterexample was found, but the change could not be shown safe.".to_owned()
            }
            Some((event, is_wider)) => {
                let (accepts, refuses) = if *is_wider {
                    ("new", "old")
                } else {
                    ("old", "new")
                };
                let text = Some(event.to_string()).filter(|text| text.len() <= MAX_QUOTED_BYTES);
                let quoted = text.map_or(".".to_owned(), |text| format!(": {text}"));
                format!(
                    "The {accepts} schema accepts the counterexample, and the {refuses} one refuses it{quoted}"
                )
            }
        };
        Err(Incompatible {
            detail: format!(
                "compatibility mode \"{}\" does not allow these changes of schema:\n{}\n{conclusion}",
                self.terms.rule,
                lines.finish().join("\n")
            ),
            counterexample: proof.map(|(event, _)| Box::new(event)),
        })
    }

    /// Only what the validators confirm counts.
    fn counterexample(&self) -> Option<(Value, bool)> {
        let settings = self.terms.settings;
        let mut candidates = (self.forbidden())
            .flat_map(|(found, is_wider)| found.candidates.iter().map(move |own| (own, is_wider)))
            .peekable();
        candidates.peek()?;
        let old = self.old.compile(settings).ok()?;
        let new = self.new.compile(settings).ok()?;
        candidates.find_map(|(own, is_wider)| {
            let event = settings.example_around(own.clone());
            let is_proof = new.accepts(&event)? == is_wider && old.accepts(&event)? != is_wider;
            is_proof.then_some((event, is_wider))
        })
    }
}

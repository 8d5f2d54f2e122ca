//! What reviews of a filter have found, and which of it is worth a warning.

use rioni_model::{name::EventTypeName, quoted};

use super::outline::Step;

const MAX_WARNINGS: usize = 20;
const MAX_TYPES_NAMED: usize = 3;

pub struct Finding {
    /// The value that it is about. Empty if it is not a part of the event.
    pub path: Vec<Step>,
    /// Completes "the filter ...".
    pub text: String,
}

/// The result of comparing a filter with one event type's schema.
#[derive(Default)]
pub struct Review {
    pub(super) findings: Vec<Finding>,
    /// Whether the filter asks which type an event has, or which members.
    pub(super) tells_types_apart: bool,
}

impl Review {
    fn doubts(&self, path: &[Step]) -> bool {
        let mut paths = self.findings.iter().map(|finding| &finding.path);
        paths.any(|other| other.starts_with(path) || path.starts_with(other))
    }
}

/// A filter that tells event types apart may have a branch for each, so a part of it is doubtful
/// only if it suits none of them.
pub fn warnings(reviews: &[(EventTypeName, Review)]) -> Vec<String> {
    let mut grouped: Vec<(&str, Vec<&EventTypeName>)> = Vec::new();
    for (name, review) in reviews {
        for Finding { path, text } in &review.findings {
            if let Some((_, names)) = grouped.iter_mut().find(|(known, _)| known == text) {
                names.extend((names.last() != Some(&name)).then_some(name));
            } else if grouped.len() < MAX_WARNINGS
                && (!review.tells_types_apart || reviews.iter().all(|(_, of)| of.doubts(path)))
            {
                grouped.push((text, vec![name]));
            }
        }
    }
    let sentence = |(text, names): (&str, Vec<&EventTypeName>)| {
        let shown = names.iter().take(MAX_TYPES_NAMED);
        let shown = Vec::from_iter(shown.map(|name| quoted(name.as_str()))).join(", ");
        match names.len().saturating_sub(MAX_TYPES_NAMED) {
            0 => format!("on {shown}, the filter {text}"),
            more => format!("on {shown} and {more} more, the filter {text}"),
        }
    };
    grouped.into_iter().map(sentence).collect()
}

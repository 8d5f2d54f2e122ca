//! Reading values out of a parsed event.

use std::{borrow::Cow, ops::Range};

use jsonschema::json::{JsonTextNode, Node, Object};
use jsonschema_value::LazyInstance;
use rioni_model::partitioning::KeyPath;

pub fn member<'a>(object: JsonTextNode<'a>, name: &str) -> Option<JsonTextNode<'a>> {
    let mut members = object.as_object()?.members();
    members.find_map(|(found, value)| (found == name).then_some(value))
}

/// Only objects are walked, never arrays.
pub fn at_path<'a>(event: JsonTextNode<'a>, path: &KeyPath) -> Option<JsonTextNode<'a>> {
    let mut names = path.segments().iter();
    names.try_fold(event, |node, name| node.as_object()?.get(name))
}

/// A member of `metadata`, if it is a string.
pub fn metadata_text<'a>(event: JsonTextNode<'a>, name: &str) -> Option<Cow<'a, str>> {
    member(member(event, "metadata")?, name)?.as_string()
}

/// A value as it was written. The parser shows this only in the form that it keeps for error
/// reports; the enrichment tests fail if that changes.
pub fn text(node: JsonTextNode<'_>) -> &[u8] {
    match node.lazy_value() {
        LazyInstance::Deferred { bytes, .. } => bytes,
        LazyInstance::Ready(_) => &[],
    }
}

/// Where a value lies in the text that was parsed.
pub fn span(node: JsonTextNode<'_>, whole: &str) -> Option<Range<usize>> {
    let bytes = Some(text(node)).filter(|bytes| !bytes.is_empty())?;
    let start = bytes.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    Some(start..start + bytes.len())
}

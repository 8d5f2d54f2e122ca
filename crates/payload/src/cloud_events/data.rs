//! How a CloudEvent's data becomes the members of an event, where it is not simply those.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::members::{each_member, is_key};

/// The member of `metadata.cloudevent` that names the [`Layout`].
pub const LAYOUT: &str = "rionidata";
const VALUE: &str = "value";

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// There is no data.
    Absent,
    /// The data is no object, and stands under `value`.
    Value,
    /// The data has its own `metadata`. That, and each name that differs from it only in leading
    /// underscores, has got one more.
    Renamed,
}

impl Layout {
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Value => VALUE,
            Self::Renamed => "renamed",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Absent, Self::Value, Self::Renamed]
            .into_iter()
            .find(|it| it.name() == name)
    }

    /// The data of an event's members, which are an object. The outer `None` is for an event that
    /// only claims this layout.
    pub fn data_of(self, members: &str) -> Option<Option<String>> {
        let mut all = Vec::new();
        each_member(members, |key, value| {
            all.push((name_of(key), key.get(), value.get()))
        })
        .ok()?;
        match (self, all.as_slice()) {
            (Self::Absent, []) => Some(None),
            (Self::Value, [(name, _, value)]) if name == VALUE => Some(Some((*value).to_owned())),
            (Self::Renamed, _) => {
                let restored = all
                    .iter()
                    .map(|(name, key, value)| match name.strip_prefix('_') {
                        Some(shorter) if is_like_metadata(name) => format!("\"{shorter}\":{value}"),
                        _ => format!("{key}:{value}"),
                    });
                Some(Some(format!("{{{}}}", Vec::from_iter(restored).join(","))))
            }
            _ => None,
        }
    }
}

/// The text between an event's braces, without its `metadata`.
pub fn members_of(data: &str) -> serde_json::Result<(Option<Layout>, Cow<'_, str>)> {
    let text = data.trim_ascii();
    if text.is_empty() {
        return Ok((Some(Layout::Absent), "".into()));
    }
    if !text.starts_with('{') {
        let value: &RawValue = serde_json::from_str(data)?;
        return Ok((Some(Layout::Value), format!("\"{VALUE}\":{value}").into()));
    }
    let mut clashes = false;
    each_member(data, |key, _| clashes |= is_key(key, "metadata"))?;
    if !clashes {
        return Ok((None, text[1..text.len() - 1].trim_ascii().into()));
    }
    let mut renamed = String::with_capacity(text.len());
    each_member(data, |key, value| {
        let (comma, name) = (if renamed.is_empty() { "" } else { "," }, name_of(key));
        match is_like_metadata(&name) {
            true => renamed.extend([comma, "\"_", &name, "\":", value.get()]),
            false => renamed.extend([comma, key.get(), ":", value.get()]),
        }
    })?;
    Ok((Some(Layout::Renamed), renamed.into()))
}

fn name_of(key: &RawValue) -> String {
    serde_json::from_str(key.get()).unwrap_or_default()
}

fn is_like_metadata(name: &str) -> bool {
    name.trim_start_matches('_') == "metadata"
}

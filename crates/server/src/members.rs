//! Finds the members of a request's body that the API document does not list. They are ignored, as
//! in Nakadi, but a misspelt one must not pass without a word.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use rioni_model::{quoted, spelling::nearest};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

const MAX_WARNINGS: usize = 20;

/// A reply may be sent back whole, so an input also takes the members of this other schema.
const SENT_BACK: [(&str, &str); 4] = [
    ("EventTypeInput", "EventType"),
    ("SchemaInput", "SchemaVersion"),
    ("SubscriptionInput", "ListedSubscription"),
    ("TypedCursor", "SubscriptionCursor"),
];

/// What Nakadi's clients send, and Rioni has no use for.
const NAKADI_ONLY: [(&str, &[&str]); 2] = [
    ("EventTypeInput", &["read_scopes", "write_scopes"]),
    (
        "KafkaConfiguration",
        &[
            "exhibitor_address",
            "exhibitor_port",
            "zk_address",
            "zk_path",
            "zookeeper_connection",
        ],
    ),
];

/// The members of an object, or of each object in an array. Without any, the value is free-form.
#[derive(Debug, Default)]
pub struct Members {
    read: BTreeMap<String, Members>,
    /// Expected, though not read.
    tolerated: Vec<String>,
}

impl Members {
    /// `schema` is a part of `document`, and is not recursive.
    pub fn of(schema: &Value, document: &Value) -> Self {
        let mut members = Self::default();
        members.add(schema, document);
        members
    }

    fn add(&mut self, schema: &Value, document: &Value) {
        let component = |name: &str| &document["components"]["schemas"][name];
        if let Some(name) = schema["$ref"].as_str().and_then(|to| to.rsplit('/').next()) {
            self.add(component(name), document);
            for (_, reply) in SENT_BACK.iter().filter(|(input, _)| *input == name) {
                self.tolerated.extend(names(component(reply), document));
            }
            for (_, unused) in NAKADI_ONLY.iter().filter(|(input, _)| *input == name) {
                self.tolerated
                    .extend(unused.iter().map(|&name| name.to_owned()));
            }
        }
        let branches = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| schema[keyword].as_array());
        for part in branches.flatten().chain(schema.get("items")) {
            self.add(part, document);
        }
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            let known = self.read.entry(name.clone()).or_default();
            known.add(member, document);
        }
    }

    pub fn is_free_form(&self) -> bool {
        self.read.is_empty()
    }

    /// One for each unknown member of the JSON text.
    pub fn warnings(&self, body: &[u8]) -> Vec<String> {
        let mut warnings = Vec::new();
        let walk = Walk {
            members: self,
            path: &mut Vec::new(),
            warnings: &mut warnings,
        };
        // A body of the wrong form is refused by the route, in its own words.
        let _ = walk.deserialize(&mut serde_json::Deserializer::from_slice(body));
        warnings
    }

    /// A member that is spelt rightly may also stand one level too high.
    fn nearest_to(&self, name: &str) -> String {
        let mut inner = self.read.iter();
        match inner.find(|(_, members)| members.read.contains_key(name)) {
            Some((outer, _)) => format!("{outer}.{name}"),
            None => nearest(name, self.read.keys().map(String::as_str))
                .unwrap_or_default()
                .to_owned(),
        }
    }
}

/// The members that an object's schema lists, itself or in its parts.
fn names(schema: &Value, document: &Value) -> Vec<String> {
    let target = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
    let parts = schema["allOf"].as_array().into_iter().flatten();
    let parts = parts.chain(target.and_then(|pointer| document.pointer(pointer)));
    let own = schema["properties"].as_object().into_iter();
    own.flat_map(|members| members.keys().cloned())
        .chain(parts.flat_map(|part| names(part, document)))
        .collect()
}

struct Walk<'m, 'w> {
    members: &'m Members,
    path: &'w mut Vec<&'m str>,
    warnings: &'w mut Vec<String>,
}

#[derive(Deserialize)]
struct Name<'t>(#[serde(borrow)] Cow<'t, str>);

impl<'m> Walk<'m, '_> {
    fn with(&mut self, members: &'m Members) -> Walk<'m, '_> {
        Walk {
            members,
            path: self.path,
            warnings: self.warnings,
        }
    }

    fn warn_of(&mut self, name: &str) {
        if self.warnings.len() == MAX_WARNINGS {
            return;
        }
        let prefix: String = self.path.iter().flat_map(|&outer| [outer, "."]).collect();
        let warning = format!(
            "the member {} is not known, and is ignored; the nearest known one is \"{prefix}{}\"",
            quoted(&format!("{prefix}{name}")),
            self.members.nearest_to(name),
        );
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        if self.members.is_free_form() {
            IgnoredAny::deserialize(input).map(drop)
        } else {
            input.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object, an array or null")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let members = self.members;
        while items.next_element_seed(self.with(members))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        let members = self.members;
        while let Some(Name(name)) = object.next_key()? {
            if let Some((known, inner)) = members.read.get_key_value(name.as_ref()) {
                self.path.push(known);
                object.next_value_seed(self.with(inner))?;
                self.path.pop();
                continue;
            }
            // Null means absent, so nothing is lost by ignoring it.
            let has_value = object.next_value::<Option<IgnoredAny>>()?.is_some();
            if has_value && !members.tolerated.iter().any(|known| *known == name) {
                self.warn_of(&name);
            }
        }
        Ok(())
    }
}

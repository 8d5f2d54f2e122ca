//! Turns an event's JSON form into a datum, for publishers without an Avro library.

use std::{borrow::Cow, collections::BTreeMap};

use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};
use jsonschema_value::LazyInstance;
use rioni_model::quoted;

use super::{
    AvroSchema,
    binary::{put_bytes, put_long},
    json::NOT_FINITE,
    logical::{Logical, parse_decimal, rescaled},
    resolution::describe,
    table::{Field, Type},
};
use crate::{pointer_step, schema::report::line};

/// Unions make encoding a search, and defaults can be long.
const BASE_STEPS: usize = 100_000;
const STEPS_PER_EVENT_BYTE: usize = 64;
/// A default can lead to further defaults without end.
const MAX_DEPTH: usize = 256;

/// Why a value is not of its type.
struct Mismatch {
    /// Innermost first.
    steps: Vec<String>,
    cause: String,
}

impl Mismatch {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            steps: Vec::new(),
            cause: cause.into(),
        }
    }

    fn within(mut self, step: &str) -> Self {
        self.steps.push(pointer_step(step));
        self
    }
}

/// What a string holds where a decimal is expected. `"12"` could be its digits or its bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum DecimalStrings {
    Digits,
    Bytes,
    /// Bytes in an event as it was read, unless its reader has changed it since.
    Either,
    /// Perhaps the bytes of another schema's decimal, whose scale is not known.
    Unknown,
}

type Encoded = Result<(), Mismatch>;

struct Encoder<'a> {
    schema: &'a AvroSchema,
    decimal_strings: DecimalStrings,
    steps_left: usize,
    depth: usize,
    out: Vec<u8>,
}

impl AvroSchema {
    /// The payload of an event, whose `metadata` is passed over. A logical type may be in any rendering.
    pub(crate) fn encode(
        &self,
        event: JsonTextNode<'_>,
        decimal_strings: DecimalStrings,
    ) -> Result<Vec<u8>, String> {
        let only_field = [Field {
            name: "value".to_owned(),
            aliases: Vec::new(),
            default: None,
            node: 0,
        }];
        let fields = self.root_fields().unwrap_or(&only_field);
        let renamed = self.name_for_metadata().unwrap_or_default();
        self.encoded(event, decimal_strings, |encoder| {
            encoder.record(fields, event, Some(&renamed))
        })
    }

    /// The reverse of [`Self::to_plain_json`].
    pub(crate) fn encode_plain(&self, event: JsonTextNode<'_>) -> Result<Vec<u8>, String> {
        let root = |value| {
            self.encoded(event, DecimalStrings::Digits, |encoder| {
                encoder.value(0, value)
            })
        };
        let is_alone = event.as_object().is_some_and(|members| members.len() == 1);
        let wrapped = (event.as_object().and_then(|it| it.get(&"value".to_owned())))
            .filter(|_| is_alone && self.root_fields().is_none());
        root(event).or_else(|mismatch| wrapped.map_or(Err(mismatch), root))
    }

    fn encoded(
        &self,
        event: JsonTextNode<'_>,
        decimal_strings: DecimalStrings,
        write: impl FnOnce(&mut Encoder) -> Encoded,
    ) -> Result<Vec<u8>, String> {
        let mut encoder = Encoder {
            schema: self,
            decimal_strings,
            steps_left: BASE_STEPS + STEPS_PER_EVENT_BYTE * as_written(event).len(),
            depth: 0,
            out: Vec::new(),
        };
        let Err(Mismatch { steps, cause }) = write(&mut encoder) else {
            return Ok(encoder.out);
        };
        let place = (steps.iter().rev()).fold("#".to_owned(), |place, step| place + "/" + step);
        Err(line(&place, cause))
    }
}

impl Encoder<'_> {
    fn spend(&mut self, steps: usize) -> Encoded {
        self.steps_left = self.steps_left.saturating_sub(steps);
        match self.steps_left > 0 && self.depth < MAX_DEPTH {
            true => Ok(()),
            false => Err(Mismatch::new(
                "encoding this event takes too many steps or nests too deep (complexity)",
            )),
        }
    }

    fn value(&mut self, node: usize, value: JsonTextNode<'_>) -> Encoded {
        self.spend(1 + as_written(value).len() / 64)?;
        self.depth += 1;
        let schema = self.schema;
        let of = &schema.nodes[node];
        let outcome = match (of, value.as_object(), value.as_array()) {
            (Type::Union(branches), ..) => self.union(branches, value),
            (Type::Record(_, fields), Some(_), _) => self.record(fields, value, None),
            (Type::Map(values), Some(members), _) => {
                self.blocks(members.len(), members.members(), |this, (name, member)| {
                    put_bytes(&*name, &mut this.out);
                    this.value(*values, member).map_err(|it| it.within(&name))
                })
            }
            (Type::Array(items), _, Some(array)) => self.blocks(
                array.len(),
                array.elements().enumerate(),
                |this, (index, item)| {
                    this.value(*items, item)
                        .map_err(|it| it.within(&index.to_string()))
                },
            ),
            _ => (self.scalar(of, value)).ok_or_else(|| {
                Mismatch::new(format!(
                    "the value does not fit the type {}{}",
                    describe(of),
                    self.rule(of, value)
                ))
            }),
        };
        self.depth -= 1;
        outcome
    }

    fn blocks<T>(
        &mut self,
        count: usize,
        mut all: impl Iterator<Item = T>,
        put: impl Fn(&mut Self, T) -> Encoded,
    ) -> Encoded {
        if count > 0 {
            put_long(count as i64, &mut self.out);
        }
        all.try_for_each(|one| put(self, one))?;
        self.out.push(0);
        Ok(())
    }

    /// The first branch that takes the value. A `float` would round it, and bytes would misread a text, so they come last.
    fn union(&mut self, branches: &[usize], value: JsonTextNode<'_>) -> Encoded {
        let (nodes, start) = (&self.schema.nodes, self.out.len());
        let mut ordered = Vec::from_iter(branches.iter().enumerate());
        ordered.sort_by_key(|(_, branch)| match nodes[**branch] {
            Type::Float => 2,
            Type::Double | Type::Bytes(_) | Type::Fixed(..) => 1,
            _ => 0,
        });
        let mut mismatches = Vec::new();
        for (index, &branch) in ordered {
            put_long(index as i64, &mut self.out);
            match self.value(branch, value) {
                Ok(()) => return Ok(()),
                Err(_) if matches!(nodes[branch], Type::Null) => {}
                Err(mismatch) => mismatches.push(mismatch),
            }
            self.spend(1)?;
            self.out.truncate(start);
        }
        let only = mismatches.pop().filter(|_| mismatches.is_empty());
        Err(only.unwrap_or_else(|| Mismatch::new("no branch of the union takes the value")))
    }

    /// At the root, `metadata_as` is the name under which a field `metadata` stands.
    fn record(
        &mut self,
        fields: &[Field],
        value: JsonTextNode<'_>,
        metadata_as: Option<&str>,
    ) -> Encoded {
        let members = value
            .as_object()
            .into_iter()
            .flat_map(|object| object.members());
        let mut members = BTreeMap::from_iter(members);
        self.spend(members.len())?;
        if metadata_as.is_some() {
            members.remove("metadata");
        }
        for field in fields {
            let name = metadata_as
                .filter(|_| field.name == "metadata")
                .unwrap_or(&field.name);
            match (members.remove(name), &field.default) {
                (Some(member), _) => self
                    .value(field.node, member)
                    .map_err(|it| it.within(name))?,
                (None, Some(default)) => self.default(field.node, &default.to_string())?,
                (None, None) => {
                    return Err(Mismatch::new(format!(
                        "{} is a required field",
                        quoted(name)
                    )));
                }
            }
        }
        match members.keys().next() {
            Some(name) => Err(Mismatch::new(format!(
                "the schema has no field {}",
                quoted(name)
            ))),
            None => Ok(()),
        }
    }

    fn default(&mut self, node: usize, text: &str) -> Encoded {
        self.spend(text.len())?;
        let parsed =
            JsonText::parse(text.as_bytes()).map_err(|error| Mismatch::new(error.to_string()))?;
        let of_event = std::mem::replace(&mut self.decimal_strings, DecimalStrings::Bytes);
        let outcome = self.value(node, parsed.root());
        self.decimal_strings = of_event;
        outcome
    }

    fn scalar(&mut self, of: &Type, value: JsonTextNode<'_>) -> Option<()> {
        let text = value.as_string();
        let number = value
            .is_number()
            .then(|| String::from_utf8_lossy(as_written(value)));
        let count = |logical: Option<Logical>| {
            let count = match &text {
                Some(text) => logical?.time_count(text),
                None => rescaled(parse_decimal(number.as_ref()?)?, 19, 0)?
                    .try_into()
                    .ok(),
            };
            count.filter(|&count| logical.is_none_or(|it| it.time_text(count).is_some()))
        };
        let float = || {
            number
                .as_ref()
                .or(text.as_ref().filter(|text| NOT_FINITE.contains(&&***text)))
        };
        match of {
            Type::Null => value.is_null().then_some(())?,
            Type::Boolean => self.out.push(value.as_boolean()?.into()),
            Type::Int(logical) => {
                put_long(i32::try_from(count(*logical)?).ok()?.into(), &mut self.out)
            }
            Type::Long(logical) => put_long(count(*logical)?, &mut self.out),
            Type::Float => {
                let float: f32 = float()?.parse().ok()?;
                (float.is_finite() || text.is_some())
                    .then(|| self.out.extend(float.to_le_bytes()))?;
            }
            Type::Double => self.out.extend(float()?.parse::<f64>().ok()?.to_le_bytes()),
            Type::String(logical) => {
                let text =
                    text.filter(|text| logical.is_none() || uuid::Uuid::try_parse(text).is_ok())?;
                put_bytes(&*text, &mut self.out);
            }
            Type::Enum { symbols, .. } => {
                self.spend(symbols.len() / 8).ok()?;
                let text = text?;
                put_long(
                    symbols.iter().position(|symbol| *symbol == text)? as i64,
                    &mut self.out,
                );
            }
            Type::Bytes(logical) => {
                put_bytes(self.bytes(*logical, text, number, 0)?, &mut self.out)
            }
            Type::Fixed(_, size, logical) => {
                self.spend(*size).ok()?;
                let bytes = self.bytes(*logical, text, number, *size)?;
                (bytes.len() == *size).then(|| self.out.extend(bytes))?;
            }
            Type::Array(_) | Type::Map(_) | Type::Union(_) | Type::Record(..) => return None,
        }
        Some(())
    }

    /// A decimal is padded to `least_bytes`.
    fn bytes(
        &self,
        logical: Option<Logical>,
        text: Option<Cow<str>>,
        number: Option<Cow<str>>,
        least_bytes: usize,
    ) -> Option<Vec<u8>> {
        let raw = text.as_deref().and_then(|text| {
            text.chars()
                .map(|it| u8::try_from(it).ok())
                .collect::<Option<Vec<u8>>>()
        });
        let decimal = match logical {
            Some(Logical::Uuid) => {
                let uuid = uuid::Uuid::try_parse(&text?)
                    .ok()
                    .or_else(|| uuid::Uuid::from_slice(&raw?).ok());
                return Some(uuid?.into_bytes().into());
            }
            Some(decimal) if decimal.is_decimal() => decimal,
            _ => return raw,
        };
        let of_digits = |digits: &str| decimal.bytes_of_digits(digits, least_bytes);
        let Some(text) = text else {
            return of_digits(&number?);
        };
        match self.decimal_strings {
            DecimalStrings::Digits => of_digits(&text),
            DecimalStrings::Bytes => raw,
            DecimalStrings::Unknown => None,
            DecimalStrings::Either => {
                let raw = raw.filter(|raw| {
                    decimal
                        .json_of_bytes(raw)
                        .and_then(|it| of_digits(&it))
                        .is_some()
                });
                match parse_decimal(&text) {
                    Some(_) => of_digits(&text).filter(|_| raw.is_none()),
                    None => raw,
                }
            }
        }
    }

    /// What a value of a logical type must be like.
    fn rule(&self, of: &Type, value: JsonTextNode<'_>) -> &'static str {
        match of.logical() {
            Some(it)
                if it.is_decimal()
                    && value.is_string()
                    && self.decimal_strings != DecimalStrings::Digits =>
            {
                ": in an event that was read from a bus, this string could be digits or bytes; read with logical_types, or send a number"
            }
            Some(Logical::Decimal { .. }) => ": a number within that many digits and places",
            Some(Logical::Timestamp(_)) => {
                ": a time with its zone, such as 2024-04-11T12:06:31Z, or a count in that unit"
            }
            _ => "",
        }
    }
}

/// The parser shows this only in the form that it keeps for error reports. The tests of decimals fail if that changes.
fn as_written(node: JsonTextNode<'_>) -> &[u8] {
    match node.lazy_value() {
        LazyInstance::Deferred { bytes, .. } => bytes,
        LazyInstance::Ready(_) => &[],
    }
}

//! Checks a datum against its schema while writing it as JSON. That can be far larger than the
//! datum, so the writer can stop after any value and go on later.

use std::collections::HashSet;

use serde::Serialize;

use super::{
    AvroSchema,
    binary::{Blocks, Input},
    is_single_object,
    logical::{Logical, Rendering},
    table::{Field, Type},
};
use crate::{pointer_step, schema::report::line};

/// The floats that JSON has no number for.
pub const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
const MAX_NESTING: usize = 128;
/// A null costs no input, so the output needs a bound of its own. It bounds the work too.
const FREE_BYTES: usize = 4096;
const MAX_GROWTH: usize = 64;
/// A longer string is written in steps, since escapes make it up to six times as long.
const STRING_STEP_BYTES: usize = 4096;

/// How far a datum has been written. It borrows nothing, so it can be kept beside the datum.
#[derive(Default)]
pub struct JsonProgress {
    pub(super) has_begun: bool,
    read_bytes: usize,
    written_bytes: usize,
    /// Outermost first.
    open: Vec<OpenValue>,
    rendering: Rendering,
}

impl JsonProgress {
    pub fn new(rendering: Rendering) -> Self {
        Self {
            rendering,
            ..Self::default()
        }
    }
}

/// A value that has been begun. `begun` counts its fields, items or entries so far.
enum OpenValue {
    Record {
        node: usize,
        begun: usize,
    },
    Array {
        items: usize,
        blocks: Blocks,
        begun: usize,
    },
    Map {
        values: usize,
        blocks: Blocks,
        /// Where the latest key lies in the datum.
        key_at: Option<usize>,
    },
    String {
        left_bytes: usize,
        is_latin1: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Value,
    /// The fields of a root record without the braces, with this name for `metadata`.
    Fields {
        metadata_as: Option<&'a str>,
    },
}

pub struct JsonWriter<'a> {
    schema: &'a AvroSchema,
    datum: &'a [u8],
    has_foreign_header: bool,
    input: Input<'a>,
    shape: Shape<'a>,
    progress: &'a mut JsonProgress,
    /// For each depth, the keys of the open map. A writer that takes over sees only the later ones.
    keys: Vec<HashSet<&'a str>>,
}

pub fn put(value: impl Serialize, out: &mut Vec<u8>) {
    // Plain values cannot fail to reach a vector.
    let _ = serde_json::to_writer(out, &value);
}

impl<'a> JsonWriter<'a> {
    pub fn new(
        schema: &'a AvroSchema,
        payload: &'a [u8],
        shape: Shape<'a>,
        progress: &'a mut JsonProgress,
    ) -> Self {
        let datum = payload.strip_prefix(&schema.header).unwrap_or(payload);
        Self {
            schema,
            datum,
            has_foreign_header: datum.len() == payload.len() && is_single_object(payload),
            input: Input(&datum[progress.read_bytes..]),
            shape,
            progress,
            keys: Vec::new(),
        }
    }

    /// Appends until `out` has `enough_bytes`. Returns whether the datum is complete.
    pub fn write(&mut self, out: &mut Vec<u8>, enough_bytes: usize) -> Result<bool, String> {
        self.write_steps(out, enough_bytes).map_err(|mut cause| {
            if self.has_foreign_header {
                cause += " (the payload starts with C3 01, but not with this schema's fingerprint)";
            }
            line(&self.place(), cause)
        })
    }

    fn write_steps(&mut self, out: &mut Vec<u8>, enough_bytes: usize) -> Result<bool, String> {
        // What passed when it was published must pass in every rendering.
        let growth = match self.progress.rendering {
            Rendering::Underlying => MAX_GROWTH,
            Rendering::ForFilters | Rendering::Readable => 2 * MAX_GROWTH,
        };
        let most_bytes = (self.datum.len().saturating_mul(growth)).saturating_add(FREE_BYTES);
        loop {
            let start = out.len();
            if std::mem::replace(&mut self.progress.has_begun, true) {
                self.step(out)?;
            } else {
                self.begin(0, out)?;
            }
            self.progress.written_bytes += out.len() - start;
            self.progress.read_bytes = self.position();
            if self.progress.written_bytes > most_bytes {
                return Err(format!(
                    "as JSON, the payload exceeds {FREE_BYTES} bytes plus {MAX_GROWTH} times its size"
                ));
            }
            if self.progress.open.is_empty() {
                self.input.end()?;
                return Ok(true);
            }
            if out.len() >= enough_bytes {
                return Ok(false);
            }
        }
    }

    /// Writes a small value whole, and opens any other.
    fn begin(&mut self, node: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let schema = self.schema;
        match &schema.nodes[node] {
            Type::Null => out.extend_from_slice(b"null"),
            Type::Boolean => match self.input.array()? {
                [byte @ (0 | 1)] => put(byte == 1, out),
                _ => return Err("a boolean is neither 0 nor 1".into()),
            },
            Type::Int(logical) => {
                let int = i32::try_from(self.input.long()?);
                let int = int.map_err(|_| "an int has more than 32 bits")?;
                self.put_count(int.into(), *logical, out);
            }
            Type::Long(logical) => {
                let long = self.input.long()?;
                self.put_count(long, *logical, out);
            }
            Type::Float => put_float(f32::from_le_bytes(self.input.array()?), out),
            Type::Double => put_float(f64::from_le_bytes(self.input.array()?), out),
            Type::Bytes(logical) => {
                let bytes = self.input.bytes()?;
                self.begin_bytes(bytes, *logical, out);
            }
            Type::Fixed(_, size, logical) => {
                let bytes = self.input.take(*size)?;
                self.begin_bytes(bytes, *logical, out);
            }
            Type::String(_) => match self.input.text()? {
                short if short.len() <= STRING_STEP_BYTES => put(short, out),
                long => self.begin_string(long.len(), false, out),
            },
            Type::Enum { symbols, .. } => {
                put_name(self.choose(symbols, "enum has no symbol")?, out);
            }
            Type::Union(branches) => {
                let branch = self.choose(branches, "union has no branch")?;
                self.begin(*branch, out)?;
            }
            _ if self.progress.open.len() == MAX_NESTING => {
                return Err(format!("nesting is deeper than {MAX_NESTING} levels"));
            }
            Type::Record(..) => {
                out.extend(self.has_braces().then_some(b'{'));
                self.progress
                    .open
                    .push(OpenValue::Record { node, begun: 0 });
            }
            Type::Array(items) => {
                out.push(b'[');
                self.progress.open.push(OpenValue::Array {
                    items: *items,
                    blocks: Blocks::default(),
                    begun: 0,
                });
            }
            Type::Map(values) => {
                out.push(b'{');
                self.keys.truncate(self.progress.open.len());
                self.progress.open.push(OpenValue::Map {
                    values: *values,
                    blocks: Blocks::default(),
                    key_at: None,
                });
            }
        }
        Ok(())
    }

    fn shown(&self, logical: Option<Logical>) -> Option<Logical> {
        logical.filter(|logical| self.progress.rendering.shows(*logical))
    }

    fn put_count(&self, count: i64, logical: Option<Logical>, out: &mut Vec<u8>) {
        match self
            .shown(logical)
            .and_then(|logical| logical.time_text(count))
        {
            Some(text) => put(text, out),
            None => put(count, out),
        }
    }

    fn begin_bytes(&mut self, bytes: &[u8], logical: Option<Logical>, out: &mut Vec<u8>) {
        match self
            .shown(logical)
            .and_then(|logical| logical.json_of_bytes(bytes))
        {
            Some(json) => out.extend_from_slice(json.as_bytes()),
            None => self.begin_string(bytes.len(), true, out),
        }
    }

    /// Goes back to the start of the content that has just been read.
    fn begin_string(&mut self, left_bytes: usize, is_latin1: bool, out: &mut Vec<u8>) {
        self.input = Input(&self.datum[self.position() - left_bytes..]);
        out.push(b'"');
        self.progress.open.push(OpenValue::String {
            left_bytes,
            is_latin1,
        });
    }

    /// Begins the next part of the innermost open value, or closes it.
    fn step(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        match self.progress.open.pop() {
            Some(OpenValue::Record { node, begun }) => self.next_field(node, begun, out),
            Some(OpenValue::Array {
                items,
                mut blocks,
                begun,
            }) => {
                if !blocks.has_next(&mut self.input)? {
                    out.push(b']');
                    return Ok(());
                }
                out.extend((begun > 0).then_some(b','));
                self.progress.open.push(OpenValue::Array {
                    items,
                    blocks,
                    begun: begun + 1,
                });
                self.begin(items, out)
            }
            Some(OpenValue::Map {
                values,
                blocks,
                key_at,
            }) => self.next_entry(values, blocks, key_at.is_none(), out),
            Some(OpenValue::String {
                left_bytes,
                is_latin1,
            }) => self.more_of_string(left_bytes, is_latin1, out),
            None => Ok(()),
        }
    }

    fn next_field(&mut self, node: usize, index: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let Some(field) = self.fields(node).get(index) else {
            out.extend(self.has_braces().then_some(b'}'));
            return Ok(());
        };
        let name = match self.shape {
            Shape::Fields {
                metadata_as: Some(name),
            } if self.progress.open.is_empty() && field.name == "metadata" => name,
            _ => &field.name,
        };
        out.extend((index > 0).then_some(b','));
        put_name(name, out);
        out.push(b':');
        let begun = index + 1;
        self.progress.open.push(OpenValue::Record { node, begun });
        self.begin(field.node, out)
    }

    fn next_entry(
        &mut self,
        values: usize,
        mut blocks: Blocks,
        is_first: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if !blocks.has_next(&mut self.input)? {
            out.push(b'}');
            return Ok(());
        }
        let key_at = Some(self.position());
        let key = self.input.text()?;
        out.extend((!is_first).then_some(b','));
        put(key, out);
        out.push(b':');
        let depth = self.progress.open.len();
        self.progress.open.push(OpenValue::Map {
            values,
            blocks,
            key_at,
        });
        self.keys.resize_with(depth + 1, HashSet::new);
        // Readers would disagree on its value.
        if !self.keys[depth].insert(key) {
            return Err("the map has this key twice".into());
        }
        self.begin(values, out)
    }

    fn more_of_string(
        &mut self,
        left_bytes: usize,
        is_latin1: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let step = &self.input.0[..left_bytes.min(STRING_STEP_BYTES)];
        let taken = if is_latin1 {
            let text = String::from_iter(step.iter().copied().map(char::from));
            put_escaped(&text, out);
            step.len()
        } else {
            // The step may end within a character.
            let text = step.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            put_escaped(text, out);
            text.len()
        };
        self.input.take(taken)?;
        match left_bytes - taken {
            0 => out.push(b'"'),
            left_bytes => self.progress.open.push(OpenValue::String {
                left_bytes,
                is_latin1,
            }),
        }
        Ok(())
    }

    /// Of a record that is not among the open values.
    fn has_braces(&self) -> bool {
        matches!(self.shape, Shape::Value) || !self.progress.open.is_empty()
    }

    fn fields(&self, record: usize) -> &'a [Field] {
        match &self.schema.nodes[record] {
            Type::Record(_, fields) => fields,
            _ => &[],
        }
    }

    fn position(&self) -> usize {
        self.datum.len() - self.input.0.len()
    }

    /// A JSON pointer to the value that is being written.
    fn place(&self) -> String {
        let step = |open: &OpenValue| match open {
            OpenValue::Record { node, begun } => {
                Some(self.fields(*node)[begun.checked_sub(1)?].name.clone())
            }
            OpenValue::Array { begun, .. } => Some(begun.checked_sub(1)?.to_string()),
            OpenValue::Map { key_at, .. } => {
                let key = Input(&self.datum[(*key_at)?..]).text().ok()?;
                Some(pointer_step(key))
            }
            OpenValue::String { .. } => None,
        };
        let steps = self.progress.open.iter().filter_map(step);
        steps.fold("#".to_owned(), |place, step| place + "/" + &step)
    }

    fn choose<'t, T>(&mut self, among: &'t [T], cause: &str) -> Result<&'t T, String> {
        let index = self.input.long()?;
        let chosen = usize::try_from(index)
            .ok()
            .and_then(|index| among.get(index));
        chosen.ok_or_else(|| format!("the {cause} {index}"))
    }
}

/// The content of a JSON string, without its quotes.
pub fn put_escaped(text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    put(text, out);
    out.pop();
    out.remove(start);
}

/// Avro's names have only letters, digits and underscores.
fn put_name(name: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    out.push(b'"');
}

fn put_float(number: impl Serialize + Into<f64> + Copy, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => put("Infinity", out),
        f64::NEG_INFINITY => put("-Infinity", out),
        wide if wide.is_nan() => put("NaN", out),
        _ => put(number, out),
    }
}

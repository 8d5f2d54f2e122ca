//! Checks a datum against its schema while writing it as JSON.

use std::collections::HashSet;

use serde::Serialize;

use super::{
    AvroSchema,
    binary::{Blocks, Input},
    is_single_object,
    table::Node,
};
use crate::schema::report::line;

const MAX_NESTING: usize = 128;
/// A null costs no input, so the output needs a bound of its own. It bounds the work too.
const FREE_BYTES: usize = 4096;
const MAX_GROWTH: usize = 64;

struct Fault {
    /// Innermost first.
    path: Vec<String>,
    cause: String,
}

impl<T: Into<String>> From<T> for Fault {
    fn from(cause: T) -> Self {
        Self {
            path: Vec::new(),
            cause: cause.into(),
        }
    }
}

impl Fault {
    fn within(mut self, step: impl ToString) -> Self {
        self.path
            .push(step.to_string().replace('~', "~0").replace('/', "~1"));
        self
    }
}

/// `metadata_as` renames the root's field `metadata`.
pub fn convert(
    schema: &AvroSchema,
    payload: &[u8],
    metadata_as: Option<&str>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let (start, datum) = (
        out.len(),
        payload.strip_prefix(&schema.header).unwrap_or(payload),
    );
    let mut writer = Writer {
        nodes: &schema.nodes,
        input: Input(datum),
        most_bytes: datum
            .len()
            .saturating_mul(MAX_GROWTH)
            .saturating_add(start + FREE_BYTES),
        metadata_as,
        out,
    };
    let written = writer.value(0, 0).and_then(|()| Ok(writer.input.end()?));
    written.map_err(|Fault { path, mut cause }| {
        out.truncate(start);
        if datum.len() == payload.len() && is_single_object(payload) {
            cause += " (the payload starts with C3 01, but not with this schema's fingerprint)";
        }
        let place = path
            .iter()
            .rev()
            .fold("#".to_owned(), |place, step| place + "/" + step);
        line(&place, cause)
    })
}

pub fn put(value: impl Serialize, out: &mut Vec<u8>) {
    // Plain values cannot fail to reach a vector.
    let _ = serde_json::to_writer(out, &value);
}

struct Writer<'a> {
    nodes: &'a [Node],
    input: Input<'a>,
    most_bytes: usize,
    metadata_as: Option<&'a str>,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn value(&mut self, node: usize, depth: usize) -> Result<(), Fault> {
        let nodes = self.nodes;
        match &nodes[node] {
            Node::Null => put((), self.out),
            Node::Boolean => match self.input.array()? {
                [byte @ (0 | 1)] => put(byte == 1, self.out),
                _ => return Err("a boolean is neither 0 nor 1".into()),
            },
            Node::Int => {
                let int = i32::try_from(self.input.long()?);
                put(int.map_err(|_| "an int has more than 32 bits")?, self.out);
            }
            Node::Long => put(self.input.long()?, self.out),
            Node::Float => put_float(f32::from_le_bytes(self.input.array()?), self.out),
            Node::Double => put_float(f64::from_le_bytes(self.input.array()?), self.out),
            Node::Bytes(_) => put_latin1(self.input.bytes()?, self.out),
            Node::Fixed(_, size, _) => put_latin1(self.input.take(*size)?, self.out),
            Node::String => put(self.input.text()?, self.out),
            Node::Enum { symbols, .. } => {
                put(self.choose(symbols, "enum has no symbol")?, self.out)
            }
            Node::Union(branches) => {
                let branch = self.choose(branches, "union has no branch")?;
                self.value(*branch, depth)?;
            }
            _ if depth == MAX_NESTING => {
                return Err(format!("nesting is deeper than {MAX_NESTING} levels").into());
            }
            Node::Record(_, fields) => {
                self.out.push(b'{');
                for (index, field) in fields.iter().enumerate() {
                    let renamed = self
                        .metadata_as
                        .filter(|_| depth == 0 && field.name == "metadata");
                    self.key(index, renamed.unwrap_or(&field.name));
                    self.value(field.node, depth + 1)
                        .map_err(|fault| fault.within(&field.name))?;
                }
                self.out.push(b'}');
            }
            Node::Array(items) => self.array(*items, depth + 1)?,
            Node::Map(values) => self.map(*values, depth + 1)?,
        }
        if self.out.len() > self.most_bytes {
            return Err(format!(
                "as JSON, the payload exceeds {FREE_BYTES} bytes plus {MAX_GROWTH} times its size"
            )
            .into());
        }
        Ok(())
    }

    fn array(&mut self, items: usize, depth: usize) -> Result<(), Fault> {
        let (mut blocks, mut index) = (Blocks::default(), 0_usize);
        self.out.push(b'[');
        while blocks.has_next(&mut self.input)? {
            self.out.extend((index > 0).then_some(b','));
            self.value(items, depth)
                .map_err(|fault| fault.within(index))?;
            index += 1;
        }
        self.out.push(b']');
        Ok(())
    }

    fn map(&mut self, values: usize, depth: usize) -> Result<(), Fault> {
        let (mut blocks, mut keys) = (Blocks::default(), HashSet::new());
        self.out.push(b'{');
        while blocks.has_next(&mut self.input)? {
            let key = self.input.text()?;
            self.key(keys.len(), key);
            // Readers would disagree on its value.
            if !keys.insert(key) {
                return Err(Fault::from("the map has this key twice").within(key));
            }
            self.value(values, depth)
                .map_err(|fault| fault.within(key))?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn key(&mut self, index: usize, key: &str) {
        self.out.extend((index > 0).then_some(b','));
        put(key, self.out);
        self.out.push(b':');
    }

    fn choose<'t, T>(&mut self, among: &'t [T], fault: &str) -> Result<&'t T, Fault> {
        let index = self.input.long()?;
        let chosen = usize::try_from(index)
            .ok()
            .and_then(|index| among.get(index));
        chosen.ok_or_else(|| format!("the {fault} {index}").into())
    }
}

fn put_float(number: impl Serialize + Into<f64> + Copy, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => put("Infinity", out),
        f64::NEG_INFINITY => put("-Infinity", out),
        wide if wide.is_nan() => put("NaN", out),
        _ => put(number, out),
    }
}

fn put_latin1(bytes: &[u8], out: &mut Vec<u8>) {
    put(
        String::from_iter(bytes.iter().copied().map(char::from)),
        out,
    );
}

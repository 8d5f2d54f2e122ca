//! The specification's schema resolution: whether a reader can read all that a writer can write.

use std::collections::{HashMap, HashSet};

use super::table::{Field, Type, TypeName};
use crate::schema::report::{Lines, line};

/// Two schemas can have as many pairs of types as the product of their sizes.
const MAX_STEPS: usize = 2_000_000;

/// The reader's record and field in which a type stands, unless it is the root.
type FieldPath<'a> = Option<(&'a str, &'a str)>;

/// One line for each break.
pub fn breaks(reader: &[Type], writer: &[Type]) -> Vec<String> {
    let mut resolver = Resolver {
        reader,
        writer,
        pending: vec![(0, 0, None)],
        seen: HashSet::new(),
        steps: 0,
        breaks: Lines::default(),
    };
    while let Some((reads, writes, place)) = resolver.pending.pop() {
        resolver.compare(reads, writes, place);
        if resolver.steps > MAX_STEPS {
            return vec![format!(
                "the schemas take more than {MAX_STEPS} steps to compare"
            )];
        }
    }
    resolver.breaks.finish()
}

struct Resolver<'a> {
    reader: &'a [Type],
    writer: &'a [Type],
    pending: Vec<(usize, usize, FieldPath<'a>)>,
    seen: HashSet<(usize, usize)>,
    steps: usize,
    breaks: Lines,
}

impl<'a> Resolver<'a> {
    fn compare(&mut self, reads: usize, writes: usize, place: FieldPath<'a>) {
        let nodes = self.reader;
        let reader = &self.reader[reads];
        let writer = &self.writer[writes];
        self.steps += weight(reader);
        match (reader, writer) {
            (_, Type::Union(branches)) => {
                self.steps += branches.len();
                self.pending
                    .extend(branches.iter().map(|branch| (reads, *branch, place)));
            }
            (Type::Union(branches), _) => {
                let weights = branches.iter().map(|branch| weight(&nodes[*branch]));
                self.steps += weights.sum::<usize>();
                let candidates = branches
                    .iter()
                    .filter(|branch| matches(&nodes[**branch], writer));
                let full_name = |node: &'a Type| node.named().map(|named| &named.name);
                match candidates
                    .min_by_key(|branch| full_name(&nodes[**branch]) != full_name(writer))
                {
                    Some(branch) => self.pending.push((*branch, writes, place)),
                    None => self.report(place, || {
                        format!("no branch of the reader's union takes {}", describe(writer))
                    }),
                }
            }
            _ if !matches(reader, writer) => {
                let cause = || {
                    format!(
                        "{} cannot be read as {}",
                        describe(writer),
                        describe(reader)
                    )
                };
                self.report(place, cause);
            }
            _ if !self.seen.insert((reads, writes)) => {}
            (Type::Array(reads), Type::Array(writes)) | (Type::Map(reads), Type::Map(writes)) => {
                self.pending.push((*reads, *writes, place));
            }
            (Type::Record(record, wanted), Type::Record(_, written)) => {
                self.fields(&record.name, wanted, written)
            }
            (
                Type::Enum {
                    symbols,
                    has_default: false,
                    ..
                },
                Type::Enum {
                    symbols: written, ..
                },
            ) => {
                self.steps += symbols.len() + written.len();
                let known: HashSet<_> = symbols.iter().collect();
                for symbol in written.iter().filter(|symbol| !known.contains(symbol)) {
                    self.report(place, || {
                        format!("the reader's enum has no default, and lacks the symbol {symbol}")
                    });
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, record: &'a str, wanted: &'a [Field], written: &[Field]) {
        self.steps += written.len();
        let written: HashMap<_, _> = written
            .iter()
            .map(|field| (&field.name, field.node))
            .collect();
        for field in wanted.iter().rev() {
            self.steps += 1 + field.aliases.len();
            let place = Some((record, field.name.as_str()));
            let mut names = [&field.name].into_iter().chain(&field.aliases);
            match names.find_map(|name| written.get(name)) {
                Some(writes) => self.pending.push((field.node, *writes, place)),
                None if field.default.is_some() => {}
                None => self.report(place, || {
                    "the writer lacks this field, and the reader has no default for it".into()
                }),
            }
        }
    }

    fn report(&mut self, place: FieldPath, cause: impl FnOnce() -> String) {
        self.breaks.push(|| match place {
            Some((record, field)) => line(&format!("{record}.{field}"), cause()),
            None => line("the root", cause()),
        });
    }
}

/// The cost of `matches` with this reader.
fn weight(reader: &Type) -> usize {
    1 + reader.named().map_or(0, |named| named.aliases.len())
}

/// Looks at neither's inner types.
fn matches(reader: &Type, writer: &Type) -> bool {
    let logical = reader.logical().zip(writer.logical());
    let is_named_alike = reader
        .named()
        .zip(writer.named())
        .is_none_or(|(reader, writer)| answers_to(reader, writer));
    is_named_alike
        // The same number would be another time, and the same bytes another amount.
        && logical.is_none_or(|(reader, writer)| reader == writer)
        && match (reader, writer) {
            (Type::Long(_), Type::Int(_))
            | (Type::Float, Type::Int(_) | Type::Long(_))
            | (Type::Double, Type::Int(_) | Type::Long(_) | Type::Float) => true,
            (Type::String(_), Type::Bytes(logical)) | (Type::Bytes(logical), Type::String(_)) => logical.is_none(),
            (Type::Fixed(_, size, _), Type::Fixed(_, written, _)) => size == written,
            _ => reader.kind() == writer.kind(),
        }
}

/// Names match without their namespaces.
fn answers_to(reader: &TypeName, writer: &TypeName) -> bool {
    let written = writer.name.rsplit('.').next();
    let mut names = [&reader.name].into_iter().chain(&reader.aliases);
    names.any(|name| name.rsplit('.').next() == written)
}

pub fn describe(node: &Type) -> String {
    let mut text = node.kind().to_owned();
    if let Some(named) = node.named() {
        text += &format!(" {}", named.name);
    }
    if let Type::Fixed(_, size, _) = node {
        text += &format!(" of {size} bytes");
    }
    if let Some(logical) = node.logical() {
        text += &format!(" as {logical}");
    }
    text
}

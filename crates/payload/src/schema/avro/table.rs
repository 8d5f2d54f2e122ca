//! A schema as a flat table, in which a reference to a name is an index like any other.

use std::collections::{BTreeMap, HashMap};

use apache_avro::schema::{
    DecimalSchema, FixedSchema, InnerDecimalSchema, Name, RecordSchema, Schema, UuidSchema,
};
use serde_json::{Value, json};

use super::{
    logical::Logical,
    parsing::{ALIASES, DEFAULT},
};

const MILLIS: i64 = 1000;
const MICROS: i64 = 1_000_000;
const NANOS: i64 = 1_000_000_000;

#[derive(Debug)]
pub enum Type {
    Null,
    Boolean,
    Int(Option<Logical>),
    Long(Option<Logical>),
    Float,
    Double,
    Bytes(Option<Logical>),
    String(Option<Logical>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(TypeName, Vec<Field>),
    Enum {
        named: TypeName,
        symbols: Vec<String>,
        has_default: bool,
    },
    Fixed(TypeName, usize, Option<Logical>),
}

#[derive(Debug)]
pub struct TypeName {
    /// With its namespace.
    pub name: String,
    pub aliases: Vec<String>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub default: Option<Value>,
    pub node: usize,
}

impl Type {
    pub fn named(&self) -> Option<&TypeName> {
        match self {
            Self::Record(named, _) | Self::Enum { named, .. } | Self::Fixed(named, ..) => {
                Some(named)
            }
            _ => None,
        }
    }

    pub fn logical(&self) -> Option<Logical> {
        match self {
            Self::Int(logical)
            | Self::Long(logical)
            | Self::Bytes(logical)
            | Self::String(logical)
            | Self::Fixed(.., logical) => *logical,
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int(_) => "int",
            Self::Long(_) => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes(_) => "bytes",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record(..) => "record",
            Self::Enum { .. } => "enum",
            Self::Fixed(..) => "fixed",
        }
    }
}

/// The table, and the schema's Parsing Canonical Form.
pub fn compile(schema: &Schema) -> Result<(Vec<Type>, String), String> {
    let mut table = Table::default();
    let (_, canonical) = table.add(schema)?;
    Ok((table.nodes, canonical.to_string()))
}

#[derive(Default)]
struct Table {
    nodes: Vec<Type>,
    names: HashMap<String, usize>,
}

type CustomAttributes = BTreeMap<String, Value>;

impl Table {
    fn add(&mut self, schema: &Schema) -> Result<(usize, Value), String> {
        let index = self.nodes.len();
        let primitive = |node: Type| {
            let canonical = node.kind().into();
            (node, canonical)
        };
        let long = |logical| primitive(Type::Long(Some(logical)));
        if let Schema::Ref { name } = schema {
            let name = name.fullname(None);
            let known = self
                .names
                .get(&name)
                .ok_or_else(|| format!("{name} is not defined"))?;
            return Ok((*known, name.into()));
        }
        self.nodes.push(Type::Null);
        let (node, canonical) = match schema {
            Schema::Null | Schema::Ref { .. } => primitive(Type::Null),
            Schema::Boolean => primitive(Type::Boolean),
            Schema::Int => primitive(Type::Int(None)),
            Schema::Date => primitive(Type::Int(Some(Logical::Date))),
            Schema::TimeMillis => primitive(Type::Int(Some(Logical::Time(MILLIS)))),
            Schema::Long => primitive(Type::Long(None)),
            Schema::TimeMicros => long(Logical::Time(MICROS)),
            Schema::TimestampMillis => long(Logical::Timestamp(MILLIS)),
            Schema::TimestampMicros => long(Logical::Timestamp(MICROS)),
            Schema::TimestampNanos => long(Logical::Timestamp(NANOS)),
            Schema::LocalTimestampMillis => long(Logical::LocalTimestamp(MILLIS)),
            Schema::LocalTimestampMicros => long(Logical::LocalTimestamp(MICROS)),
            Schema::LocalTimestampNanos => long(Logical::LocalTimestamp(NANOS)),
            Schema::Float => primitive(Type::Float),
            Schema::Double => primitive(Type::Double),
            Schema::Bytes => primitive(Type::Bytes(None)),
            Schema::BigDecimal => primitive(Type::Bytes(Some(Logical::BigDecimal))),
            Schema::Uuid(UuidSchema::Bytes) => primitive(Type::Bytes(Some(Logical::Uuid))),
            Schema::String => primitive(Type::String(None)),
            Schema::Uuid(UuidSchema::String) => primitive(Type::String(Some(Logical::Uuid))),
            Schema::Fixed(fixed) => self.fixed(fixed, None)?,
            Schema::Duration(fixed) => self.fixed(fixed, Some(Logical::Duration))?,
            Schema::Uuid(UuidSchema::Fixed(fixed)) => self.fixed(fixed, Some(Logical::Uuid))?,
            Schema::Decimal(DecimalSchema {
                precision,
                scale,
                inner,
            }) => {
                let decimal = Some(Logical::Decimal {
                    precision: precision.get(),
                    scale: *scale,
                });
                match inner {
                    InnerDecimalSchema::Bytes => primitive(Type::Bytes(decimal)),
                    InnerDecimalSchema::Fixed(fixed) => self.fixed(fixed, decimal)?,
                }
            }
            Schema::Array(array) => {
                let (node, items) = self.add(&array.items)?;
                (Type::Array(node), json!({"type": "array", "items": items}))
            }
            Schema::Map(map) => {
                let (node, values) = self.add(&map.types)?;
                (Type::Map(node), json!({"type": "map", "values": values}))
            }
            Schema::Union(union) => {
                let branches = union.variants().iter().map(|branch| self.add(branch));
                let (nodes, forms): (_, Vec<Value>) = branches.collect::<Result<_, _>>()?;
                (Type::Union(nodes), forms.into())
            }
            Schema::Record(record) => self.record(record)?,
            Schema::Enum(it) => {
                let named = self.define(&it.name, &it.attributes)?;
                let canonical = json!({"name": named.name, "type": "enum", "symbols": it.symbols});
                let node = Type::Enum {
                    named,
                    symbols: it.symbols.clone(),
                    has_default: it.default.is_some(),
                };
                (node, canonical)
            }
        };
        self.nodes[index] = node;
        Ok((index, canonical))
    }

    fn record(&mut self, record: &RecordSchema) -> Result<(Type, Value), String> {
        let named = self.define(&record.name, &record.attributes)?;
        let mut fields = Vec::new();
        let mut forms = Vec::new();
        for field in &record.fields {
            let (node, form) = self.add(&field.schema)?;
            forms.push(json!({"name": field.name, "type": form}));
            fields.push(Field {
                name: field.name.clone(),
                aliases: aliases(&field.custom_attributes),
                default: field.custom_attributes.get(DEFAULT).cloned(),
                node,
            });
        }
        let canonical = json!({"name": named.name, "type": "record", "fields": forms});
        Ok((Type::Record(named, fields), canonical))
    }

    fn fixed(
        &mut self,
        fixed: &FixedSchema,
        logical: Option<Logical>,
    ) -> Result<(Type, Value), String> {
        let named = self.define(&fixed.name, &fixed.attributes)?;
        let canonical = json!({"name": named.name, "type": "fixed", "size": fixed.size});
        Ok((Type::Fixed(named, fixed.size, logical), canonical))
    }

    /// Names the node that was added last.
    fn define(&mut self, name: &Name, attributes: &CustomAttributes) -> Result<TypeName, String> {
        let name = name.fullname(None);
        match self.names.insert(name.clone(), self.nodes.len() - 1) {
            Some(_) => Err(format!("{name} is defined twice")),
            None => Ok(TypeName {
                name,
                aliases: aliases(attributes),
            }),
        }
    }
}

fn aliases(attributes: &CustomAttributes) -> Vec<String> {
    let aliases = attributes.get(ALIASES).and_then(Value::as_array);
    let names = aliases.into_iter().flatten().filter_map(Value::as_str);
    names.map(str::to_owned).collect()
}

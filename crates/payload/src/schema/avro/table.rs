//! A schema as a flat table, in which a reference to a name is an index like any other.

use std::collections::{BTreeMap, HashMap};

use apache_avro::schema::{
    DecimalSchema, FixedSchema, InnerDecimalSchema, Name, RecordSchema, Schema, UuidSchema,
};
use serde_json::{Value, json};

use super::parsing::{ALIASES, DEFAULT};

/// Precision and scale, if the type is a decimal.
pub type Decimal = Option<(usize, usize)>;

#[derive(Debug)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes(Decimal),
    String,
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(TypeName, Vec<Field>),
    Enum {
        named: TypeName,
        symbols: Vec<String>,
        has_default: bool,
    },
    Fixed(TypeName, usize, Decimal),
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

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes(_) => "bytes",
            Self::String => "string",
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
            Schema::Int | Schema::Date | Schema::TimeMillis => primitive(Type::Int),
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => primitive(Type::Long),
            Schema::Float => primitive(Type::Float),
            Schema::Double => primitive(Type::Double),
            Schema::Bytes | Schema::BigDecimal | Schema::Uuid(UuidSchema::Bytes) => {
                primitive(Type::Bytes(None))
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => primitive(Type::String),
            Schema::Fixed(fixed)
            | Schema::Duration(fixed)
            | Schema::Uuid(UuidSchema::Fixed(fixed)) => self.fixed(fixed, None)?,
            Schema::Decimal(DecimalSchema {
                precision,
                scale,
                inner,
            }) => {
                let decimal = Some((precision.get(), *scale));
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

    fn fixed(&mut self, fixed: &FixedSchema, decimal: Decimal) -> Result<(Type, Value), String> {
        let named = self.define(&fixed.name, &fixed.attributes)?;
        let canonical = json!({"name": named.name, "type": "fixed", "size": fixed.size});
        Ok((Type::Fixed(named, fixed.size, decimal), canonical))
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

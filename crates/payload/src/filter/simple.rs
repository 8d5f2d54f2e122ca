//! The commonest filters, judged on the scanner's tape: members compared with literals.
//!
//! They take time in proportion to the event. Wherever CEL would fail, convert or be asked
//! anything else, the answer here is `None`, and CEL gives it.

use std::cmp::Ordering;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr, LiteralValue, operators::*},
};

use super::{VARIABLE, tree};
use crate::tape::{Kind, Node};

/// Tests and the operators between them. Each test may read the whole event.
const MAX_NODES: usize = 32;
/// From here on, different integers can have the same nearest double.
const EXACT_BELOW: f64 = (1_u64 << 53) as f64;

#[derive(Debug)]
pub enum Condition {
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
    /// Of the value at this path.
    Test(Vec<String>, Test),
}

#[derive(Debug)]
pub enum Test {
    Has(String),
    IsAmong(Vec<Literal>),
    /// Whether it is ordered so to the literal.
    Orders(Literal, fn(Ordering) -> bool),
    Text(String, fn(&str, &str) -> bool),
}

#[derive(Debug)]
pub enum Literal {
    /// `null`, `true` or `false`.
    Word(Kind, String),
    Number(f64),
    String(String),
}

impl Condition {
    /// For a tree as it was parsed. `None` if the filter is not simple.
    pub fn of(node: &IdedExpr) -> Option<Self> {
        let mut nodes_left = MAX_NODES;
        Self::within(node, &mut nodes_left)
    }

    fn within(node: &IdedExpr, nodes_left: &mut usize) -> Option<Self> {
        *nodes_left = nodes_left.checked_sub(1)?;
        let mut all = |nodes: &[IdedExpr]| -> Option<Vec<Self>> {
            (nodes.iter().map(|node| Self::within(node, nodes_left))).collect()
        };
        match &node.expr {
            Expr::Select(select) if select.test => {
                let test = Test::Has(select.field.clone());
                Some(Self::Test(path(&select.operand)?, test))
            }
            Expr::Call(call) => match call.func_name.as_str() {
                LOGICAL_NOT => Some(Self::Not(Box::new(all(&call.args)?.pop()?))),
                LOGICAL_AND => all(&call.args).map(Self::And),
                LOGICAL_OR => all(&call.args).map(Self::Or),
                NOT_EQUALS => Some(Self::Not(Box::new(Self::comparison(call)?))),
                _ => Self::comparison(call),
            },
            _ => {
                let test = Test::IsAmong(vec![Literal::Word(Kind::Boolean, true.to_string())]);
                Some(Self::Test(path(node)?, test))
            }
        }
    }

    fn comparison(call: &CallExpr) -> Option<Self> {
        let (member, other) = match (&call.target, &call.args[..]) {
            (None, [member, other]) => (member, other),
            (Some(member), [other]) => (&**member, other),
            _ => return None,
        };
        let orders = |holds| Some(Test::Orders(Literal::of(other)?, holds));
        let text = |holds| Some(Test::Text(tree::string(other)?.to_owned(), holds));
        let test = match (call.func_name.as_str(), &other.expr) {
            (EQUALS | NOT_EQUALS, _) => Test::IsAmong(vec![Literal::of(other)?]),
            (IN, Expr::List(list)) if list.optional_indices.is_empty() => Test::IsAmong(
                list.elements
                    .iter()
                    .map(Literal::of)
                    .collect::<Option<_>>()?,
            ),
            (LESS, _) => orders(Ordering::is_lt)?,
            (LESS_EQUALS, _) => orders(Ordering::is_le)?,
            (GREATER, _) => orders(Ordering::is_gt)?,
            (GREATER_EQUALS, _) => orders(Ordering::is_ge)?,
            ("startsWith", _) => text(|text, part| text.starts_with(part))?,
            ("endsWith", _) => text(|text, part| text.ends_with(part))?,
            ("contains", _) => text(|text, part| text.contains(part))?,
            _ => return None,
        };
        Some(Self::Test(path(member)?, test))
    }

    pub fn holds(&self, event: Node<'_>) -> Option<bool> {
        let first_other = |parts: &[Self], usual| {
            let mut verdicts = parts.iter().map(|part| part.holds(event));
            (verdicts.find(|it| *it != Some(usual))).unwrap_or(Some(usual))
        };
        match self {
            Self::Not(inner) => inner.holds(event).map(|holds| !holds),
            Self::And(parts) => first_other(parts, true),
            Self::Or(parts) => first_other(parts, false),
            Self::Test(path, test) => test.passes(
                path.iter()
                    .try_fold(event, |node, name| node.member(name))?,
            ),
        }
    }
}

impl Test {
    fn passes(&self, value: Node<'_>) -> Option<bool> {
        match self {
            Self::Has(name) => (value.kind() == Kind::Object).then(|| value.member(name).is_some()),
            Self::IsAmong(literals) => {
                let value = Scalar::of(value)?;
                let mut orders = literals.iter().map(|literal| value.order_to(literal));
                orders.try_fold(false, |found, order| Some(found || order?.is_eq()))
            }
            Self::Orders(Literal::Word(..), _) => None,
            Self::Orders(literal, holds) => Scalar::of(value)?.order_to(literal).map(holds),
            Self::Text(part, holds) => Some(holds(&value.as_string()?, part)),
        }
    }
}

/// A value, read once for all the literals that it is compared with.
enum Scalar<'a> {
    Word(Kind, &'a str),
    Number(f64),
    String(std::borrow::Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    fn of(value: Node<'a>) -> Option<Self> {
        match value.kind() {
            kind @ (Kind::Null | Kind::Boolean) => Some(Self::Word(kind, value.text())),
            Kind::Integer | Kind::Number => exact(value.as_f64()?).map(Self::Number),
            Kind::String => value.as_string().map(Self::String),
            Kind::Array | Kind::Object => None,
        }
    }

    /// `None` for values of different types.
    fn order_to(&self, literal: &Literal) -> Option<Ordering> {
        match (self, literal) {
            (Self::Word(kind, word), Literal::Word(wanted, other)) if kind == wanted => {
                Some((*word).cmp(other))
            }
            (Self::Number(number), Literal::Number(other)) => number.partial_cmp(other),
            (Self::String(text), Literal::String(other)) => Some((**text).cmp(other)),
            _ => None,
        }
    }
}

impl Literal {
    fn of(node: &IdedExpr) -> Option<Self> {
        let Expr::Literal(literal) = &node.expr else {
            return None;
        };
        Some(match literal {
            LiteralValue::Null => Self::Word(Kind::Null, "null".to_owned()),
            LiteralValue::Boolean(it) => Self::Word(Kind::Boolean, it.inner().to_string()),
            LiteralValue::Int(it) => Self::Number(exact(*it.inner() as f64)?),
            LiteralValue::Double(it) => Self::Number(exact(*it.inner())?),
            LiteralValue::String(it) => Self::String(it.inner().to_owned()),
            LiteralValue::UInt(_) | LiteralValue::Bytes(_) => return None,
        })
    }
}

fn exact(number: f64) -> Option<f64> {
    (number.abs() < EXACT_BELOW).then_some(number)
}

/// The names in `event.a["b"]`.
fn path(mut node: &IdedExpr) -> Option<Vec<String>> {
    let mut names = Vec::new();
    loop {
        let (container, name) = match &node.expr {
            Expr::Ident(name) if name == VARIABLE => break,
            Expr::Select(select) if !select.test => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if call.func_name == INDEX => {
                (call.args.first()?, tree::string(call.args.get(1)?)?)
            }
            _ => return None,
        };
        names.push(name.to_owned());
        node = container;
    }
    names.reverse();
    Some(names)
}

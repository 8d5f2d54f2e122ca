//! Compares a filter with a schema. It reports only what is wrong on every event that has the value,
//! so whatever the schema leaves open passes.

use std::fmt;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators::*},
};
use rioni_model::quoted;

use super::{
    VARIABLE,
    findings::{Finding, Review},
    functions::{self, KEY, RANGE, VALUE},
    outline::{Declaration, Kinds, Step, spelt},
    signatures,
    tree::string,
};

/// What is known of an expression's result.
#[derive(Clone)]
struct Operand {
    kinds: Kinds,
    /// Where in the event it is, if the schema declares it.
    path: Option<Vec<Step>>,
    /// Of a list that is written out.
    elements: Kinds,
    /// What `orValue` puts in the place of an absent value.
    fallback: Kinds,
    /// Whether it is wrapped, as the result of `.?` is.
    is_optional: bool,
}

impl Operand {
    fn of(kinds: Kinds) -> Self {
        Self {
            kinds,
            path: None,
            elements: Kinds::ANY,
            fallback: Kinds::NONE,
            is_optional: false,
        }
    }

    fn unknown() -> Self {
        Self::of(Kinds::ANY)
    }

    /// The kinds that an operator meets.
    fn seen(&self) -> Kinds {
        match self.is_optional {
            true => Kinds::ANY,
            false => self.kinds,
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{} ({})", spelt(path), self.kinds),
            None => write!(f, "{}", self.kinds),
        }
    }
}

struct Reviewer<'a> {
    look_up: &'a mut dyn FnMut(&[Step]) -> Declaration,
    scope: Vec<(&'a str, Operand)>,
    review: Review,
    /// The filter asks for the type of these, so it has allowed for any.
    tested: Vec<Vec<Step>>,
}

/// `program` is a checked one, so its depth is bounded.
pub fn review(program: &IdedExpr, look_up: &mut dyn FnMut(&[Step]) -> Declaration) -> Review {
    let event = Operand {
        path: Some(Vec::new()),
        ..Operand::of(Kinds::OBJECT)
    };
    let mut reviewer = Reviewer {
        look_up,
        scope: vec![(VARIABLE, event)],
        review: Review::default(),
        tested: Vec::new(),
    };
    let result = reviewer.visit(program);
    reviewer.condition(&result);
    let (mut review, tested) = (reviewer.review, reviewer.tested);
    review.findings.retain(|it| !tested.contains(&it.path));
    review
}

impl<'a> Reviewer<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> Operand {
        match &node.expr {
            Expr::Literal(literal) => Operand::of(match literal {
                LiteralValue::Boolean(_) => Kinds::BOOL,
                LiteralValue::Bytes(_) => Kinds::BYTES,
                LiteralValue::Null => Kinds::NULL,
                LiteralValue::String(_) => Kinds::STRING,
                LiteralValue::Double(_) | LiteralValue::Int(_) | LiteralValue::UInt(_) => {
                    Kinds::NUMBER
                }
            }),
            Expr::Ident(name) => {
                let known = self.scope.iter().rfind(|(known, _)| known == name);
                known.map_or_else(Operand::unknown, |(_, operand)| operand.clone())
            }
            Expr::Select(select) => {
                let container = self.visit(&select.operand);
                let member = self.part(&container, Step::Member(select.field.clone()));
                self.review.tells_types_apart |= select.test;
                if select.test {
                    Operand::of(Kinds::BOOL)
                } else {
                    member
                }
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => {
                let elements = list.elements.iter().map(|it| self.visit(it).seen());
                Operand {
                    elements: elements.collect(),
                    ..Operand::of(Kinds::LIST)
                }
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
                Operand::of(Kinds::OBJECT)
            }
            Expr::Comprehension(each) => self.comprehension(each),
            Expr::Struct(_) | Expr::Unspecified => Operand::unknown(),
        }
    }

    fn part(&mut self, container: &Operand, step: Step) -> Operand {
        let mut part = Operand {
            is_optional: container.is_optional,
            ..Operand::unknown()
        };
        let (needed, what) = match &step {
            Step::Member(name) => (Kinds::OBJECT, format!("the member {}", quoted(name))),
            Step::Element => (Kinds::LIST, "an element".to_owned()),
        };
        if !container.kinds.meets(needed) {
            let text = format!("looks for {what} in {container}, which has none");
            self.report(&[container], text);
            return part;
        }
        let Some(mut path) = container.path.clone() else {
            return part;
        };
        self.review.tells_types_apart |=
            matches!(&step, Step::Member(name) if name == "event_type" || name == "data_type");
        path.push(step);
        match (self.look_up)(&path) {
            Declaration::Declared(kinds) => (part.kinds, part.path) = (kinds, Some(path)),
            Declaration::Missing { nearest } => {
                let mut text = format!("names {}, which the schema does not declare", spelt(&path));
                if let Some(name) = nearest {
                    text += &format!("; the nearest member is {}", quoted(&name));
                }
                self.review.findings.push(Finding { path, text });
            }
            Declaration::Unknown => {}
        }
        part
    }

    fn call(&mut self, call: &'a CallExpr) -> Operand {
        let nodes = Vec::from_iter(call.target.as_deref().into_iter().chain(&call.args));
        let operands = Vec::from_iter(nodes.iter().map(|&node| self.visit(node)));
        match (call.func_name.as_str(), &operands[..]) {
            (VALUE | KEY | RANGE | "dyn", [inner, ..]) => inner.clone(),
            (name @ (INDEX | OPT_INDEX | OPT_SELECT), [container, key]) => {
                let mut part = match string(nodes[1]) {
                    Some(name) => self.part(container, Step::Member(name.to_owned())),
                    None if key.seen() == Kinds::NUMBER && container.path.is_some() => {
                        self.part(container, Step::Element)
                    }
                    None => Operand::unknown(),
                };
                part.is_optional |= name != INDEX;
                self.review.tells_types_apart |= part.is_optional;
                part
            }
            ("value" | "orValue", [inner, fallback @ ..]) => Operand {
                is_optional: false,
                fallback: fallback.iter().map(Operand::seen).collect(),
                ..inner.clone()
            },
            ("type", [inner]) => {
                self.review.tells_types_apart = true;
                self.tested.extend(inner.path.clone());
                Operand::unknown()
            }
            (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT, conditions) => {
                conditions.iter().for_each(|it| self.condition(it));
                Operand::of(Kinds::BOOL)
            }
            (CONDITIONAL, [condition, one, other]) => {
                self.condition(condition);
                Operand::of(one.seen() | one.fallback | other.seen() | other.fallback)
            }
            (EQUALS | NOT_EQUALS, [left, right]) => {
                self.equality(left, right);
                Operand::of(Kinds::BOOL)
            }
            (IN, [item, container]) => {
                self.membership(item, string(nodes[0]), container);
                Operand::of(Kinds::BOOL)
            }
            (name, operands) => {
                self.zone(name, &nodes);
                self.apply(name.trim_start_matches('@'), operands)
            }
        }
    }

    fn apply(&mut self, function: &str, mut operands: &[Operand]) -> Operand {
        if function == "matches" {
            // The second is the number of a compiled pattern.
            operands = &operands[..1];
        }
        let kinds = Vec::from_iter(operands.iter().map(Operand::seen));
        let result = signatures::result(function, &kinds);
        if result != Kinds::NONE {
            return Operand::of(result);
        }
        let listed = Vec::from_iter(operands.iter().map(Operand::to_string)).join(" and ");
        let name = quoted(function.trim_matches('_'));
        let hint = signatures::conversion(function, &kinds)
            .map(|to| format!("; convert the string with {to}()"))
            .unwrap_or_default();
        let text = format!("applies {name} to {listed}, which fails{hint}");
        self.report(&Vec::from_iter(operands), text);
        Operand::unknown()
    }

    fn condition(&mut self, operand: &Operand) {
        if !operand.seen().meets(Kinds::BOOL) {
            let text = format!("uses {operand} as a condition, which fails");
            self.report(&[operand], text);
        }
    }

    fn equality(&mut self, left: &Operand, right: &Operand) {
        let [one, other] = [left, right].map(|side| side.seen() | side.fallback);
        // A needless test for null does no harm, and an empty list has no elements to differ from.
        let is_idle = |kinds| kinds == Kinds::NULL || kinds == Kinds::NONE;
        if !one.meets(other) && !is_idle(one) && !is_idle(other) {
            let text = format!("compares {left} with {right}, which are never equal");
            self.report(&[left, right], text);
        }
    }

    fn membership(&mut self, item: &Operand, literal: Option<&str>, container: &Operand) {
        let kinds = container.seen();
        if !kinds.meets(Kinds::LIST | Kinds::OBJECT) {
            let text = format!("applies \"in\" to {container}, which fails");
            self.report(&[container], text);
        } else if kinds.is_only(Kinds::LIST) {
            let element = self.element(container);
            self.equality(item, &element);
        } else if let Some(name) = literal.filter(|_| kinds.is_only(Kinds::OBJECT)) {
            self.review.tells_types_apart = true;
            self.part(container, Step::Member(name.to_owned()));
        }
    }

    fn element(&mut self, list: &Operand) -> Operand {
        match list.path {
            Some(_) => self.part(list, Step::Element),
            None => Operand::of(list.elements),
        }
    }

    fn comprehension(&mut self, each: &'a ComprehensionExpr) -> Operand {
        let range = self.visit(&each.iter_range);
        if !range.seen().meets(Kinds::LIST | Kinds::OBJECT) {
            self.report(&[&range], format!("loops over {range}, which fails"));
        }
        let item = match range.seen().is_only(Kinds::LIST) && range.elements != Kinds::NONE {
            true => self.element(&range),
            false => Operand::unknown(),
        };
        self.scope.push((&each.iter_var, item));
        self.visit(&each.loop_step);
        self.scope.pop();
        match each.accu_init.expr {
            Expr::List(_) => Operand::of(Kinds::LIST),
            _ => Operand::unknown(),
        }
    }

    fn zone(&mut self, function: &str, nodes: &[&IdedExpr]) {
        if let [_, zone] = nodes
            && signatures::is_getter(function.trim_start_matches('@'))
            && let Some(name) = string(zone).filter(|_| !functions::is_zone(zone))
        {
            self.report(&[], format!("names the unknown time zone {}", quoted(name)));
        }
    }

    fn report(&mut self, about: &[&Operand], text: String) {
        let mut paths = about.iter().filter_map(|operand| operand.path.as_ref());
        if !paths.clone().any(|path| self.tested.contains(path)) {
            let path = paths.next().cloned().unwrap_or_default();
            self.review.findings.push(Finding { path, text });
        }
    }
}

//! Which kinds of values the operators and functions take, and what they give.

use cel::common::ast::operators::*;

use super::outline::Kinds;

const BOOL: Kinds = Kinds::BOOL;
const NUMBER: Kinds = Kinds::NUMBER;
const STRING: Kinds = Kinds::STRING;
const LIST: Kinds = Kinds::LIST;
const BYTES: Kinds = Kinds::BYTES;
const TIME: Kinds = Kinds::TIMESTAMP;
const SPAN: Kinds = Kinds::DURATION;

pub fn is_getter(function: &str) -> bool {
    function.starts_with("get")
}

/// `Kinds::NONE` if no operands of these kinds will do. A method's receiver comes first.
pub fn result(function: &str, operands: &[Kinds]) -> Kinds {
    let takes = |wanted: &[Kinds], result| {
        let fits = wanted.iter().zip(operands).all(|(w, has)| has.meets(*w));
        if fits { result } else { Kinds::NONE }
    };
    let alike = |kinds: &[Kinds]| Kinds::from_iter(kinds.iter().map(|&it| takes(&[it, it], it)));
    match function {
        LESS | LESS_EQUALS | GREATER | GREATER_EQUALS => {
            match alike(&[BOOL, NUMBER, STRING, BYTES, TIME, SPAN]) {
                Kinds::NONE => Kinds::NONE,
                _ => BOOL,
            }
        }
        ADD => {
            alike(&[NUMBER, STRING, BYTES, LIST, SPAN])
                | takes(&[TIME, SPAN], TIME)
                | takes(&[SPAN, TIME], TIME)
        }
        SUBSTRACT => {
            alike(&[NUMBER, SPAN]) | takes(&[TIME, SPAN], TIME) | takes(&[TIME, TIME], SPAN)
        }
        MULTIPLY | DIVIDE | MODULO => alike(&[NUMBER]),
        NEGATE => alike(&[NUMBER, SPAN]),
        "contains" | "startsWith" | "endsWith" | "matches" => takes(&[STRING, STRING], BOOL),
        "size" => takes(&[STRING | BYTES | LIST | Kinds::OBJECT], NUMBER),
        "bool" => takes(&[BOOL | STRING], BOOL),
        "bytes" => takes(&[BYTES | STRING], BYTES),
        "int" => takes(&[NUMBER | STRING | TIME], NUMBER),
        "uint" | "double" => takes(&[NUMBER | STRING], NUMBER),
        "string" => takes(&[BOOL | NUMBER | STRING | BYTES | TIME | SPAN], STRING),
        "timestamp" => takes(&[NUMBER | STRING | TIME], TIME),
        "duration" => takes(&[STRING | SPAN], SPAN),
        _ if is_getter(function) => takes(&[TIME | SPAN, STRING], NUMBER),
        _ => Kinds::ANY,
    }
}

/// The function that would turn a string among the operands into something that will do.
pub fn conversion(function: &str, operands: &[Kinds]) -> Option<&'static str> {
    let at = operands.iter().position(|kinds| kinds.is_only(STRING))?;
    let conversions = [(NUMBER, "double"), (TIME, "timestamp"), (SPAN, "duration")];
    conversions.into_iter().find_map(|(kind, name)| {
        let mut converted = operands.to_vec();
        converted[at] = kind;
        (result(function, &converted) != Kinds::NONE).then_some(name)
    })
}

//! A place at which one schema may take a value that the other refuses.

use serde_json::Number;

use super::cases::Case;
use crate::pointer_step;

#[derive(Clone)]
pub struct Gap<'a> {
    /// What changed from the old schema to the new.
    pub what: String,
    /// The values among which such a one may be.
    pub case: Case<'a>,
    pub hint: Hint<'a>,
    /// The arrays and objects around it, innermost first.
    pub within: Vec<(Case<'a>, Step<'a>)>,
}

/// What such a value would be like.
#[derive(Clone, Copy)]
pub enum Hint<'a> {
    None,
    Near(&'a Number),
    /// Of characters, items or properties.
    Count(u64),
    HasProperty(&'a str),
    RepeatsItem,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Property(&'a str),
    /// A property that neither schema names, and the pattern that it matches.
    Other(Option<&'a str>),
    Item(usize),
}

impl<'a> Gap<'a> {
    pub fn new(case: &Case<'a>, what: String, hint: Hint<'a>) -> Self {
        Self {
            what,
            case: case.clone(),
            hint,
            within: Vec::new(),
        }
    }

    /// Where it is in an event, such as `#/items/0/sku`.
    pub fn place(&self) -> String {
        let steps = self.within.iter().rev().map(|(_, step)| match step {
            Step::Property(name) => format!("/{}", pointer_step(name)),
            Step::Other(_) => "/*".to_owned(),
            Step::Item(index) => format!("/{index}"),
        });
        "#".to_owned() + &steps.collect::<String>()
    }
}

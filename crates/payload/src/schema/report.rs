//! Messages that carry users' text, kept to one bounded line each.

use std::fmt::Display;

/// The most violations, warnings or breaking changes that one reply lists.
pub const MAX_LINES: usize = 20;
const MAX_PART_CHARS: usize = 500;

pub fn line(place: &str, message: impl Display) -> String {
    format!("{}: {}", one_line(place), one_line(&message.to_string()))
}

/// Cuts a text and escapes its control characters.
pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_PART_CHARS) {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}

/// The first lines of a list, and a count of the others.
#[derive(Default)]
pub struct Lines {
    kept: Vec<String>,
    omitted: usize,
}

impl Lines {
    pub fn push(&mut self, line: impl FnOnce() -> String) {
        if self.kept.len() == MAX_LINES {
            self.omitted += 1;
            return;
        }
        let line = line();
        if !self.kept.contains(&line) {
            self.kept.push(line);
        }
    }

    pub fn finish(mut self) -> Vec<String> {
        if self.omitted > 0 {
            self.kept.push(format!("and {} more", self.omitted));
        }
        self.kept
    }
}

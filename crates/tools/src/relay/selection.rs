//! Which event types a relay copies.

use rioni_model::system_types::SystemType;
use wildmatch::WildMatch;

pub struct Selection {
    wanted: Vec<WildMatch>,
    except: Vec<WildMatch>,
}

impl Selection {
    pub fn new(wanted: &[String], except: &[String]) -> Result<Self, &'static str> {
        let compile = |texts: &[String]| {
            texts
                .iter()
                .map(|text| pattern(text.trim()))
                .collect::<Result<_, _>>()
        };
        Ok(Self {
            wanted: compile(wanted)?,
            except: compile(except)?,
        })
    }

    /// The bus's own event types take no copies.
    pub fn has(&self, name: &str) -> bool {
        let any = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(name));
        let is_own = name
            .parse()
            .is_ok_and(|name| SystemType::named(&name).is_some());
        any(&self.wanted) && !any(&self.except) && !is_own
    }

    /// Those of the wanted that match none of these names, and whether each is a whole name.
    pub fn unmatched<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = (String, bool)> {
        let unmatched = self
            .wanted
            .iter()
            .filter(|it| !names.iter().any(|name| it.matches(name)));
        unmatched.map(WildMatch::pattern).map(|text| {
            let is_name = !text.contains(['*', '?']);
            (text, is_name)
        })
    }
}

/// A regular expression would silently match nothing.
fn pattern(text: &str) -> Result<WildMatch, &'static str> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "._-*?".contains(it);
    match !text.is_empty() && !text.starts_with('.') && text.chars().all(is_allowed) {
        true => Ok(WildMatch::new(text)),
        false => Err(
            "--event-type and --except take names, in which * stands for any text and ? for one character",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selection(wanted: &str, except: &str) -> Result<Selection, &'static str> {
        let list = |text: &str| Vec::from_iter(text.split_terminator(',').map(str::to_owned));
        Selection::new(&list(wanted), &list(except))
    }

    #[test]
    fn a_name_is_selected_by_a_list_of_patterns() {
        for (wanted, except, name, is_selected) in [
            ("order.*", "", "order.placed.v2", true),
            ("order.*", "", "orders", false),
            ("order", "", "order.placed", false),
            ("a, order.v?", "", "order.v2", true),
            ("*", "*.test", "order.test", false),
            ("*", "", SystemType::DeadLetterQueue.text(), false),
        ] {
            assert_eq!(
                selection(wanted, except).unwrap().has(name),
                is_selected,
                "{wanted} {name}"
            );
        }
        for wrong in [r"order\..*", "^order", ".*", "a,,b", "a b"] {
            assert!(selection(wrong, "").is_err(), "{wrong}");
        }
    }
}

//! The rules for annotations and labels.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use super::{errors::FieldErrors, quoted};

pub type Map = BTreeMap<String, String>;

const MAX_VALUE_CHARS: usize = 1000;
const MAX_PREFIX_BYTES: usize = 253;
const NAME_RULE: &str =
    "1 to 63 letters, digits, '_', '.' and '-', with a letter or digit at both ends";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$"));
static PREFIX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$"));
static PERIOD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([1-9][0-9]{0,3})([dwmy]| (?:day|week|month|year)s?)$"));

pub fn check(annotations: Option<&Map>, labels: Option<&Map>, errors: &mut FieldErrors) {
    for (key, value) in annotations.into_iter().flatten() {
        check_key("annotations", key, errors);
        if value.chars().count() > MAX_VALUE_CHARS {
            let key = quoted(key);
            let rule = format!("has more than {MAX_VALUE_CHARS} characters under {key}");
            errors.add("annotations", rule);
        }
    }
    for (key, value) in labels.into_iter().flatten() {
        check_key("labels", key, errors);
        if !value.is_empty() && !NAME.is_match(value) {
            let value = quoted(value);
            let rule = format!("has the value {value}, which must be empty or {NAME_RULE}");
            errors.add("labels", rule);
        }
    }
}

fn check_key(field: &str, key: &str, errors: &mut FieldErrors) {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= MAX_PREFIX_BYTES && PREFIX.is_match(prefix) && NAME.is_match(name)
        }
        None => NAME.is_match(key),
    };
    if !valid {
        let rule = format!("must be {NAME_RULE}, after an optional lower-case DNS name and '/'");
        errors.add(field, format!("has the key {}, which {rule}", quoted(key)));
    }
}

/// The data lake annotations that Nakadi checks, so that tools reading them meet the same values.
pub fn check_data_lake(annotations: &Map, errors: &mut FieldErrors) {
    const PREFIX: &str = "datalake.zalando.org/";
    let get = |name: &str| {
        annotations
            .get(&format!("{PREFIX}{name}"))
            .map(String::as_str)
    };
    let mut require =
        |holds, rule: &str| errors.require(holds, "annotations", format!("needs {PREFIX}{rule}"));
    let materialize = get("materialize-events");
    require(
        matches!(materialize, None | Some("on" | "off")),
        "materialize-events to be on or off",
    );
    let Some(period) = get("retention-period") else {
        return require(
            materialize != Some("on"),
            "retention-period when materialize-events is on",
        );
    };
    require(
        is_period(period),
        "retention-period to be unlimited, 7-3650 days, 1-521 weeks, 1-120 months or 1-10 years",
    );
    require(
        get("retention-period-reason").is_some_and(|reason| !reason.is_empty()),
        "retention-period-reason beside retention-period",
    );
}

fn is_period(text: &str) -> bool {
    let Some(parts) = PERIOD.captures(text) else {
        return text == "unlimited";
    };
    let allowed = match parts[2].trim_start().chars().next() {
        Some('d') => 7..=3650,
        Some('w') => 1..=521,
        Some('m') => 1..=120,
        _ => 1..=10,
    };
    parts[1].parse().is_ok_and(|count| allowed.contains(&count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_names_with_an_optional_prefix() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        for (key, valid) in [
            ("team", true),
            ("example.org/team_1", true),
            (longest.as_str(), true),
            (too_long.as_str(), false),
            ("", false),
            ("-team", false),
            ("Example.org/team", false),
            ("/team", false),
            ("a/b/c", false),
            ("team\n", false),
        ] {
            let mut errors = FieldErrors::default();
            check_key("labels", key, &mut errors);
            assert_eq!(errors.finish().is_ok(), valid, "{key:?}");
        }
    }

    #[test]
    fn periods_have_a_range_for_each_unit() {
        for (text, valid) in [
            ("unlimited", true),
            ("7d", true),
            ("6 days", false),
            ("521 weeks", true),
            ("121m", false),
            ("1 year", true),
            ("11y", false),
            ("7", false),
        ] {
            assert_eq!(is_period(text), valid, "{text}");
        }
    }
}

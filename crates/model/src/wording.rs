//! Numbers and spans of time in sentences.

const UNITS_MS: [(&str, i64); 4] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("min", 60_000),
    ("s", 1000),
];

/// Such as "1 event" and "1,200 events".
pub fn count(number: i64, noun: &str) -> String {
    let mut digits = number.max(0).to_string();
    for place in (1..=(digits.len() - 1) / 3)
        .map(|group| digits.len() - 3 * group)
        .collect::<Vec<_>>()
    {
        digits.insert(place, ',');
    }
    format!("{digits} {noun}{}", if number == 1 { "" } else { "s" })
}

/// In its two largest units, such as "2 h 5 min".
pub fn span(millis: i64) -> String {
    let units = UNITS_MS
        .into_iter()
        .skip_while(|(_, size)| millis < *size)
        .take(2);
    let (mut rest, mut parts) = (millis, Vec::new());
    for (unit, size) in units {
        parts.extend((rest >= size).then(|| format!("{} {unit}", rest / size)));
        rest %= size;
    }
    match parts.is_empty() {
        true => "under a second".to_owned(),
        false => parts.join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_spans_read_as_people_write_them() {
        let counts = [0, 1, 999, 1000, 1_234_567].map(|number| count(number, "event"));
        assert_eq!(
            counts,
            [
                "0 events",
                "1 event",
                "999 events",
                "1,000 events",
                "1,234,567 events"
            ]
        );
        let spans = [-5, 999, 1000, 61_000, 3_600_000, 3_605_000, 90_060_000].map(span);
        assert_eq!(
            spans,
            [
                "under a second",
                "under a second",
                "1 s",
                "1 min 1 s",
                "1 h",
                "1 h",
                "1 d 1 h"
            ]
        );
    }
}

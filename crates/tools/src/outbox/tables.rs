//! The names and the definition of the outbox's tables.

/// Postgres cuts a longer name without an error.
const MAX_NAME_BYTES: usize = 63;
const BATCHES: &str = "_batches";

/// Each name is quoted for SQL.
#[derive(Clone)]
pub struct Tables {
    pub rows: String,
    pub batches: String,
    pub lease: String,
}

impl Tables {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (schema, table) =
            (text.split_once('.')).map_or((None, text), |(schema, table)| (Some(schema), table));
        let fits = |name: &str, most| {
            (1..=most).contains(&name.len())
                && !name.contains(|it: char| it == '.' || it.is_control())
        };
        if !fits(table, MAX_NAME_BYTES - BATCHES.len())
            || schema.is_some_and(|name| !fits(name, MAX_NAME_BYTES))
        {
            return Err("expected TABLE or SCHEMA.TABLE, with at most 55 bytes in TABLE");
        }
        let prefix = schema.map_or(String::new(), |it| identifier(it) + ".");
        let name = |suffix| prefix.clone() + &identifier(&format!("{table}{suffix}"));
        Ok(Self {
            rows: name(""),
            batches: name(BATCHES),
            lease: name("_lease"),
        })
    }

    pub fn definition(&self) -> String {
        format!(
            include_str!("tables.sql"),
            rows = self.rows,
            batches = self.batches,
            lease = self.lease
        )
    }
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_a_name() {
        for (text, expected) in [
            ("events", Some(r#""events_lease""#)),
            ("Shop.a\"; b", Some(r#""Shop"."a""; b_lease""#)),
            ("a.b.c", None),
            (".b", None),
            ("", None),
            ("a\nb", None),
            (&"a".repeat(56), None),
        ] {
            let found = Tables::parse(text).ok().map(|it| it.lease);
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}

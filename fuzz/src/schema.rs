//! The input is one byte of settings, a schema, its next version and an event, with tabs between.

use jsonschema::json::JsonText;
use rioni_model::{
    event_type::{Category, CompatibilityMode},
    schema_version::ChangeLevel,
};
use rioni_payload::{
    batch::check_syntax,
    schema::{Schema, Terms, TypeSettings, evolve},
};
use serde_json::Value;

use super::publishing::LIMITS;

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let [settings, old, new, event] = text.splitn(4, '\t').collect::<Vec<_>>()[..] else {
        return false;
    };
    let settings = usize::from(settings.bytes().next().unwrap_or(0));
    let envelope = TypeSettings {
        name: &"shop.order".parse().unwrap(),
        category: Category::ALL[settings % 3],
        mode: CompatibilityMode::ALL[settings / 3 % 3],
        compacted: settings / 9 % 2 == 1,
        for_copies: false,
    };
    let (Some(old), Some(new)) = (parsed(old), parsed(new)) else {
        return false;
    };
    if !is_accepted(&old, envelope) || !is_accepted(&new, envelope) {
        return false;
    }
    // A minor change that Nakadi overlooks is a patch too, but undoing it is major.
    let level = check_evolution(&old, &new, envelope).max(check_evolution(&new, &old, envelope));

    let is_object = serde_json::from_str(event).is_ok_and(|event: Value| event.is_object());
    if !is_object || check_syntax(event.as_bytes(), LIMITS).is_err() {
        return false;
    }
    let document = JsonText::parse(event.as_bytes()).unwrap();
    let admits = |schema: &Schema| {
        let verdict = schema.compile(envelope).unwrap().check(document.root());
        assert_ne!(verdict, Err(Vec::new()), "a refusal has no cause");
        verdict.is_ok()
    };
    let (before, after) = (admits(&old), admits(&new));
    assert!(
        before == after || level != ChangeLevel::Patch,
        "a patch in both directions changes which events are valid"
    );
    true
}

fn parsed(text: &str) -> Option<Schema> {
    let schema = Schema::parse_new(text, None, None).ok()?;
    serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).unwrap();
    Some(schema)
}

fn is_accepted(schema: &Schema, envelope: TypeSettings) -> bool {
    if schema.accept(envelope).is_err() {
        return false;
    }
    serde_json::from_str::<Value>(&schema.effective(envelope).to_string()).unwrap();
    schema.declares(envelope, "data.a.b");
    schema.declares(envelope, "a.b");
    true
}

/// Returns how far the change reaches when nothing is overlooked.
fn check_evolution(old: &Schema, new: &Schema, settings: TypeSettings) -> ChangeLevel {
    let terms = |rule, next_rule, is_strict| Terms {
        rule,
        next_rule,
        is_strict,
        settings,
    };
    for &mode in CompatibilityMode::ALL {
        let rule = mode.into();
        let same = evolve(new, new, terms(rule, rule, true)).unwrap();
        assert_eq!((same.level, same.warnings), (ChangeLevel::Patch, vec![]));
        for &next in CompatibilityMode::ALL {
            let is_accepted =
                |is_strict| evolve(old, new, terms(rule, next.into(), is_strict)).is_ok();
            assert!(is_accepted(false) || !is_accepted(true));
        }
    }
    let rule = settings.mode.into();
    evolve(old, new, terms(rule, rule, true)).map_or(ChangeLevel::Major, |it| it.level)
}

//! Judges a change of schema: whether the mode accepts it, and how far the version moves.

use rioni_model::{event_type::CompatibilityMode, schema_version::ChangeLevel};

use super::{
    Schema, SchemaError,
    changes::{self, Effect, SchemaChange},
    report::{Lines, line},
};

/// An accepted change of schema.
#[derive(Debug)]
pub struct Evolution {
    /// `Patch` if no change was detected.
    pub level: ChangeLevel,
    /// Breaking changes that pass because they do in Nakadi, one line each.
    pub warnings: Vec<String>,
}

/// Compares two schemas as their author wrote them. With `strict`, the breaking changes that
/// Nakadi overlooks count as major.
pub fn evolve(
    old: &Schema,
    new: &Schema,
    stored_mode: CompatibilityMode,
    new_mode: CompatibilityMode,
    strict: bool,
) -> Result<Evolution, SchemaError> {
    let modes = Modes {
        stored: stored_mode,
        new: new_mode,
    };
    let graph = new.graph()?;
    let mut level = ChangeLevel::Patch;
    let mut warnings = Lines::default();
    let mut refusals = Lines::default();
    changes::find(old.graph()?, graph, &mut |change: SchemaChange| {
        let describe = || line(&graph.place(change.at), &change.what);
        let (needed, is_accepted) = modes.judge(change.effect);
        if change.is_seen && change.effect != Effect::Undetected
            || strict && needed == ChangeLevel::Major
        {
            level = level.max(needed);
            if !is_accepted {
                refusals.push(describe);
            }
        } else if needed == ChangeLevel::Major {
            warnings.push(|| format!("{}, which can break producers or consumers", describe()));
        }
    });
    let refusals = refusals.finish();
    if refusals.is_empty() {
        return Ok(Evolution {
            level,
            warnings: warnings.finish(),
        });
    }
    let rule = if modes.is_closing() {
        "a move from compatibility mode \"forward\" to \"compatible\"".into()
    } else {
        format!("compatibility mode \"{stored_mode}\"")
    };
    Err(SchemaError(format!(
        "{rule} does not allow these changes of schema:\n{}",
        refusals.join("\n")
    )))
}

#[derive(Clone, Copy)]
struct Modes {
    stored: CompatibilityMode,
    new: CompatibilityMode,
}

impl Modes {
    fn is_closing(self) -> bool {
        (self.stored, self.new) == (CompatibilityMode::Forward, CompatibilityMode::Compatible)
    }

    /// The level of version that a change needs, and whether it is accepted.
    fn judge(self, effect: Effect) -> (ChangeLevel, bool) {
        let is_minor = match effect {
            Effect::PropertyAdded => true,
            Effect::RequiredAdded => self.stored != CompatibilityMode::Compatible,
            Effect::Narrowed => self.stored != CompatibilityMode::Compatible && !self.is_closing(),
            Effect::ClosedOrOpened | Effect::Breaking | Effect::Undetected => false,
        };
        if is_minor {
            return (ChangeLevel::Minor, true);
        }
        let is_accepted = self.stored == CompatibilityMode::None
            || self.is_closing() && effect == Effect::ClosedOrOpened;
        (ChangeLevel::Major, is_accepted)
    }
}

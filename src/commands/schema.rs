//! `rioni schema`, which needs no server.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use rioni_model::{
    compatibility::CompatibilityRule, draft::SchemaDraft, errors::Invalid, event_type::Category,
    schema_version::ChangeLevel,
};
use rioni_payload::schema::{Evolution, Incompatible, Parsed, Terms, TypeSettings};
use rioni_terminal::{exit::BadInput, output};
use serde_json::json;

use super::{definition::rules, schema_file};

#[derive(Subcommand)]
pub enum Action {
    /// Say whether a schema may follow another. Exits with 3 if not
    Check(Check),
    /// Print a schema with the files that it refers to, as it would be sent
    Bundle { file: PathBuf },
}

#[derive(Args)]
pub struct Check {
    /// The earlier versions, oldest first, and then the new one: JSON Schema in JSON or YAML, Avro, or an event type's definition
    #[arg(required = true, num_args = 2.., value_names = ["OLD", "NEW"])]
    files: Vec<PathBuf>,
    /// Only a transitive mode compares with more than the last of the earlier versions
    #[arg(long, default_value = "forward", value_parser = rules())]
    mode: String,
    /// undefined, business or data
    #[arg(long, default_value = "undefined")]
    category: Category,
    /// Judge as a server with --strict-evolution does
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(action: Action) -> anyhow::Result<()> {
    match action {
        Action::Check(check) => report(judge(&check)?, check.json),
        Action::Bundle { file } => match &schema_file::load(&file, &mut Vec::new())?["schema"] {
            serde_json::Value::String(text) => output::write(text.as_bytes()),
            schema => output::json(schema),
        },
    }
}

fn judge(check: &Check) -> anyhow::Result<Result<Evolution, Incompatible>> {
    let rule: CompatibilityRule = check.mode.parse().map_err(BadInput)?;
    let settings = TypeSettings {
        name: &"example".parse()?,
        category: check.category,
        mode: rule.mode(),
        compacted: false,
        for_copies: false,
    };
    let terms = Terms {
        rule,
        next_rule: rule,
        is_strict: check.strict,
        settings,
    };
    let mut versions = Vec::new();
    let mut warnings = Vec::new();
    for file in &check.files {
        let (schema, own) = read(file, versions.last(), settings)?;
        versions.push(schema);
        warnings = own;
    }
    let new = versions.pop().context("no schema was given")?;
    let mut earlier = versions.iter().zip(&check.files).rev();
    let (latest, _) = earlier.next().context("no earlier version was given")?;
    let verdict = new.after(latest, terms).and_then(|mut evolution| {
        for (older, file) in earlier.filter(|_| rule.is_transitive()) {
            new.after(older, terms)
                .map_err(|refusal| refusal.against(file.display()))?;
        }
        evolution.warnings.splice(..0, warnings);
        Ok(evolution)
    });
    Ok(verdict)
}

/// With its warnings.
fn read(
    file: &Path,
    latest: Option<&Parsed>,
    settings: TypeSettings,
) -> anyhow::Result<(Parsed, Vec<String>)> {
    let draft: SchemaDraft = serde_json::from_str(&schema_file::load_either(file)?.to_string())
        .map_err(|error| BadInput(format!("{}: {error}", file.display())))?;
    let accept = || {
        let schema = Parsed::sent(&draft.checked()?, latest)?;
        let warnings = schema.accept(settings)?;
        Ok((schema, warnings))
    };
    accept().map_err(|Invalid(cause)| BadInput(format!("{}: {cause}", file.display())).into())
}

fn report(verdict: Result<Evolution, Incompatible>, json: bool) -> anyhow::Result<()> {
    let Evolution { level, warnings } = match verdict {
        Ok(evolution) => evolution,
        Err(Incompatible {
            detail,
            counterexample,
        }) => {
            if json {
                output::json(
                    json!({"compatible": false, "error": detail, "counterexample": counterexample}),
                )?;
            }
            return Err(BadInput(detail).into());
        }
    };
    let level = match level {
        ChangeLevel::Patch => "patch",
        ChangeLevel::Minor => "minor",
        ChangeLevel::Major => "major",
    };
    output::warn_all(&warnings);
    let verdict = json!({"compatible": true, "change": level, "warnings": warnings});
    output::json_or_line(json, verdict, &format!("Accepted, as a {level} change"))
}

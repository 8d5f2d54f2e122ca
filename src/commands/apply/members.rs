//! Refuses a member that the server would ignore. In a file, a misspelt `filter` would remove the filter.

use rioni_model::{quoted, spelling::nearest};
use rioni_terminal::exit::BadInput;
use serde_json::{Map, Value};

/// Nakadi has them, and the server passes over them without a word.
const OBSOLETE: [&str; 2] = ["read_scopes", "write_scopes"];

/// `resource` names a schema of the server's API document, whose read-only members may stand in a file too.
pub fn check(definition: &Value, resource: &str, api: &Value) -> Result<(), BadInput> {
    let names_in =
        |of: &'_ Value| Vec::from_iter(of.as_object().into_iter().flat_map(Map::keys).cloned());
    let schemas = &api["components"]["schemas"];
    let known = [resource.to_owned(), format!("{resource}Input")]
        .map(|name| names_in(&schemas[name]["properties"]))
        .concat();
    let Some(unknown) = names_in(definition)
        .into_iter()
        .find(|name| !known.contains(name) && !OBSOLETE.contains(&name.as_str()))
    else {
        return Ok(());
    };
    let hint = nearest(&unknown, known.iter().map(String::as_str))
        .map(|name| format!("; the nearest known one is {}", quoted(name)));
    Err(BadInput(format!(
        "the member {} is not known{}",
        quoted(&unknown),
        hint.unwrap_or_default()
    )))
}

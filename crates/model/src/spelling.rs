//! Which known name a misspelt one was meant to be.

/// Comparing costs the product of two lengths.
const MAX_CHARS: usize = 64;

/// The most similar name, whatever its letter case and its separators.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let name = plain(name);
    let scored = known
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name, &plain(known)), known));
    scored
        .max_by(|(one, _), (other, _)| one.total_cmp(other))
        .map(|(_, known)| known)
}

fn plain(name: &str) -> String {
    let letters = name.chars().filter(|c| !matches!(c, '_' | '-'));
    letters
        .take(MAX_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

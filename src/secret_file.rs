//! Reads a file that holds passwords.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_BYTES: u64 = 1024 * 1024;

/// Errors leave out the path, which may be the secret itself, given to the wrong flag.
pub fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let mut file = File::open(path)?.take(MAX_BYTES + 1);
    file.read_to_string(&mut text)?;
    if file.limit() == 0 {
        return Err(io::Error::other(format!("it is over {MAX_BYTES} bytes")));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

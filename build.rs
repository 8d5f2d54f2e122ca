//! Lists the console's files for the binary, and notices new migrations, which their macro does not.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=console");
    let mut files = Vec::new();
    find(Path::new("console"), &mut files)?;
    files.sort();
    let entry = |file: &PathBuf| {
        let path = format!("/{}", file.display());
        format!("({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n")
    };
    let list = format!("&[{}]", String::from_iter(files.iter().map(entry)));
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("console_files.rs"), list)
}

fn find(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let extension = path.extension().and_then(|text| text.to_str());
        if path.is_dir() {
            find(&path, files)?;
        } else if matches!(extension, Some("html" | "css" | "js" | "svg")) {
            files.push(path);
        }
    }
    Ok(())
}

//! The macro that embeds the console does not notice a new file.

fn main() {
    println!("cargo::rerun-if-changed=../../console");
}

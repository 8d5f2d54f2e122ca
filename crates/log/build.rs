//! The macro that embeds the migrations does not notice a new file.

fn main() {
    println!("cargo::rerun-if-changed=../../migrations/log");
}

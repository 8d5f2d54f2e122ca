//! Migrations are embedded by a macro, which does not notice a new file on its own.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}

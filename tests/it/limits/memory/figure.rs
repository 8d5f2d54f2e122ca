//! The one figure for a node's memory agrees with its parts, the flags and the deployments.

use std::{fs, path::Path};

use regex::Regex;

const MIB: u64 = 1 << 20;

fn read(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap()
}

fn number(text: &str, pattern: &str) -> u64 {
    let found = Regex::new(pattern).unwrap().captures(text).expect(pattern);
    found[1].replace(',', "").parse().unwrap()
}

#[test]
fn the_memory_limit_is_the_sum_of_the_budgets() {
    let manual = read("docs/operations.md");
    let (_, section) = manual.split_once("## Memory\n").unwrap();
    let (table, _) = section.split_once("| **Sum**").unwrap();
    let rows = table.lines().filter(|line| line.starts_with("| ")).skip(1);
    let sum_mib: u64 = rows.map(|row| number(row, r"\| ([\d,]+) \|")).sum();
    assert_eq!(number(section, r"Sum\*\* \| \*\*([\d,]+)"), sum_mib);
    for (file, pattern) in [
        ("docs/operations.md", r"stays under (\d+) GiB"),
        ("helm/rioni/values.yaml", r"limits: \{memory: (\d+)Gi"),
        ("docker-compose.yml", r"mem_limit: (\d+)g"),
    ] {
        assert_eq!(number(&read(file), pattern) * 1024, sum_mib, "{file}");
    }

    // Another test holds this page to the binary's own help.
    let flags = read("docs/configuration.md");
    let default = |flag| number(&flags, &format!(r"(?s)--{flag} <.*?\[default:\s+(\d+)"));
    for (flag, times, more_mib) in [
        ("max-bytes-in-flight", 1, 0),
        ("stream-memory-bytes", 1, 64),
        ("read-cache-bytes", 2, 32),
        ("schema-cache-bytes", 1, 0),
        ("max-connections", 96 << 10, 0),
    ] {
        let row_mib = number(table, &format!(r"\| ([\d,]+) \|[^|]*`--{flag}`"));
        assert_eq!(row_mib, default(flag) * times / MIB + more_mib, "{flag}");
    }
}

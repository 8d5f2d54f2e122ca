//! The process's own figures, under Prometheus's usual names. Most need Linux's `/proc`.

use std::fs;

use super::{Labels, REVISION, Sheet, VERSION};

/// Fixed in Linux's interface, whatever the kernel's own rate.
const TICKS_PER_SECOND: f64 = 100.0;

/// It reads files, so it blocks.
pub fn report(sheet: &mut Sheet) {
    let build = vec![
        ("version", VERSION.to_owned()),
        ("revision", REVISION.unwrap_or("unknown").to_owned()),
    ];
    sheet.gauges("rioni_build_info", "Always 1", [(build, 1.0)]);

    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let row = |value: Option<f64>| value.map(|value| (Labels::new(), value));
    let stat = read("/proc/self/stat");
    let seconds = |number| Some(stat_field(&stat, number)? / TICKS_PER_SECOND);
    let cpu = seconds(14).zip(seconds(15));
    sheet.counters(
        "process_cpu_seconds_total",
        "User and system CPU time",
        row(cpu.map(|(user, system)| user + system)),
    );
    let start = number_after(&read("/proc/stat"), "btime").zip(seconds(22));
    let resident_kib = number_after(&read("/proc/self/status"), "VmRSS:");
    let files = fs::read_dir("/proc/self/fd").ok();
    let file_limit = rlimit::Resource::NOFILE.get().ok();
    for (name, help, value) in [
        (
            "process_start_time_seconds",
            "When the process started, in Unix time",
            start.map(|(boot, after)| boot + after),
        ),
        (
            "process_resident_memory_bytes",
            "Resident memory",
            resident_kib.map(|kib| kib * 1024.0),
        ),
        (
            "process_open_fds",
            "Open files and sockets",
            files.map(|files| files.count() as f64),
        ),
        (
            "process_max_fds",
            "The limit on open files",
            file_limit.map(|(soft, _)| soft as f64),
        ),
    ] {
        sheet.gauges(name, help, row(value));
    }
}

/// Numbered as in proc(5). The second field is the program's name, which may hold any character.
fn stat_field(stat: &str, number: usize) -> Option<f64> {
    let (_, rest) = stat.rsplit_once(')')?;
    rest.split_whitespace().nth(number - 3)?.parse().ok()
}

fn number_after(text: &str, key: &str) -> Option<f64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

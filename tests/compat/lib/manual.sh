# shellcheck shell=bash
# Shared by the checks of docs/java-and-go.md. Source common.sh first.

manual_tests=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
readonly manual_tests manual=$manual_tests/../../../docs/java-and-go.md

# Takes a LANGUAGE and a NUMBER from 1, and prints that code block of the page.
manual_block() {
    awk -v fence='```'"$1" -v wanted="$2" '
        /^```/ { inside = ($0 == fence && ++seen == wanted); next }
        inside { print; found = 1 }
        END { exit !found }' "$manual" || die "the page has no $1 block number $2"
}

# Ends the check unless the page has this TEXT, such as the version that is tested.
manual_names() {
    grep -qF -- "$1" "$manual" || die "the page does not name $1"
}

run_manual() {
    timeout 600 python3 -B "$manual_tests/manual.py" "$@"
}

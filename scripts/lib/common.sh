# shellcheck shell=bash
# Shared by the scripts: messages, the cache directory, installing what is missing, and services.

# Prints the directory for downloads that outlive a checkout.
cache_dir() {
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/rioni"
}

say() {
    echo "$*" >&2
}

die() {
    say "error: $*"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Installs Debian packages, or ends the script with the command to run by hand.
install_packages() {
    (($#)) || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    have apt-get || die "install these with your package manager (the names are Debian's): $*"
    if ((EUID != 0)); then
        if ! have sudo || ! sudo -n true 2>/dev/null; then
            die "packages are missing. Run: sudo apt-get install $*"
        fi
        apt=(sudo -n "${apt[@]}")
    fi
    say "Installing $*"
    # One broken source fails the update, though the others may have all we need.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null ||
        die "could not install: $*"
}

# Installs conda-forge's PACKAGES into a fresh DIRECTORY. Fails if there is no installer.
install_from_conda() {
    local directory=$1 installer
    shift
    for installer in micromamba mamba conda; do
        have "$installer" || continue
        say "Installing $* with $installer"
        rm -rf "$directory"
        "$installer" create --yes --quiet --prefix "$directory" --override-channels \
            --channel conda-forge "$@" >&2 || die "$installer could not install: $*"
        return 0
    done
    return 1
}

# Takes COMMAND:PACKAGE pairs, and installs the packages whose command is missing.
need_commands() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%%:*}" || missing+=("${pair#*:}")
    done
    install_packages ${missing[@]+"${missing[@]}"}
}

# Makes a Python environment in DIRECTORY with these PACKAGES, unless it is there.
need_venv() {
    local directory=$1
    shift
    [[ ! -e $directory/complete ]] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    python3 -m venv --clear "$directory"
    "$directory/bin/pip" install --quiet --no-compile "$@" >&2
    touch "$directory/complete"
}

# Puts cargo on the PATH, and installs Rust and the C toolchain that the build needs.
need_rust() {
    need_commands cc:build-essential c++:build-essential make:make perl:perl curl:curl
    have cargo || PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    have cargo && return
    say "Installing Rust with rustup"
    [[ -d /etc/ssl/certs ]] || install_packages ca-certificates
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 || true
    have cargo || die "could not install Rust. See https://rustup.rs"
}

# Exports a new RIONI_SERVICES_DIR with NAME in it, so that services started by hand are left alone.
new_services_dir() {
    RIONI_SERVICES_DIR=$(mktemp -d "${TMPDIR:-/tmp}/rioni-$1.XXXXXX")
    export RIONI_SERVICES_DIR
    chmod 755 "$RIONI_SERVICES_DIR"
}

# Runs Postgres and Kafka in a new directory with NAME in it until the script exits, and exports
# their RIONI_TEST_ variables. It replaces the EXIT trap.
start_services() {
    local exports
    services_script=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/services
    new_services_dir "$1"
    trap '"$services_script" down' EXIT
    "$services_script" up >&2
    exports=$("$services_script" env)
    eval "$exports"
}

# Prints the directory of the OpenID provider that the tests run.
oidc_dir() {
    echo "$(cache_dir)/oidc"
}

# Installs the packages of tests/oidc/package.json, outside the checkout.
need_oidc_provider() {
    local directory wanted=tests/oidc/package.json
    directory=$(oidc_dir)
    need_commands node:nodejs npm:npm
    cmp -s "$wanted" "$directory/installed.json" && return
    say "Installing oidc-provider"
    mkdir -p "$directory"
    cp "$wanted" "$directory"
    (cd "$directory" && npm install --include=dev --ignore-scripts --no-package-lock --no-audit \
        --no-fund --loglevel=error >&2) || die "could not install oidc-provider"
    cp "$wanted" "$directory/installed.json"
}

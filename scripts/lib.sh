# shellcheck shell=bash
# Installs what the other scripts need. Source it; it turns on strict mode.
# Progress goes to stderr, because some functions answer on stdout.

set -euo pipefail
shopt -s inherit_errexit

repo_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034
target_dir=$(cd "$repo_root" && realpath -m "${CARGO_TARGET_DIR:-target}")
cache_root=${XDG_CACHE_HOME:-$HOME/.cache}/ferryq

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "this needs root, and sudo is not installed. Run it as root, then try again: $*"
    fi
}

# ensure_apt PACKAGE...: installs those Debian packages that are missing.
ensure_apt() {
    if ! have apt-get; then
        say "No apt-get here, so assuming that you have the equivalents of: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    # One unreachable third-party source fails the update, yet seldom the install.
    as_root apt-get update -qq >&2 || say "Some package lists could not be updated"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# ensure_cached NAME RECIPE COMMAND...: prints the cache directory NAME, first calling
# `COMMAND... DIRECTORY` to make it unless an earlier call with the same RECIPE finished.
ensure_cached() {
    local directory=$cache_root/$1 recipe=$2
    shift 2
    mkdir -p "$cache_root"
    (
        flock 9
        if [[ ! -f $directory/.recipe || $(<"$directory/.recipe") != "$recipe" ]]; then
            rm -rf "$directory"
            "$@" "$directory" >&2 9>&-
            printf '%s\n' "$recipe" >"$directory/.recipe"
        fi
    ) 9>"$directory.lock"
    printf '%s\n' "$directory"
}

# ensure_conda NAME SPEC...: prints the prefix of a conda-forge environment.
ensure_conda() {
    local name=$1
    shift
    ensure_cached "$name" "$*" create_conda "$@"
}

create_conda() {
    local specs=("${@:1:$#-1}") prefix=${!#}
    have micromamba ||
        die "micromamba is needed to install ${specs[*]}. See https://mamba.readthedocs.io"
    say "Installing ${specs[*]} from conda-forge"
    micromamba create -y -q -p "$prefix" -c conda-forge "${specs[@]}"
}

# ensure_venv NAME REQUIREMENTS_FILE: prints the path of a Python virtual environment.
ensure_venv() {
    local digest
    digest=$(sha256sum <"$2")
    ensure_cached "$1" "$digest" create_venv "$2"
}

create_venv() {
    local requirements=$1 venv=$2
    python3 -c 'import ensurepip' 2>/dev/null || ensure_apt python3 python3-venv
    say "Installing the Python packages in $requirements"
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q -r "$requirements"
}

ensure_cxx_tools() {
    ensure_apt g++ libclang-dev
}

ensure_rust() {
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    have cargo || die "Rust is not installed. See https://rustup.rs"
    ensure_cxx_tools
}

# Installs the C++ tools, and exports what Cargo needs to link one RocksDB into every profile.
# A ROCKSDB_LIB_DIR that is already set is used as it is.
ensure_build_tools() {
    ensure_rust
    if [[ -z ${ROCKSDB_LIB_DIR:-} ]]; then
        if have micromamba; then
            ROCKSDB_LIB_DIR=$(ensure_conda_rocksdb)/lib
            export ROCKSDB_LIB_DIR
        else
            link_compiled_rocksdb
        fi
    fi

    # With its path in the binary, a shared library is found without LD_LIBRARY_PATH.
    local rpath="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
    if [[ -z ${ROCKSDB_STATIC:-} && ${RUSTFLAGS:-} != *"$rpath"* ]]; then
        export RUSTFLAGS=${RUSTFLAGS:+$RUSTFLAGS }$rpath
    fi
}

# The bindings' version ends in that of the library, as in 0.19.0+11.8.1.
rocksdb_version() {
    sed -n '/^name = "librocksdb-sys"/{n;s/.*+\(.*\)"/\1/p}' "$repo_root/Cargo.lock"
}

ensure_conda_rocksdb() {
    ensure_conda "rocksdb-$(rocksdb_version)" "rocksdb=$(rocksdb_version)"
}

# Exports what Cargo needs to put RocksDB into the binary itself.
link_compiled_rocksdb() {
    local dependency prefix
    # The crate's features choose what is compiled in.
    dependency=$(grep '^rocksdb = ' "$repo_root/Cargo.toml")
    prefix=$(ensure_cached "rocksdb-$(rocksdb_version)-static" "$dependency" compile_rocksdb "$dependency")
    export ROCKSDB_LIB_DIR=$prefix/lib ROCKSDB_STATIC=1
}

# Builds the static library in a throwaway crate, so that its CPU flags reach nothing else.
compile_rocksdb() {
    local dependency=$1 prefix=$2
    local crate=$prefix/build flags=
    say "Compiling RocksDB into $prefix. This happens once, and takes about 15 minutes on two cores"

    # RocksDB checksums every write, and picks hardware CRC32C only at compile time.
    if grep -qsw sse4_2 /proc/cpuinfo && grep -qsw pclmulqdq /proc/cpuinfo; then
        flags="-C target-feature=+sse4.2,+pclmulqdq"
    fi

    mkdir -p "$crate/src" "$prefix/lib"
    touch "$crate/src/lib.rs"
    cp "$repo_root/Cargo.lock" "$crate"
    printf '%s\n' '[workspace]' '[package]' 'name = "rocksdb-library"' 'edition = "2024"' \
        '[dependencies]' "$dependency" >"$crate/Cargo.toml"
    RUSTFLAGS=$flags cargo build --release --manifest-path "$crate/Cargo.toml" \
        --target-dir "$crate/target" -p librocksdb-sys
    mv "$crate"/target/release/build/librocksdb-sys-*/out/librocksdb.a "$prefix/lib"
    rm -rf "$crate"
}

# Sourced by the other scripts. Goes to the top of the checkout, and installs C and C++ compilers, make and Rust if they are missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"

has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Takes the name of a program, of its package on Debian, and of its package on Fedora.
need() {
  has "$1" && return
  echo "$1 is missing: installing it" >&2
  if has apt-get; then
    as_root apt-get update
    as_root apt-get install -y "$2"
  elif has dnf; then
    as_root dnf install -y "$3"
  else
    echo "error: install $1 with your system's package manager, then run this again" >&2
    exit 1
  fi
}

rust_needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

rust_is_new_enough() {
  local found
  found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || return 1
  [ "$(printf '%s\n' "$rust_needed" "$found" | sort -V | head -n 1)" = "$rust_needed" ]
}

need cc build-essential gcc
# For librdkafka.
need c++ build-essential gcc-c++
need make make make
if ! rust_is_new_enough; then
  echo "installing Rust $rust_needed with rustup; your default toolchain and shell profile stay as they are" >&2
  if has rustup; then
    rustup toolchain install "$rust_needed" --profile minimal --no-self-update
  else
    need curl curl curl
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs |
      sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$rust_needed"
  fi
  PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
  export RUSTUP_TOOLCHAIN=$rust_needed
fi

# Sourced by the other scripts. Goes to the top of the checkout, and installs what a build needs if it is missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
. scripts/packages.sh

rust_needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

rust_is_new_enough() {
  local found
  found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || return 1
  [ "$(printf '%s\n' "$rust_needed" "$found" | sort -V | head -n 1)" = "$rust_needed" ]
}

need cc build-essential gcc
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

# Sourced by the other scripts. Installs the system's packages, on Debian, Fedora and their kin.

has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Takes the packages' names on Debian, and those on Fedora. Neither starts a service that comes with them.
install_packages() {
  echo "installing $1" >&2
  if has apt-get; then
    as_root sh -ec '
      policy=/usr/sbin/policy-rc.d
      if [ ! -e $policy ]; then
        trap "rm -f $policy" EXIT
        trap "exit 1" HUP INT TERM
        printf "#!/bin/sh\nexit 101\n" >$policy
        chmod +x $policy
      fi
      apt-get update || true
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=600 $0' "$1"
  elif has dnf; then
    as_root dnf install -y $2
  else
    echo "error: install $1 with your system's package manager, then run this again" >&2
    exit 1
  fi
}

# Takes a program's name or path, its packages on Debian, and its packages on Fedora.
need() { has "$1" || install_packages "$2" "$3"; }

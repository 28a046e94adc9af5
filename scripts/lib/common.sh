# shellcheck shell=bash
# What every script starts from.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Downloads and caches stay outside the checkout, so that a fresh clone finds them.
if ((EUID == 0)); then
  cache=${AIRLOCK_CACHE_DIR:-/var/cache/airlock}
else
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/airlock
fi
# shellcheck disable=SC2034  # Not every script has a use for the cache.
readonly checkout cache

say() { printf '\n==> %s\n' "$*"; }

warn() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  warn "$@"
  exit 1
}

need_root() { ((EUID == 0)) || die "$1 needs root: run it with sudo"; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# attempt ON_FAILURE COMMAND...: unlike `if` and `||`, it leaves `set -e` on inside a function.
attempt() {
  local status
  set +e
  (
    set -e
    "${@:2}"
  )
  status=$?
  set -e
  ((status == 0)) || "$1" "$status"
}

# shellcheck shell=bash
# Compiling, never as root.

# Whoever called sudo, else the checkout's owner, else an account that does nothing but compile.
builder() {
  local name
  for name in "$(id -un)" "${SUDO_USER:-root}" "$(stat -c %U "$checkout")"; do
    if [[ $name != root && $name != UNKNOWN ]]; then
      echo "$name"
      return
    fi
  done
  echo airlock-build
}

# as_builder COMMAND...: runs in the checkout, and may write to build/.
as_builder() {
  if ((EUID != 0)); then
    (cd "$checkout" && "$@")
    return
  fi

  local name
  name=$(builder)
  if [[ $name == airlock-build ]]; then
    getent passwd "$name" >/dev/null ||
      useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$name"
    export CCACHE_DIR=$cache/ccache
    install -d -m 755 "$cache"
    install -d -o "$name" -g "$name" "$CCACHE_DIR"
  fi
  "$checkout/scripts/lib/run-as" "$name" "$checkout" "$@"
}

# For the console. Debian 12's package of xterm.js holds a stub, so every host takes Debian 13's.
unpack_xterm() {
  local draft
  if [[ -e $cache/xterm ]]; then return; fi
  install -d -m 755 "$cache"
  draft=$(mktemp -d "$cache/xterm.XXXXXX")
  # Nothing is installed or run, so the warning against this mode as root does not apply.
  mmdebstrap --quiet --mode=chrootless --skip=check/chrootless --variant=extract \
    --include=node-xterm trixie "$draft" ||
    { rm -rf "$draft" && die "cannot download node-xterm from Debian 13"; }
  chmod 755 "$draft"
  # Another script may have been quicker.
  mv --no-target-directory "$draft" "$cache/xterm" 2>/dev/null || rm -rf "$draft"
}

# [sources=FOLDER] configure FOLDER [CMAKE OPTION...]
configure() {
  unpack_xterm
  as_builder cmake -S "${sources:-.}" -B "$1" -G Ninja --log-level=WARNING \
    -DAIRLOCK_XTERM_ROOT="$cache/xterm" "${@:2}"
}

configure_with_tests() { configure build -DAIRLOCK_TESTS=ON; }

configure_with_sanitizers() { configure build/sanitize -DAIRLOCK_TESTS=ON -DAIRLOCK_SANITIZE=ON; }

# compile FOLDER TARGET...
compile() {
  as_builder ninja -C "$1" -j "$(nproc)" "${@:2}"
}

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

# configure FOLDER [CMAKE OPTION...]
configure() {
  as_builder cmake -S . -B "$1" -G Ninja --log-level=WARNING "${@:2}"
}

configure_with_tests() { configure build -DAIRLOCK_TESTS=ON; }

configure_with_sanitizers() { configure build/sanitize -DAIRLOCK_TESTS=ON -DAIRLOCK_SANITIZE=ON; }

# compile FOLDER TARGET...
compile() {
  as_builder ninja -C "$1" -j "$(nproc)" "${@:2}"
}

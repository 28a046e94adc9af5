# shellcheck shell=bash
# The system's packages, on Debian 12 and 13 and Ubuntu 24.04.

host_release() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

is_debian_12() { [[ $(host_release) == bookworm ]]; }

boost_packages() {
  local suffix=
  # Debian 12's unversioned Boost is 1.74, which has neither JSON nor URL.
  if is_debian_12; then suffix=1.81; fi
  echo "libboost$suffix-dev" "libboost-json$suffix-dev" "libboost-url$suffix-dev"
}

build_packages() {
  echo clang-19 lld-19 cmake ninja-build ccache protobuf-compiler "$(boost_packages)" \
    libxxhash-dev libzstd-dev \
    libarchive-dev libcli11-dev libexpected-dev libfmt-dev libnghttp2-dev libprotobuf-dev \
    libseccomp-dev libsqlite3-dev libssl-dev libtomlplusplus-dev zlib1g-dev \
    libidn2-dev libldns-dev libnftables-dev libpq-dev libpugixml-dev \
    mmdebstrap debian-archive-keyring gpg mount passwd
}

run_packages() {
  echo mmdebstrap debian-archive-keyring gpg e2fsprogs btrfs-progs zstd xz-utils cpio kmod \
    curl ca-certificates iproute2 openssl python3 mount passwd
}

deb_packages() { echo dpkg-dev; }

# Version 22 skips the system's headers, and so takes less than half the time.
clang_tidy_packages() {
  local version=19
  if is_debian_12; then version=22; fi
  echo "clang-tidy-$version" "libclang-rt-$version-dev"
}

# Ubuntu has Chromium only as a snap.
browser_packages() { if grep -qx 'ID=debian' /etc/os-release; then echo chromium; fi; }

test_packages() {
  echo libgtest-dev libgmock-dev librapidcheck-dev libclang-rt-19-dev llvm-19 \
    "$(clang_tidy_packages)" python3-venv git docker-registry busybox-static dnsmasq-base \
    "$(deb_packages)" fish zsh \
    postgresql "$(browser_packages)"
}

# The peers that bench/run measures beside.
bench_packages() { echo crun runsc nghttp2-client; }

lint_packages() { echo clang-format-19 "$(clang_tidy_packages)" shellcheck; }

# missing_packages GROUP...: prints those of the groups' packages that are not installed.
missing_packages() {
  local group
  command -v dpkg-query >/dev/null ||
    die "this needs Debian 12 or 13 or Ubuntu 24.04; scripts/lib/packages.sh lists the packages"
  for group; do "${group}_packages"; done | tr -s ' ' '\n' | awk '!seen[$0]++' |
    grep -vxFf <(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p') |
    paste -sd ' ' || true
}

# install_packages GROUP...
install_packages() {
  local missing names
  missing=$(missing_packages "$@")
  [[ $missing ]] || return 0
  need_root "installing $missing"
  say "Installing $missing"
  read -ra names <<<"$missing"
  # A broken source of someone else's need not matter: the next command says if it does.
  apt-get -q update || warn "could not update every list of packages"
  DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "${names[@]}"
}

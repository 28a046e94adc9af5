# shellcheck shell=bash
# What the recipes of the built-in templates share. A recipe is run as root with an empty folder,
# in which it leaves `disk`, a sparse ext4 image, and `id`, a name for that image.
set -euo pipefail
umask 022

out=$1
root=$out/root

everyday_packages=(
  ca-certificates curl wget git openssh-client sudo
  iproute2 procps psmisc kmod netbase libnss-myhostname tzdata
  bzip2 file jq less nano patch unzip xz-utils zip
)

# shellcheck disable=SC2034  # For the recipes.
language_packages=(
  python3 python-is-python3 python3-pip python3-venv python3-dev
  nodejs npm
  g++ make pkgconf
)

# Users see these lines as progress.
step() { echo "==> $*"; }

# install_debian [PACKAGE...]: makes $root, with these beside the everyday packages, and `user`.
install_debian() {
  step "Installing Debian's packages"
  # shellcheck disable=SC2016  # The hook's own shell expands $1.
  mmdebstrap --variant=minbase --include="${everyday_packages[*]} $*" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt=force-unsafe-io \
    --customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --groups sudo user' \
    trixie "$root"

  echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
  chmod 0440 "$root/etc/sudoers.d/user"
}

# install_own_files NAME...: copies these from beside the recipe to /usr/lib/airlock.
install_own_files() {
  mkdir -p "$root/usr/lib/airlock"
  tar -C "$(dirname "$0")" --exclude=__pycache__ --mode=u=rwX,go=rX -c "$@" |
    tar -C "$root/usr/lib/airlock" --no-same-owner -x
}

# Turns $root into the disk.
pack_disk() {
  step "Packing the disk"
  # As on E2B, `pip install` and `npm install -g` work without sudo or a virtual environment.
  rm -f "$root"/usr/lib/python3*/EXTERNALLY-MANAGED
  mkdir "$root/code"
  chmod -R a+rwX "$root/code" "$root/usr/local"

  # Nothing of the host that made the image stays in it, and no identity that clones would share.
  printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >"$root/etc/hosts"
  : >"$root/etc/resolv.conf"
  rm -f "$root"/etc/{hostname,machine-id}
  mkdir -p "$root/usr/lib/modules"

  # The image is sparse, so its inode tables and journal read as zeros without being written. Left
  # lazy, every sandbox would write them again.
  mke2fs -q -t ext4 -b 4096 -m 0 -E assume_storage_prezeroed=1 -d "$root" "$out/disk" 10G >/dev/null
  rm -rf --one-file-system "$root"
  tr -d - </proc/sys/kernel/random/uuid >"$out/id"
}

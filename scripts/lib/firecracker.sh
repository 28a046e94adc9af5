# shellcheck shell=bash

kvm_works() { [[ -c /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; }

firecracker_is_installed() (
  PATH=/usr/local/lib/airlock/firecracker:$PATH
  command -v firecracker >/dev/null && command -v jailer >/dev/null
)

# offer_firecracker [--dry-run]: never fails, since QEMU can do the job.
offer_firecracker() {
  if ! kvm_works; then
    echo "This host has no usable KVM, so QEMU will emulate each sandbox."
  elif firecracker_is_installed; then
    echo "KVM works, and Firecracker is installed."
  elif ! "$checkout/scripts/install-firecracker" "$@"; then
    warn "Firecracker could not be installed. Going on with QEMU on KVM."
  fi
}

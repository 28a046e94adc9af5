#include "supervisor/initramfs.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>

namespace airlock::supervisor {
namespace {

void pad(std::string& bytes, size_t unit) { bytes.resize((bytes.size() + unit - 1) / unit * unit); }

// One file in cpio's "newc" format.
std::string cpio_entry(std::string_view name, mode_t mode, std::string_view contents) {
  std::string entry = "070701";
  const std::array<size_t, 13> fields = {
      0, mode, 0, 0, 1, 0, contents.size(), 0, 0, 0, 0, name.size() + 1, 0};
  for (const size_t field : fields) entry += fmt::format("{:08x}", field);
  entry.append(name).push_back('\0');
  pad(entry, 4);
  entry += contents;
  pad(entry, 4);
  return entry;
}

}  // namespace

std::string pack_initramfs(std::string_view modules, std::string_view init) {
  // The kernel unpacks one archive after another, and skips zeros.
  std::string packed(modules);
  packed += cpio_entry("init", S_IFREG | 0755, init) + cpio_entry("TRAILER!!!", 0, "");
  // QEMU's microvm loads it as high as it can, over the ACPI tables in the last page of memory.
  // Only a whole number of pages ends below that page.
  pad(packed, 4096);
  return packed;
}

}  // namespace airlock::supervisor

#include "vmm/written_pages.h"

#include <xxhash.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::vmm {
namespace {

constexpr uint64_t page = 4 * KiB;
constexpr uint64_t pages_at_once = 128;

// See the kernel's Documentation/admin-guide/mm/pagemap.rst.
bool is_used(uint64_t entry) {
  constexpr uint64_t present = 1ULL << 63, swapped = 1ULL << 62;
  return (entry & (present | swapped)) != 0;
}

bool is_written(uint64_t entry) {
  constexpr uint64_t of_file = 1ULL << 61;
  return is_used(entry) && (entry & of_file) == 0;
}

Result<void> read_exactly(const Fd& file, void* into, uint64_t size, uint64_t offset) {
  const ssize_t got = pread(file.get(), into, size, static_cast<off_t>(offset));
  if (got < 0) return fail_errno("read the VMM's memory");
  if (static_cast<uint64_t>(got) != size) return fail(Code::unavailable, "the VMM has ended");
  return {};
}

// `run` is whole pages, of which the first has this number.
Result<void> write_changed(std::string_view run, uint64_t first, const Fd& target,
                           PageDigests& digests) {
  const uint64_t count = run.size() / page;
  for (uint64_t from = 0, at = 0; at <= count; ++at) {
    if (at < count) {
      const uint64_t digest = std::max<uint64_t>(XXH3_64bits(&run[at * page], page), 1);
      if (std::exchange(digests[first + at], digest) != digest) continue;
    }
    if (from < at) {
      lseek(target.get(), static_cast<off_t>((first + from) * page), SEEK_SET);
      const auto put = write_all(target.get(), run.substr(from * page, (at - from) * page));
      if (!put) return wrap(put.error(), "write memory");
    }
    from = at + 1;
  }
  return {};
}

}  // namespace

Result<uint64_t> find_mapping(std::string_view maps, std::string_view path, uint64_t size) {
  // start-end permissions offset device inode path
  for (const auto line : split(maps, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 6 || !line.ends_with(path)) continue;
    const auto range = split(fields[0], '-');
    const auto start = parse_integer<uint64_t>(range.front(), 16);
    const auto end = parse_integer<uint64_t>(range.back(), 16);
    if (start && end && *end - *start == size && parse_integer<uint64_t>(fields[2], 16) == 0) {
      return *start;
    }
  }
  return fail(Code::internal, "the VMM has not mapped {}", path);
}

Result<WorkingSet> copy_written_pages(const supervisor::ProcessMemory& memory,
                                      std::string_view path, uint64_t size, const Fd& target,
                                      PageDigests& digests) {
  digests.resize(size / page);
  TRY_LET(maps, read_all(memory.maps.get(), 16 * MiB));
  TRY_LET(start, find_mapping(maps, path, size));
  std::vector<uint64_t> entries;
  std::string run;
  WorkingSet used(size);
  for (uint64_t first = 0; first < size / page; first += pages_at_once) {
    entries.resize(std::min(pages_at_once, size / page - first));
    TRY(read_exactly(memory.pagemap, entries.data(), entries.size() * sizeof(uint64_t),
                     (start / page + first) * sizeof(uint64_t)));
    for (size_t at = 0; at < entries.size(); ++at) {
      if (is_used(entries[at])) used.add((first + at) * page);
    }
    for (auto from = std::ranges::find_if(entries, is_written); from != entries.end();) {
      const auto to = std::find_if_not(from, entries.end(), is_written);
      const uint64_t offset = (first + (from - entries.begin())) * page;
      run.resize((to - from) * page);
      TRY(read_exactly(memory.mem, run.data(), run.size(), start + offset));
      TRY(write_changed(run, offset / page, target, digests));
      from = std::find_if(to, entries.end(), is_written);
    }
  }
  return used;
}

}  // namespace airlock::vmm

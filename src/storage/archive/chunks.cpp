#include "storage/archive/chunks.h"

#include <zstd.h>

#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>

#include "base/cipher.h"
#include "base/digest.h"

namespace airlock::storage {
namespace {

std::string key_of(const ArchiveKeys& keys, const std::string& object) {
  return hmac_sha256(keys.of_object(object), "object " + object);
}

// What lies at an offset, which only ever moves forward.
class Cursor {
 public:
  explicit Cursor(std::span<const Extent> extents) : rest_(extents) {}

  // Null in a hole. Lowers `until` to where the answer may change.
  const Extent* at(uint64_t offset, uint64_t& until) {
    while (!rest_.empty() && rest_[0].offset + rest_[0].length <= offset) rest_ = rest_.subspan(1);
    if (rest_.empty()) return nullptr;
    const Extent& next = rest_[0];
    until = std::min(until, next.offset > offset ? next.offset : next.offset + next.length);
    return next.offset > offset ? nullptr : &next;
  }

 private:
  std::span<const Extent> rest_;
};

bool are_same(const Extent* one, const Extent* other) {
  if (one == nullptr || other == nullptr) return one == other;
  return one->located && other->located &&
         one->physical - one->offset == other->physical - other->offset;
}

}  // namespace

std::string chunk_name(std::string_view key, std::string_view digest) {
  return to_hex(hmac_sha256(key, fmt::format("chunk {}", digest)).substr(0, 20));
}

std::string seal_part(const ArchiveKeys& keys, const std::string& object, uint32_t offset,
                      std::string_view plain) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd(ZSTD_createCCtx(),
                                                                               &ZSTD_freeCCtx);
  std::string small(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compressCCtx(zstd.get(), small.data(), small.size(), &plain[0], plain.size(), 1);
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  small.resize(size);
  return seal(key_of(keys, object), small, std::to_string(offset));
}

std::optional<std::string> open_part(const ArchiveKeys& keys, const std::string& object,
                                     uint32_t offset, std::string_view sealed, size_t limit) {
  return PartOpener(keys, object).open(offset, sealed, limit);
}

PartOpener::PartOpener(const ArchiveKeys& keys, const std::string& object)
    : key_(key_of(keys, object)) {}

std::optional<std::string> PartOpener::open(uint32_t offset, std::string_view sealed,
                                            size_t limit) const {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd(ZSTD_createDCtx(),
                                                                               &ZSTD_freeDCtx);
  const auto small = unseal(key_, sealed, std::to_string(offset));
  if (!small) return std::nullopt;
  const auto size = ZSTD_getFrameContentSize(small->data(), small->size());
  if (size > limit) return std::nullopt;
  std::string plain(size, '\0');
  if (ZSTD_decompressDCtx(zstd.get(), plain.data(), size, small->data(), small->size()) != size)
    return std::nullopt;
  return plain;
}

std::vector<bool> find_shared_chunks(const std::vector<Extent>& one,
                                     const std::vector<Extent>& other, uint64_t size) {
  std::vector<bool> shared(count_chunks(size), true);
  Cursor in_one(one);
  Cursor in_other(other);
  for (uint64_t offset = 0, until = size; offset < size; offset = std::exchange(until, size)) {
    const Extent* first = in_one.at(offset, until);
    if (are_same(first, in_other.at(offset, until))) continue;
    for (size_t chunk = offset / chunk_bytes; chunk < count_chunks(until); ++chunk)
      shared[chunk] = false;
  }
  return shared;
}

}  // namespace airlock::storage

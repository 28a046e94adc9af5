#include "guest/files/metadata.h"

#include <sys/xattr.h>

#include <optional>
#include <vector>

#include "base/text.h"
#include "guest/limits.h"

namespace airlock::guest {
namespace {

constexpr std::string_view prefix = "user.e2b.";

// For the calls that give the size they need when they are offered no room.
template <class Call>
std::optional<std::string> fetch(Call call) {
  ssize_t size = call(nullptr, 0);
  if (size < 0) return std::nullopt;
  std::string bytes(size, '\0');
  if (size > 0) size = call(bytes.data(), bytes.size());
  if (size < 0) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

template <class List>
std::vector<std::string> names_from(List list) {
  const std::string packed = fetch(list).value_or("");
  std::vector<std::string> names;
  for (const auto name : split(packed, '\0')) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> attribute_names(const std::string& path) {
  return names_from([&](char* to, size_t room) { return listxattr(path.c_str(), to, room); });
}

std::optional<std::string> attribute(const std::string& path, const std::string& name) {
  return fetch(
      [&](char* to, size_t room) { return getxattr(path.c_str(), name.c_str(), to, room); });
}

}  // namespace

Metadata read_metadata(const std::string& path) {
  Metadata metadata;
  size_t total = 0;
  for (const auto& name : attribute_names(path)) {
    if (!name.starts_with(prefix)) continue;
    auto value = attribute(path, name);
    if (!value) continue;
    total += name.size() + value->size();
    if (total > max_metadata_bytes) break;
    pb::Pair& pair = *metadata.Add();
    pair.set_name(name.substr(prefix.size()));
    pair.set_value(std::move(*value));
  }
  return metadata;
}

Result<void> write_metadata(int file, const Metadata& metadata) {
  const auto list = [&](char* to, size_t room) { return flistxattr(file, to, room); };
  for (const auto& name : names_from(list)) {
    if (name.starts_with(prefix) && fremovexattr(file, name.c_str()) != 0) {
      return fail_errno("clear its metadata");
    }
  }
  for (const pb::Pair& pair : metadata) {
    const std::string name = std::string(prefix) + pair.name();
    if (pair.name().empty() || name.find('\0') != std::string::npos) {
      return fail(Code::invalid_argument, "\"{}\" is not a metadata key", printable(pair.name()));
    }
    if (fsetxattr(file, name.c_str(), pair.value().data(), pair.value().size(), 0) == 0) continue;
    if (errno == ERANGE || errno == E2BIG || errno == ENOTSUP) {
      return fail(Code::invalid_argument, "its filesystem cannot hold the metadata \"{}\"",
                  printable(pair.name(), 64));
    }
    return fail_errno("store the metadata \"{}\"", printable(pair.name(), 64));
  }
  return ok();
}

void copy_other_attributes(const std::string& from, int to) {
  for (const auto& name : attribute_names(from)) {
    if (name.starts_with(prefix) || name == "security.capability") continue;
    if (const auto value = attribute(from, name)) {
      fsetxattr(to, name.c_str(), value->data(), value->size(), 0);
    }
  }
}

}  // namespace airlock::guest

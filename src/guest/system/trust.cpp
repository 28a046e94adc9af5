#include "guest/system/trust.h"

#include <filesystem>

#include "base/file.h"
#include "base/units.h"

namespace airlock::guest {
namespace {

Result<void> put(const std::string& path, std::string_view text, mode_t mode = 0644) {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(parent_of(path), reported_by_the_write);
  return replace_file(path, text, mode, Durability::survives_process);
}

}  // namespace

Result<void> install_trust(const std::string& root, std::string_view certificate) {
  const std::string bundle_path = root + std::string(trust_bundle);
  const std::string own_path = root + std::string(own_authority);
  std::string bundle = read_file(bundle_path, 16 * MiB).value_or("");
  const std::string earlier = read_file(own_path).value_or("");
  if (const size_t at = bundle.find(earlier); at != std::string::npos) {
    bundle.erase(at, earlier.size());
  }
  if (!bundle.empty() && !bundle.ends_with('\n')) bundle += '\n';
  TRY(put(bundle_path, bundle.append(certificate)));
  TRY(put(own_path, certificate));

  std::string exports;
  std::string names;
  for (const auto& [name, value] : trust_variables) {
    exports += fmt::format("export {0}=\"${{{0}-{1}}}\"\n", name, value);
    names.append(names.empty() ? "" : " ").append(name);
  }
  TRY(put(root + "/etc/profile.d/airlock-trust.sh", exports));
  return put(root + "/etc/sudoers.d/airlock-trust",
             fmt::format("Defaults env_keep += \"{}\"\n", names), 0440);
}

}  // namespace airlock::guest

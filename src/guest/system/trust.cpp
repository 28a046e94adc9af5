#include "guest/system/trust.h"

#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::guest {
namespace {

// Where Red Hat's family, SUSE and LibreSSL keep their roots.
constexpr std::array other_stores = {"/etc/pki/tls/certs/ca-bundle.crt",
                                     "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

Result<void> put(const std::string& path, std::string_view text, mode_t mode = 0644) {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(parent_of(path), reported_by_the_write);
  return replace_file(path, text, mode, Durability::survives_process);
}

std::string text_of(const std::string& path) { return read_file(path, 16 * MiB).value_or(""); }

std::string without(std::string bundle, std::string_view certificate) {
  if (const size_t at = bundle.find(certificate); at != std::string::npos) {
    bundle.erase(at, certificate.size());
  }
  if (!bundle.empty() && !bundle.ends_with('\n')) bundle += '\n';
  return bundle;
}

void add_missing(std::string& bundle, std::string_view store) {
  constexpr std::string_view begin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view end = "-----END CERTIFICATE-----";
  if (bundle.find(store) != std::string::npos) return;
  for (size_t at = store.find(begin); at != std::string_view::npos; at = store.find(begin, at)) {
    const size_t last = store.find(end, at);
    if (last == std::string_view::npos) return;
    const auto certificate = store.substr(at, last + end.size() - at);
    if (bundle.find(certificate) == std::string::npos) bundle.append(certificate).push_back('\n');
    at = last;
  }
}

}  // namespace

Result<void> lend_roots(const std::string& root, std::string_view roots) {
  const std::string path = root + std::string(trust_bundle);
  const std::string own = text_of(root + std::string(own_authority));
  if (!trim(without(text_of(path), own)).empty()) return ok();
  return put(path, without(std::string(roots), own) + own);
}

Result<void> install_trust(const std::string& root, std::string_view certificate) {
  const std::string bundle_path = root + std::string(trust_bundle);
  const std::string own_path = root + std::string(own_authority);
  const std::string earlier = text_of(own_path);
  std::string bundle = without(text_of(bundle_path), earlier);
  // The variables hide these from most programs, and the rest read nothing else.
  for (const char* place : other_stores) {
    std::error_code missing;
    const std::string path = std::filesystem::canonical(root + place, missing);
    if (missing) continue;
    const std::string store = without(without(text_of(path), earlier), certificate);
    add_missing(bundle, store);
    TRY(put(path, store + std::string(certificate)));
  }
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

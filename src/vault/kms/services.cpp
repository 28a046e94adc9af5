#include "vault/kms/services.h"

#include "base/file.h"
#include "net/roots.h"
#include "vault/kms/aws.h"
#include "vault/kms/transit.h"

namespace airlock::vault {
namespace {

constexpr size_t max_roots_bytes = 4 * MiB;

Result<std::string> read_roots(const std::vector<std::string>& paths) {
  std::string all;
  for (const auto& path : paths) {
    const auto roots = read_file(path, max_roots_bytes);
    if (const auto read = roots.and_then(net::TlsTrust::from_pem); !read) {
      return fail(Code::invalid_argument, "kms.trust: {}: {}", path, read.error().message);
    }
    all += *roots + "\n";
  }
  return all;
}

}  // namespace

Result<KeyServices> open_key_services(const KmsSettings& settings) {
  return open_key_services(settings, storage::s3::own_environment);
}

Result<KeyServices> open_key_services(const KmsSettings& settings, const Environment& variable) {
  TRY_LET(roots, read_roots(settings.trust));
  const auto trust =
      roots.empty() ? net::trust_of_host() : net::TlsTrust::from_pem(roots + net::system_roots());
  return KeyServices{
      {"aws", std::make_shared<AwsKms>(find_aws_login(settings.aws, variable), trust)},
      {"vault", std::make_shared<Transit>(find_vault_login(settings.vault, variable), trust)}};
}

}  // namespace airlock::vault

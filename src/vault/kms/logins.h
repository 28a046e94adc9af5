#pragma once

#include "model/settings.h"
#include "storage/objects/s3/bucket.h"

// Where a key service is, and who we are to it: from the settings, else from the environment, and
// from nowhere else. An error names what to give, and quotes none of it.
namespace airlock::vault {

using storage::s3::Environment;

struct AwsLogin {
  std::string region;    // May be empty, since an ARN has its own.
  std::string endpoint;  // Empty: AWS's own, in the key's region.
  storage::s3::Credentials credentials;
  std::optional<storage::s3::WebIdentity> web_identity;  // In their place.
};

struct VaultLogin {
  std::string address, name_space;
  std::string token, token_file;  // The file wins.
};

Result<AwsLogin> find_aws_login(const AwsKmsSettings& settings, const Environment& variable);
Result<VaultLogin> find_vault_login(const VaultSettings& settings, const Environment& variable);

// The text without the space around it, if that can go in a header. `what` is for the error.
Result<std::string> one_word(std::string_view text, std::string_view what);

}  // namespace airlock::vault

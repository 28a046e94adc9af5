#pragma once

#include <functional>

#include "model/settings.h"
#include "vault/kms/kms.h"

namespace airlock::vault {

// Gives "aws" and "vault". One that lacks a setting fails each call with a message that names it.
// It reads the environment and the files of roots, so it blocks; it does not use the network.
Result<KeyServices> open_key_services(const KmsSettings& settings);

// The same, with `variable` for the environment: it gives "" for one that is not set.
Result<KeyServices> open_key_services(const KmsSettings& settings,
                                      const std::function<std::string(const char*)>& variable);

}  // namespace airlock::vault

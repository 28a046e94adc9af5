#pragma once

#include "model/secrets/secret.h"

namespace airlock::vault {

// What goes in the secret's own header. `login` is the guest's Basic "user:password", or empty: a
// tool that puts the placeholder there, as git does, knows best what the host expects.
std::string header_value(const Secret& secret, const std::string& value, std::string_view login);

}  // namespace airlock::vault

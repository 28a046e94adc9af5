#pragma once

#include <optional>

#include "model/layout.h"
#include "model/settings.h"
#include "net/tls.h"

// The certificate that the server shows.
namespace airlock::cli {

// The one that the settings name, if any. It may take root to read its key.
Result<std::optional<net::TlsIdentity>> load_given_identity(const Settings& settings);

// A new one for the domain, which may end in a port. Its authority is kept, and is good for that
// domain alone, so trusting it gives whoever steals its key nothing else.
Result<net::TlsIdentity> make_own_identity(const Layout& layout, std::string_view domain);

}  // namespace airlock::cli

#pragma once

#include "cli/serve.h"

namespace airlock::cli {

// Copies a stopped server's rows and objects to the PostgreSQL and the object store that the
// settings name. `objects_from` is the store that it has used, if that cannot be found out.
Result<void> migrate(const Layout& layout, const ServeOptions& options,
                     const std::optional<std::string>& objects_from);

}  // namespace airlock::cli

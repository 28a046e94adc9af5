// Debian ships fmt only as a shared library, and the guest is static: so the one function that
// fmt::format() calls is compiled here, once.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace airlock {
[[gnu::used]] std::string (*const emit_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
}

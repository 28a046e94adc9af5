#include "api/console/files.h"

#include <array>

#include "api/embedded.h"
#include "base/text.h"

namespace airlock::api {
namespace {

// With Trusted Types and no policy to make one, no string can become markup or code.
constexpr auto console_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

// xterm.js parses a guest's bytes and needs inline styles, so it gets a frame with no origin, which
// can neither read the session nor make a call.
constexpr auto terminal_policy =
    "sandbox allow-scripts; default-src 'none'; script-src 'self'; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'";

constexpr auto media_types = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
});

std::string media_type_for(std::string_view name) {
  for (const auto& [suffix, type] : media_types) {
    if (name.ends_with(suffix)) return std::string(type);
  }
  return "text/plain; charset=utf-8";
}

}  // namespace

Result<net::Response> console_file(const std::vector<std::string>& segments) {
  const auto name = segments.size() == 1 ? "console/index.html" : join(segments, "/");
  const auto contents = embedded_file(name);
  if (!contents) return fail(Code::not_found, "there is no file /{}", printable(name, 256));
  const bool is_terminal = name == "console/terminal/frame.html";
  net::Headers headers = {
      {"Content-Type", media_type_for(name)},
      {"Content-Security-Policy", is_terminal ? terminal_policy : console_policy},
      {"Referrer-Policy", "no-referrer"},
      {"Cache-Control", "no-cache"}};
  // A preview may be on the same site, and must get no handle on the window, nor share its process.
  if (!is_terminal) headers.add("Cross-Origin-Opener-Policy", "same-origin");
  return net::Response{200, std::move(headers), std::string(*contents)};
}

}  // namespace airlock::api

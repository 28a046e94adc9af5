#include "api/monitoring/subject.h"

#include <algorithm>
#include <array>

#include "api/console/routes.h"
#include "model/ids.h"

namespace airlock::api {
namespace {

constexpr auto methods =
    std::to_array<std::string_view>({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"});
constexpr auto probes =
    std::to_array<std::string_view>({"/livez", "/readyz", "/airlock/v1/metrics"});
// Those that are in no table of routes, and envd's.
constexpr auto other_routes = std::to_array<std::string_view>(
    {"/airlock/v1/uploads/{}/{}", "/airlock/v1/openapi.json", "/mcp", "/process.Process/Start",
     "/process.Process/*", "/filesystem.Filesystem/*", "/files/*", "/health", "/envs", "/metrics"});

std::string_view route_of(const net::RequestHead& request, Destination::Kind kind) {
  if (kind == Destination::Kind::preview) return "preview";
  if (kind == Destination::Kind::control) {
    if (const auto route = control_route_of(request)) return *route;
    if (const auto route = console_route_of(request)) return *route;
  }
  const auto matches = [&](std::string_view path) {
    return match_path(path, request.segments).has_value();
  };
  if (const auto* found = std::ranges::find_if(probes, matches); found != probes.end())
    return *found;
  const auto* found = std::ranges::find_if(other_routes, matches);
  return found != other_routes.end() ? *found : "other";
}

std::string sandbox_in(const net::RequestHead& request, const Destination& destination,
                       std::string_view route) {
  std::string named = destination.sandbox.value_or("");
  if (route.find("/sandboxes/{}") != std::string_view::npos) {
    named = *std::next(std::ranges::find(request.segments, "sandboxes"));
  }
  return SandboxId::parse(named) ? named : "";
}

}  // namespace

bool Subject::is_probe() const { return std::ranges::count(probes, route) > 0; }

Subject subject_of(const net::RequestHead& request, const Destination& destination) {
  const auto* method = std::ranges::find(methods, request.method);
  const auto route = route_of(request, destination.kind);
  return {method != methods.end() ? *method : "other", route,
          sandbox_in(request, destination, route), destination.kind};
}

std::string request_id_for(const net::Headers& headers) {
  constexpr size_t max_length = 128;
  const auto is_safe = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("-_.:=+/").find(static_cast<char>(each)) != std::string_view::npos;
  };
  const auto given = headers.get("X-Request-Id").value_or("");
  const bool is_usable =
      !given.empty() && given.size() <= max_length && std::ranges::all_of(given, is_safe);
  return is_usable ? std::string(given) : random_name(20);
}

}  // namespace airlock::api

// `airlock project` and `airlock api-key`. Ceilings are in network.cpp, and quotas in cluster.cpp.
#include "base/text.h"
#include "cli/client/calls.h"
#include "cli/client/commands.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

// Prints only `field`, for a script to capture, unless JSON is wanted.
Result<int> print_created(const Layout& layout, std::string target, json::object body,
                          std::string_view field, Format format) {
  TRY_LET(made, call_once(Remote::for_admin(layout), "POST", std::move(target), std::move(body)));
  return print((format == Format::json ? json::serialize(made) : printable(text_of(made, field))) +
               "\n");
}

}  // namespace

Result<int> create_project(const Layout& layout, const std::string& name,
                           const std::string& organization, Format format) {
  json::object body{{"name", name}};
  if (!organization.empty()) body["organization"] = organization;
  return print_created(layout, "/airlock/v1/projects", std::move(body), "id", format);
}

Result<int> list_projects(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_admin(layout), "/airlock/v1/projects",
                                {{"ID", "id"},
                                 {"NAME", "name"},
                                 {"ORGANIZATION", "organization"},
                                 {"DURABILITY", "durability"},
                                 {"CREATED", "createdAt", time_of}},
                                format));
}

Result<int> set_durability(const Layout& layout, const std::string& project,
                           const std::string& durability) {
  json::object body;
  if (durability != "default") body["durability"] = durability;
  const auto route =
      fmt::format("/airlock/v1/projects/{}/durability", net::percent_encode(project));
  TRY(call_once(Remote::for_admin(layout), "PUT", route, std::move(body)));
  return 0;
}

Result<int> remove_projects(const Layout& layout, const std::vector<std::string>& names) {
  return remove_each(Remote::for_admin(layout), names, delete_from("/airlock/v1/projects/"));
}

Result<int> create_api_key(const Layout& layout, const std::string& project,
                           const std::string& name, Format format) {
  json::object body{{"project", project}};
  if (!name.empty()) body["name"] = name;
  return print_created(layout, "/airlock/v1/api-keys", std::move(body), "key", format);
}

Result<int> list_api_keys(const Layout& layout, const std::string& project, Format format) {
  const std::string query = project.empty() ? "" : "?project=" + net::percent_encode(project);
  return run_loop(print_listing(Remote::for_admin(layout), "/airlock/v1/api-keys" + query,
                                {{"ID", "id"},
                                 {"PROJECT", "project"},
                                 {"NAME", "name"},
                                 {"KEY", "hint"},
                                 {"CREATED", "createdAt", time_of}},
                                format));
}

Result<int> remove_api_keys(const Layout& layout, const std::vector<std::string>& ids) {
  return remove_each(Remote::for_admin(layout), ids, delete_from("/airlock/v1/api-keys/"));
}

}  // namespace airlock::cli

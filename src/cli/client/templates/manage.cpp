// `airlock template`, but for `build`.
#include "base/text.h"
#include "cli/client/calls.h"
#include "cli/client/commands.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"

namespace airlock::cli {
namespace {

std::string yes_or_no(const json::value& item, std::string_view field) {
  return text_of(item, field) == "true" ? "yes" : "no";
}

Task<Result<json::value>> remove_whole_or_tag(Remote& server, const std::string& name) {
  const size_t colon = name.find(':');
  if (colon == std::string::npos) return delete_from("/templates/")(server, name);
  json::object body{{"name", name.substr(0, colon)}};
  body["tags"].emplace_array().emplace_back(name.substr(colon + 1));
  return server.call("DELETE", "/templates/tags", std::move(body));
}

}  // namespace

Result<int> list_templates(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_project(layout), "/v2/templates",
                                {{"ID", "templateID"},
                                 {"NAME", "names", list_of},
                                 {"TAGS", "tags", list_of},
                                 {"STATUS", "buildStatus"},
                                 {"CPUS", "cpuCount"},
                                 {"MEMORY", "memoryMB", mebibytes_of},
                                 {"DISK", "diskSizeMB", mebibytes_of},
                                 {"UPDATED", "updatedAt", time_of},
                                 {"BUILT-IN", "builtIn", yes_or_no}},
                                format));
}

Result<int> remove_templates(const Layout& layout, const std::vector<std::string>& names) {
  return remove_each(Remote::for_project(layout), names, remove_whole_or_tag);
}

Result<int> tag_template(const Layout& layout, const std::string& name,
                         const std::vector<std::string>& tags) {
  json::object body{{"target", name.find(':') == std::string::npos ? name + ":default" : name}};
  body["tags"] = json::array(tags.begin(), tags.end());
  TRY(call_once(Remote::for_project(layout), "POST", "/templates/tags", std::move(body)));
  return 0;
}

Result<int> prune_build_cache(const Layout& layout) {
  TRY_LET(reply, call_once(Remote::for_project(layout), "DELETE", "/airlock/v1/build-cache"));
  return print(fmt::format("cached steps removed: {}\n", printable(text_of(reply, "removed"))));
}

}  // namespace airlock::cli

#include "cli/client/workspace/record.h"

#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "model/ids.h"

namespace airlock::cli {
namespace {

Result<std::string> path_of(const std::string& name, const std::string& variant) {
  // Anybody with the project's key can write the name.
  if (!SandboxId::parse(name)) {
    return fail(Code::invalid_argument, "\"{}\" is not a workspace's name", printable(name, 64));
  }
  TRY_LET(folder, folder_of_records());
  return fmt::format("{}/{}{}{}.json", folder, name, variant.empty() ? "" : ".", variant);
}

// "x 1234 DIGEST"
Result<Version> parse_version(std::string_view text) {
  const auto words = split(text, ' ');
  const auto size = parse_integer<uint64_t>(words.size() >= 3 ? words[1] : "");
  if (!size || (words[0] != "f" && words[0] != "x" && words[0] != "l")) {
    return fail(Code::invalid_argument, "an entry is damaged");
  }
  return Version{static_cast<Version::Kind>(text[0]), *size,
                 std::string(text.substr(words[1].size() + 3))};
}

Result<Record> parse_record(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  Record record{fields.required_string("folder")};
  for (const auto& [path, words] : fields.string_map("files")) {
    TRY_LET(version, parse_version(words));
    record.files.emplace(path, std::move(version));
  }
  TRY(fields.check());
  return record;
}

}  // namespace

Result<std::string> folder_of_records() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  const bool is_named = state != nullptr && *state == '/';
  if (!is_named && (home == nullptr || *home != '/')) {
    return fail(Code::invalid_argument, "a workspace needs HOME or XDG_STATE_HOME, for its record");
  }
  const std::string parent = (is_named ? state : home + std::string("/.local/state")) + "/airlock";
  std::error_code error;
  std::filesystem::create_directories(parent, error);
  if (error) return wrap(error_from_errno(error.value()), "make {}", printable(parent));
  TRY(make_folder(parent + "/workspaces", 0700));
  return parent + "/workspaces";
}

Result<Record> Record::load(const std::string& name, const std::vector<std::string>& variants) {
  TRY_LET(path, path_of(name, {}));
  for (const auto& variant : variants) {
    TRY_LET(later, path_of(name, variant));
    if (!exists(later)) continue;
    path = std::move(later);
    break;
  }
  if (!exists(path)) {
    return fail(Code::not_found,
                "{} is missing: run this on the machine, and as the user, that gave --workspace; "
                "or take files with `airlock cp`",
                printable(path));
  }
  auto record = read_file(path, 1 * GiB).and_then(parse_record);
  if (!record) return wrap(record.error(), "read {}", printable(path));
  return record;
}

Result<void> Record::save(const std::string& name, const std::string& variant) const {
  TRY_LET(path, path_of(name, variant));
  json::object all;
  for (const auto& [file, version] : files) {
    all[file] =
        fmt::format("{} {} {}", static_cast<char>(version.kind), version.size, version.digest);
  }
  const json::object object{{"folder", folder}, {"files", std::move(all)}};
  return replace_file(path, json::serialize(object), 0600, Durability::survives_power_loss);
}

bool Record::has_beneath(const std::string& path) const {
  const auto next = files.lower_bound(path + '/');
  return next != files.end() && next->first.starts_with(path + '/');
}

}  // namespace airlock::cli

#include "guest/caller.h"

#include <climits>

#include "base/text.h"

namespace airlock::guest {
namespace {

std::string clean(std::string_view absolute) {
  std::string path;
  for (const auto part : split(absolute, '/')) {
    if (part.empty() || part == ".") continue;
    if (part != "..") {
      path.append("/").append(part);
    } else if (!path.empty()) {
      path.resize(path.rfind('/'));
    }
  }
  return path.empty() ? "/" : path;
}

}  // namespace

Result<Caller> Caller::find(const pb::Identity& identity, std::string_view name) {
  if (name.empty()) name = identity.default_user();
  if (name.empty()) name = "root";
  TRY_LET(accounts, Accounts::load());
  TRY_LET(user, accounts.find(name));
  return Caller{std::move(accounts), std::move(user), identity.default_folder()};
}

Result<std::string> Caller::resolve(std::string_view path) const {
  if (path.empty()) path = default_folder;
  if (path.size() >= PATH_MAX) {
    return fail(Code::invalid_argument, "the path {} is too long", printable(path, 100));
  }
  if (path.find('\0') != std::string_view::npos) {
    return fail(Code::invalid_argument, "the path {} holds a NUL byte", printable(path));
  }
  if (path.starts_with('/')) return clean(path);
  if (path == "~" || path.starts_with("~/")) path.remove_prefix(1);
  return clean(join_path(user.home, path));
}

Result<Target> Target::find(const pb::Identity& identity, const pb::Path& path) {
  TRY_LET(caller, Caller::find(identity, path.user()));
  TRY_LET(resolved, caller.resolve(path.path()));
  return Target{std::move(caller), std::move(resolved)};
}

std::string join_path(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !path.ends_with('/') && !name.empty()) path += '/';
  return path.append(name);
}

}  // namespace airlock::guest

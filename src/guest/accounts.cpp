#include "guest/accounts.h"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::guest {
namespace {

Result<std::string> read_table(const std::string& path) {
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file && file.error().code == Code::not_found) return "";
  if (!file) return Failure(file.error());
  auto text = read_all(file->get(), 4 * MiB);
  if (!text) return wrap(text.error(), "read {}", path);
  return text;
}

}  // namespace

Result<Accounts> Accounts::load() {
  TRY_LET(passwd, read_table("/etc/passwd"));
  TRY_LET(group, read_table("/etc/group"));
  return Accounts(passwd, group);
}

Accounts::Accounts(std::string_view passwd, std::string_view group) {
  for (const auto line : split(passwd, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 6) continue;
    const auto uid = parse_integer<uid_t>(fields[2]);
    const auto gid = parse_integer<gid_t>(fields[3]);
    // To the kernel, an id of -1 means "stay as you are", which is root.
    if (!uid || !gid || *uid == static_cast<uid_t>(-1) || *gid == static_cast<gid_t>(-1)) continue;
    const std::string_view home = fields[5].starts_with('/') ? fields[5] : "/";
    users_.push_back({std::string(fields[0]), *uid, *gid, std::string(home)});
  }
  for (const auto line : split(group, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 4) continue;
    if (const auto gid = parse_integer<gid_t>(fields[2])) {
      groups_.push_back({std::string(fields[0]), *gid, std::string(fields[3])});
    }
  }
  users_.push_back({"root", 0, 0, "/"});
  groups_.push_back({"root", 0, ""});
}

Result<User> Accounts::find(std::string_view name) const {
  const auto parts = split(name, ':');
  auto found = std::ranges::find(users_, parts.front(), &User::name);
  if (const auto uid = parse_integer<uid_t>(parts.front()); uid && found == users_.end()) {
    found = std::ranges::find(users_, *uid, &User::uid);
  }
  if (found == users_.end() || parts.size() > 2) {
    return fail(Code::unauthenticated, "invalid username: '{}'", printable(name, 64));
  }
  User user = *found;
  if (parts.size() == 2) {
    TRY_LET(gid, find_group(parts.back()));
    user.gid = gid;
  }
  return user;
}

Result<gid_t> Accounts::find_group(std::string_view name) const {
  const auto group = std::ranges::find(groups_, name, &Group::name);
  const auto gid = group == groups_.end() ? parse_integer<gid_t>(name) : group->gid;
  if (gid && *gid != static_cast<gid_t>(-1)) return *gid;
  return fail(Code::unauthenticated, "invalid group: '{}'", printable(name, 64));
}

uid_t Accounts::unused_id() const {
  std::set<uid_t> used;
  for (const User& user : users_) used.insert({user.uid, user.gid});
  for (const Group& group : groups_) used.insert(group.gid);
  uid_t id = 1000;
  while (used.contains(id)) ++id;
  return id;
}

std::vector<gid_t> Accounts::groups_of(const User& user) const {
  std::vector<gid_t> gids = {user.gid};
  for (const Group& group : groups_) {
    if (group.members.empty() || group.gid == user.gid) continue;
    const auto members = split(group.members, ',');
    if (std::ranges::find(members, user.name) != members.end()) gids.push_back(group.gid);
  }
  return gids;
}

std::string Accounts::user_name(uid_t uid) const {
  const auto user = std::ranges::find(users_, uid, &User::uid);
  return user == users_.end() ? std::to_string(uid) : user->name;
}

std::string Accounts::group_name(gid_t gid) const {
  const auto group = std::ranges::find(groups_, gid, &Group::gid);
  return group == groups_.end() ? std::to_string(gid) : group->name;
}

}  // namespace airlock::guest

#include "cli/client/workspace/changes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "base/digest.h"
#include "base/file.h"
#include "cli/client/workspace/guards.h"
#include "cli/client/workspace/local.h"
#include "model/workspace.h"

namespace airlock::cli {
namespace {

using Kind = Version::Kind;
using Type = GuestEntry::Type;

constexpr size_t max_listed_bytes = 64 * MiB;
constexpr size_t max_guest_rules_bytes = 64 * KiB;
constexpr size_t paths_at_once = 128;
constexpr auto advice = "list what is not needed in .gitignore, or name the paths that you want";

std::string in_guest(const std::string& path) {
  return fmt::format("{}/{}", workspace_folder, path);
}

bool is_within(const std::string& path, const std::string& folder) {
  return folder.empty() || path == folder || path.starts_with(folder + '/');
}

Result<Fd> make_spool() {
  TRY_LET(folder, folder_of_records());
  std::string path = folder + "/spool-XXXXXX";
  Fd spool(mkostemp(path.data(), O_CLOEXEC));
  if (!spool || unlink(path.c_str()) != 0) return fail_errno("make a file in {}", folder);
  return spool;
}

// The guest's rules can hide a new file, but cannot bring back one that the user's hide.
struct Rules {
  GitIgnore users, guests;
  bool ignore_all = false;
};

class Fetcher {
 public:
  Fetcher(GuestFiles& guest, const Record& record, const LocalFolder& top,
          std::vector<std::string> only, Changes& changes)
      : guest_(guest), record_(record), top_(top), only_(std::move(only)), changes_(changes) {}

  Task<Result<void>> run() {
    CO_TRY_LET(rules, rules_around(record_.folder));
    CO_TRY(co_await visit("", &top_, {std::move(rules)}));
    CO_TRY(check_chosen());
    CO_TRY(co_await compare_links());
    CO_TRY(co_await compare_files());
    for (const auto& [path, version] : record_.files) {
      if (is_chosen(path) && !seen_.contains(path)) note({.path = path});
    }
    std::ranges::sort(changes_.list, {}, &Change::path);
    co_return ok();
  }

 private:
  struct File {
    std::string path;
    Kind kind = Kind::file;
    uint64_t size = 0;
    bool is_private = false;
  };

  bool is_chosen(const std::string& path) const {
    return std::ranges::any_of(only_, [&](const auto& each) { return is_within(path, each); });
  }
  bool leads_to_chosen(const std::string& path) const {
    return std::ranges::any_of(only_, [&](const auto& each) { return is_within(each, path); });
  }

  Result<void> check_chosen() const {
    for (const auto& path : only_) {
      if (path.empty() || seen_.contains(path) || changes_.folders.contains(path) ||
          record_.files.contains(path) || record_.has_beneath(path)) {
        continue;
      }
      return fail(Code::not_found, "{} is not in the workspace, or is ignored", printable(path));
    }
    return ok();
  }

  std::optional<Version> recorded(const std::string& path) const {
    const auto found = record_.files.find(path);
    return found == record_.files.end() ? std::nullopt : std::optional(found->second);
  }

  void refuse(const std::string& path, std::string why) {
    changes_.refused.push_back({path, std::move(why)});
  }

  Task<Result<std::vector<GuestEntry>>> list(const std::string& folder) {
    if (std::ranges::count(folder, '/') >= static_cast<ptrdiff_t>(max_workspace_depth)) {
      co_return fail(Code::too_large, "folders nest over {} deep; {}", max_workspace_depth, advice);
    }
    CO_TRY_LET(entries, co_await guest_.list(in_guest(folder)));
    listed_ += entries.size();
    for (auto& entry : entries) {
      listed_bytes_ += folder.size() + entry.name.size();
      entry.path = std::string();
    }
    // Twice the limit, since what is ignored is listed too.
    if (listed_ > 2 * max_workspace_entries || listed_bytes_ > max_listed_bytes) {
      co_return fail(Code::too_large, "the workspace has too many files; {}", advice);
    }
    co_return std::move(entries);
  }

  Task<Result<void>> add_guests_rules(const std::string& folder,
                                      const std::vector<GuestEntry>& entries, GitIgnore& rules) {
    const auto file = std::ranges::find(entries, ".gitignore", &GuestEntry::name);
    if (file == entries.end() || file->is_link || file->type != Type::file) co_return ok();
    std::string bytes;
    const auto read = co_await guest_.download(
        in_guest(beneath_or_top(folder, file->name)), [&](std::string_view piece) {
          const bool fits = bytes.append(piece).size() <= max_guest_rules_bytes;
          return fits ? ok() : fail(Code::too_large, "it is too long");
        });
    if (read) rules.add(bytes);
    co_return read || read.error().code == Code::too_large ? ok() : read;
  }

  // `here` is the user's folder of that path, if there is one.
  Task<Result<void>> visit(std::string folder, const LocalFolder* here, Rules rules) {
    CO_TRY_LET(entries, co_await list(folder));
    changes_.folders.insert(folder);
    if (here != nullptr) CO_TRY(add_rules_of(*here, rules.users));
    CO_TRY(co_await add_guests_rules(folder, entries, rules.guests));

    std::set<std::string_view> names;
    for (const GuestEntry& entry : entries) {
      const std::string& name = entry.name;
      const std::string path = beneath_or_top(folder, name);
      const bool is_folder = entry.type == Type::folder && !entry.is_link;
      if (!is_chosen(path) && !(is_folder && leads_to_chosen(path))) continue;
      const bool is_known = name.find('/') == std::string::npos &&
                            (is_folder ? record_.has_beneath(path) : record_.files.contains(path));
      const bool is_ignored = rules.ignore_all || rules.users.ignores(name, is_folder) ||
                              rules.guests.ignores(name, is_folder);
      if (is_ignored && !is_known) continue;
      if (const auto why = is_known ? std::nullopt : why_not_name(name)) {
        refuse(path, *why);
      } else if (!names.insert(name).second) {
        co_return fail(Code::protocol, "the sandbox lists {} twice", printable(path));
      } else if (is_folder) {
        CO_TRY_LET(inner, here != nullptr ? here->find(name) : std::nullopt);
        CO_TRY(co_await visit(path, inner ? &*inner : nullptr,
                              {rules.users.inside(name), rules.guests.inside(name), is_ignored}));
      } else {
        take(path, entry);
      }
    }
    co_return ok();
  }

  void take(const std::string& path, const GuestEntry& entry) {
    seen_.insert(path);
    if (entry.is_link) return links_.push_back(path);
    if (entry.type != Type::file) return refuse(path, "it is not a file, a folder or a link");
    const Kind kind = (entry.mode & S_IXUSR) != 0 ? Kind::program : Kind::file;
    files_.push_back({path, kind, entry.size, (entry.mode & 077) == 0});
  }

  Task<Result<void>> compare_links() {
    for (size_t first = 0; first < links_.size(); first += paths_at_once) {
      std::vector<std::string> paths;
      for (size_t i = first; i < std::min(links_.size(), first + paths_at_once); ++i) {
        paths.push_back(in_guest(links_[i]));
      }
      CO_TRY_LET(targets, co_await guest_.read_links(std::move(paths)));
      for (size_t i = 0; i < targets.size(); ++i) {
        note({.path = links_[first + i], .after = Version{Kind::link, 0, targets[i]}}, targets[i]);
      }
    }
    co_return ok();
  }

  // The guest's word is taken only that a file has not changed, by which it can hide its own work
  // and do no more. Times would not do: a file that is moved over another keeps its own.
  Task<Result<void>> compare_files() {
    std::vector<const File*> alike;
    std::vector<const File*> changed;
    for (const File& file : files_) {
      const auto old = recorded(file.path);
      (old && old->kind == file.kind && old->size == file.size ? alike : changed).push_back(&file);
    }
    for (size_t first = 0; first < alike.size(); first += paths_at_once) {
      const auto some =
          std::span(alike).subspan(first, std::min(paths_at_once, alike.size() - first));
      std::vector<std::string> paths;
      for (const File* file : some) paths.push_back(in_guest(file->path));
      CO_TRY_LET(digests, co_await guest_.digests(std::move(paths)));
      for (const File* file : some) {
        if (digests[in_guest(file->path)] != recorded(file->path)->digest) changed.push_back(file);
      }
    }
    uint64_t total = 0;
    for (const File* file : changed) total += std::min(file->size, max_workspace_bytes + 1);
    if (total > max_workspace_bytes) co_return too_much();
    for (const File* file : changed) CO_TRY(co_await download(*file));
    co_return ok();
  }

  static Failure too_much() {
    return fail(Code::too_large, "the changed files are over {}; {}",
                human_size(max_workspace_bytes), advice);
  }

  Task<Result<void>> download(const File& file) {
    Change change{.path = file.path, .offset = spooled_, .is_private = file.is_private};
    Sha256 digest;
    std::string start;
    const auto got = co_await guest_.download(in_guest(file.path), [&](std::string_view piece) {
      if (start.size() < 64) start += piece.substr(0, 64);
      digest.add(piece);
      spooled_ += piece.size();
      return spooled_ > max_workspace_bytes ? too_much() : write_all(changes_.spool.get(), piece);
    });
    if (!got) co_return wrap(got.error(), "fetch {}", printable(file.path));
    change.after = Version{file.kind, spooled_ - change.offset, to_hex(digest.finish())};
    note(std::move(change), start);
    co_return ok();
  }

  // `start` is of its contents or its target.
  void note(Change change, std::string_view start = {}) {
    const std::string& path = change.path;
    change.before = recorded(path);
    if (change.before == change.after) return;
    if (is_git_head(name_in(path), start)) return refuse(path, "it would make a Git repository");
    if (change.after && change.after->kind == Kind::link) {
      if (auto why = why_not_link(path, start)) return refuse(path, std::move(*why));
    }
    const auto here = folder_holding(top_, path).and_then([&](const auto& folder) {
      return folder ? version_in(*folder, name_in(path)) : std::nullopt;
    });
    if (!here) return refuse(path, here.error().message);
    change.here = *here;
    // A folder that a file replaces goes with the last of its own files.
    if (change.here && change.here->kind == Kind::other && record_.has_beneath(path)) {
      change.here.reset();
    }
    change.state = change.here == change.after    ? Change::State::present
                   : change.here == change.before ? Change::State::ready
                                                  : Change::State::conflict;
    changes_.list.push_back(std::move(change));
  }

  GuestFiles& guest_;
  const Record& record_;
  const LocalFolder& top_;
  std::vector<std::string> only_;
  Changes& changes_;

  std::set<std::string> seen_;
  std::vector<File> files_;
  std::vector<std::string> links_;
  size_t listed_ = 0;
  size_t listed_bytes_ = 0;
  uint64_t spooled_ = 0;
};

}  // namespace

Task<Result<Changes>> Changes::fetch(GuestFiles& guest, const Record& record,
                                     const LocalFolder& top, std::vector<std::string> only) {
  CO_TRY_LET(file, make_spool());
  Changes changes{.spool = std::move(file)};
  if (only.empty()) only.emplace_back();
  Fetcher fetcher(guest, record, top, std::move(only), changes);
  CO_TRY(co_await fetcher.run());
  co_return changes;
}

Result<std::string> Changes::read(const Change& change, uint64_t from, size_t length) const {
  std::string bytes(std::min<uint64_t>(length, change.after->size - from), '\0');
  const auto at = static_cast<off_t>(change.offset + from);
  if (pread(spool.get(), bytes.data(), bytes.size(), at) == std::ssize(bytes)) return bytes;
  return fail_errno("read the copy of {}", printable(change.path));
}

std::string Changes::fingerprint() const {
  Sha256 digest;
  for (const auto& change : list) {
    digest.add(fmt::format("{}{}{}", change.path, '\0', change.is_private));
    // The guest has a say in which record it is compared with, and so in what is a conflict.
    for (const auto& side : {change.before, change.after}) {
      const Version version = side.value_or(Version{Kind::other});
      digest.add(fmt::format("{}{}{}", static_cast<char>(version.kind), version.digest, '\0'));
    }
  }
  // The guest chooses both sides of a collision, so half of the bits count.
  return to_hex(digest.finish()).substr(0, 48);
}

}  // namespace airlock::cli

#include "cli/client/templates/context.h"

#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

constexpr size_t max_entries = 1'000'000;

std::string beneath(const std::string& folder, const std::string& name) {
  return folder.empty() || folder.ends_with('/') ? folder + name : folder + "/" + name;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

Result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  const std::string shown = printable(path);
  if (realpath(path.c_str(), resolved.data()) == nullptr) return fail_errno("find {}", shown);
  return resolved.data();
}

Result<TreeEntry> describe(const std::string& local_path) {
  const std::string shown = printable(local_path);
  struct stat status{};
  if (lstat(local_path.c_str(), &status) != 0) return fail_errno("read {}", shown);
  TreeEntry entry{.mode = status.st_mode, .modified = status.st_mtime, .local_path = local_path};
  if (S_ISREG(entry.mode)) entry.size = status.st_size;
  if (S_ISLNK(entry.mode)) {
    std::array<char, PATH_MAX> target;
    const ssize_t length = readlink(local_path.c_str(), target.data(), target.size());
    if (length < 0) return fail_errno("read {}", shown);
    entry.text.assign(target.data(), length);
    entry.size = length;
  }
  return entry;
}

// A later source replaces an earlier one's file, and merges with its folder.
Result<void> put(FileTree& tree, const std::string& place, TreeEntry entry) {
  const auto earlier = tree.find(place);
  if (earlier != tree.end() && S_ISDIR(earlier->second.mode) != S_ISDIR(entry.mode)) {
    return fail(Code::invalid_argument, "{} is a folder in one source and not in another",
                printable(place));
  }
  if (tree.size() >= max_entries) {
    return fail(Code::too_large, "it copies more than {} files", max_entries);
  }
  tree[place] = std::move(entry);
  return ok();
}

bool is_tar(const std::string& local_path) {
  auto tar = TarReader::open(local_path);
  return tar && tar->next_member().value_or(std::nullopt).has_value();
}

}  // namespace

Result<BuildContext> BuildContext::open(const std::string& folder, IgnoreRules ignored) {
  TRY_LET(top, real_path(folder));
  return BuildContext(beneath(top, ""), std::move(ignored));
}

Result<Gathered> BuildContext::gather(const CopySources& sources) const {
  Gathered gathered;
  for (const auto& pattern : sources.patterns) {
    const auto names = names_along(pattern);
    if (!names.empty() && names[0] == "..") {
      return fail(Code::invalid_argument, "{} is outside {}", printable(pattern), printable(top_));
    }
    const size_t before = gathered.files + gathered.folders;
    TRY_LET(paths, expand(names));
    for (const auto& path : paths) TRY(add_source(path, sources, gathered));
    // As in Docker, a wildcard may match nothing.
    if (gathered.files + gathered.folders > before || has_wildcard(pattern)) continue;
    if (paths.empty()) {
      return fail(Code::not_found, "there is no {} in {}", printable(pattern), printable(top_));
    }
    return fail(Code::not_found, "{} is excluded by .dockerignore", printable(pattern));
  }
  const int64_t now = unix_ms(wall_now()) / 1000;
  for (const auto& [name, contents] : sources.inline_files) {
    TRY(put(gathered.tree, name, {S_IFREG | 0644, contents.size(), now, "", contents}));
    ++gathered.files;
  }
  return gathered;
}

std::string BuildContext::local(const std::string& path) const { return top_ + path; }

bool BuildContext::is_hidden(const std::string& path) const {
  return ignored_.excludes(path) && !ignored_.may_restore_within(path);
}

Result<std::vector<std::string>> BuildContext::expand(
    const std::vector<std::string>& pattern) const {
  std::vector<std::string> paths = {""};
  for (const auto& part : pattern) {
    std::vector<std::string> deeper;
    for (const auto& path : paths) {
      if (!has_wildcard(part)) {
        if (describe(local(beneath(path, part)))) deeper.push_back(beneath(path, part));
      } else if (!is_hidden(path) && exists(beneath(local(path), "."))) {
        TRY(follow_links(path));
        TRY_LET(names, list_folder(local(path)));
        for (const auto& name : names) {
          if (name_matches(part, name)) deeper.push_back(beneath(path, name));
        }
      }
    }
    paths = std::move(deeper);
  }
  return paths;
}

Result<std::string> BuildContext::follow_links(const std::string& path) const {
  TRY_LET(real, real_path(local(path)));
  if (beneath(real, "").starts_with(top_)) return real.substr(std::min(top_.size(), real.size()));
  return fail(Code::invalid_argument, "{} leads outside {}, through a link", printable(path),
              printable(top_));
}

Result<void> BuildContext::add_source(const std::string& path, const CopySources& sources,
                                      Gathered& gathered) const {
  if (is_hidden(path)) return ok();
  TRY_LET(real, follow_links(path));
  if (real != path && ignored_.excludes(path)) return ok();
  TRY_LET(entry, describe(local(real)));
  if (S_ISDIR(entry.mode)) {
    TRY_LET(has_contents, add_contents(real, "", gathered.tree));
    if (has_contents || !ignored_.excludes(real)) ++gathered.folders;
    return ok();
  }
  if (ignored_.excludes(real)) return ok();
  if (!S_ISREG(entry.mode)) {
    return fail(Code::invalid_argument, "{} is not a file or a folder", printable(path));
  }
  if (sources.refuses_archives && is_tar(entry.local_path)) {
    return fail(Code::unsupported, "ADD of an archive is not supported; COPY {} and RUN tar",
                printable(path));
  }
  ++gathered.files;
  return put(gathered.tree, path.substr(path.rfind('/') + 1), std::move(entry));
}

Result<bool> BuildContext::add_contents(const std::string& path, const std::string& place,
                                        FileTree& tree) const {
  TRY_LET(names, list_folder(local(path)));
  bool found = false;
  for (const auto& name : names) {
    const std::string inner = beneath(path, name);
    bool wanted = !ignored_.excludes(inner);
    if (!wanted && !ignored_.may_restore_within(inner)) continue;
    TRY_LET(entry, describe(local(inner)));
    if (S_ISDIR(entry.mode)) {
      TRY_LET(has_contents, add_contents(inner, beneath(place, name), tree));
      wanted = wanted || has_contents;
    } else if (!S_ISREG(entry.mode) && !S_ISLNK(entry.mode)) {
      continue;
    }
    if (wanted) TRY(put(tree, beneath(place, name), std::move(entry)));
    found = found || wanted;
  }
  return found;
}

}  // namespace airlock::cli

#include "cli/client/workspace/send.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/file.h"
#include "base/random.h"
#include "cli/client/guest_files.h"
#include "cli/client/output.h"
#include "cli/client/workspace/guards.h"
#include "cli/client/workspace/last_apply.h"
#include "cli/client/workspace/local.h"
#include "model/workspace.h"

namespace airlock::cli {
namespace {

constexpr auto archive_in_guest = "/.airlock-workspace.tar";
constexpr size_t max_notes = 20;

class Surveyor {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey) {}

  Result<void> visit(const LocalFolder& folder, const std::string& path, GitIgnore rules) {
    if (std::ranges::count(path, '/') >= static_cast<ptrdiff_t>(max_workspace_depth)) {
      return fail(Code::too_large, "folders nest over {} deep", max_workspace_depth);
    }
    TRY(add_rules_of(folder, rules));
    const auto names = list_folder(local(path));
    if (!names) return fail(names.error().code, "{}", printable(names.error().message));
    for (const auto& name : *names) {
      struct stat status{};
      if (fstatat(folder.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        return fail_errno("read {}", folder.path_of(name));
      }
      if (names_git(name) || rules.ignores(name, S_ISDIR(status.st_mode))) continue;
      const std::string inner_path = beneath_or_top(path, name);
      if (to_valid_utf8(name) != name) {
        leave_out(inner_path, "its name is not UTF-8");
      } else if (!S_ISDIR(status.st_mode)) {
        TRY(add(inner_path, status));
      } else {
        TRY_LET(inner, folder.find(name));
        if (inner && is_git_data(*inner)) leave_out(inner_path, "it is Git's own data");
        if (!inner || is_git_data(*inner)) continue;
        TRY(add(inner_path, status));
        TRY(visit(*inner, inner_path, rules.inside(name)));
      }
    }
    return ok();
  }

 private:
  std::string local(const std::string& path) const { return survey_.record.folder + '/' + path; }

  void leave_out(const std::string& path, std::string_view why) {
    survey_.notes.push_back(fmt::format("skipped {}: {}", printable(path), why));
  }

  Result<void> add(const std::string& path, const struct stat& status) {
    TreeEntry entry{.mode = (status.st_mode & S_IFMT) | 0755, .modified = status.st_mtime};
    if (S_ISREG(status.st_mode)) {
      if ((status.st_mode & S_IXUSR) == 0) entry.mode = S_IFREG | 0644;
      if ((status.st_mode & 077) == 0) entry.mode &= ~mode_t{077};
      entry.size = status.st_size;
      entry.local_path = local(path);
    } else if (S_ISLNK(status.st_mode)) {
      std::error_code error;
      entry.text = std::filesystem::read_symlink(local(path), error);
      if (error || to_valid_utf8(entry.text) != entry.text) {
        return leave_out(path, "its target is not UTF-8"), ok();
      }
    } else if (!S_ISDIR(status.st_mode)) {
      return leave_out(path, "it is not a file, a folder or a link"), ok();
    }
    bytes_ += entry.size;
    if (bytes_ > max_workspace_bytes || survey_.tree.size() >= max_workspace_entries) {
      return fail(Code::too_large,
                  "at {} it is past {} or {} files; list what is not needed in .gitignore",
                  printable(path), human_size(max_workspace_bytes), max_workspace_entries);
    }
    survey_.tree.emplace(path, std::move(entry));
    return ok();
  }

  Survey& survey_;
  uint64_t bytes_ = 0;
};

bool leads_through(std::filesystem::path path, const std::string& folder) {
  for (std::error_code unknown; !equivalent(path, folder, unknown); path = path.parent_path()) {
    if (!path.has_relative_path()) return false;
  }
  return true;
}

// A guest that could change a record, or a link that leads to it, could aim `apply` anywhere.
Result<void> check_apart_from_records(const std::string& folder) {
  TRY_LET(records, folder_of_records());
  std::error_code unknown;
  if (leads_through(records, folder) ||
      leads_through(std::filesystem::canonical(records, unknown), folder)) {
    return fail(Code::invalid_argument,
                "it holds the records of workspaces, {}: name a folder inside it, or move them "
                "with XDG_STATE_HOME",
                printable(records));
  }
  return ok();
}

class ArchiveBody final : public net::BodyReader {
 public:
  explicit ArchiveBody(const FileTree& tree) : archive_(pack(tree)) {}
  Task<Result<std::string_view>> read() override { co_return archive_->next(); }

 private:
  std::unique_ptr<Payload> archive_;
};

// Every sandbox has Bash, and its init can unpack, so the template needs no tool of its own.
Task<Result<void>> send(const RemoteSandbox& sandbox, const FileTree& tree, std::string user) {
  GuestFiles as_root(sandbox, "root");
  ArchiveBody archive(tree);
  CO_TRY(co_await as_root.upload(archive, archive_in_guest));
  CO_TRY_LET(owner, co_await as_root.run({"/bin/bash", "-c", "printf $UID:$GROUPS"}, user));
  CO_TRY(co_await as_root.remove(workspace_folder));
  CO_TRY(co_await as_root.run({"/bin/bash", "-c", R"(/proc/1/exe copy . "$1" root / "$2" '' <"$0")",
                               archive_in_guest, workspace_folder, owner},
                              "root"));
  CO_TRY(co_await as_root.remove(archive_in_guest));
  co_await sync_guest(as_root);
  co_return ok();
}

}  // namespace

Result<Survey> Survey::of(const std::string& folder) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(folder, error);
  if (error) return Failure(error_from_errno(error.value()));
  TRY(check_utf8("the path", path));
  TRY_LET(top, LocalFolder::open(path));
  if (std::ranges::any_of(split(path, '/'), names_git) || is_git_data(top)) {
    return fail(Code::invalid_argument, "it is Git's own data; name the folder that is worked in");
  }
  TRY(check_apart_from_records(path));
  Survey survey{.record = {.folder = path}};
  TRY_LET(rules, rules_around(path));
  TRY(Surveyor(survey).visit(top, "", std::move(rules)));

  // Only now is anything read, so that a folder past a limit is refused at once.
  for (const auto& [file, entry] : survey.tree) {
    if (S_ISDIR(entry.mode)) continue;
    TRY_LET(parent, folder_holding(top, file));
    TRY_LET(version, parent ? version_in(*parent, name_in(file)) : std::nullopt);
    if (!version || version->kind == Version::Kind::other) {
      return fail(Code::conflict, "{} changed while it was being read", printable(file));
    }
    survey.record.files.emplace(file, std::move(*version));
  }
  return survey;
}

Task<Result<RemoteSandbox>> create_with_workspace(Remote server, SandboxOptions options,
                                                  std::string user) {
  if (!options.workspace) co_return co_await RemoteSandbox::create(server, std::move(options));
  const std::string flag = "--workspace " + printable(*options.workspace);
  const auto survey = Survey::of(*options.workspace);
  if (!survey) co_return wrap(survey.error(), "{}", flag);
  const auto& notes = survey->notes;
  for (size_t i = 0; i < std::min(notes.size(), max_notes); ++i) tell(notes[i]);
  if (notes.size() > max_notes) tell(fmt::format("skipped {} more", notes.size() - max_notes));

  const std::string name = random_name(20);
  options.metadata[workspace_key] = name;
  CO_TRY_LET(sandbox, co_await RemoteSandbox::create(server, std::move(options)));
  sandbox.workspace = name;
  // The record comes last: without one, a part that was copied is never taken for a change.
  auto sent = co_await send(sandbox, survey->tree, std::move(user));
  if (sent) sent = survey->record.save(name);
  if (sent) co_return std::move(sandbox);
  co_await server.call("DELETE", sandbox.e2b_route());
  co_return wrap(sent.error(), "{}", flag);
}

}  // namespace airlock::cli

#include "cli/client/copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "base/file.h"
#include "cli/client/console.h"
#include "cli/client/local_folder.h"
#include "cli/client/output.h"

namespace airlock::cli {
namespace {

using Type = GuestEntry::Type;

// Most of a small file's time is spent waiting, so several travel at once.
constexpr size_t files_at_once = 8;
constexpr int max_depth = 256;

// Keeps whether it is executable and whether it is private, and no other bit.
mode_t plain_mode(mode_t mode) {
  return ((mode & S_IXUSR) != 0 ? 0755 : 0644) & ((mode & 077) == 0 ? 0700 : 0777);
}

// Empty for a path such as "a/.", whose contents are what is copied.
std::string last_name(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const auto name = path.substr(path.rfind('/') + 1);
  return name == "." || name == ".." || path == "~" ? "" : std::string(name);
}

std::string beneath(const std::string& folder, const std::string& name) {
  return folder.empty() || folder.ends_with('/') ? folder + name : folder + "/" + name;
}

void tell_skipped(std::string_view path) {
  tell(fmt::format("skipped {}: it is not a file, a folder or a link", printable(path)));
}

// Does a job for each index, a few at once, and starts no more after a failure.
class Batch {
 public:
  using Job = std::function<Task<Result<void>>(size_t)>;

  static Task<Result<void>> run(size_t count, Job job) {
    Batch batch{count, std::move(job)};
    co_await batch.work(std::min(count, files_at_once));
    co_return batch.outcome_;
  }

 private:
  Batch(size_t count, Job job) : count_(count), job_(std::move(job)) {}

  Task<void> work(size_t workers) {
    if (workers > 1) co_return co_await both(work(1), work(workers - 1));
    while (outcome_ && next_ < count_) {
      auto done = co_await job_(next_++);
      if (outcome_) outcome_ = std::move(done);
    }
  }

  size_t count_;
  Job job_;
  size_t next_ = 0;
  Result<void> outcome_;
};

// What there is to copy in. Paths are relative to the top.
struct Tree {
  struct Item {
    std::string path;
    mode_t mode = 0;
  };
  std::vector<Item> folders;  // Each after its parent.
  std::vector<Item> files;
  std::vector<Link> links;
};

Result<void> survey(const std::string& top, const std::string& folder, Tree& tree) {
  TRY_LET(names, list_folder(beneath(top, folder)));
  for (const auto& name : names) {
    const std::string path = beneath(folder, name);
    const std::string local = beneath(top, path);
    const std::string shown = printable(local);
    TRY(check_utf8("the path", path));
    struct stat status{};
    if (lstat(local.c_str(), &status) != 0) return fail_errno("read {}", shown);
    if (S_ISREG(status.st_mode)) {
      tree.files.push_back({path, plain_mode(status.st_mode)});
    } else if (S_ISDIR(status.st_mode)) {
      tree.folders.push_back({path, plain_mode(status.st_mode | S_IXUSR)});
      TRY(survey(top, path, tree));
    } else if (S_ISLNK(status.st_mode)) {
      std::error_code error;
      tree.links.push_back({path, std::filesystem::read_symlink(local, error)});
      if (error) return wrap(error_from_errno(error.value()), "read {}", shown);
    } else {
      tell_skipped(local);
    }
  }
  return ok();
}

Task<Result<void>> send_file(GuestFiles& guest, std::string source, std::string destination) {
  CO_TRY_LET(file, open_file(source, O_RDONLY | O_NOFOLLOW));
  const auto sent = co_await guest.upload(file, std::move(destination));
  if (!sent) co_return wrap(sent.error(), "copy {}", printable(source));
  co_return ok();
}

Task<Result<void>> send_folder(GuestFiles& guest, std::string source, std::string destination) {
  Tree tree;
  CO_TRY(survey(source, "", tree));
  CO_TRY(co_await guest.make_folder(destination));
  CO_TRY_LET(top, co_await guest.stat(destination));

  std::map<mode_t, std::vector<std::string>> unusual_modes;
  for (const auto& [path, mode] : tree.folders) {
    CO_TRY(co_await guest.make_folder(beneath(top.path, path)));
    if (mode != 0755) unusual_modes[mode].push_back(beneath(top.path, path));
  }
  for (const auto& [path, mode] : tree.files) {
    if (mode != 0644) unusual_modes[mode].push_back(beneath(top.path, path));
  }
  CO_TRY(co_await Batch::run(tree.files.size(), [&](size_t i) {
    const std::string& path = tree.files[i].path;
    return send_file(guest, beneath(source, path), beneath(top.path, path));
  }));
  for (auto& [mode, paths] : unusual_modes) CO_TRY(co_await guest.set_mode(mode, std::move(paths)));
  for (Link& link : tree.links) link.path = beneath(top.path, link.path);
  co_return co_await guest.make_links(std::move(tree.links));
}

Task<Result<void>> receive_file(GuestFiles& guest, GuestEntry file, const LocalFolder& folder) {
  CO_TRY_LET(draft, folder.draft(plain_mode(file.mode)));
  const auto received = co_await guest.download(file.path, draft.file());
  if (!received) co_return wrap(received.error(), "copy {}", printable(file.path));
  co_return draft.publish(file.name);
}

Task<Result<void>> receive_contents(GuestFiles& guest, std::string source,
                                    const LocalFolder& folder, int depth) {
  if (depth > max_depth) co_return fail(Code::too_large, "folders nest over {} deep", max_depth);
  CO_TRY_LET(entries, co_await guest.list(source));
  std::vector<GuestEntry> files;
  std::vector<std::string> link_names;
  std::vector<std::string> link_paths;
  for (GuestEntry& entry : entries) {
    entry.path = beneath(source, entry.name);
    if (entry.is_link) {
      link_names.push_back(entry.name);
      link_paths.push_back(entry.path);
    } else if (entry.type == Type::file) {
      files.push_back(std::move(entry));
    } else if (entry.type == Type::folder) {
      CO_TRY_LET(inner, folder.enter(entry.name, plain_mode(entry.mode | S_IXUSR)));
      CO_TRY(co_await receive_contents(guest, entry.path, inner, depth + 1));
    } else {
      tell_skipped(entry.path);
    }
  }
  CO_TRY(co_await Batch::run(files.size(),
                             [&](size_t i) { return receive_file(guest, files[i], folder); }));
  CO_TRY_LET(targets, co_await guest.read_links(link_paths));
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].find("\uFFFD") != std::string::npos) {
      co_return fail(Code::invalid_argument, "the target of the link {} is not UTF-8",
                     printable(link_paths[i]));
    }
    CO_TRY(folder.make_link(link_names[i], targets[i]));
  }
  co_return ok();
}

Task<Result<void>> copy_between(Remote server, Location from, Location to, std::string user) {
  CO_TRY_LET(sandbox,
             co_await RemoteSandbox::find(server, from.sandbox ? *from.sandbox : *to.sandbox));
  GuestFiles guest(std::move(sandbox), std::move(user));
  co_return co_await (from.sandbox ? copy_out : copy_in)(guest, from.path, to.path);
}

// A signal unwinds the copy, so that no half-written file is left.
Task<Result<int>> copy_until_signalled(Layout layout, Location from, Location to,
                                       std::string user) {
  CO_TRY_LET(server, Remote::for_project(layout));
  CO_TRY_LET(signals, Signals::capture(co_await this_executor));
  const auto copied =
      co_await unless(signals.wait_for_ending(), copy_between(server, from, to, user));
  if (!copied) co_return 128 + *signals.ending();
  CO_TRY(*copied);
  co_return 0;
}

}  // namespace

Location Location::parse(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || !SandboxId::parse(text.substr(0, colon))) {
    return {.path = std::string(text)};
  }
  return {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

Task<Result<void>> copy_in(GuestFiles& guest, std::string source, std::string destination) {
  const std::string shown = printable(source);
  struct stat status{};
  if (stat(source.c_str(), &status) != 0) co_return fail_errno("read {}", shown);
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
    co_return fail(Code::invalid_argument, "{} is not a file or a folder", shown);
  }

  const auto existing = co_await guest.stat(destination);
  if (!existing && existing.error().code != Code::not_found) co_return Failure(existing.error());
  if (existing ? existing->type == Type::folder : destination.ends_with('/')) {
    destination = beneath(existing ? existing->path : destination, last_name(source));
  }
  if (S_ISDIR(status.st_mode)) co_return co_await send_folder(guest, source, destination);

  CO_TRY_LET(file, open_file(source, O_RDONLY));
  CO_TRY_LET(path, co_await guest.upload(file, destination));
  const mode_t mode = plain_mode(status.st_mode);
  if (mode != 0644) CO_TRY(co_await guest.set_mode(mode, {path}));
  co_return ok();
}

Task<Result<void>> copy_out(GuestFiles& guest, std::string source, std::string destination) {
  CO_TRY_LET(top, co_await guest.stat(source));
  if (top.type == Type::other) {
    co_return fail(Code::invalid_argument, "{} is not a file or a folder", printable(source));
  }

  // An earlier copy may have left a link there, so one is followed only if a slash says so.
  struct stat status{};
  const bool exists = lstat(destination.c_str(), &status) == 0;
  if (exists && S_ISLNK(status.st_mode)) {
    co_return fail(Code::conflict,
                   "{0} is a link; to copy into the folder it points to, write {0}/",
                   printable(destination));
  }
  const bool into = exists ? S_ISDIR(status.st_mode) : destination.ends_with('/');
  if (into && !exists) mkdir(destination.c_str(), 0777);  // If it fails, so does the open.
  CO_TRY_LET(folder, LocalFolder::open(into ? destination : parent_of(destination)));

  // The name is the user's, never the guest's.
  top.name = last_name(into ? source : destination);
  if (top.type == Type::file) co_return co_await receive_file(guest, top, folder);
  if (top.name.empty()) co_return co_await receive_contents(guest, top.path, folder, 0);
  CO_TRY_LET(inner, folder.enter(top.name, plain_mode(top.mode | S_IXUSR)));
  co_return co_await receive_contents(guest, top.path, inner, 0);
}

Result<int> copy(const Layout& layout, const std::string& source, const std::string& destination,
                 const std::string& user) {
  const auto from = Location::parse(source);
  const auto to = Location::parse(destination);
  if (from.sandbox.has_value() == to.sandbox.has_value() || source.empty() || destination.empty()) {
    return fail(Code::invalid_argument,
                "one side must be ID:PATH and the other a path here; write ./a:b for a name with a "
                "colon");
  }
  if (source == "-" || destination == "-") {
    return fail(Code::invalid_argument,
                "cp takes no pipe: use `airlock exec ID -- cat PATH`, or ./- for that name");
  }
  return run_loop(copy_until_signalled(layout, from, to, user));
}

}  // namespace airlock::cli

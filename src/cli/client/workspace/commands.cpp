#include "cli/client/workspace/commands.h"

#include <algorithm>

#include "cli/client/console.h"
#include "cli/client/output.h"
#include "cli/client/templates/ignore.h"
#include "cli/client/workspace/apply.h"
#include "cli/client/workspace/last_apply.h"
#include "cli/client/workspace/line_diff.h"
#include "cli/client/workspace/local.h"
#include "model/workspace.h"

namespace airlock::cli {
namespace {

using State = Change::State;

constexpr size_t max_shown_bytes = 4 * MiB;
constexpr size_t max_shown_path = 4096;

struct Workspace {
  RemoteSandbox sandbox;
  Record record;
  LocalFolder top;
  Changes changes;
};

Result<std::vector<std::string>> paths_within(const Record& record,
                                              const std::vector<std::string>& typed) {
  std::vector<std::string> paths;
  for (std::string path : typed) {
    for (const std::string& top : {record.folder, std::string(workspace_folder)}) {
      if ((path + '/').starts_with(top + '/')) path.replace(0, top.size(), ".");
    }
    const auto names = names_along(path);
    if (path.starts_with('/') || std::ranges::count(names, "..") > 0) {
      return fail(Code::invalid_argument, "{} is not in {}", printable(path),
                  printable(record.folder));
    }
    paths.push_back(join(names, "/"));
  }
  return paths;
}

Task<Result<Workspace>> fetch(const Layout& layout, const std::string& id,
                              const ReviewOptions& options) {
  CO_TRY_LET(server, Remote::for_project(layout));
  CO_TRY_LET(sandbox, co_await RemoteSandbox::find(server, id));
  if (sandbox.workspace.empty()) {
    co_return fail(Code::invalid_argument,
                   "sandbox {} has no workspace: it was made without --workspace DIR", id);
  }
  CO_TRY_LET(record, co_await load_last_apply(sandbox));
  auto top = LocalFolder::open(record.folder);
  if (!top) co_return wrap(top.error(), "the workspace was copied from a folder that must stay");
  CO_TRY_LET(only, paths_within(record, options.paths));
  GuestFiles guest(sandbox, "root");
  CO_TRY_LET(changes, co_await Changes::fetch(guest, record, *top, std::move(only)));
  co_return Workspace{std::move(sandbox), std::move(record), std::move(*top), std::move(changes)};
}

std::string_view verb_of(const Change& change) {
  return !change.after ? "deleted" : change.before ? "modified" : "added";
}

std::string summary_of(const Change& change) {
  return fmt::format("{:9}{}\n", verb_of(change), printable(change.path, max_shown_path));
}

std::string_view mode_of(const Version& version) {
  return version.kind == Version::Kind::link      ? "120000"
         : version.kind == Version::Kind::program ? "100755"
                                                  : "100644";
}

// One side of a patch.
struct Shown {
  std::optional<Version> version;
  std::string text;

  bool is_text() const {
    return !version || (version->size <= max_shown_bytes && text.find('\0') == std::string::npos);
  }
};

// As Git writes it.
std::string patch_of(const std::string& file, const Shown& from, const Shown& to) {
  const std::string path = printable(file, max_shown_path);
  std::string text = fmt::format("diff --git a/{0} b/{0}\n", path);
  if (!from.version) {
    text += fmt::format("new file mode {}\n", mode_of(*to.version));
  } else if (!to.version) {
    text += fmt::format("deleted file mode {}\n", mode_of(*from.version));
  } else if (from.version->kind != to.version->kind) {
    text += fmt::format("old mode {}\nnew mode {}\n", mode_of(*from.version), mode_of(*to.version));
  }
  if (from.version && to.version && from.version->digest == to.version->digest) return text;
  const std::string old_name = from.version ? "a/" + path : "/dev/null";
  const std::string new_name = to.version ? "b/" + path : "/dev/null";
  if (!from.is_text() || !to.is_text()) {
    return text + fmt::format("Binary files {} and {} differ\n", old_name, new_name);
  }
  const std::string hunks = unified_hunks(from.text, to.text);
  if (hunks.empty()) return text;
  const auto ended = [](const std::string& name) {
    return name.find(' ') == std::string::npos ? name : name + '\t';
  };
  return text + fmt::format("--- {}\n+++ {}\n{}", ended(old_name), ended(new_name), hunks);
}

// From the user's file as it is now.
Result<std::string> patch_of(const Workspace& workspace, const Change& change) {
  Shown from{change.here};
  Shown to{change.after};
  if (from.version && from.version->kind == Version::Kind::other) from.version.reset();
  if (!from.version && !to.version) return "";
  for (Shown* side : {&from, &to}) {
    if (side->version && !side->version->is_file()) side->text = side->version->digest;
  }
  if (from.version && from.version->is_file() && from.is_text()) {
    TRY_LET(folder, folder_holding(workspace.top, change.path));
    if (!folder) return fail(Code::conflict, "{} has just gone", printable(change.path));
    TRY_LET(text, read_in(*folder, name_in(change.path), max_shown_bytes));
    from.text = std::move(text);
  }
  if (to.version && to.version->is_file() && to.is_text()) {
    TRY_LET(text, workspace.changes.read(change, 0, max_shown_bytes));
    to.text = std::move(text);
  }
  if (from.version && to.version && from.version->is_file() != to.version->is_file()) {
    return patch_of(change.path, from, {}) + patch_of(change.path, {}, to);
  }
  return patch_of(change.path, from, to);
}

// JSON's own escapes leave the controls past ASCII as they are.
std::string as_json(const Changes& changes) {
  json::array list;
  for (const Change& change : changes.list) {
    if (change.state == State::present) continue;
    list.push_back(json::object{{"path", printable(change.path, max_shown_path)},
                                {"change", verb_of(change)},
                                {"conflict", change.state == State::conflict}});
  }
  json::array refused;
  for (const auto& [path, why] : changes.refused) {
    refused.push_back(json::object{{"path", printable(path, max_shown_path)}, {"reason", why}});
  }
  return json::serialize(json::object{{"changes", std::move(list)},
                                      {"refused", std::move(refused)},
                                      {"fingerprint", changes.fingerprint()}}) +
         '\n';
}

void tell_each(std::string_view verdict, const std::vector<Refused>& all) {
  for (const auto& [path, why] : all) tell(fmt::format("{} {}: {}", verdict, printable(path), why));
}

Task<Result<Workspace>> fetch_for_good(const Layout& layout, const std::string& id,
                                       const ReviewOptions& options) {
  CO_TRY_LET(workspace, co_await fetch(layout, id, options));
  if (workspace.changes.list.empty()) co_return std::move(workspace);
  GuestFiles guest(workspace.sandbox, "root");
  co_await sync_guest(guest);
  co_return std::move(workspace);
}

Task<Result<int>> apply(const Layout& layout, const std::string& id, const ReviewOptions& options) {
  // A signal ends the fetching, but waits for the writing.
  CO_TRY_LET(signals, Signals::capture(co_await this_executor));
  auto fetched = co_await unless(signals.wait_for_ending(), fetch_for_good(layout, id, options));
  if (!fetched) co_return 128 + *signals.ending();
  CO_TRY_LET(workspace, std::move(*fetched));
  const Changes& changes = workspace.changes;
  if (options.fingerprint && options.fingerprint != changes.fingerprint()) {
    co_return fail(Code::conflict,
                   "the changes are no longer those that were shown, so nothing is applied: run "
                   "`airlock diff {}` again",
                   id);
  }
  const Applied applied = apply_changes(changes, workspace.top, workspace.record);
  const RemoteSandbox& sandbox = workspace.sandbox;
  const auto saved = changes.list.empty() ? ok() : workspace.record.save(sandbox.workspace, id);
  std::string lines;
  for (const Change* change : applied.done) lines += summary_of(*change);
  CO_TRY(print(lines));
  tell_each("skipped", changes.refused);
  tell_each("did not apply", applied.left);
  CO_TRY(saved);
  const auto passed =
      co_await unless(signals.wait_for_ending(), pass_on_to_forks(sandbox, workspace.record));
  if (!passed) co_return 128 + *signals.ending();
  if (!*passed) tell("warning: its forks will not know of this: " + passed->error().message);
  if (applied.done.empty() && applied.left.empty()) tell("there is nothing to apply");
  co_return applied.left.empty() ? 0 : 1;
}

}  // namespace

Result<int> diff_workspace(const Layout& layout, const std::string& id,
                           const ReviewOptions& options, Format format) {
  TRY_LET(workspace, run_loop(fetch(layout, id, options)));
  const Changes& changes = workspace.changes;
  if (format == Format::json) return print(as_json(changes));
  std::vector<Refused> conflicts;
  size_t ready = 0;
  for (const Change& change : changes.list) {
    if (change.state == State::present) continue;
    if (change.state == State::ready) ++ready;
    if (change.state == State::conflict)
      conflicts.push_back({change.path, "it has changed here too"});
    TRY_LET(text, options.summary ? summary_of(change) : patch_of(workspace, change));
    TRY_LET(status, print(text));
    if (status != 0) return status;
  }
  tell_each("skipped", changes.refused);
  tell_each("will not apply", conflicts);
  if (ready == 0) return 0;
  std::string words = id;
  for (const auto& path : options.paths) words += ' ' + shell_quote(printable(path));
  tell(fmt::format("to bring exactly this into {}: airlock apply {} --exactly {}",
                   printable(workspace.record.folder), words, changes.fingerprint()));
  return 0;
}

Result<int> apply_workspace(const Layout& layout, const std::string& id,
                            const ReviewOptions& options) {
  return run_loop(apply(layout, id, options));
}

}  // namespace airlock::cli

#include "cli/client/workspace/last_apply.h"

#include "base/random.h"
#include "cli/client/output.h"
#include "model/ids.h"
#include "net/bytes_reader.h"

namespace airlock::cli {
namespace {

constexpr auto mark_path = "/var/lib/airlock/last-apply";
constexpr size_t mark_length = 20;

std::string variant_for(std::string_view mark) { return fmt::format("applied-{}", mark); }

// Empty if there is none, or the guest has put something else in its place.
Task<Result<std::string>> read_mark(const RemoteSandbox& sandbox) {
  GuestFiles guest(sandbox, "root");
  std::string mark;
  const auto read = co_await guest.download(mark_path, [&](std::string_view piece) {
    return mark.append(piece).size() <= mark_length ? ok()
                                                    : fail(Code::too_large, "it is too long");
  });
  if (read) co_return SandboxId::parse(mark) ? mark : "";
  const Code code = read.error().code;
  if (code == Code::not_found || code == Code::too_large || code == Code::invalid_argument) {
    co_return "";
  }
  co_return Failure(read.error());
}

}  // namespace

Task<Result<Record>> load_last_apply(const RemoteSandbox& sandbox) {
  CO_TRY_LET(mark, co_await read_mark(sandbox));
  co_return Record::load(sandbox.workspace, {sandbox.id, variant_for(mark)});
}

Task<Result<void>> pass_on_to_forks(const RemoteSandbox& sandbox, const Record& record) {
  CO_TRY_LET(earlier, co_await read_mark(sandbox));
  const auto found = Record::load(sandbox.workspace, {variant_for(earlier)});
  if (found && found->files == record.files) co_return ok();

  const std::string mark = random_name(mark_length);
  CO_TRY(record.save(sandbox.workspace, variant_for(mark)));
  GuestFiles guest(sandbox, "root");
  net::BytesReader contents(mark);
  CO_TRY(co_await guest.upload(contents, mark_path));
  co_return ok();
}

Task<void> sync_guest(GuestFiles& guest) {
  const auto synced = co_await guest.run({"/bin/sh", "-c", "sync"}, "root");
  if (!synced) tell("warning: the sandbox's files are not synced: " + synced.error().message);
}

}  // namespace airlock::cli

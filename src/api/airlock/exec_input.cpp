#include "api/airlock/exec_input.h"

#include "net/bytes_reader.h"

namespace airlock::api {
namespace {

Task<Result<void>> send_input(Guest& guest, uint32_t pid, const ExecOptions& options) {
  pb::WriteInput target;
  target.mutable_process()->set_pid(pid);
  target.set_to_terminal(options.start.has_terminal());
  net::BytesReader input(options.input);
  if (!options.input.empty()) CO_TRY(co_await guest.write_input(target, input));
  if (!options.close_stdin) co_return ok();
  pb::Request close;
  close.mutable_close_stdin()->set_pid(pid);
  CO_TRY(co_await guest.ask(close, pb::Reply::kDone));
  co_return ok();
}

}  // namespace

// A command is free to exit or to close stdin unread, which the guest reports as Code::not_found
// and Code::internal.
Task<Error> until_input_is_lost(Guest& guest, uint32_t pid, const ExecOptions& options) {
  const auto sent = co_await send_input(guest, pid, options);
  if (sent || sent.error().code == Code::not_found || sent.error().code == Code::internal) {
    co_await sleep_until(Deadline::max());
  }
  co_return wrap(sent.error(), "write stdin").value();
}

}  // namespace airlock::api

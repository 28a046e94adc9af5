#include "channel/command.h"

namespace airlock::channel {
namespace {

constexpr Duration between_checks = 500ms;

Result<void> outcome_of(const pb::ProcessEnded& ended) {
  if (ended.out_of_memory()) return fail(Code::internal, "it ran out of memory");
  if (ended.signal() != 0) return fail(Code::internal, "killed by signal {}", ended.signal());
  return ended.exit_code() == 0 ? ok() : fail(Code::internal, "exit status {}", ended.exit_code());
}

}  // namespace

Task<Result<uint32_t>> start_process(Stream& stream, pb::StartProcess process) {
  pb::Request request;
  *request.mutable_start_process() = std::move(process);
  CO_TRY(co_await send_request(stream, request));
  CO_TRY_LET(reply, co_await receive_reply(stream, pb::Reply::kStarted));
  co_return reply.started().pid();
}

Task<Result<void>> follow_process(Stream& stream, OutputSink sink) {
  for (;;) {
    CO_TRY_LET(incoming, co_await receive(stream));
    if (const auto* output = std::get_if<Frame>(&incoming)) {
      co_await sink(output->payload);
      continue;
    }
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply != nullptr && reply->has_ended()) co_return outcome_of(reply->ended());
    co_return fail(Code::protocol, "the guest did not say how the command ended");
  }
}

Task<Result<void>> await_ready(Task<Result<void>> start, std::function<Task<Result<void>>()> check,
                               std::chrono::seconds limit) {
  Result<void> started;
  Result<void> checked = fail(Code::timeout, "it has not ended");
  const auto until_start_fails = [&]() -> Task<void> {
    started = co_await std::move(start);
    if (started) co_await forever();
  };
  const auto until_ready = [&]() -> Task<void> {
    for (;;) {
      checked = co_await check();
      if (checked || checked.error().code == Code::gone) co_return;
      co_await sleep_for(between_checks);
    }
  };
  const auto in_time = [&]() -> Task<void> {
    co_await race(until_start_fails(), sleep_until(patient_deadline(limit)));
  };
  co_await race(in_time(), until_ready());
  if (!started) co_return wrap(started.error(), "the start command failed");
  if (checked) co_return ok();
  co_return wrap(checked.error(), "the ready command did not succeed within {} s", limit.count());
}

}  // namespace airlock::channel

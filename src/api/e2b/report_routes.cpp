#include "api/e2b/envd_json.h"
#include "api/e2b/logs.h"
#include "api/e2b/routes.h"
#include "api/guest.h"
#include "api/input.h"

namespace airlock::api {
namespace {

// Code::gone unless the sandbox is running.
Task<Result<pb::Reply>> ask_if_running(ControlCall& call, SandboxId id, pb::Request request,
                                       pb::Reply::AnswerCase expected, Duration wait) {
  Guest guest(call.services, std::move(id), node::Use::report);
  co_return co_await guest.ask(std::move(request), expected, wait);
}

// The lifecycle can be read whatever has become of the guest.
Task<Result<std::vector<LogEntry>>> read_logs(ControlCall& call, std::string_view cursor) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(query, parse_log_query(call.query(), cursor));
  CO_TRY_LET(events, co_await call.services.sandboxes.events(call.project(), id));
  pb::Request request;
  request.mutable_get_log();
  const auto reply = co_await ask_if_running(call, id, request, pb::Reply::kLog, guest_log_time);
  auto entries = merge_logs(events, reply ? reply->log() : pb::Log::default_instance());
  if (!reply && reply.error().code != Code::gone) {
    entries.push_back({wall_now(), LogLevel::warn, "lifecycle",
                       "the guest's log is left out: " + printable(reply.error().message)});
  }
  co_return select_logs(std::move(entries), query);
}

}  // namespace

Task<Result<void>> get_sandbox_logs_v1(ControlCall& call) {
  CO_TRY_LET(entries, co_await read_logs(call, "start"));
  co_return co_await call.client.respond_json(200, logs_json_v1(entries));
}

Task<Result<void>> get_sandbox_logs_v2(ControlCall& call) {
  CO_TRY_LET(entries, co_await read_logs(call, "cursor"));
  co_return co_await call.client.respond_json(200, logs_json_v2(entries));
}

Task<Result<void>> get_sandbox_metrics(ControlCall& call) {
  CO_TRY_LET(start, query_integer(call.query(), "start", 0));
  CO_TRY_LET(end, query_integer(call.query(), "end", 0));
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY(co_await call.services.sandboxes.get(call.project(), id));
  pb::Request request;
  request.mutable_get_metrics()->set_with_history(true);
  auto answer = co_await ask_if_running(call, id, request, pb::Reply::kMetrics, guest_answer_time);
  if (!answer && answer.error().code == Code::gone) answer = pb::Reply();
  CO_TRY_LET(reply, std::move(answer));
  ListWriter list(call.client);
  for (const auto& sample : reply.metrics().samples()) {
    const int64_t second = sample.unix_ms() / 1000;
    if (second < start.value_or(0) || second > end.value_or(INT64_MAX)) continue;
    CO_TRY(co_await list.add(control_metric_json(sample)));
  }
  co_return co_await list.finish();
}

}  // namespace airlock::api

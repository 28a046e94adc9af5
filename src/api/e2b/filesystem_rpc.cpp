#include <array>

#include "api/e2b/envd_json.h"
#include "api/e2b/envd_requests.h"
#include "api/e2b/rpc.h"

namespace airlock::api {
namespace {

// For a method whose answer is an entry.
template <auto parse, auto part_of_request>
Task<Result<void>> forward(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(part, parse(message, rpc.options.user));
  pb::Request request;
  *(request.*part_of_request)() = std::move(part);
  CO_TRY_LET(reply, co_await rpc.guest.ask(request, pb::Reply::kEntry));
  co_return co_await rpc.client.respond_json(200,
                                             json::object{{"entry", entry_json(reply.entry())}});
}

Task<Result<void>> remove(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(path, parse_path(message, rpc.options.user));
  // An empty path is the default folder, which an unset variable should not be able to remove.
  if (path.path().empty()) co_return fail(Code::invalid_argument, "path is required");
  pb::Request request;
  *request.mutable_remove() = std::move(path);
  CO_TRY(co_await rpc.guest.ask(request, pb::Reply::kDone, guest_work_time));
  co_return co_await rpc.client.respond_json(200, json::object());
}

Task<Result<void>> list_folder(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(list, parse_list(message, rpc.options.user));
  pb::Request request;
  *request.mutable_list_folder() = std::move(list);
  CO_TRY_LET(stream, co_await rpc.guest.call(request));
  ListWriter entries(rpc.client, R"({"entries":[)", "]}");
  while (true) {
    CO_TRY_LET(incoming, co_await await_incoming(*stream, guest_work_time));
    if (std::holds_alternative<channel::End>(incoming)) co_return co_await entries.finish();
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply == nullptr || !reply->has_entries()) co_return unexpected_answer();
    for (const auto& entry : reply->entries().entries()) {
      CO_TRY(co_await entries.add(entry_json(entry)));
    }
  }
}

Task<Result<void>> watch_folder(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.read_framed());
  CO_TRY_LET(watch, parse_watch(message, rpc.options.user));
  pb::Request request;
  *request.mutable_watch() = std::move(watch);
  CO_TRY_LET(stream, co_await rpc.guest.call(request));
  CO_TRY(co_await await_reply(*stream, pb::Reply::kDone, guest_work_time));
  CO_TRY(co_await rpc.client.begin_stream(connect_stream_type));
  CO_TRY(co_await rpc.client.write(message_frame({{"start", json::object()}})));
  while (true) {
    auto received = co_await unless(sleep_for(rpc.options.keepalive), channel::receive(*stream));
    if (!received) {
      CO_TRY(co_await rpc.client.write(message_frame({{"keepalive", json::object()}})));
      continue;
    }
    CO_TRY_LET(incoming, std::move(*received));
    if (std::holds_alternative<channel::End>(incoming)) break;
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply == nullptr || !reply->has_events()) co_return unexpected_answer();
    for (const auto& event : reply->events().events()) {
      CO_TRY(co_await rpc.client.write(message_frame({{"filesystem", file_event_json(event)}})));
    }
  }
  co_return co_await rpc.client.end_with(end_frame());
}

Task<Result<void>> create_watcher(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(watch, parse_watch(message, rpc.options.user));
  pb::Request request;
  *request.mutable_create_watcher() = std::move(watch);
  CO_TRY_LET(reply, co_await rpc.guest.ask(request, pb::Reply::kWatcher, guest_work_time));
  co_return co_await rpc.client.respond_json(
      200, json::object{{"watcherId", to_valid_utf8(reply.watcher().id())}});
}

Task<Result<void>> drain_watcher(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(watcher, parse_watcher(message));
  pb::Request request;
  *request.mutable_drain_watcher() = std::move(watcher);
  CO_TRY_LET(reply, co_await rpc.guest.ask(request, pb::Reply::kEvents));
  ListWriter events(rpc.client, R"({"events":[)", "]}");
  for (const auto& event : reply.events().events()) {
    CO_TRY(co_await events.add(file_event_json(event)));
  }
  co_return co_await events.finish();
}

Task<Result<void>> remove_watcher(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(watcher, parse_watcher(message));
  pb::Request request;
  *request.mutable_remove_watcher() = std::move(watcher);
  CO_TRY(co_await rpc.guest.ask(request, pb::Reply::kDone));
  co_return co_await rpc.client.respond_json(200, json::object());
}

constexpr auto methods = std::to_array<RpcMethod>({
    {"Stat", RpcKind::unary, forward<parse_path, &pb::Request::mutable_stat>},
    {"MakeDir", RpcKind::unary, forward<parse_path, &pb::Request::mutable_make_folder>},
    {"Move", RpcKind::unary, forward<parse_move, &pb::Request::mutable_move>},
    {"Remove", RpcKind::unary, remove},
    {"ListDir", RpcKind::unary, list_folder},
    {"WatchDir", RpcKind::streaming, watch_folder},
    {"CreateWatcher", RpcKind::unary, create_watcher},
    {"GetWatcherEvents", RpcKind::unary, drain_watcher},
    {"RemoveWatcher", RpcKind::unary, remove_watcher},
});

}  // namespace

std::span<const RpcMethod> filesystem_methods() { return methods; }

}  // namespace airlock::api

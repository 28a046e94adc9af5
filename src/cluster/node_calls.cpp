#include "cluster/node_calls.h"

#include "cluster/methods.h"
#include "cluster/relay.h"

namespace airlock::cluster {
namespace {

using node::ArchiveService;
using node::Service;

struct Starter {
  // A replica may have stood still between its decision and its call.
  Task<Result<void>> start(node::StartSandbox sandbox) {
    CO_TRY(co_await confirm(sandbox.id, sandbox.epoch));
    co_return co_await node.start(std::move(sandbox));
  }

  Task<Result<void>> open(SandboxId id, node::Use use) {
    CO_TRY_LET(opened, co_await node.open(std::move(id), use));
    guest = std::move(opened);
    co_return ok();
  }

  Service& node;
  Confirm confirm;
  StreamPtr guest;
};

Task<Result<json::value>> dispatch(Starter& starter, const Message& request) {
  const auto& [method, arguments] = request;
  Service& node = starter.node;
  if (method == "open") return invoke(starter, &Starter::open, arguments);
  if (method == "start") return invoke(starter, &Starter::start, arguments);
  if (method == "prepare_template") return invoke(node, &Service::prepare_template, arguments);
  if (method == "enforce") return invoke(node, &Service::enforce, arguments);
  if (method == "take_decisions") return invoke(node, &Service::take_decisions, arguments);
  if (method == "destroy") return invoke(node, &Service::destroy, arguments);
  if (method == "set_aside") return invoke(node, &Service::set_aside, arguments);
  if (method == "list") return invoke(node, &Service::list, arguments);
  if (method == "checkpoint") return invoke(node, &Service::checkpoint, arguments);
  if (method == "carry_on") return invoke(node, &Service::carry_on, arguments);
  if (method == "has_changed") return invoke(node, &Service::has_changed, arguments);
  if (method == "prepare") return invoke(node, &Service::prepare, arguments);
  if (method == "percent_fetched") return invoke(node, &Service::percent_fetched, arguments);
  if (method == "list_checkpoints") return invoke(node, &Service::list_checkpoints, arguments);
  if (method == "remove_checkpoint") return invoke(node, &Service::remove_checkpoint, arguments);
  if (method == "set_checkpoint_aside")
    return invoke(node, &Service::set_checkpoint_aside, arguments);
  if (method == "wipe_free_space") return invoke(node, &Service::wipe_free_space, arguments);
  if (method == "status") return invoke(node, &Service::status, arguments);
  if (method == "upload") return invoke(node.archive(), &ArchiveService::upload, arguments);
  if (method == "verify") return invoke(node.archive(), &ArchiveService::verify, arguments);
  if (method == "remove_object")
    return invoke(node.archive(), &ArchiveService::remove_object, arguments);
  return unknown(method);
}

}  // namespace

Task<void> answer_control(Service& node, Confirm confirm, Caller caller, StreamPtr stream) {
  if (caller.name != control_name) co_return;
  const auto request = co_await receive_message(*stream);
  if (!request) co_return;

  // Any other is seen through, whatever becomes of its caller.
  const bool ends_with_caller = request->head == "upload" || request->head == "prepare";
  Starter starter{node, std::move(confirm)};
  auto outcome = co_await unless(ends_with_caller ? stream->abandoned() : forever(),
                                 dispatch(starter, *request));
  if (!outcome || !co_await send_message(*stream, reply_of(std::move(*outcome)))) co_return;
  if (starter.guest) {
    co_await relay(*stream, *starter.guest);
  } else {
    stream->finish();
  }
}

}  // namespace airlock::cluster

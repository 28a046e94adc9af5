#pragma once

#include <span>
#include <string_view>

#include "api/e2b/connect.h"
#include "api/guest.h"

// envd's two Connect services.
namespace airlock::api {

struct Rpc {
  Conversation& client;
  Guest& guest;
  RpcOptions options;

  // The request of a method that streams only its answer.
  Task<Result<json::object>> read_framed() const;
};

struct RpcMethod {
  std::string_view name;
  RpcKind kind;
  Task<Result<void>> (*answer)(Rpc&);
};

std::span<const RpcMethod> process_methods();
std::span<const RpcMethod> filesystem_methods();

// Answers failures in Connect's own form, and leaves only Code::gone to the caller.
Task<Result<void>> serve_rpc(Conversation& client, Guest& guest,
                             std::span<const RpcMethod> methods);

}  // namespace airlock::api

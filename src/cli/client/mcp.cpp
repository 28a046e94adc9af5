#include "cli/client/mcp.h"

#include <unistd.h>

#include <list>

#include "api/limits.h"
#include "api/mcp/protocol.h"
#include "base/condition.h"
#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/network.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

using api::mcp::Fault;
using api::mcp::Message;
using api::mcp::Refusal;

constexpr size_t max_requests_at_once = 64;
constexpr size_t max_reply_bytes = 64 * MiB;

std::string target_for(const SandboxOptions& sandbox, const McpOptions& options) {
  std::vector<std::string> query;
  const auto add = [&](std::string_view name, std::string_view value) {
    query.push_back(fmt::format("{}={}", name, net::percent_encode(value)));
  };
  for (const auto& name : options.templates) add("template", name);
  for (const auto& rule : sandbox.network.allow) add("allow", rule);
  for (const auto& range : sandbox.network.deny) add("deny", range);
  for (const auto& secret : sandbox.secrets) add("secret", secret);
  if (sandbox.network.internet) add("internet", "true");
  if (options.public_previews) add("public-previews", "true");
  if (options.label) add("label", *options.label);
  if (options.max_output) add("max-output", *options.max_output);
  if (options.max_sandboxes) add("max-sandboxes", *options.max_sandboxes);
  return query.empty() ? "/mcp" : "/mcp?" + join(query, "&");
}

// Cuts a stream into lines. One that is too long comes out a byte past the limit.
class Lines {
 public:
  explicit Lines(size_t limit) : limit_(limit) {}

  // The end of the stream, which is empty, ends a line too.
  std::vector<std::string> add(std::string_view bytes) {
    std::vector<std::string> whole;
    const auto parts = split(bytes.empty() ? "\n" : bytes, '\n');
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i > 0) whole.push_back(std::exchange(line_, {}));
      line_ += parts[i].substr(0, limit_ + 1 - line_.size());
    }
    return whole;
  }

 private:
  size_t limit_;
  std::string line_;
};

class Bridge {
 public:
  Bridge(Layout layout, std::string target)
      : layout_(std::move(layout)), target_(std::move(target)) {}

  Task<Result<int>> run() {
    const auto served = co_await unless(write_replies(), serve_all());
    for (auto& request : requests_) request.is_cancelled = true;
    is_heard_ = false;
    changed_.notify_all();
    while (!requests_.empty()) co_await changed_.wait();
    if (served) CO_TRY(*served);
    co_return 0;
  }

 private:
  struct Request {
    Message message;
    std::string text;
    bool is_cancelled = false;
  };
  using Place = std::list<Request>::iterator;

  Task<Result<void>> serve_all() {
    Lines lines(api::max_body_bytes);
    while (true) {
      CO_TRY_LET(bytes, co_await read_stdin(1h));
      if (!bytes) continue;
      for (auto& line : lines.add(*bytes)) {
        if (const auto refusal = take(co_await this_executor, std::move(line))) {
          co_await say(json::serialize(refusal->reply()));
        }
      }
      if (bytes->empty()) break;
    }
    while (!requests_.empty() || !unsaid_.empty()) co_await changed_.wait();
    co_return ok();
  }

  std::optional<Refusal> take(const Executor& executor, std::string line) {
    if (line.size() > api::max_body_bytes) {
      return Refusal{
          {}, Fault::bad_request, "a message is over " + human_size(api::max_body_bytes)};
    }
    if (trim(line).empty()) return std::nullopt;
    auto message = api::mcp::parse_rpc(line);
    if (!message) return message.error();
    if (message->kind == Message::Kind::cancel) {
      for (auto& request : requests_) request.is_cancelled |= request.message.id == message->id;
      changed_.notify_all();
    }
    if (!message->wants_reply()) return std::nullopt;
    if (requests_.size() >= max_requests_at_once) {
      return Refusal{message->id, Fault::internal,
                     fmt::format("{} requests are under way already", max_requests_at_once)};
    }
    spawn(executor,
          serve(requests_.insert(requests_.end(), {std::move(*message), std::move(line)})));
    return std::nullopt;
  }

  Task<void> until_cancelled(Place request) {
    while (!request->is_cancelled) co_await changed_.wait();
  }

  // Dropping the connection is what tells the server of a cancellation.
  Task<void> serve(Place request) {
    auto reply = co_await unless(until_cancelled(request), ask(*request));
    if (reply && !*reply) {
      const std::string message = reply->error().message;
      tell(message);
      server_.reset();  // The next may have another port or key.
      *reply = json::serialize(Refusal{request->message.id, Fault::internal, message}.reply());
    }
    if (reply) co_await say(std::move(**reply));
    requests_.erase(request);
    changed_.notify_all();
  }

  // Passes on what the server says meanwhile, and gives its reply.
  Task<Result<std::string>> ask(const Request& request) {
    if (!server_) {
      CO_TRY_LET(found, Remote::for_project(layout_));
      server_ = std::move(found);
    }
    Remote server = *server_;
    server.add_header("Accept", "application/json, text/event-stream");
    for (const auto& [name, value] : api::mcp::headers_for(request.message)) {
      server.add_header(name, value);
    }
    CO_TRY_LET(body, parse_json_object(request.text));
    CO_TRY_LET(response, co_await server.stream("POST", target_, std::move(body)));

    // Whether as JSON or in an event, the server writes each message on one line.
    Lines lines(max_reply_bytes);
    std::optional<std::string> reply;
    for (bool ended = false; !ended;) {
      const auto piece = co_await with_deadline(response->read(), call_deadline(), "it is silent");
      if (!piece) co_return wrap(piece.error(), "the server broke off its answer");
      ended = piece->empty();
      for (auto& line : lines.add(*piece)) {
        if (line.starts_with("data: ")) line.erase(0, line.find(' ') + 1);
        if (!line.starts_with('{')) continue;
        CO_TRY_LET(message, parse_json_object(line));
        if (message.contains("id")) {
          reply = std::move(line);
        } else {
          co_await say(std::move(line));
        }
      }
    }
    if (reply) co_return std::move(*reply);
    co_return fail(Code::protocol, "the server's answer is not MCP");
  }

  // One task does all the writing, so that a cancellation never cuts a line.
  Task<void> say(std::string line) {
    while (is_heard_ && !unsaid_.empty()) co_await changed_.wait();
    unsaid_ = std::move(line) + '\n';
    changed_.notify_all();
  }

  Task<void> write_replies() {
    while (is_heard_) {
      while (unsaid_.empty()) co_await changed_.wait();
      is_heard_ = (co_await write_output(STDOUT_FILENO, unsaid_)).has_value();
      unsaid_.clear();
      changed_.notify_all();
    }
  }

  Layout layout_;
  std::string target_;
  std::optional<Remote> server_;
  std::list<Request> requests_;
  Condition changed_;
  std::string unsaid_;
  bool is_heard_ = true;
};

}  // namespace

Result<int> serve_mcp(const Layout& layout, const SandboxOptions& sandbox,
                      const McpOptions& options) {
  json::object unused;
  TRY(add_network(unused, sandbox.network));
  if (isatty(STDIN_FILENO) != 0) tell("waiting for an MCP client on stdin; Ctrl-D ends it");
  Bridge bridge(layout, target_for(sandbox, options));
  return run_loop(bridge.run());
}

}  // namespace airlock::cli

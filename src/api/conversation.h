#pragma once

#include <string>
#include <string_view>

#include "api/limits.h"
#include "base/json.h"
#include "net/exchange.h"

namespace airlock::api {

int status_of(Code code);

// The error's message, bounded and fit for JSON whoever wrote it.
std::string message_of(const Error& error);

net::Response json_response(int status, const json::value& body);

// {code, message}, with the headers that tell an SDK whether to try again.
net::Response error_response(const Error& error);

// For a refusal that clients know by its `error_code`.
net::Response named_error(const Error& error, int status, std::string_view name);

// For an error that control::is_being_prepared() knows.
net::Response template_preparing(const Error& error);

net::Response wrong_method(const std::string& allowed);

// An exchange as the routes use it: it speaks JSON, lets browsers in, and knows how far the answer
// has come.
class Conversation {
 public:
  explicit Conversation(net::Exchange& exchange) : exchange_(exchange) {}

  const net::RequestHead& request() const { return exchange_.request(); }
  net::BodyReader& body() { return exchange_; }
  void allow_silent_body() { exchange_.allow_silent_body(); }
  Task<Result<json::object>> read_json(size_t limit = max_body_bytes);

  Task<Result<void>> respond(net::Response response);
  Task<Result<void>> respond_json(int status, json::value body);
  Task<Result<void>> respond_page(json::array list, std::string next_token);
  Task<Result<void>> respond_no_content() { return respond({.status = 204}); }

  Task<Result<void>> begin(net::ResponseHead head, std::optional<uint64_t> length);
  Task<Result<void>> begin_stream(std::string content_type);
  Task<Result<void>> write(std::string_view bytes) { return exchange_.write(bytes); }
  Task<Result<net::StreamPtr>> upgrade(std::string protocol);
  Task<Result<void>> end_with(std::string last_bytes);

  // Sends the error if nothing has been sent yet. Otherwise it drops the connection, so that the
  // client cannot take a part for the whole.
  Task<void> refuse(net::Response error);

  // Ends a stream with an error in its own format, unless the client has stopped reading.
  Task<void> break_off(std::string last_bytes);

  bool is_secure() const { return exchange_.is_secure(); }
  bool has_begun() const { return has_begun_; }
  Task<void> client_gone() { return exchange_.client_gone(); }

  // Gives the work up if the client leaves.
  template <class T>
  Task<Result<T>> while_present(Task<Result<T>> work) {
    auto done = co_await unless(client_gone(), std::move(work));
    if (!done) co_return fail(Code::unavailable, "the client has left");
    co_return std::move(*done);
  }

 private:
  net::Exchange& exchange_;
  bool has_begun_ = false;
};

// Sends a JSON list of any length in little memory. A short one goes out whole, so that a failure
// on the way can still be answered as one.
class ListWriter {
 public:
  // The list may be wrapped: `{"entries":[` and `]}`.
  explicit ListWriter(Conversation& client, std::string opening = "[", std::string closing = "]")
      : client_(client), pending_(std::move(opening)), closing_(std::move(closing)) {}

  Task<Result<void>> add(json::value item);
  Task<Result<void>> finish();

 private:
  Conversation& client_;
  std::string pending_;
  std::string closing_;
  bool empty_ = true;
};

}  // namespace airlock::api

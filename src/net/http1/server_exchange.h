#pragma once

#include "net/exchange.h"
#include "net/http1/connection.h"
#include "net/http1/head.h"

namespace airlock::net::http1 {

class ServerExchange final : public Exchange {
 public:
  ServerExchange(Connection& connection, Parsed<RequestHead> request, Duration body_silence);

  // Does whatever the handler left undone. Afterwards the connection is either at the next request
  // or finished with.
  Task<Reuse> settle();

  const RequestHead& request() const override { return request_.head; }
  Task<Result<std::string_view>> read() override;
  std::optional<uint64_t> stated_length() const override;
  Task<Result<void>> respond(Response response) override;
  Task<Result<void>> begin(ResponseHead head, std::optional<uint64_t> length) override;
  Task<Result<void>> write(std::string_view bytes) override;
  Task<Result<void>> end() override;
  Task<Result<StreamPtr>> upgrade(Headers headers) override;
  bool is_secure() const override { return connection_.is_secure(); }
  void abort() override;
  Task<void> client_gone() override { return connection_.wait_for_hangup(); }
  void allow_silent_body() override { body_may_be_silent_ = true; }

 private:
  enum class Stage { unanswered, streaming, answered, upgraded, aborted };

  Result<std::string> start_response(const ResponseHead& head, Framing framing);
  Result<void> check_streaming() const;
  Task<Reuse> skip_body();

  Connection& connection_;
  Parsed<RequestHead> request_;
  BodyDecoder decoder_;
  Duration body_silence_;
  bool body_may_be_silent_ = false;
  bool body_failed_ = false;
  bool continue_owed_;

  Stage stage_ = Stage::unanswered;
  BodyEncoder encoder_;
  bool sends_body_ = true;
};

// How long a client gets to finish sending a body that nobody wants, and read the answer.
inline constexpr Duration linger_time = 30s;

// Answers a request that no handler will see, and ends the connection.
Task<void> refuse(Connection& connection, int status, std::string message);

}  // namespace airlock::net::http1

#pragma once

#include "api/monitoring/subject.h"
#include "net/exchange.h"

namespace airlock::api {

// Gives a request an id, in X-Request-Id both ways, and tells the metrics and the log how it went.
// A preview's headers are the guest's business, and pass as they are.
class WatchedExchange final : public net::Exchange {
 public:
  WatchedExchange(net::Exchange& inner, const Destination& destination);

  // Once the handler has returned.
  void report() const;

  const net::RequestHead& request() const override { return request_; }
  Task<Result<void>> respond(net::Response response) override;
  Task<Result<void>> begin(net::ResponseHead head, std::optional<uint64_t> length) override;
  Task<Result<net::StreamPtr>> upgrade(net::Headers headers) override;
  void abort() override;

  Task<Result<std::string_view>> read() override { return inner_.read(); }
  std::optional<uint64_t> stated_length() const override { return inner_.stated_length(); }
  Task<Result<void>> write(std::string_view bytes) override { return inner_.write(bytes); }
  Task<Result<void>> end() override { return inner_.end(); }
  bool is_secure() const override { return inner_.is_secure(); }
  Task<void> client_gone() override { return inner_.client_gone(); }
  void allow_silent_body() override { inner_.allow_silent_body(); }

 private:
  bool is_preview() const { return subject_.kind == Destination::Kind::preview; }
  void note_answer(int status, net::Headers& headers);

  net::Exchange& inner_;
  net::RequestHead request_;
  Subject subject_;
  std::string id_;
  Deadline began_ = steady_now();
  int status_ = 0;
  std::string error_;
};

}  // namespace airlock::api

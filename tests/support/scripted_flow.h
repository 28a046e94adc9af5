#pragma once

#include <deque>

#include "gateway/inspect/relay.h"

namespace airlock::gateway {

// A peer that says its pieces in turn, whatever it is told, and then hangs up.
class ScriptedStream final : public net::Stream {
 public:
  ScriptedStream(std::deque<std::string> pieces, std::string& heard)
      : pieces_(std::move(pieces)), heard_(heard) {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    // The other tasks get their turns. An empty piece waits until something new has been heard.
    constexpr int most_turns = 16;
    co_await sleep_for(0s);
    for (; !pieces_.empty() && pieces_.front().empty(); pieces_.pop_front()) {
      for (int turn = 0; turn < most_turns && heard_.size() == answered_; ++turn) {
        co_await sleep_for(0s);
      }
      answered_ = heard_.size();
    }
    if (pieces_.empty()) co_return 0;
    const size_t count = pieces_.front().copy(buffer.data(), buffer.size());
    if (pieces_.front().erase(0, count).empty()) pieces_.pop_front();
    co_return count;
  }

  Task<Result<void>> write_all(std::string_view bytes) override {
    heard_ += bytes;
    co_return ok();
  }
  Task<Result<void>> finish() override { co_return ok(); }
  void reset() override { pieces_.clear(); }

 private:
  std::deque<std::string> pieces_;
  std::string& heard_;
  size_t answered_ = 0;
};

// A flow to a.test, port 80, between two such peers.
struct ScriptedFlow final : Flow {
  const egress::Destination& destination() const override { return to; }
  const egress::Rights& rights() const override { return given; }
  Task<Result<net::StreamPtr>> dial() override { co_return make_origin(); }
  Task<Result<net::TlsTrust>> trust() override { co_return fail(Code::unsupported, "no TLS"); }
  Task<Result<net::TlsIdentity>> identity_for(egress::Host) override {
    co_return fail(Code::unsupported, "no TLS");
  }
  Task<egress::SecretAnswer> borrow(egress::SecretRequest request) override {
    questions.push_back(std::move(request));
    co_await sleep_for(0s);
    co_return loan;
  }
  void record(std::string_view, std::string_view reason, std::string_view method,
              std::string_view path) override {
    decisions.push_back(fmt::format("{} {} {}", reason, method, path));
  }
  size_t& bytes_held() override { return held; }

  net::StreamPtr make_origin() {
    return std::make_unique<ScriptedStream>(std::exchange(origin_says, {}), origin_heard);
  }

  // From now on the origin counts as verified, and each request to it is lent this bearer token.
  void lend(const std::string& token) {
    link = Link::verified;
    given.secret_hosts = {{egress::HostPattern{get<egress::HostName>(to.host)}}};
    given.grants = {"token"};
    loan = {
        .headers = {{"Authorization", "Bearer " + token}}, .grants = {"token"}, .hidden = {token}};
  }

  void run_http1() {
    ScriptedStream guest(guest_says, guest_heard);
    run_loop(relay_http1(*this, guest, "", {.connect = [this] { return dial(); }, .link = link}));
  }

  void run_http2() {
    ScriptedStream guest(guest_says, guest_heard);
    run_loop(relay_http2(*this, guest, {.stream = make_origin(), .link = link}));
  }

  egress::Destination to{egress::HostName::parse("a.test").value(), egress::http_port};
  egress::Rights given{{.open = true}};
  Link link = Link::cleartext;
  egress::SecretAnswer loan;
  std::vector<egress::SecretRequest> questions;
  std::deque<std::string> guest_says;
  std::deque<std::string> origin_says;
  std::string guest_heard;
  std::string origin_heard;
  std::vector<std::string> decisions;
  size_t held = 0;
};

// A field of an HTTP/2 header block, uncompressed. Both parts are shorter than 127 bytes.
inline std::string hpack_field(std::string_view name, std::string_view value) {
  return fmt::format("{}{}{}{}{}", '\0', static_cast<char>(name.size()), name,
                     static_cast<char>(value.size()), value);
}

inline constexpr std::string_view http2_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

}  // namespace airlock::gateway

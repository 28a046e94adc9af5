#include "gateway/tcp.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <set>

#include "base/on_exit.h"
#include "gateway/dns/server.h"
#include "gateway/inspect/inspect.h"
#include "gateway/inspect/screening.h"
#include "gateway/route.h"
#include "gateway/sockets.h"

namespace airlock::gateway {
namespace {

// A stream that its connection can find, to reset it at once, and that may be held to a pace.
class WatchedStream final : public net::Stream {
 public:
  WatchedStream(net::StreamPtr inner, std::set<net::Stream*>& register_in, Pace& reading,
                Pace& writing)
      : inner_(std::move(inner)), streams_(register_in), reading_(reading), writing_(writing) {
    streams_.insert(this);
  }
  WatchedStream(const WatchedStream&) = delete;
  WatchedStream& operator=(const WatchedStream&) = delete;
  ~WatchedStream() override { streams_.erase(this); }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    if (reading_.is_overdrawn()) co_await reading_.wait();
    auto count = co_await inner_->read_some(buffer);
    reading_.spend(count.value_or(0));
    co_return count;
  }

  Task<Result<void>> write_all(std::string_view bytes) override {
    writing_.spend(bytes.size());
    return writing_.is_overdrawn() ? write_later(bytes) : inner_->write_all(bytes);
  }

  Task<Result<void>> finish() override { return inner_->finish(); }
  void reset() override { inner_->reset(); }

 private:
  Task<Result<void>> write_later(std::string_view bytes) {
    co_await writing_.wait();
    co_return co_await inner_->write_all(bytes);
  }

  net::StreamPtr inner_;
  std::set<net::Stream*>& streams_;
  Pace& reading_;
  Pace& writing_;
};

// The listener is transparent, so a connection's own address is the one that the guest dialled.
Result<Endpoint> dialled_by_guest(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return fail_errno("read a connection's address");
  }
  return endpoint_of(address);
}

}  // namespace

class Tcp::Connection final : public Flow {
 public:
  Connection(Shared& shared, egress::Destination destination)
      : shared_(shared),
        route_(shared, std::move(destination)),
        passage_(judge_connection(shared.rights, route_.destination())) {}

  Task<void> serve(net::StreamPtr socket) {
    co_await race(pass(watch(std::move(socket), shared_.from_guest, shared_.to_guest)),
                  until_cut());
  }

  void cut_if_revoked() {
    if (cut_ || !passage_.verdict.allowed) return;
    route_.take_name_if_ruled();
    // Bytes that have passed unread cannot be inspected now.
    if (route_.is_still_allowed() &&
        judge_connection(rights(), destination()).handling <= passage_.handling &&
        (!reconsider || reconsider())) {
      return;
    }
    record("tcp", "revoked", "", "");
    for (net::Stream* stream : streams_) stream->reset();
    cut_ = true;
    changed_.notify_all();
  }

  const egress::Destination& destination() const override { return route_.destination(); }
  const egress::Rights& rights() const override { return shared_.rights; }

  Task<Result<net::StreamPtr>> dial() override {
    const auto revoked = fail(Code::forbidden, "The network policy has changed.");
    if (cut_) co_return revoked;
    CO_TRY_LET(stream, co_await route_.open_stream());
    if (cut_) co_return revoked;
    co_return watch(std::move(stream), unlimited_, unlimited_);
  }

  Task<Result<net::TlsTrust>> trust() override { return shared_.certifier.trust(); }

  Task<Result<net::TlsIdentity>> identity_for(egress::Host host) override {
    return shared_.certifier.identity_for(std::move(host));
  }

  Task<egress::SecretAnswer> borrow(egress::SecretRequest request) override {
    return shared_.borrower.borrow(std::move(request));
  }

  void record(std::string_view protocol, std::string_view reason, std::string_view method,
              std::string_view path) override {
    shared_.record(destination(), protocol, reason, method, path);
  }

  size_t& bytes_held() override { return shared_.bytes_held; }

 private:
  net::StreamPtr watch(net::StreamPtr stream, Pace& reading, Pace& writing) {
    return std::make_unique<WatchedStream>(std::move(stream), streams_, reading, writing);
  }

  Task<void> until_cut() {
    while (!cut_) co_await changed_.wait();
  }

  Task<void> pass(net::StreamPtr guest) {
    if (!passage_.verdict.allowed) {
      record("tcp", passage_.verdict.reason, "", "");
    } else if (passage_.handling == egress::Handling::splice) {
      const auto origin = co_await dial();
      if (origin) {
        record("tcp", "allowed", "", "");
        co_await net::splice(*guest, **origin);
      }
      // An origin that is down looks to the guest as it would without us.
      if (origin || origin.error().code != Code::forbidden) co_return;
      const auto refusal = refusal_of(origin.error(), destination());
      passage_.verdict = {false, "address", refusal.explanation};
    }
    co_await inspect(*this, passage_, std::move(guest));
  }

  Shared& shared_;
  Route route_;
  egress::Passage passage_;
  std::set<net::Stream*> streams_;
  Pace unlimited_;
  bool cut_ = false;
  Condition changed_;
};

Task<Result<void>> Tcp::serve() {
  for (;;) {
    co_await accepting_.wait();
    CO_TRY_LET(socket, co_await accept_next(listener_));
    accepting_.spend(1);
    ++accepted_;
    spawn(co_await this_executor, serve_one(std::move(socket)));
    co_await sleep_for(0s);  // A full backlog must not keep the others waiting.
  }
}

Task<void> Tcp::serve_one(Fd socket) {
  const OnExit leave([this] { --accepted_; });
  const auto dialled = dialled_by_guest(socket);
  auto guest = net::socket_stream(co_await this_executor, std::move(socket));
  if (!dialled) co_return;
  auto destination = shared_.destination_of(*dialled, egress::Transport::tcp);
  if (accepted_ > max_connections) {
    shared_.record(destination, "tcp", "limit");
  } else if (dialled->port == dns_port) {
    co_await dns::serve_stream(shared_, *guest);
  } else {
    // It is judged and listed with no suspension between, so no change of rights can miss it.
    Connection connection(shared_, std::move(destination));
    const auto place = connections_.insert(connections_.end(), &connection);
    const OnExit unlist([&] { connections_.erase(place); });
    co_await connection.serve(std::move(guest));
  }
}

void Tcp::reconsider() {
  for (Connection* connection : connections_) connection->cut_if_revoked();
}

}  // namespace airlock::gateway

#include "cluster/link.h"

#include <sys/socket.h>

#include "base/async_fd.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "channel/endpoint.h"
#include "gateway/sockets.h"

namespace airlock::cluster {
namespace {

constexpr Duration dialing_time = 3s;
constexpr Duration greeting_time = 5s;
// A peer's kernel answers however busy its process is.
constexpr Duration longest_silence = 10s;
constexpr size_t max_links_to_one = 256;
constexpr size_t max_strangers = 1024;

Task<void> pump(channel::Endpoint& endpoint, Fd socket) {
  std::ignore = co_await endpoint.carry(std::move(socket));
}

// The channel reads and writes a descriptor, so TLS is put behind a socket pair.
Task<void> carry(channel::Endpoint& endpoint, net::Stream& connection) {
  const OnExit close([&] { endpoint.close({Code::unavailable, "the connection was lost"}); });
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    co_return;
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const auto inner = net::socket_stream(co_await this_executor, std::move(theirs));
  endpoint.begin_connection();
  co_await race(pump(endpoint, std::move(ours)), net::splice(*inner, connection));
}

}  // namespace

class Link {
 public:
  static Task<void> run(std::shared_ptr<Link> self, net::StreamPtr connection) {
    co_await carry(self->endpoint, *connection);
  }

  channel::Endpoint endpoint{channel::Role::host};
};

Task<Result<std::shared_ptr<Link>>> Dialer::dial() {
  const Executor executor = co_await this_executor;
  CO_TRY_LET(address, co_await locate_());
  CO_TRY_LET(socket, co_await net::connect_to(address));
  net::limit_silence(socket, patient_deadline(longest_silence) - steady_now());
  CO_TRY_LET(secured, co_await net::connect_tls(net::socket_stream(executor, std::move(socket)),
                                                trust_, name_));
  const auto link = std::make_shared<Link>();
  spawn(executor, Link::run(link, std::move(secured.stream)));
  co_return link;
}

Task<Result<StreamPtr>> Dialer::open() {
  const uint64_t failures = failures_;
  const auto turn = co_await dialing_.lock();
  // Those who waited behind a dial that failed do not each try their own.
  if (failures_ != failures) co_return Failure(last_failure_);
  std::erase_if(links_, [](const auto& link) { return link->endpoint.closed().has_value(); });
  for (const auto& link : links_) {
    if (auto stream = link->endpoint.open()) co_return stream;
  }
  if (links_.size() >= max_links_to_one)
    co_return fail(Code::unavailable, "too many calls are open");

  const auto link =
      co_await with_deadline(dial(), patient_deadline(dialing_time), "it does not answer");
  if (!link) {
    ++failures_;
    last_failure_ = {Code::unavailable, link.error().message};
    co_return Failure(last_failure_);
  }
  links_.push_back(*link);
  co_return (*link)->endpoint.open();
}

void Dialer::hang_up() {
  for (const auto& link : std::exchange(links_, {})) {
    link->endpoint.close({Code::unavailable, "the connection was given up"});
  }
}

Port::Port(const Executor& executor, Fd listener, net::TlsIdentity identity, Handlers handlers)
    : executor_(executor), identity_(std::move(identity)), handlers_(std::move(handlers)) {
  run(accept_all(std::move(listener)));
}

void Port::run(Task<void> task) {
  ++tasks_;
  spawn(executor_, counted(std::move(task)));
}

Task<void> Port::counted(Task<void> task) {
  const OnExit leave([this] {
    if (--tasks_ == 0) ended_.notify_all();
  });
  co_await std::move(task);
}

Task<void> Port::until_stopped() {
  while (!stopped_) co_await stopping_.wait();
}

Task<void> Port::stop() {
  stopped_ = true;
  stopping_.notify_all();
  while (tasks_ > 0) co_await ended_.wait();
}

Task<void> Port::accept_all(Fd listener) {
  AsyncFd waiting(executor_, std::move(listener));
  while (auto socket = co_await unless(until_stopped(), gateway::accept_next(waiting))) {
    if (!*socket) co_return log::error("accept a link: {}", socket->error().message);
    if (strangers_ < max_strangers) run(serve(std::move(**socket)));
    co_await sleep_for(0s);
  }
}

// Gives a connection with no stream if it was a stranger's.
Task<Result<net::Secured>> Port::admit(Fd socket) {
  ++strangers_;
  const OnExit known([this] { --strangers_; });
  CO_TRY_LET(secured, co_await net::accept_tls(net::socket_stream(executor_, std::move(socket)),
                                               identity_, ""));
  if (!secured.peer.empty()) co_return std::move(secured);
  if (handlers_.stranger) co_await handlers_.stranger(*secured.stream);
  co_return net::Secured();
}

Task<void> Port::serve(Fd socket) {
  const auto address = net::peer_of(socket);
  net::limit_silence(socket, patient_deadline(longest_silence) - steady_now());
  const auto secured =
      co_await unless(until_stopped(),
                      with_deadline(admit(std::move(socket)), patient_deadline(greeting_time), ""));
  if (!address || !secured || !*secured || !(*secured)->stream) co_return;

  const Caller caller{(*secured)->peer, address->host};
  channel::Endpoint endpoint(channel::Role::guest,
                             [&](StreamPtr call) { run(handlers_.call(caller, std::move(call))); });
  co_await race(until_stopped(), carry(endpoint, *(*secured)->stream));
}

}  // namespace airlock::cluster

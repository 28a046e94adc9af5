#include "net/server.h"

#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "base/log.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "net/http1/server_exchange.h"

namespace airlock::net {
namespace {

using http1::Connection;
using http1::Reuse;

// Connections past the limit that are held just long enough to be told so.
constexpr size_t max_refusals = 64;

constexpr Duration accept_pause = 100ms;
constexpr Duration unwind_time = 2s;

}  // namespace

class Server::State {
 public:
  State(const Executor& executor, Fd listener, Handler handler, ServerLimits limits,
        std::optional<TlsIdentity> identity)
      : listener_(executor, std::move(listener)),
        handler_(std::move(handler)),
        limits_(limits),
        identity_(std::move(identity)) {}

  static Task<void> accept_all(std::shared_ptr<State> self) {
    const auto executor = co_await this_executor;
    bool was_failing = false;
    while (co_await self->listener_.wait_readable()) {
      Fd socket(accept4(self->listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      const int error = socket ? 0 : errno;
      if (socket) self->admit(self, executor, std::move(socket));
      if (error == 0 || error == EAGAIN || error == ECONNABORTED || self->stopping_) {
        was_failing = false;
      } else if (!((error == EMFILE || error == ENFILE) && self->close_longest_idle())) {
        if (!std::exchange(was_failing, true)) {
          log::warn("new connections must wait: {}", error_from_errno(error).message);
        }
        co_await sleep_for(accept_pause);
      }
    }
  }

  void stop_accepting() {
    stopping_ = true;
    listener_.close();
    for (Connection& connection : idle_) connection.close();
  }

  void close_all() {
    stop_accepting();
    for (auto* list : {&busy_, &closing_}) {
      for (Connection& connection : *list) connection.close();
    }
  }

  Task<bool> wait_for_handlers(Deadline deadline) {
    while (running_handlers_ > 0) {
      if (!co_await handler_ended_.wait_until(deadline)) co_return false;
    }
    co_return true;
  }

 private:
  struct Peer;
  using Peers = std::list<Peer>;
  using Place = Peers::iterator;
  struct Peer : Connection {
    using Connection::Connection;
    Peers* list = nullptr;
  };

  static void move_to(Peers& list, Place peer) {
    list.splice(list.end(), *std::exchange(peer->list, &list), peer);
  }

  void admit(std::shared_ptr<State> self, const Executor& executor, Fd socket) {
    const bool has_room = idle_.size() + busy_.size() < limits_.connections || close_longest_idle();
    if (!has_room && closing_.size() >= max_refusals) return;
    Peers& list = has_room ? idle_ : closing_;
    const auto peer = list.emplace(list.end(), executor, std::move(socket));
    peer->list = &list;
    spawn(executor, serve(std::move(self), peer));
  }

  bool close_longest_idle() {
    const auto peer = std::ranges::find_if(idle_, &Connection::is_quiet);
    if (peer == idle_.end()) return false;
    peer->close();
    move_to(closing_, peer);
    return true;
  }

  static Task<void> serve(std::shared_ptr<State> self, Place peer) {
    const OnExit forget([&] { peer->list->erase(peer); });
    if (peer->list == &self->closing_) {
      co_await http1::refuse(*peer, 503,
                             fmt::format("the server is at its limit of {} connections; try again",
                                         self->limits_.connections));
      co_return;
    }
    auto has_input =
        co_await with_deadline(self->greet(*peer), deadline_in(self->limits_.head_time), {});
    while (has_input && co_await self->serve_request(peer) == Reuse::keep_alive &&
           !self->stopping_) {
      move_to(self->idle_, peer);
      has_input =
          co_await with_deadline(peer->wait_for_input(), deadline_in(self->limits_.idle_time), {});
    }
  }

  Task<Result<void>> greet(Connection& peer) {
    CO_TRY(co_await peer.wait_for_input());
    if (!identity_) co_return ok();
    CO_TRY(co_await peer.secure_if_asked(*identity_));
    co_return peer.is_secure() ? co_await peer.wait_for_input() : ok();
  }

  Task<Reuse> serve_request(Place peer) {
    const auto text =
        co_await with_deadline(peer->read_head(limits_.head_bytes), deadline_in(limits_.head_time),
                               "the request's headers took too long to arrive");
    auto request = text.and_then(http1::parse_request);
    if (!request) {
      const Code code = request.error().code;
      const int status = code == Code::too_large ? 431 : code == Code::timeout ? 408 : 400;
      if (code != Code::unavailable) co_await http1::refuse(*peer, status, request.error().message);
      co_return Reuse::close;
    }
    if (!peer->can_send()) co_return Reuse::close;

    move_to(busy_, peer);
    http1::ServerExchange exchange(*peer, std::move(*request), limits_.body_silence);
    co_await run_handler(exchange);
    co_return co_await exchange.settle();
  }

  Task<void> run_handler(Exchange& exchange) {
    ++running_handlers_;
    try {
      co_await handler_(exchange);
    } catch (const std::exception& exception) {
      log::error("{} {} threw: {}", exchange.request().method, printable(exchange.request().path),
                 exception.what());
    }
    --running_handlers_;
    handler_ended_.notify_all();
  }

  AsyncFd listener_;
  Handler handler_;
  ServerLimits limits_;
  std::optional<TlsIdentity> identity_;
  bool stopping_ = false;

  Peers idle_;  // Without a whole head yet, the longest so first.
  Peers busy_;
  Peers closing_;  // These do not count against the limit.

  size_t running_handlers_ = 0;
  Condition handler_ended_;
};

Server::Server(const Executor& executor, Fd listener, Handler handler, ServerLimits limits,
               std::optional<TlsIdentity> identity)
    : state_(std::make_shared<State>(executor, std::move(listener), std::move(handler), limits,
                                     std::move(identity))) {
  spawn(executor, State::accept_all(state_));
}

Server::~Server() { state_->close_all(); }

Task<bool> Server::stop(Deadline deadline) {
  state_->stop_accepting();
  co_await state_->wait_for_handlers(deadline);
  state_->close_all();
  co_return co_await state_->wait_for_handlers(patient_deadline(unwind_time));
}

}  // namespace airlock::net

#pragma once

#include <sys/socket.h>

#include <array>
#include <deque>

#include "base/condition.h"
#include "channel/call.h"
#include "channel/client.h"
#include "channel/server.h"
#include "support/async_test.h"

namespace airlock::channel {

using StreamPtr = std::unique_ptr<Stream>;

template <class T>
class Queue {
 public:
  void push(T item) {
    items_.push_back(std::move(item));
    changed_.notify_all();
  }
  Task<T> pop() {
    while (items_.empty()) co_await changed_.wait();
    T item = std::move(items_.front());
    items_.pop_front();
    co_return item;
  }

 private:
  std::deque<T> items_;
  Condition changed_;
};

// Connects whoever dials to whoever accepts, by socket pairs.
struct Wire {
  Task<Result<Fd>> dial() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) co_return fail_errno("socketpair");
    ++dials;
    newest = Fd(dup(ends[1]));
    incoming.push(Fd(ends[1]));
    co_return Fd(ends[0]);
  }
  Task<Result<Fd>> accept() { co_return co_await incoming.pop(); }

  // As a snapshot does: what is on its way to the guest is lost.
  void reset() const {
    shutdown(newest.get(), SHUT_RDWR);
    std::array<char, 4096> lost;
    while (recv(newest.get(), lost.data(), lost.size(), MSG_DONTWAIT) > 0) continue;
  }

  Queue<Fd> incoming;
  Fd newest;
  int dials = 0;
};

inline Task<void> keep(Queue<StreamPtr>& calls, StreamPtr stream) {
  calls.push(std::move(stream));
  co_return;
}

// A host, and the means to give it a guest whose ends of calls the test holds.
struct Rig {
  explicit Rig(const Executor& executor)
      : client(Client::start(executor, [this] { return wire.dial(); })) {}

  Handler handler() {
    return [this](StreamPtr stream) { return keep(calls, std::move(stream)); };
  }
  Task<void> guest(Duration grace = 1h) {
    return serve([this] { return wire.accept(); }, handler(), grace);
  }

  struct Ends {
    StreamPtr host;
    StreamPtr guest;
  };
  Task<Ends> call() {
    auto host = must(client->open());
    co_return Ends{std::move(host), co_await calls.pop()};
  }

  Wire wire;
  Queue<StreamPtr> calls;
  std::unique_ptr<Client> client;
};

inline Task<std::string> next_payload(Stream& stream) {
  co_return must(co_await stream.receive()).value().payload;
}

}  // namespace airlock::channel

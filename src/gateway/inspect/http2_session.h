#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/condition.h"
#include "net/message.h"
#include "net/stream.h"

struct nghttp2_session;

namespace airlock::gateway {

// One end of an HTTP/2 connection, on nghttp2. On each stream a peer can send only as much as
// consume() has made room for. No call here calls the listener; only run() does.
class Http2Session {
 public:
  enum class Role { server, client };
  enum class Body { none, follows };
  enum Fault : uint32_t { no_error = 0, internal = 2, refused = 7, cancel = 8, calm_down = 11 };

  struct Supply {
    size_t count = 0;
    bool ended = false;
    net::Headers trailers;
  };

  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_headers(int32_t stream, net::Headers headers, Body body) = 0;
    virtual void on_data(int32_t stream, std::string_view bytes) = 0;
    virtual void on_end(int32_t stream) = 0;
    virtual void on_closed(int32_t stream, uint32_t fault) = 0;
    virtual void on_going_away() = 0;

    // Fills `room` with a body's next bytes. After giving none, call resume() when there are.
    virtual Supply supply(int32_t stream, std::span<char> room) = 0;
  };

  Http2Session(Role role, Listener& listener);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Until the peer leaves or breaks the rules, or go_away() has taken effect.
  Task<void> run(net::Stream& stream);

  // Gives the new stream, or less than 1.
  int32_t request(const net::Headers& headers, Body body);
  void respond(int32_t stream, const net::Headers& headers, Body body);
  void respond_for_now(int32_t stream, const net::Headers& headers);
  void resume(int32_t stream);
  void consume(int32_t stream, size_t count);
  void reset(int32_t stream, uint32_t fault);

  // Streams under way run to their ends.
  void go_away();

 private:
  struct Callbacks;

  Task<void> read_from(net::Stream& stream);
  Task<void> write_to(net::Stream& stream);
  void wake();

  Listener& listener_;
  Role role_;
  nghttp2_session* session_ = nullptr;
  net::Headers arriving_;
  size_t arriving_bytes_ = 0;
  bool going_away_ = false;
  bool has_news_ = true;
  Condition news_;
};

}  // namespace airlock::gateway

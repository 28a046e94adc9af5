#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "channel/outbox.h"
#include "channel/record.h"

namespace airlock::channel {

enum class Role { host, guest };

// One end of a byte stream that outlives the connections that carry it. It does no I/O.
class Session {
 public:
  // A receiver speaks up unasked only after this much, which is all that an idle sender keeps.
  static constexpr size_t acknowledge_after = 250 * KiB;

  class Listener {
   public:
    virtual ~Listener() = default;

    // The peer's next bytes, each exactly once. A failure ends the session.
    virtual Result<void> deliver(std::string_view bytes) = 0;

    // Only in a guest: the session has ended, and what is delivered next begins another.
    virtual void restarted() = 0;
  };

  // Ids and tags are `name_bytes` random ASCII characters.
  static Session host(std::string id) { return {Role::host, std::move(id)}; }
  static Session guest() { return {Role::guest, ""}; }

  // The host has a new connection, which it names by a tag that it has never used.
  void greet(std::string tag);

  // The guest has a new connection. One that cannot tell need not call this.
  void await_greeting();

  // The guest gives up the session, and tells the host so.
  void refuse();

  // Takes bytes from the connection. It fails only in a host, whose session is then of no more use.
  Result<void> receive(std::string_view bytes, Listener& listener);

  bool in_step() const { return in_step_; }
  std::optional<uint32_t> peer_version() const { return peer_version_; }

  // Takes bytes for the peer. Stopping when there is no room is up to the caller.
  void send(std::string_view bytes);
  bool has_room() const { return !id_.empty() && outbox_.has_room(); }

  // What to write to the connection next. The view holds until any other call but advance().
  std::string_view output();
  void advance(size_t count);
  bool has_output() const;

 private:
  Session(Role role, std::string id) : role_(role), id_(std::move(id)) {}

  Result<size_t> scan(std::string_view bytes, Listener& listener);
  bool is_expected(const Record& record) const;
  bool hides_greeting(std::string_view partial);
  Result<void> take(const Record& record, Listener& listener);
  Result<void> take_greeting(const Record& record, Listener& listener);
  void say_greeting(bool established);
  void forget_session();

  Role role_;
  std::string id_;                        // Empty while a guest holds no session.
  std::optional<uint32_t> peer_version_;  // Known once the peer has greeted in this session.
  uint64_t received_ = 0;
  uint64_t reported_ = 0;  // What the peer has been told of `received_`.
  Outbox outbox_;

  // The connection.
  std::string tag_;
  bool in_step_ = false;   // The next byte begins a record. If not, we look for a greeting.
  uint64_t position_ = 0;  // Of the next payload. Behind `received_` while the peer repeats itself.
  std::string pending_;    // The beginning of a record,
  size_t wanted_ = 0;      // the size at which to look at it again,
  size_t searched_ = 0;    // and how much of it holds no marker.
  std::string urgent_;     // Goes out before the outbox's next record.
};

}  // namespace airlock::channel

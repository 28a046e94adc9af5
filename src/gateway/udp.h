#pragma once

#include <map>
#include <memory>

#include "gateway/shared.h"

namespace airlock::gateway {

// All of the guest's UDP. Past a limit, datagrams are dropped.
class Udp {
 public:
  Udp(Shared& shared, AsyncFd socket, Fd raw)
      : shared_(shared), socket_(std::move(socket)), raw_(std::move(raw)) {}

  Task<Result<void>> serve();

  // Call it as the rights change.
  void reconsider();

 private:
  struct Ends {
    Endpoint guest;
    Endpoint dialled;
    auto operator<=>(const Ends&) const = default;
  };
  struct Conversation;

  void take(const Executor& executor, const Ends& ends, std::string_view payload);
  Task<void> answer_dns(Ends ends, std::string query);
  Task<void> converse(Ends ends, std::shared_ptr<Conversation> conversation);
  Task<Result<void>> relay_replies(Ends ends, Conversation& conversation);
  void send_to_guest(const Ends& ends, std::string_view payload);
  void send_packet(const Ends& ends, const std::string& packet);

  Shared& shared_;
  AsyncFd socket_;
  Fd raw_;
  std::map<Ends, std::shared_ptr<Conversation>> conversations_;
  std::unique_ptr<char[]> buffer_;  // Shared: nothing suspends while it is in use.
  Pace receiving_{datagrams_per_second};
  Pace opening_{connections_per_second};
  uint16_t packet_id_ = 0;
};

}  // namespace airlock::gateway

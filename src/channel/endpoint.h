#pragma once

#include <memory>
#include <optional>

#include "base/async_fd.h"
#include "base/condition.h"
#include "channel/multiplexer.h"
#include "channel/session.h"

namespace airlock::channel {

// One end of the channel: a session, its streams, and the connection that carries them for now.
// When a session fails, its calls are cut and the next takes its place.
class Endpoint final : private Session::Listener {
 public:
  explicit Endpoint(Role role, Multiplexer::Accepted accepted = {});

  // What is carried next is a new connection, with no byte of an earlier one.
  void begin_connection();

  // Moves bytes both ways until the connection ends or is replaced. It fails if the descriptor
  // does, and in a host if the session does.
  Task<Result<void>> carry(Fd connection);

  // Gives up the session, unless something is carried before the deadline.
  Task<void> end_unless_resumed(Deadline deadline);

  // For good: cuts every call.
  void close(const Error& reason);
  const std::optional<Error>& closed() const { return closed_; }

  Result<std::unique_ptr<Stream>> open();
  const Session& session() const { return session_; }

  // Notified when a connection begins, when the peer has greeted, and by close().
  Condition& changed() { return changed_; }

 private:
  Task<Result<void>> read_from(AsyncFd& connection);
  Task<Result<void>> write_to(AsyncFd& connection);
  Result<void> take(std::string_view bytes);
  void hang_up();
  void end_session(const Error& reason);

  Result<void> deliver(std::string_view bytes) override { return streams_->receive(bytes); }
  void restarted() override { streams_.emplace(role_, has_output_, accepted_); }

  Role role_;
  Multiplexer::Accepted accepted_;
  Condition changed_;
  Condition has_output_;
  Session session_;
  std::optional<Multiplexer> streams_;  // Never empty.
  std::shared_ptr<AsyncFd> connection_;
  std::optional<Error> closed_;
};

}  // namespace airlock::channel

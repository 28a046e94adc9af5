#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "base/async_fd.h"
#include "base/condition.h"
#include "net/http1/framing.h"
#include "net/http1/reader.h"
#include "net/tls.h"

namespace airlock::net::http1 {

// A socket, and what has been read from it but not yet taken. Both ends of HTTP/1.1 use it, and
// nothing else touches the socket. What a read gives is valid until the next read.
class Connection {
 public:
  Connection(const Executor& executor, Fd socket)
      : socket_(executor, std::move(socket)), input_([this](std::span<char> room) {
          return tls_ ? tls_->read_some(room) : socket_.read_some(room);
        }) {}

  // For a client, before anything is sent. From here on everything goes through TLS.
  Task<Result<void>> secure(TlsTrust trust, std::string host);

  // For a server, once there is input and before any is read: the same, if the client begins TLS.
  Task<Result<void>> secure_if_asked(TlsIdentity identity);
  bool is_secure() const { return tls_ != nullptr; }

  // What follows an upgrade. It must not outlive the connection, unless it is given `owned`.
  StreamPtr as_stream(std::unique_ptr<Connection> owned = nullptr);

  // Ends when there is something to read or the peer has left. Without TLS it holds no buffer
  // meanwhile.
  Task<Result<void>> wait_for_input();

  // Whether the socket holds nothing to read, not even the peer's close.
  bool is_quiet() const;
  bool has_buffered_input() const { return !input_.unread().empty(); }

  // Up to and including the empty line. Code::too_large past the limit.
  Task<Result<std::string_view>> read_head(size_t limit) { return input_.read_head(limit); }

  // The body's next piece; empty at its end. With a deadline, Code::timeout if nothing comes.
  Task<Result<std::string_view>> read_body(BodyDecoder& decoder,
                                           Deadline deadline = Deadline::max());

  // Sends the parts as one. If it fails or is cancelled, nothing more can be sent. The deadline
  // counts only while the peer keeps it waiting.
  Task<Result<void>> send(std::string_view first, std::string_view second = {},
                          std::string_view third = {}, Deadline deadline = Deadline::max());
  Task<Result<void>> send_piece(BodyEncoder& encoder, std::string_view bytes);

  // Reads nothing.
  Task<void> wait_for_hangup();

  // Stops sending, and drops input until the peer closes too. Closing with input unread would
  // reset the connection, and the peer could lose the last response.
  Task<void> linger(Deadline deadline);

  bool can_send() const { return !cut_short_ && socket_.get() >= 0; }
  void close();

  // Closes so that the peer sees an error rather than an end.
  void reset();

 private:
  class Upgraded;

  Task<Result<StreamPtr>> second_descriptor() const;
  Task<Result<void>> stop_sending();
  bool polls(short events) const;
  Task<Result<void>> send_plain(std::array<std::string_view, 3> parts, Deadline deadline);
  Task<Result<void>> send_secured(std::array<std::string_view, 3> parts);

  AsyncFd socket_;
  StreamPtr tls_;  // Over a second descriptor of the same socket.
  Reader input_;
  Mutex sending_;
  bool cut_short_ = false;
};

}  // namespace airlock::net::http1

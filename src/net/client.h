#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/units.h"
#include "net/address.h"
#include "net/message.h"
#include "net/stream.h"
#include "net/tls.h"

namespace airlock::net {

// Host is added unless it is given. The framing headers are the client's to write.
struct Request {
  std::string method = "GET";
  std::string target = "/";  // Already percent-encoded.
  Headers headers;
  std::string body;
};

// A request under way. One task may write while another reads. Nothing here has a deadline of its
// own: use with_deadline(). Dropping an unfinished call closes its connection.
class Call : public BodyReader {
 public:
  // For a call from Client::open().
  virtual Task<Result<void>> write(std::string_view bytes) = 0;
  virtual Task<Result<void>> end() = 0;

  // Comes before read(). After a failed write it may still give the server's reason.
  virtual Task<Result<ResponseHead>> response() = 0;
};

// For a server that somebody less trusted has named.
struct Precautions {
  std::optional<TlsTrust> trust;  // In place of the host's.
  Vetting vet;
};

// HTTP/1.1 to one server. It keeps connections for later calls, and never repeats a request.
// Those are closed when the event loop ends, which it may outlive.
class Client {
 public:
  // "http://host:port" or "https://host", with an optional path that goes before every target.
  // Calls may overlap. For https it reads trust_of_host() now, and a call to a server whose
  // certificate fails gives Code::unauthenticated.
  static Result<Client> for_url(std::string_view url, Precautions precautions = {});

  // Over a socket that is already connected: one call at a time, until either side closes it.
  static Client over(Fd socket);

  // A whole request and its whole response.
  Task<Result<Response>> fetch(Request request, Deadline deadline, size_t body_limit = 16 * MiB);

  // Sends a whole request, for a response that is streamed.
  Task<Result<std::unique_ptr<Call>>> send(Request request);

  // Sends the head of a request whose body is streamed: chunked, if it has no length. Its
  // `body`, if any, is the first piece.
  Task<Result<std::unique_ptr<Call>>> open(Request request, std::optional<uint64_t> length);

  // Asks for the protocol that the request's Upgrade header names. Gives the connection, or else
  // the server's refusal.
  Task<Result<std::variant<StreamPtr, Response>>> upgrade(Request request);

  // For when one kept connection has proved dead: the others may have died as silently.
  void close_idle();

 private:
  class Pool;
  class PooledCall;
  explicit Client(std::shared_ptr<Pool> pool) : pool_(std::move(pool)) {}
  std::shared_ptr<Pool> pool_;
};

}  // namespace airlock::net

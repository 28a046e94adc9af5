#include "objects/faulty_proxy.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/async_fd.h"
#include "net/http1/head.h"
#include "net/http1/reader.h"
#include "support/testing.h"

namespace airlock::storage {
namespace {

namespace http1 = net::http1;

Task<Result<std::string>> read_body(http1::Reader& input, size_t length) {
  std::string body;
  while (true) {
    const auto piece = input.unread().substr(0, length - body.size());
    body += piece;
    input.unread().remove_prefix(piece.size());
    if (body.size() == length) co_return body;
    CO_TRY_LET(count, co_await input.fill());
    if (count == 0) co_return fail(Code::unavailable, "the client left");
  }
}

std::string format(const net::Response& response) {
  const auto framing = http1::status_has_body(response.status)
                           ? http1::Framing::sized(response.body.size())
                           : http1::Framing{};
  return must(http1::format_response({response.status, response.headers}, framing,
                                     http1::Reuse::keep_alive)) +
         response.body;
}

}  // namespace

FaultyProxy::FaultyProxy(const std::string& server, std::optional<net::TlsIdentity> identity)
    : listener_(must(net::listen_on("127.0.0.1:0"))),
      server_(must(net::Client::for_url(server))),
      identity_(std::move(identity)) {}

Task<void> FaultyProxy::serve() {
  const auto executor = co_await this_executor;
  AsyncFd listener(executor, std::move(listener_.socket));
  while (true) {
    Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) {
      ++connections;
      spawn(executor, attend(shared_from_this(), net::socket_stream(executor, std::move(socket))));
    } else {
      must(co_await listener.wait_readable());
    }
  }
}

Task<void> FaultyProxy::attend(std::shared_ptr<FaultyProxy> self, net::StreamPtr stream) {
  std::ignore = co_await self->converse(std::move(stream));
}

Task<Result<void>> FaultyProxy::converse(net::StreamPtr stream) {
  if (identity_) {
    CO_TRY_LET(secured, co_await net::accept_tls(std::move(stream), *identity_, "http/1.1"));
    stream = std::move(secured.stream);
  }
  http1::Reader input([&](std::span<char> room) { return stream->read_some(room); });
  while (true) {
    CO_TRY_LET(text, co_await input.read_head(64 * KiB));
    auto parsed = must(http1::parse_raw_request(text));
    ++requests;
    std::optional<Cut> cut;
    std::optional<net::Response> response;
    if (!faults.empty()) {
      if (const auto* given = std::get_if<Cut>(&faults.front())) cut = *given;
      if (const auto* given = std::get_if<net::Response>(&faults.front())) response = *given;
      faults.pop_front();
    }
    if (cut == Cut::before_the_body) co_return ok();

    CO_TRY_LET(body, co_await read_body(input, parsed.framing.stated_length().value_or(0)));
    if (cut == Cut::silently) continue;
    if (!response) {
      net::Request request{parsed.head.method, parsed.head.target, parsed.head.headers, body};
      response = must(co_await server_.fetch(std::move(request), patient_deadline(60s)));
    }
    if (cut == Cut::before_the_answer) co_return ok();

    const std::string answer = format(*response);
    if (cut == Cut::within_the_answer) {
      CO_TRY(co_await stream->write_all(std::string_view(answer).substr(0, answer.size() - 3)));
      co_return co_await stream->finish();
    }
    CO_TRY(co_await stream->write_all(answer));
  }
}

}  // namespace airlock::storage

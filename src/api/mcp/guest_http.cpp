#include "api/mcp/guest_http.h"

#include "net/http1/head.h"
#include "net/http1/reader.h"

namespace airlock::api::mcp {

Task<Result<net::ResponseHead>> ask_over(net::Stream& connection, uint16_t port,
                                         net::Request request, BodySink take) {
  namespace http1 = net::http1;
  constexpr size_t max_head_bytes = 64 * KiB;
  request.headers.add("Host", fmt::format("localhost:{}", port));
  const auto framing = request.body.empty() ? http1::Framing{}
                                            : http1::Framing::sized_or_chunked(request.body.size());
  CO_TRY_LET(head, http1::format_request(request.method, request.target, request.headers, framing,
                                         http1::Reuse::close));
  CO_TRY(co_await connection.write_all(head + request.body));

  http1::Reader reader([&](std::span<char> room) { return connection.read_some(room); });
  http1::Parsed<net::ResponseHead> answer;
  do {
    const auto text = co_await reader.read_head(max_head_bytes);
    auto parsed = text.and_then([&](auto it) { return http1::parse_response(it, request.method); });
    if (!parsed) co_return wrap(parsed.error(), "port {} did not answer in HTTP", port);
    answer = std::move(*parsed);
  } while (answer.head.status < 200);

  for (http1::BodyDecoder body(answer.framing); !body.done();) {
    CO_TRY_LET(piece, body.take(reader.unread()));
    if (!piece.empty() && !take(piece)) break;
    if (!piece.empty() || body.done()) continue;
    CO_TRY_LET(count, co_await reader.fill());
    if (count == 0) CO_TRY(body.take_end_of_input());
  }
  co_return std::move(answer.head);
}

}  // namespace airlock::api::mcp

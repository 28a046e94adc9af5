#include "net/client.h"

#include <vector>

#include "base/loop_end.h"
#include "base/text.h"
#include "net/http1/connection.h"
#include "net/http1/head.h"
#include "net/roots.h"

namespace airlock::net {
namespace {

using http1::Connection;
using http1::Framing;

constexpr size_t max_head_bytes = 64 * KiB;
constexpr size_t max_idle_connections = 16;

Task<Result<Response>> fetch_whole(Client client, Request request, size_t body_limit) {
  CO_TRY_LET(call, co_await client.send(std::move(request)));
  CO_TRY_LET(head, co_await call->response());
  CO_TRY_LET(body, co_await call->read_all(body_limit));
  co_return Response{head.status, std::move(head.headers), std::move(body)};
}

}  // namespace

class Client::Pool final : public LoopBound, public std::enable_shared_from_this<Pool> {
 public:
  Pool(Address address, std::string host, std::string prefix, Precautions precautions)
      : address_(std::move(address)),
        host_(std::move(host)),
        prefix_(std::move(prefix)),
        trust_(std::move(precautions.trust)),
        vet_(std::move(precautions.vet)) {}
  explicit Pool(Fd socket) : given_(std::move(socket)) {}

  Result<std::string> format(Request& request, Framing framing,
                             http1::Reuse reuse = http1::Reuse::keep_alive) const {
    if (!request.headers.get("Host")) request.headers.add("Host", host_);
    return http1::format_request(request.method, prefix_ + request.target, request.headers, framing,
                                 reuse);
  }

  Task<Result<std::unique_ptr<Connection>>> take() {
    const auto executor = co_await this_executor;
    if (!std::exchange(has_loop_, true)) notify_at_loop_end(executor, weak_from_this());
    while (!idle_.empty()) {
      auto connection = std::move(idle_.back());
      idle_.pop_back();
      if (connection->is_quiet() && !connection->has_buffered_input()) co_return connection;
    }
    if (given_) co_return std::make_unique<Connection>(executor, std::move(given_));
    if (!address_) co_return fail(Code::unavailable, "the connection is closed, or is in use");
    CO_TRY_LET(socket, co_await connect_to(*address_, vet_));
    auto connection = std::make_unique<Connection>(executor, std::move(socket));
    if (trust_) {
      const auto secured = co_await connection->secure(*trust_, address_->host);
      if (!secured) co_return wrap(secured.error(), "connect to {}", address_->str());
    }
    co_return connection;
  }

  void close_idle() { idle_.clear(); }

  void loop_ends() override {
    has_loop_ = false;
    close_idle();
  }

  void give_back(std::unique_ptr<Connection> connection) {
    if (has_loop_ && idle_.size() < max_idle_connections) idle_.push_back(std::move(connection));
  }

 private:
  std::optional<Address> address_;
  std::string host_ = "localhost";
  std::string prefix_;
  std::optional<TlsTrust> trust_;
  Vetting vet_;
  Fd given_;
  bool has_loop_ = false;
  std::vector<std::unique_ptr<Connection>> idle_;
};

class Client::PooledCall final : public Call {
 public:
  PooledCall(std::shared_ptr<Pool> pool, std::unique_ptr<Connection> connection, std::string method,
             Framing framing)
      : pool_(std::move(pool)),
        connection_(std::move(connection)),
        method_(std::move(method)),
        encoder_(framing) {}

  ~PooledCall() override {
    if (sent_all_ && reuse_ == http1::Reuse::keep_alive && decoder_->done()) {
      pool_->give_back(std::move(connection_));
    }
  }

  Task<Result<void>> send_head(std::string_view head) { return connection_->send(head); }

  // A failure shows in response(), unless the server gave its reason before it hung up.
  Task<void> send_whole(std::string_view head, std::string_view body) {
    sent_all_ = (co_await connection_->send(head, body)).has_value();
  }

  Task<Result<void>> write(std::string_view bytes) override {
    return connection_->send_piece(encoder_, bytes);
  }

  Task<Result<void>> end() override {
    CO_TRY_LET(last, encoder_.finish());
    CO_TRY(co_await connection_->send(last));
    sent_all_ = true;
    co_return ok();
  }

  Task<Result<ResponseHead>> response() override {
    if (decoder_) co_return fail(Code::conflict, "the response's head has been read");
    while (true) {
      const auto text = co_await connection_->read_head(max_head_bytes);
      if (!text) co_return wrap(text.error(), "wait for the response");
      auto parsed = http1::parse_response(*text, method_);
      if (!parsed) co_return fail(Code::protocol, "bad response: {}", parsed.error().message);
      if (parsed->head.status < 200) continue;
      decoder_.emplace(parsed->framing);
      length_ = parsed->framing.stated_length();
      reuse_ = parsed->reuse;
      co_return std::move(parsed->head);
    }
  }

  Task<Result<std::string_view>> read() override {
    if (!decoder_) co_return fail(Code::conflict, "the response's head has not been read");
    co_return co_await connection_->read_body(*decoder_);
  }

  std::optional<uint64_t> stated_length() const override { return length_; }

 private:
  std::shared_ptr<Pool> pool_;
  std::unique_ptr<Connection> connection_;
  std::string method_;
  http1::BodyEncoder encoder_;
  bool sent_all_ = false;

  // Set by response().
  std::optional<http1::BodyDecoder> decoder_;
  std::optional<uint64_t> length_;
  http1::Reuse reuse_ = http1::Reuse::close;
};

Result<Client> Client::for_url(std::string_view url, Precautions precautions) {
  const bool secure = to_lower(url).starts_with("https://");
  const std::string_view scheme = secure ? "https://" : "http://";
  // The URL is not quoted, as it may hold a password.
  const auto invalid =
      fail(Code::invalid_argument, "the URL must look like http://host:port or https://host");
  if (!to_lower(url).starts_with(scheme)) return invalid;
  url.remove_prefix(scheme.size());

  const std::string host(url.substr(0, url.find('/')));
  auto prefix = url.substr(host.size());
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  const bool has_port = !host.ends_with(']') && host.find(':') != std::string::npos;
  auto address = Address::parse(has_port ? host : host + (secure ? ":443" : ":80"));
  if (!address || prefix.find_first_of("?#") != std::string_view::npos) return invalid;
  if (!secure) precautions.trust.reset();
  if (secure && !precautions.trust) {
    TRY_LET(roots, trust_of_host());
    precautions.trust = std::move(roots);
  }
  return Client(std::make_shared<Pool>(std::move(*address), host, std::string(prefix),
                                       std::move(precautions)));
}

void Client::close_idle() { pool_->close_idle(); }

Client Client::over(Fd socket) { return Client(std::make_shared<Pool>(std::move(socket))); }

Task<Result<Response>> Client::fetch(Request request, Deadline deadline, size_t body_limit) {
  return with_deadline(fetch_whole(*this, std::move(request), body_limit), deadline,
                       "the server did not answer in time");
}

Task<Result<std::unique_ptr<Call>>> Client::send(Request request) {
  const bool bare = request.body.empty() && (request.method == "GET" || request.method == "HEAD");
  CO_TRY_LET(head, pool_->format(request, bare ? Framing{} : Framing::sized(request.body.size())));
  CO_TRY_LET(connection, co_await pool_->take());
  auto call = std::make_unique<PooledCall>(pool_, std::move(connection), request.method, Framing{});
  co_await call->send_whole(head, request.body);
  co_return std::move(call);
}

Task<Result<std::variant<StreamPtr, Response>>> Client::upgrade(Request request) {
  CO_TRY_LET(head, pool_->format(request, {}, http1::Reuse::upgrade));
  CO_TRY_LET(connection, co_await pool_->take());
  CO_TRY(co_await connection->send(head));
  CO_TRY_LET(text, co_await connection->read_head(max_head_bytes));
  CO_TRY_LET(answer, http1::parse_response(text, request.method));
  Connection& upgraded = *connection;
  if (answer.head.status == 101) co_return upgraded.as_stream(std::move(connection));

  Response refusal{answer.head.status, std::move(answer.head.headers)};
  for (http1::BodyDecoder body(answer.framing);
       !body.done() && refusal.body.size() < max_head_bytes;) {
    CO_TRY_LET(piece, co_await connection->read_body(body));
    refusal.body += piece;
  }
  co_return std::move(refusal);
}

Task<Result<std::unique_ptr<Call>>> Client::open(Request request, std::optional<uint64_t> length) {
  const auto framing = Framing::sized_or_chunked(length);
  CO_TRY_LET(head, pool_->format(request, framing));
  CO_TRY_LET(connection, co_await pool_->take());
  auto call = std::make_unique<PooledCall>(pool_, std::move(connection), request.method, framing);
  CO_TRY(co_await call->send_head(head));
  CO_TRY(co_await call->write(request.body));
  co_return std::move(call);
}

}  // namespace airlock::net

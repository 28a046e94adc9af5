#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>

#include "base/async_fd.h"
#include "base/condition.h"
#include "base/file.h"
#include "base/on_exit.h"
#include "base/random.h"
#include "net/client.h"
#include "net/server.h"
#include "support/async_test.h"

namespace airlock::net {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// What the handlers have got up to.
struct Progress {
  int waiting = 0;
  int finished = 0;
  uint64_t written = 0;
  Condition changed;
};

Task<void> echo(Exchange& exchange) {
  must(co_await exchange.begin({}, exchange.stated_length()));
  while (true) {
    const auto piece = co_await exchange.read();
    if (!piece) co_return;
    if (piece->empty()) break;
    if (!co_await exchange.write(*piece)) co_return;
  }
  must(co_await exchange.end());
}

Task<void> handle(std::shared_ptr<Progress> progress, Exchange& exchange) {
  const std::string& path = exchange.request().path;
  if (path == "/echo") {
    co_await echo(exchange);
  } else if (path == "/whole") {
    const auto body = co_await exchange.read_all(10);
    co_await exchange.respond(body ? Response{.body = *body}
                                   : error_response(400, body.error().message));
  } else if (path == "/deny") {
    co_await exchange.respond(error_response(401, "no"));
  } else if (path == "/unfinished" || path == "/short") {
    must(co_await exchange.begin({}, path == "/short" ? std::optional(5) : std::nullopt));
    must(co_await exchange.write("part"));
    if (path == "/short") EXPECT_FALSE(co_await exchange.end());
  } else if (path == "/flood") {
    const std::string block(64 * KiB, 'x');
    must(co_await exchange.begin({}, std::nullopt));
    while (progress->written < GiB && co_await exchange.write(block)) {
      progress->written += block.size();
    }
  } else if (path == "/wait") {
    ++progress->waiting;
    progress->changed.notify_all();
    co_await exchange.client_gone();
  } else if (path == "/throw") {
    throw std::runtime_error("thrown by a test");
  } else if (path == "/nothing") {
    must(co_await exchange.respond({.status = 204, .body = "ignored"}));
  } else {
    must(co_await exchange.respond({.body = exchange.request().target}));
  }
  ++progress->finished;
  progress->changed.notify_all();
}

// A client that sends exactly what it is told to.
class RawClient {
 public:
  explicit RawClient(AsyncFd socket) : socket_(std::move(socket)) {}

  Task<void> send(std::string bytes) { must(co_await socket_.write_all(bytes)); }

  // With no text, until the server closes.
  Task<std::string> receive_until(std::string last = {}) {
    std::string received;
    std::array<char, 4096> buffer{};
    while (last.empty() || !received.ends_with(last)) {
      const size_t count = must(co_await socket_.read_some(buffer));
      if (count == 0) break;
      received.append(buffer.data(), count);
    }
    co_return received;
  }

  void close() { socket_.close(); }

 private:
  AsyncFd socket_;
};

struct Site {
  explicit Site(const Executor& executor, ServerLimits limits = {})
      : server(executor, std::move(listener.socket), std::bind_front(handle, progress), limits) {}

  Task<RawClient> raw(std::string bytes) const {
    const auto executor = co_await this_executor;
    RawClient peer(AsyncFd(executor, must(co_await connect_to(listener.address))));
    co_await peer.send(std::move(bytes));
    co_return peer;
  }

  // All that the server sends before it closes.
  Task<std::string> reply_to(std::string bytes) const {
    auto peer = co_await raw(std::move(bytes));
    co_return co_await peer.receive_until();
  }

  Task<Result<Response>> fetch(Request request) {
    return client.fetch(std::move(request), patient_deadline(60s));
  }

  Task<void> wait_for(int Progress::* counter, int count) const {
    while ((*progress).*counter < count) co_await progress->changed.wait();
  }

  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  Listener listener = must(listen_on("127.0.0.1:0"));
  Server server;
  Client client = must(Client::for_url("http://" + listener.address.str()));
};

std::string head(std::string_view line, std::string_view fields = "") {
  return fmt::format("{} HTTP/1.1\r\nHost: h\r\n{}\r\n", line, fields);
}

TEST(Listen, SaysWhenThePortIsTaken) {
  const auto first = must(listen_on("127.0.0.1:0"));
  EXPECT_THAT(listen_on(first.address.str()), FailsWith(Code::conflict, "already in use"));
}

TEST(Listen, IsClosedOnExecAndSendsWithoutDelay) {
  const auto listener = must(listen_on("127.0.0.1:0"));
  EXPECT_EQ(fcntl(listener.socket.get(), F_GETFD), FD_CLOEXEC);
  int no_delay = 0;
  socklen_t size = sizeof no_delay;
  getsockopt(listener.socket.get(), IPPROTO_TCP, TCP_NODELAY, &no_delay, &size);
  EXPECT_EQ(no_delay, 1);
}

TEST(Listen, TellsAnIpv6AddressInBrackets) {
  const Fd probe(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in6 loopback{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) != 0) {
    GTEST_SKIP() << "this host has no IPv6 loopback";
  }
  EXPECT_THAT(must(listen_on("[::1]:0")).address.str(), StartsWith("[::1]:"));
}

ASYNC_TEST(Server, AnswersPipelinedRequestsInOrderSkippingUnreadBodies) {
  const Site site(co_await this_executor);
  EXPECT_EQ(co_await site.reply_to(head("POST /a", "Content-Length: 3\r\n") + "xyz\r\n" +
                                   head("HEAD /bb") + head("GET /nothing") +
                                   head("GET /c", "Connection: close\r\n")),
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n/a"
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n"
            "HTTP/1.1 204 No Content\r\n\r\n"
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n/c");
}

ASYNC_TEST(Server, ReadsAndWritesAtTheSameTime) {
  Site site(co_await this_executor);
  const auto call = must(co_await site.client.open({"POST", "/echo"}, std::nullopt));
  EXPECT_EQ(must(co_await call->response()).status, 200);
  for (const std::string_view word : {"a", "b"}) {
    must(co_await call->write(""));
    must(co_await call->write(word));
    EXPECT_EQ(must(co_await call->read()), word);
  }
  must(co_await call->end());
  EXPECT_EQ(must(co_await call->read()), "");
}

Task<void> write_and_end(Call& call, std::string_view bytes) {
  must(co_await call.write(bytes));
  must(co_await call.end());
}

ASYNC_TEST(Server, CarriesALargeBodyBothWaysByteForByte) {
  Site site(co_await this_executor);
  const std::string bytes = random_bytes(12 * MiB + 1);
  for (const auto length : {std::optional<uint64_t>(), std::optional(bytes.size())}) {
    const auto call = must(co_await site.client.open({"POST", "/echo"}, length));
    must(co_await call->response());
    std::optional<Result<std::string>> echoed;
    co_await both(write_and_end(*call, bytes), store(call->read_all(bytes.size()), echoed));
    EXPECT_TRUE(must(*echoed) == bytes);
  }
}

ASYNC_TEST(Server, HoldsAWriterBackWhileItsClientDoesNotRead) {
  Site site(co_await this_executor);
  auto call = must(co_await site.client.send({"GET", "/flood"}));
  must(co_await call->response());
  EXPECT_EQ(must(co_await site.fetch({"GET", "/other"})).body, "/other");
  call.reset();
  co_await site.wait_for(&Progress::finished, 2);
  EXPECT_LT(site.progress->written, 64 * MiB);
}

ASYNC_TEST(Server, AsksForTheBodyOnlyIfItIsWanted) {
  const Site site(co_await this_executor);
  const auto* fields = "Expect: 100-continue\r\nContent-Length: 2\r\n";
  auto wanted = co_await site.raw(head("POST /whole", fields));
  EXPECT_EQ(co_await wanted.receive_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  co_await wanted.send("hi");
  EXPECT_THAT(co_await wanted.receive_until("hi"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(co_await site.reply_to(head("POST /deny", fields)), StartsWith("HTTP/1.1 401"));
}

ASYNC_TEST(Server, AnEarlyErrorReachesAClientThatSendsItsWholeBodyFirst) {
  const Site site(co_await this_executor);
  const auto reply = co_await site.reply_to(head("POST /deny", "Content-Length: 33554432\r\n") +
                                            std::string(32 * MiB, 'x'));
  EXPECT_THAT(reply, HasSubstr("Connection: close"));
  EXPECT_THAT(reply, EndsWith(R"({"code":401,"message":"no"})"));
}

ASYNC_TEST(Server, ABodyPastItsLimitIsRefusedWhetherSizedOrChunked) {
  Site site(co_await this_executor);
  EXPECT_EQ(must(co_await site.fetch({"POST", "/whole", {}, "0123456789"})).status, 200);
  EXPECT_EQ(must(co_await site.fetch({"POST", "/whole", {}, "0123456789a"})).status, 400);
  EXPECT_THAT(co_await site.reply_to(head("POST /whole", "Transfer-Encoding: chunked\r\n") +
                                     "b\r\n0123456789a\r\n"),
              HasSubstr("larger than the limit"));
}

ASYNC_TEST(Server, AnUnfinishedResponseIsNeverTakenForAWholeOne) {
  Site site(co_await this_executor);
  for (const auto* target : {"/unfinished", "/short"}) {
    EXPECT_THAT(co_await site.fetch({"GET", target}), FailsWith(Code::unavailable, "body's end"));
  }
  EXPECT_THROW(co_await site.reply_to("GET /unfinished HTTP/1.0\r\n\r\n"), std::runtime_error);
}

ASYNC_TEST(Server, StreamsToHttp10WithoutChunks) {
  const Site site(co_await this_executor);
  EXPECT_EQ(co_await site.reply_to("GET /echo HTTP/1.0\r\n\r\n"),
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
}

ASYNC_TEST(Server, TellsAHandlerThatItsClientLeftEvenBehindUnreadInput) {
  const Site site(co_await this_executor);
  auto silent = co_await site.raw(head("GET /wait"));
  auto talking = co_await site.raw(head("POST /wait", "Content-Length: 100\r\n"));
  co_await site.wait_for(&Progress::waiting, 2);
  co_await talking.send("unread");
  co_await site.reply_to(head("GET /", "Connection: close\r\n"));
  EXPECT_EQ(site.progress->finished, 1);
  silent.close();
  talking.close();
  co_await site.wait_for(&Progress::finished, 3);
}

ASYNC_TEST(Server, AnswersForAHandlerThatThrew) {
  Site site(co_await this_executor);
  EXPECT_EQ(must(co_await site.fetch({"GET", "/throw"})).status, 500);
}

ASYNC_TEST(Server, RefusesWhatIsNotHttpAtOnceAndInJson) {
  const Site site(co_await this_executor);
  for (const std::string& bytes :
       {std::string("\x16\x03\x01"), std::string("GET / HTTP/1.1\n"), head("GET http://h/")}) {
    EXPECT_THAT(co_await site.reply_to(bytes), HasSubstr(R"({"code":400,"message":")")) << bytes;
  }
  EXPECT_EQ(site.progress->finished, 0);
}

ASYNC_TEST(Server, TakesAHeadUpToItsLimitAndNoFurther) {
  Site site(co_await this_executor);
  const Headers large{{"A", std::string(63 * KiB, 'a')}};
  const Headers too_large{{"A", std::string(64 * KiB, 'a')}};
  EXPECT_EQ(must(co_await site.fetch({"GET", "/", large})).status, 200);
  EXPECT_EQ(must(co_await site.fetch({"GET", "/", too_large})).status, 431);
}

ASYNC_TEST(Server, GivesUpOnASlowHead) {
  const Site site(co_await this_executor, {.head_time = 200ms});
  // On a busy host the time may run out before the first byte, and then nothing is owed.
  EXPECT_THAT(co_await site.reply_to("GET / HT"), testing::AnyOf(StartsWith("HTTP/1.1 408"), ""));
}

ASYNC_TEST(Server, GivesUpOnAStalledBodyAndAnIdleConnection) {
  const Site site(co_await this_executor, {.body_silence = 20ms, .idle_time = 20ms});
  EXPECT_THAT(co_await site.reply_to(head("POST /whole", "Content-Length: 2\r\n") + "x"),
              HasSubstr("stopped arriving"));
  EXPECT_THAT(co_await site.reply_to(head("GET /")), Not(HasSubstr("Connection: close")));
}

ASYNC_TEST(Server, AtItsLimitClosesAnIdleConnectionOrElseRefuses) {
  Site site(co_await this_executor, {.connections = 1});
  auto idle = co_await site.raw(head("GET /idle"));
  co_await idle.receive_until("/idle");
  const auto busy = co_await site.raw(head("GET /wait"));
  EXPECT_EQ(co_await idle.receive_until(), "");
  co_await site.wait_for(&Progress::waiting, 1);
  EXPECT_EQ(must(co_await site.fetch({})).status, 503);
}

ASYNC_TEST(Server, ServesAgainOnceThereAreDescriptors) {
  const Site site(co_await this_executor);
  co_await site.reply_to(head("GET /", "Connection: close\r\n"));

  // A blocking connect, so that the server does not run before the descriptors are gone.
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in to{AF_INET, htons(site.listener.address.port), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), 0);
  RawClient peer(AsyncFd(co_await this_executor, std::move(socket)));
  {
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{3, usual.rlim_max};
    const OnExit restore([&] { setrlimit(RLIMIT_NOFILE, &usual); });
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
    co_await peer.send(head("GET /late"));
    co_await sleep_for(50ms);
    EXPECT_EQ(site.progress->finished, 1);
  }
  EXPECT_THAT(co_await peer.receive_until("/late"), StartsWith("HTTP/1.1 200"));
}

ASYNC_TEST(Server, StoppingLetsARequestFinishAndThenDropsTheRest) {
  Site site(co_await this_executor);
  const auto call = must(co_await site.client.open({"POST", "/echo"}, std::nullopt));
  must(co_await call->response());
  std::optional<bool> stopped;
  co_await both(store(site.server.stop(patient_deadline(60s)), stopped), write_and_end(*call, "z"));
  EXPECT_EQ(must(co_await call->read_all(1)), "z");
  EXPECT_EQ(stopped, true);

  Site other(co_await this_executor);
  auto waiting = co_await other.raw(head("GET /wait"));
  co_await other.wait_for(&Progress::waiting, 1);
  EXPECT_TRUE(co_await other.server.stop(steady_now()));
  EXPECT_EQ(co_await waiting.receive_until(), "");
}

ASYNC_TEST(Client, KeepsAGivenSocketForCallAfterCall) {
  const Site site(co_await this_executor);
  auto client = Client::over(must(co_await connect_to(site.listener.address)));
  for (const auto* target : {"/a", "/b"}) {
    EXPECT_EQ(must(co_await client.fetch({"PUT", target}, patient_deadline(60s))).body, target);
  }
  EXPECT_EQ(must(co_await client.fetch({"HEAD", "/c"}, patient_deadline(60s))).body, "");
  EXPECT_THAT(co_await client.fetch({"GET", "/wait"}, deadline_in(10ms)),
              FailsWith(Code::timeout, "in time"));
  EXPECT_THAT(co_await client.fetch({}, patient_deadline(60s)),
              FailsWith(Code::unavailable, "closed"));
}

TEST(Client, MayOutliveItsEventLoop) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const Fd server(ends[0]);
  auto client = Client::over(Fd(ends[1]));
  must(write_all(server.get(), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"));
  EXPECT_EQ(must(run_loop(client.fetch({}, deadline_in(1min)))).body, "hi");

  pollfd hung_up{.fd = server.get(), .events = POLLRDHUP};
  EXPECT_EQ(poll(&hung_up, 1, 0), 1);
}

ASYNC_TEST(Client, DoesNotUseAConnectionThatTheServerClosed) {
  Site site(co_await this_executor, {.idle_time = 10ms});
  must(co_await site.fetch({}));
  co_await site.reply_to(head("GET /"));  // Idle since later, so closed later.
  EXPECT_EQ(must(co_await site.fetch({"GET", "/again"})).body, "/again");
}

ASYNC_TEST(Client, PutsTheUrlsPathBeforeEveryTarget) {
  const Site site(co_await this_executor);
  auto client = must(Client::for_url(fmt::format("http://{}/base/", site.listener.address.str())));
  EXPECT_EQ(must(co_await client.fetch({"GET", "/a?b"}, patient_deadline(60s))).body, "/base/a?b");
}

ASYNC_TEST(Client, PassesOverInterimResponsesAndReadsABodyThatEndsAtClose) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const Fd server(ends[0]);
  must(write_all(server.get(), "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\n\r\nall of it"));
  shutdown(server.get(), SHUT_WR);
  auto client = Client::over(Fd(ends[1]));
  EXPECT_EQ(must(co_await client.fetch({}, patient_deadline(60s))).body, "all of it");
}

}  // namespace
}  // namespace airlock::net

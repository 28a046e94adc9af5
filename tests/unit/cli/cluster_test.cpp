#include "cli/client/cluster.h"

#include <cstdlib>
#include <deque>

#include "base/workers.h"
#include "net/server.h"
#include "support/async_test.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Answers each GET with the next of `replies`, and notes every other request.
struct Administered {
  Administered(const Executor& executor, std::deque<net::Response> script)
      : server(executor, std::move(listener.socket), std::bind_front(&Administered::answer, this)),
        replies(std::move(script)) {
    setenv("E2B_API_URL", ("http://" + listener.address.str()).c_str(), 1);
    setenv("AIRLOCK_ADMIN_KEY", "key", 1);
  }
  Administered(const Administered&) = delete;
  Administered& operator=(const Administered&) = delete;
  ~Administered() {
    unsetenv("E2B_API_URL");
    unsetenv("AIRLOCK_ADMIN_KEY");
  }

  Task<void> answer(net::Exchange& exchange) {
    const auto& request = exchange.request();
    net::Response response{204};
    if (request.method != "GET") {
      const std::string body = must(co_await exchange.read_all(4096));
      changes.push_back(fmt::format("{} {} {}", request.method, request.path, body));
    } else if (!replies.empty()) {
      response = replies.front();
      replies.pop_front();
    }
    std::ignore = co_await exchange.respond(std::move(response));
  }

  net::Listener listener = must(net::listen_on("127.0.0.1:0"));
  net::Server server;
  std::deque<net::Response> replies;
  std::vector<std::string> changes;
};

net::Response node_that_is(std::string_view state) {
  return {.body = fmt::format(R"([{{"id":"old","name":"a","state":"lost"}},)"
                              R"({{"id":"new","name":"a","state":"{}"}}])",
                              state)};
}

Task<Result<int>> drain(DrainOptions options = {}) {
  return offload([options] { return drain_node({}, "a", options); });
}

Task<Result<int>> set_quota(QuotaOptions options) {
  return offload([options] { return show_or_set_quota({}, "p", options, Format::text); });
}

ASYNC_TEST(Drain, WaitsThroughAnOutageUntilTheNodeIsDrained) {
  Administered cluster(co_await this_executor,
                       {node_that_is("draining"), {503}, node_that_is("drained")});
  EXPECT_EQ(co_await drain(), 0);
  EXPECT_THAT(cluster.replies, IsEmpty());
  EXPECT_EQ(co_await drain({.no_wait = true}), 0);
  EXPECT_EQ(co_await drain({.undo = true}), 0);
  EXPECT_EQ(cluster.changes.front(), "PUT /airlock/v1/nodes/a/drain ");
  EXPECT_EQ(cluster.changes.back(), "DELETE /airlock/v1/nodes/a/drain ");
}

ASYNC_TEST(Drain, FailsIfTheNodeIsLostOrRemovedMeanwhile) {
  const Administered cluster(co_await this_executor, {node_that_is("lost"), {.body = "[]"}});
  EXPECT_THAT(co_await drain(), FailsWith(Code::conflict, "is lost"));
  EXPECT_THAT(co_await drain(), FailsWith(Code::not_found, "removed"));
}

ASYNC_TEST(Quota, KeepsTheLimitsThatAreLeftOut) {
  const net::Response quota{.body = R"({"sandboxes":5,"vcpus":8,"used":{"sandboxes":1}})"};
  Administered cluster(co_await this_executor, {quota, quota, quota});
  EXPECT_THAT(co_await set_quota({.vcpus = "-1"}), FailsWith(Code::invalid_argument, "--vcpus"));
  EXPECT_THAT(co_await set_quota({.memory = "512"}), FailsWith(Code::invalid_argument, "512M"));
  EXPECT_EQ(co_await set_quota({}), 0);
  EXPECT_EQ(co_await set_quota({.vcpus = "None", .memory = "1.5G"}), 0);
  EXPECT_THAT(cluster.changes, ElementsAre("PUT /airlock/v1/projects/p/quota "
                                           R"({"sandboxes":5,"vcpus":null,"memoryMB":1536})"));
}

}  // namespace
}  // namespace airlock::cli

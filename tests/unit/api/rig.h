#pragma once

#include "api/api.h"
#include "base/json.h"
#include "control/control.h"
#include "control/fleet.h"
#include "database/database.h"
#include "net/client.h"
#include "net/server.h"
#include "support/fake_node.h"
#include "unit/channel/rig.h"

namespace airlock::api {

// All of its sandboxes share one channel, whose guest the test plays.
class OneChannelNode final : public FakeNode {
 public:
  explicit OneChannelNode(channel::Client& client) : client_(client) {}

  Task<Result<void>> destroy(SandboxId id, Epoch epoch) override {
    if (held.contains(id) && !frozen.contains(id)) client_.close("it was killed");
    return FakeNode::destroy(id, epoch);
  }
  Task<Result<channel::StreamPtr>> open(SandboxId, node::Use) override { co_return client_.open(); }

 private:
  channel::Client& client_;
};

// The routes on a real HTTP server, control plane and channel, with one sandbox.
struct Rig {
  explicit Rig(const Executor& executor) : channel(executor), node(*channel.client) {}

  Task<void> start() {
    control = must(co_await control::Control::open(
        must(co_await database::Database::open(folder / "db")), fleet,
        {.key_file = folder / "key", .uploads_folder = folder / "uploads"}));
    keys = must(co_await control->accounts().bootstrap({}));
    must(co_await control->start());
    auto listener = must(net::listen_on("127.0.0.1:0"));
    http.emplace(must(net::Client::for_url("http://" + listener.address.str())));
    server.emplace(co_await this_executor, std::move(listener.socket),
                   make_handler(*control, "airlock.test",
                                {[this] { return control->pause_all(); },
                                 []() -> Task<Result<void>> { co_return ok(); }}));
    const auto created = must(parse_json_object((co_await fetch(create_request())).body));
    id = created.at("sandboxID").as_string();
    token = created.at("envdAccessToken").as_string();
  }

  net::Request with_key(std::string method, std::string target, std::string body = "") const {
    return {std::move(method), std::move(target), {{"X-API-KEY", keys.api_key}}, std::move(body)};
  }
  net::Request create_request() const {
    return with_key("POST", "/v2/sandboxes", R"({"templateID":"base"})");
  }
  net::Request with_token(std::string method, std::string target, std::string type = "",
                          std::string body = "") const {
    return {std::move(method),
            std::move(target),
            {{"E2b-Sandbox-Id", id}, {"X-Access-Token", token}, {"Content-Type", std::move(type)}},
            std::move(body)};
  }

  Task<net::Response> fetch(net::Request request) {
    co_return must(co_await http->fetch(std::move(request), patient_deadline(60s)));
  }
  Task<int> status_of(net::Request request) {
    co_return (co_await fetch(std::move(request))).status;
  }
  Task<void> kill() { EXPECT_EQ(co_await status_of(with_key("DELETE", "/sandboxes/" + id)), 204); }

  // The guest's end of the next call.
  struct GuestCall {
    channel::StreamPtr stream;
    pb::Request request;
  };
  Task<GuestCall> next_call() {
    auto stream = co_await channel.calls.pop();
    auto request = must(co_await channel::receive_request(*stream));
    co_return GuestCall{std::move(stream), std::move(request)};
  }

  TemporaryFolder folder;
  channel::Rig channel;
  OneChannelNode node;
  control::OneNode fleet{node};
  std::shared_ptr<control::Control> control;
  control::BootstrapKeys keys;
  std::optional<net::Server> server;
  std::optional<net::Client> http;
  std::string id;
  std::string token;
};

inline Task<void> with_rig(Task<void> (*test)(Rig&)) {
  Rig rig(co_await this_executor);
  co_await rig.start();
  try {
    co_await race(fail_if_hung(test(rig)), rig.channel.guest());
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  EXPECT_TRUE(co_await rig.server->stop(steady_now())) << "a handler outlived its client";
  co_await rig.control->shutdown();
}

}  // namespace airlock::api

#define API_TEST(suite, name)                                      \
  static Task<void> suite##_##name##_body(Rig& rig);               \
  TEST(suite, name) { run_loop(with_rig(suite##_##name##_body)); } \
  static Task<void> suite##_##name##_body(Rig& rig)

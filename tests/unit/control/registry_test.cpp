#include "control/registry/registry.h"

#include "base/digest.h"
#include "control/build/log.h"
#include "net/server.h"
#include "support/async_test.h"

namespace airlock::control {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::string digest_of(std::string_view bytes) { return "sha256:" + to_hex(sha256(bytes)); }

std::string describe(std::string_view bytes, std::string_view more = "") {
  return fmt::format(R"({{"digest":"{}","size":{}{}}})", digest_of(bytes), bytes.size(), more);
}

TEST(ImageReference, IsReadAsDockerReadsIt) {
  const std::string digest = digest_of("");
  for (const auto& [text, expected] : std::vector<std::pair<std::string, ImageReference>>{
           {"python", {"docker.io", "library/python", "latest"}},
           {"index.docker.io/team/app:V1.0", {"docker.io", "team/app", "V1.0"}},
           {"localhost:5000/a", {"localhost:5000", "a", "latest"}},
           {"GHCR.io/a/b/c:1@" + digest, {"ghcr.io", "a/b/c", digest}}}) {
    EXPECT_EQ(must(ImageReference::parse(text)), expected) << text;
  }
  for (const auto* text :
       {"", "Python", "a:", "a/../b", "a:b?c", "a@sha256:0", "u:p@host/a", "a b"}) {
    EXPECT_THAT(ImageReference::parse(text), FailsWith(Code::invalid_argument, "does not name"))
        << text;
  }
}

TEST(ImageFormats, RefuseWhatCannotRunHere) {
  EXPECT_THAT(parse_image_config(R"({"architecture":"arm64"})"),
              FailsWith(Code::unsupported, "arm64"));
  EXPECT_THAT(ImageManifest::parse(R"({"fsLayers":[]})"), FailsWith(Code::unsupported, "schema 2"));
  EXPECT_THAT(ImageManifest::parse(R"({"config":{"digest":"../a","size":1},"layers":[]})"),
              FailsWith(Code::invalid_argument, "digest"));
}

TEST(BuildLog, KeepsOutputAsPlainLines) {
  LineCutter cutter;
  EXPECT_THAT(cutter.add("one\r\n10%\r99%\r\n\x1b[1;31mred\x1b[0m\x07\ntw"),
              ElementsAre("one", "99%", "red\\x07"));
  EXPECT_THAT(cutter.add("o" + std::string(1 << 20, '.')), ElementsAre());
  const auto rest = cutter.finish();
  EXPECT_THAT(rest, ElementsAre(testing::StartsWith("two.")));
  EXPECT_LT(rest.at(0).size(), 2100);
}

// A registry that hands out tokens and keeps its blobs on another host, as the large ones do.
struct Hub {
  explicit Hub(const Executor& executor) {
    for (auto* url : {&registry_url, &storage_url}) {
      auto listener = must(net::listen_on("127.0.0.1:0"));
      *url = "http://" + listener.address.str();
      servers.push_back(std::make_unique<net::Server>(
          executor, std::move(listener.socket),
          [this, url](net::Exchange& exchange) { return answer(exchange, url == &storage_url); }));
    }
    const std::string config = R"({"config":{"Env":["A=b=c"],"User":"app","WorkingDir":"/srv"}})";
    const std::string image =
        fmt::format(R"({{"config":{},"layers":[{}]}})", describe(config), describe("layer"));
    files = {{digest_of(config), config},
             {digest_of("layer"), "layer"},
             {digest_of(image), image},
             {"1", fmt::format(
                       R"({{"manifests":[{},{}]}})",
                       describe("", R"(,"platform":{"architecture":"arm64"})"),
                       describe(image, R"(,"platform":{"os":"linux","architecture":"amd64"})"))}};
    options.mirrors["docker.io"] = registry_url;
  }

  net::Response reply_to(const net::RequestHead& request, bool is_storage) {
    ++requests;
    const auto authorization = request.headers.get("Authorization");
    const std::string& name = request.segments.back();
    if (is_storage) return {authorization ? 400 : 200, {}, files.at(name)};
    if (name == "token") {
      EXPECT_EQ(request.query.get("scope"), "repository:library/app:pull");
      return {authorization == "Basic bWU6c2VjcmV0" ? 200 : 401, {}, R"({"token":"t"})"};
    }
    if (authorization != "Bearer t") {
      return {401,
              {{"WWW-Authenticate",
                fmt::format(R"(Bearer realm="{}/token",service="a,b")", registry_url)}}};
    }
    if (!files.contains(name)) return {404};
    if (request.segments[3] == "blobs") return {307, {{"Location", storage_url + "/" + name}}};
    return {200, {}, files.at(name)};
  }

  Task<void> answer(net::Exchange& exchange, bool is_storage) {
    std::ignore = co_await exchange.respond(reply_to(exchange.request(), is_storage));
  }

  Registry open(std::string_view image, std::string password = "secret") const {
    return {options, must(ImageReference::parse(image)), RegistryLogin{"me", std::move(password)}};
  }

  Task<void> stop() {
    for (const auto& server : servers) co_await server->stop(steady_now());
  }

  std::string registry_url;
  std::string storage_url;
  std::vector<std::unique_ptr<net::Server>> servers;
  std::map<std::string, std::string> files;
  RegistryOptions options;
  size_t requests = 0;
};

ASYNC_TEST(Registry, LogsInChoosesThePlatformAndChecksDigests) {
  Hub hub(co_await this_executor);
  Registry registry = hub.open("app:1");
  const auto image = must(co_await registry.describe());
  EXPECT_THAT(image.context.environment, ElementsAre(Pair("A", "b=c")));
  EXPECT_EQ(image.context.user + image.context.folder, "app/srv");
  auto layer = must(co_await registry.open(image.layers.at(0)));
  EXPECT_EQ(must(co_await layer->read_all(100)), "layer");
  for (const auto* other : {"LAYER", "layer and more", ""}) {
    hub.files[digest_of("layer")] = other;
    layer = must(co_await registry.open(image.layers.at(0)));
    EXPECT_THAT(co_await layer->read_all(100), FailsWith(Code::protocol, "is not sha256:"));
  }
  Registry missing = hub.open("app:2");
  EXPECT_THAT(co_await missing.describe(), FailsWith(Code::not_found, "does not have it"));
  Registry stranger = hub.open("app:1", "wrong");
  EXPECT_THAT(co_await stranger.describe(), FailsWith(Code::forbidden, "refused the credentials"));
  co_await hub.stop();
}

ASYNC_TEST(Registry, ACallerCannotAimTheServerAtItsOwnNetwork) {
  Hub hub(co_await this_executor);
  hub.options.trust = must(net::TlsTrust::of_anyone());
  const std::string port = hub.registry_url.substr(hub.registry_url.rfind(':'));
  for (const std::string host : {"127.0.0.1", "localhost", "127.1"}) {
    Registry registry = hub.open(host + port + "/app:1");
    EXPECT_THAT(co_await registry.describe(), FailsWith(Code::forbidden, "private address"))
        << host;
  }
  EXPECT_EQ(hub.requests, 0);
  co_await hub.stop();
}

}  // namespace
}  // namespace airlock::control

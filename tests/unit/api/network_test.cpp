#include "api/e2b/network_json.h"
#include "api/ports/preview_rules.h"
#include "support/testing.h"

namespace airlock::api {
namespace {

Result<egress::Policy> create(std::string_view body, Unasked unasked = Unasked::open) {
  return parse_create_network(must(parse_json_object(body)), {}, unasked);
}

TEST(Network, IsOpenForE2bAndClosedForAirlockUnlessAsked) {
  EXPECT_TRUE(must(create("{}")).open);
  EXPECT_FALSE(must(create("{}", Unasked::closed)).open);
  EXPECT_FALSE(must(create(R"({"allow_internet_access":false})")).open);
  EXPECT_FALSE(
      must(create(R"({"allow_internet_access":true,"network":{"denyOut":["0.0.0.0/0"]}})")).open);
  EXPECT_TRUE(must(create(R"({"network":{"denyOut":["192.0.2.1"]}})", Unasked::closed)).open);
  EXPECT_TRUE(
      must(create(R"({"network":{"allowOut":["0.0.0.0/0"],"denyOut":["0.0.0.0/0"]}})")).open);
  EXPECT_TRUE(
      create(R"({"network":{"allowPublicTraffic":true,"dnsServers":["192.0.2.1"],"rules":null}})"));
}

TEST(Previews, RefuseByNameWhatIsNoHostOrPort) {
  for (const std::string field :
       {R"("maskRequestHost":"a\r\nb: c")", R"("maskRequestHost":"http://a/")",
        R"("httpsPorts":443)", R"("httpsPorts":[0])", R"("httpsPorts":[49983])",
        R"("httpsPorts":["443"])", R"("allowPublicTraffic":"no")"}) {
    const auto body = must(parse_json_object(R"({"network":{)" + field + "}}"));
    EXPECT_THAT(parse_previews(body, true),
                FailsWith(Code::invalid_argument, field.substr(1, field.find('"', 1) - 1)));
  }
}

TEST(Network, RefusesByNameWhatItCouldNotEnforce) {
  for (const auto& [network, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("allowOut":["a.test"])", "denyOut"},
           {R"("allowOut":"a.test")", "network.allowOut"},
           {R"("allowOut":["GET 192.0.2.1"])", "limits nothing"},
           {R"("denyOut":["a.test"])", "a name cannot be denied"},
           {R"("denyout":["0.0.0.0/0"])", "network.denyout"},
           {R"("rules":{"a.test":{}})", "list of rules"},
           {R"("rules":{"a.test":[{"match":{}}]})", "match"},
           {R"("rules":{"a.test":[],"A.test":[]})", "twice"},
           {R"("egressProxy":{"address":"a.test"})", "egressProxy.address"},
           {R"("egressProxy":{"address":"a.test:1","tls":{"enabled":true,"caCert":"x"}})",
            "caCert"}}) {
    EXPECT_THAT(create(R"({"network":{)" + network + "}}"),
                FailsWith(Code::invalid_argument, cause));
  }
}

TEST(Network, ReadsBackAsItCanBeSetAgainButForThePassword) {
  auto policy = must(create(R"({"network":{"allowOut":["GET a.test/v1"],"denyOut":["0.0.0.0/0"],
      "rules":{"*.a.test":[{"transform":{"headers":{"A":"b"}}}]},
      "egressProxy":{"address":"[2001:db8::1]:1080","username":"me","password":"secret"}}})"));
  const auto shown = network_json(policy);
  policy.proxy->password.clear();
  EXPECT_EQ(must(parse_network_update(shown, {})), policy);
}

}  // namespace
}  // namespace airlock::api

#include <rapidcheck.h>

#include "base/text.h"
#include "model/egress/decision.h"
#include "model/egress/judge.h"
#include "model/egress/path.h"
#include "model/egress/policy_json.h"
#include "model/egress/review.h"
#include "model/egress/rule_text.h"
#include "support/testing.h"

namespace airlock::egress {
namespace {

using namespace std::string_literals;
using Texts = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;

IpAddress ip(std::string_view text) { return must(IpAddress::parse(text)); }
HostName name(std::string_view text) { return must(HostName::parse(text)); }
Policy only(const Texts& rules) { return {.allow = must(parse_rules(rules, {}))}; }
Policy all_but(const Texts& ranges) { return {.open = true, .deny = must(parse_ranges(ranges))}; }

Destination to(std::string_view host, uint16_t port = 443, Transport transport = Transport::tcp) {
  return {must(parse_host(host)), port, transport};
}

bool passes(const Rights& rights, const Destination& destination) {
  return judge_connection(rights, destination).verdict.allowed;
}

TEST(Rules, AsPeopleTypeThemMeanTheHost) {
  for (const auto& [typed, meant] :
       Pairs{{" Example.COM.\r\n", "example.com"},
             {"\u00a0https://example.com/", "example.com"},
             {"HTTP://example.com:8080/v1/*", "example.com:8080 /v1/"},
             {"Bücher.example", "xn--bcher-kva.example"},
             {"*.例え。テスト", "*.xn--r8jz45g.xn--zckzah"},
             {"get, head example.com/a/../v1 /v2", "GET,HEAD example.com /v1 /v2"},
             {"db.example:5433, 5432", "db.example:5432,5433"},
             {"192.0.2.9/24", "192.0.2.0/24"},
             {"192.0.2.0/24:53", "192.0.2.0/24:53"},
             {"192.0.2.7/v1", "192.0.2.7 /v1"},
             {"http://192.0.2.7/0", "192.0.2.7 /0"},
             {"2001:db8::/32", "2001:db8::/32"},
             {"::ffff:192.0.2.7", "192.0.2.7"},
             {"[2001:DB8::/32]:443", "[2001:db8::/32]:443"},
             {"GET https://pass-through", "GET pass-through."},
             {"bank.example PASS-THROUGH", "bank.example pass-through"}}) {
    const Rule rule = must(parse_rule(typed));
    EXPECT_EQ(to_text(rule), meant);
    EXPECT_EQ(must(parse_rule(meant)), rule);
  }
}

TEST(Rules, ThatAreMalformedAreRefusedByName) {
  for (const std::string& typed : Texts{"",
                                        "*",
                                        "a.*.example",
                                        "*example.com",
                                        ".example.com",
                                        "a..example",
                                        "a.example:0",
                                        "a.example:x",
                                        "a.example b.example",
                                        "a.example,b.example",
                                        "a.example v1",
                                        "192.0.2.0/33",
                                        "192.0.2.7/0",
                                        "192.0.2.0/24x",
                                        "192.0.2.0/255.255.255.0",
                                        "192.0.2",
                                        "0x7f.1",
                                        "2130706433",
                                        "010.0.0.1",
                                        "[::1",
                                        "ssh://a.example",
                                        "a.example/a*b",
                                        "a.example/..%2f",
                                        "GET a.example pass-through",
                                        "192.0.2.7 pass-through",
                                        "a.example\0.b.example"s,
                                        std::string(64, 'a') + ".example"}) {
    EXPECT_THAT(parse_rule(typed),
                FailsWith(Code::invalid_argument, '"' + printable(typed) + "\" is not a rule"));
  }
  EXPECT_THAT(parse_rule("https://me:secret@a.example/?key=secret").error().message,
              testing::Not(testing::HasSubstr("secret")));
  EXPECT_THAT(parse_range("a.example"), FailsWith(Code::invalid_argument, "IP address"));
  EXPECT_THAT(parse_rules({"@b"}, {{"a", {}}}), FailsWith(Code::invalid_argument, "has @a"));
}

TEST(Judge, MatchesWholeLabelsAndLeavesOutTheApex) {
  const Rights rights{only({"a.example", "*.b.example"})};
  for (const auto* host : {"a.example", "A.EXAMPLE.", "x.b.example", "x.y.b.example"}) {
    EXPECT_TRUE(passes(rights, to(host))) << host;
    EXPECT_EQ(judge_lookup(rights, name(host)), Lookup::invent);
  }
  for (const auto* host : {"xa.example", "x.a.example", "b.example", "xb.example", "a.example.c"}) {
    EXPECT_FALSE(passes(rights, to(host))) << host;
    EXPECT_EQ(judge_lookup(rights, name(host)), Lookup::refuse);
  }
}

TEST(Judge, InspectsTheWebAndSplicesOtherPorts) {
  const Rights rights{only(
      {"a.example:80,443,22", "b.example pass-through", "GET c.example:8080", "192.0.2.0/24"})};
  const auto handling = [&](const Destination& d) { return judge_connection(rights, d).handling; };
  EXPECT_EQ(handling(to("a.example")), Handling::inspect);
  EXPECT_EQ(handling(to("a.example", 22)), Handling::splice);
  EXPECT_EQ(handling(to("b.example")), Handling::pass_through);
  EXPECT_EQ(handling(to("b.example", 80)), Handling::inspect);
  EXPECT_EQ(handling(to("c.example", 8080)), Handling::inspect);
  EXPECT_EQ(handling(to("192.0.2.1")), Handling::splice);
  EXPECT_FALSE(passes(rights, to("b.example", 22)));
  EXPECT_FALSE(passes(rights, to("a.example", 443, Transport::udp)));
  EXPECT_TRUE(passes(rights, to("192.0.2.1", 443, Transport::udp)));
}

TEST(Judge, RefusesEveryPrivateAddressInEverySpellingUnlessItIsListed) {
  for (const std::string v4 :
       {"0.0.0.0", "0.1.2.3", "10.0.0.1", "100.64.0.1", "100.100.100.200", "127.0.0.1",
        "168.63.129.16", "169.254.169.254", "172.31.255.255", "192.0.0.192", "192.168.0.1",
        "198.19.0.1", "224.0.0.1", "255.255.255.255"}) {
    for (const std::string form : {"", "::ffff:", "64:ff9b::", "::", "64:ff9b:1::", "::ffff:0:"}) {
      EXPECT_FALSE(vet_address({}, {ip(form + v4)}).allowed) << form << v4;
    }
    EXPECT_TRUE(vet_address({must(Cidr::parse(v4))}, {ip(v4)}).allowed);
  }
  for (const auto* v6 :
       {"::1", "::", "fd00:ec2::254", "fe80::1", "ff02::1", "2002:a00:1::", "2001::1"}) {
    EXPECT_FALSE(vet_address({}, {ip(v6)}).allowed) << v6;
  }
  for (const auto* open : {"172.32.0.1", "100.128.0.1", "2001:db8::1", "64:ff9b::192.0.2.1"}) {
    EXPECT_TRUE(vet_address({}, {ip(open)}).allowed) << open;
    EXPECT_FALSE(vet_address({}, {ip(open), true}).allowed) << open;
  }
  EXPECT_FALSE(vet_address({must(Cidr::parse("::/0"))}, {ip("10.0.0.1")}).allowed);
}

TEST(Judge, KeepsADeniedAddressDeniedHoweverItIsNamed) {
  const Rights rights{all_but({"192.0.2.0/24"})};
  for (const auto* address :
       {"192.0.2.1", "::ffff:192.0.2.1", "64:ff9b::c000:201", "2002:c000:201::"}) {
    EXPECT_FALSE(judge_address(rights, to("a.example"), ip(address)).allowed) << address;
  }
  EXPECT_TRUE(judge_address(rights, to("a.example"), ip("192.0.3.1")).allowed);
  EXPECT_FALSE(is_allowed_by_name(rights, to("a.example")));
}

TEST(Judge, ForwardsThePathThatItJudged) {
  const Rights rights{only({"GET a.example /v1", "b.example"})};
  const auto path = [&](const char* host, const char* method, const char* asked) {
    const auto judged = judge_request(rights, to(host), method, asked);
    return judged.verdict.allowed ? judged.path : "refused";
  };
  EXPECT_EQ(path("a.example", "GET", "/x/%2E./%761/@a%2fb"), "/v1/@a%2fb");
  EXPECT_EQ(path("b.example", "GET", "/x/../%7E"), "/x/../%7E");
  EXPECT_EQ(path("a.example", "get", "/v1"), "refused");
  for (const auto* dodge :
       {"/v10", "/v1/..", "/v1/%2e%2e/x", "/v1/..%2fx", "/v1/%252e%252e/x", "/v1/..;a/x",
        "/v1/..%5cx", "/v1/..%00/x", "/v1/%", "/v1%2f", "//v1", "/v1/%%32e%%32e/x"}) {
    EXPECT_EQ(path("a.example", "GET", dodge), "refused") << dodge;
  }
}

TEST(Judge, PassesOnlyWhatBothThePolicyAndTheCeilingDo) {
  const std::vector<Policy> policies = {
      {},
      all_but({}),
      all_but({"192.0.2.1"}),
      only({"*.a.example", "192.0.2.0/24:443"}),
      only({"GET x.a.example /v1", "b.example:22,443 pass-through"})};
  const std::vector hosts = {"x.a.example", "b.example", "192.0.2.1", "192.0.2.2"};
  EXPECT_TRUE(rc::check([&] {
    const auto own = *rc::gen::elementOf(policies);
    const auto roof = *rc::gen::elementOf(policies);
    const auto destination = to(*rc::gen::elementOf(hosts), *rc::gen::element<uint16_t>(22, 443));
    const auto* method = *rc::gen::element<const char*>("GET", "PUT");
    const auto allows = [&](const Rights& rights) {
      return judge_request(rights, destination, method, "/v1").verdict.allowed;
    };
    RC_ASSERT(allows({own, roof}) == (allows({own}) && allows({roof})));
  }));
  EXPECT_EQ(judge_connection({policies[4], only({"b.example"})}, to("b.example")).handling,
            Handling::inspect);
}

TEST(Review, RefusesARuleOrAProxyBeyondTheCeiling) {
  const Policy ceiling = only({"*.a.example", "192.0.2.0/24", "proxy.example:1080"});
  EXPECT_TRUE(check_within(only({"x.a.example", "*.y.a.example", "192.0.2.7:22"}), ceiling));
  EXPECT_TRUE(check_within(all_but({}), ceiling));
  for (const std::string rule :
       {"a.example", "x.a.example:22", "192.0.0.0/16", "x.a.example pass-through"}) {
    EXPECT_THAT(check_within(only({rule}), ceiling), FailsWith(Code::forbidden, rule));
  }
  EXPECT_TRUE(admits_proxy(ceiling, {"proxy.example", 1080}));
  EXPECT_FALSE(admits_proxy(ceiling, {"x.a.example", 443}));
}

TEST(Review, RefusesHeadersThatCouldNotBeSetSafely) {
  for (const auto& [header, value] : Pairs{{"Host", "b"},
                                           {"content-length", "1"},
                                           {"a b", "c"},
                                           {"a", "b\r\nc: d"},
                                           {"a", "${e2b.identity.a}"}}) {
    EXPECT_THAT(check_policy({.header_rules = {{{name("a.example")}, {{header, value}}}}}),
                FailsWith(Code::invalid_argument, header));
  }
  EXPECT_EQ(warnings(only({"*.com", "*.s3.amazonaws.com", "*.example.com", "a.github.io"})).size(),
            2);
}

TEST(StoredPolicy, ComesBackWholeAndRefusesAFieldThatItDoesNotKnow) {
  Policy policy = only({"GET *.a.example:8443 /v1", "2001:db8::/32"});
  policy.deny = {all_of_ipv4()};
  policy.header_rules = {{{name("a.example"), true}, {{"A", "b"}}}};
  policy.proxy = {"proxy.example", 1080, "me", "secret", true, "b.example", "PEM"};
  auto stored = to_json(policy);
  EXPECT_EQ(must(parse_policy(stored)), policy);
  stored["quota"] = 1;
  EXPECT_THAT(parse_policy(stored), FailsWith(Code::invalid_argument, "quota"));
}

TEST(Decisions, AreBoundedPlainTextAndSuggestOnlyRulesThatParse) {
  const Decision hostile{
      .host = "\x1b[2J\n", .path = std::string(999, '\xff'), .reason = "not-listed"};
  const Decision shown = must(parse_decision(to_json(hostile)));
  EXPECT_EQ(shown.host, "%1B[2J%0A");
  EXPECT_LE(shown.path.size(), 256);
  EXPECT_FALSE(rule_that_allows(shown));
  EXPECT_FALSE(rule_that_allows({.host = "a.example",
                                 .port = 443,
                                 .method = "GET",
                                 .path = "/v1/..%2f",
                                 .reason = "request"}));
  EXPECT_EQ(rule_that_allows(
                {.protocol = "tcp", .host = "192.0.2.1", .port = 443, .reason = "not-listed"}),
            "192.0.2.1:443");
  EXPECT_FALSE(
      rule_that_allows({.protocol = "tcp", .host = "a.example", .port = 443, .reason = "ceiling"}));
}

}  // namespace
}  // namespace airlock::egress

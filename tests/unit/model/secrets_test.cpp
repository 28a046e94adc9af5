#include "model/secrets/grants.h"
#include "model/secrets/names.h"
#include "model/secrets/terms.h"
#include "support/testing.h"

namespace airlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Terms terms_of(std::string_view text) {
  return must(parse_terms(must(parse_json_object(text)), {}, Scope::project));
}

Secret secret(const std::string& name, std::string_view terms, Scope scope = Scope::project) {
  return {.id = SecretId::generate(),
          .owner = {scope},
          .name = name,
          .spelling = name,
          .terms = terms_of(terms)};
}

egress::SecretRequest request(std::string method, std::string path,
                              std::vector<std::string> presented = {}) {
  return {must(egress::HostName::parse("a.test")),
          443,
          true,
          std::move(method),
          std::move(path),
          std::move(presented)};
}

// The names that are lent, then the reasons of denials.
std::string outcome(const Grants& grants, const egress::SecretRequest& asked,
                    const egress::Rights& rights = {}) {
  const Loan loan = plan_loan(rights, grants, asked, from_unix_ms(1'800'000'000'000));
  std::vector<std::string> words;
  words.reserve(loan.used.size() + loan.denials.size());
  for (const Secret* each : loan.used) words.push_back(each->name);
  for (const Denial& each : loan.denials) words.emplace_back(each.reason);
  return join(words, " ");
}

TEST(Secrets, TermsComeBackFromTheirStoredForm) {
  const Terms terms =
      terms_of(R"({"hosts": ["*.A.test", "b.test:8443"], "methods": ["GET"], "paths": ["/v1"],
      "basicUser": "me", "expiresAt": "2030-01-02T03:04:05Z", "rateLimits": ["60/min", "sandbox=5/10s"]})");
  EXPECT_EQ(must(parse_terms(to_json(terms), {}, Scope::organization)), terms);
  EXPECT_EQ(terms.rate_limits.at(0), (RateLimit{Scope::project, 60, 1min}));
}

TEST(Secrets, ListsAreBoundedAsTheyExpandAndStoredOnesNever) {
  std::string paths;
  for (int at = 0; at < 65; ++at) paths += fmt::format("/p{} ", at);
  for (const json::object& typed : {json::object{{"paths", json::array{paths}}},
                                    json::object{{"hosts", json::array{"a.test " + paths}}}}) {
    EXPECT_THAT(parse_terms(typed, {}, Scope::project), FailsWith(Code::invalid_argument, "64"));
    const Terms stored = must(parse_stored_terms(typed, Scope::project));
    EXPECT_EQ(must(parse_stored_terms(to_json(stored), Scope::project)), stored);
    EXPECT_EQ(must(parse_terms({}, stored, Scope::project)), stored);
  }
}

TEST(Secrets, TermsThatWouldNotDoAsTheySayAreRefusedUnlessStored) {
  for (const auto& [text, why] : std::map<std::string, std::string>{
           {R"({"hosts": ["*.com"]})", "anybody"},
           {R"({"hosts": ["*.github.io"]})", "anybody"},
           {R"({"hosts": ["GET HTTP://a.test"]})", "HTTPS"},
           {R"({"hosts": ["ws://a.test"]})", "HTTPS"},
           {R"({"header": "X-A: {} {}"})", "once"},
           {R"({"header": "Accept-Encoding: {}"})", "Accept-Encoding"}}) {
    const auto object = must(parse_json_object(text));
    EXPECT_THAT(parse_terms(object, {}, Scope::project), FailsWith(Code::invalid_argument, why));
    EXPECT_TRUE(parse_stored_terms(object, Scope::project)) << text;
  }
  EXPECT_EQ(terms_of(R"({"hosts": ["https://a.test", "wss://b.test"]})").hosts.size(), 2);
}

TEST(Secrets, AValueLosesOnlyWhatAPipeAdds) {
  EXPECT_EQ(must(parse_secret_value(" abc\r\n", SecretKind::header)), "abc");
  EXPECT_EQ(must(parse_secret_value(" abc \n", SecretKind::password)), " abc ");
  EXPECT_THAT(parse_secret_value("a\rb", SecretKind::header),
              FailsWith(Code::invalid_argument, "line break"));
  EXPECT_THAT(parse_secret_value("\n", SecretKind::header),
              FailsWith(Code::invalid_argument, "empty"));
}

TEST(Secrets, AnAttachmentNamesItsVariables) {
  EXPECT_THAT(must(Attachment::parse("my-key")).variables(), ElementsAre("MY_KEY", "my_key"));
  EXPECT_THAT(must(Attachment::parse("GH_TOKEN=github")).variables(), ElementsAre("GH_TOKEN"));
  EXPECT_FALSE(Attachment::parse("=github"));
}

TEST(Secrets, ARequestOutsideTheTermsPassesWithoutUnlessItAsks) {
  const Grants grants{
      {secret("s", R"({"hosts": ["a.test"], "methods": ["GET"], "paths": ["/v1"]})")}};
  EXPECT_EQ(outcome(grants, request("GET", "/v1/x")), "s");
  EXPECT_EQ(outcome(grants, request("GET", "/v1x")), "");
  EXPECT_EQ(outcome(grants, request("GET", "")), "");
  EXPECT_EQ(outcome(grants, request("PUT", "/v1", {"s"})), "secret-request");
  auto cleartext = request("GET", "/v1", {"s"});
  cleartext.secure = false;
  EXPECT_EQ(outcome(grants, cleartext), "secret-cleartext");
  const Grants expired{
      {secret("s", R"({"hosts": ["a.test"], "expiresAt": "2020-01-01T00:00:00Z"})")}};
  EXPECT_EQ(outcome(expired, request("GET", "/")), "secret-expired");
}

TEST(Secrets, NothingIsLentForMaskingUnlessTheOriginIsVerified) {
  const egress::HeaderRule rule{{must(egress::HostName::parse("a.test"))},
                                {{"X", reference_to("r")}}};
  const egress::Rights rights{{.header_rules = {rule}}};
  const Grants grants{{secret("s", R"({"hosts": ["a.test"]})")}, {{"r", secret("r", "{}")}}};
  auto asked = request("GET", "/");
  EXPECT_EQ(plan_loan(rights, grants, asked, {}).hidden.size(), 2);
  asked.secure = false;
  const Loan loan = plan_loan(rights, grants, asked, {});
  EXPECT_TRUE(loan.hidden.empty() && loan.used.empty());
}

TEST(Secrets, OfRivalsForOneHeaderThePlaceholderPicksOrElseTheNarrowest) {
  const Grants grants{{secret("a", R"({"hosts": ["a.test"]})"),
                       secret("b", R"({"hosts": ["a.test"]})", Scope::sandbox)}};
  EXPECT_EQ(outcome(grants, request("GET", "/")), "b");
  EXPECT_EQ(outcome(grants, request("GET", "/", {"a"})), "a");
}

TEST(Secrets, ARuleCannotWidenASecretsReach) {
  const egress::HeaderRule rule{{must(egress::HostName::parse("a.test"))},
                                {{"X", reference_to("s")}}};
  const egress::Rights rights{{.header_rules = {rule}}};
  const auto with = [&](std::string_view terms) {
    return outcome({.referenced = {{"s", secret("s", terms)}}}, request("GET", "/"), rights);
  };
  EXPECT_EQ(with("{}"), "s");
  EXPECT_EQ(with(R"({"hosts": ["b.test"]})"), "secret-host");
  EXPECT_EQ(with(R"({"hosts": ["a.test"], "kind": "password"})"), "secret-kind");
  EXPECT_EQ(outcome({}, request("GET", "/"), rights), "secret-missing");
  EXPECT_THAT(warnings(rights, {}), ElementsAre(HasSubstr("none yet")));
}

}  // namespace
}  // namespace airlock

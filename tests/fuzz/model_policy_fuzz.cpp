// A rule or a policy that parses is stored and read back unchanged, and a normal path stays normal.

#include "fuzz/fuzzing.h"
#include "model/egress/judge.h"
#include "model/egress/path.h"
#include "model/egress/policy_json.h"
#include "model/egress/review.h"
#include "model/egress/rule_text.h"

using namespace airlock;
using namespace airlock::egress;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto typed = compose(input,
                             {"GET", " ", ",", "https://", "*.", "a", ".", "ü", ":", "443", "/",
                              "192.0.2.1", "24", "[", "]", "::", "%2e", "pass-through"},
                             12);
  if (const auto rule = parse_rule(typed)) {
    const auto again = parse_rule(to_text(*rule));
    require(again && *again == *rule, "a rule reads back as it was");
    std::ignore = check_within({.allow = {*rule}}, {.allow = {*rule}});
  }

  const auto path =
      "/" + compose(input, {"/", ".", "..", "%2e", "%2f", "%25", "%", "a", ";", "\\"});
  if (const auto normal = normal_path(path)) {
    require(normal_path(*normal) == normal, "a normal path is its own normal form");
    require((*normal + "/").find("/../") == std::string::npos, "a normal path never goes up");
  }

  const auto text =
      "{" +
      compose(input,
              {R"("open":true)", R"("allow":["*.a"])", R"("deny":[")", R"("allow":[")", R"("])",
               ",", "192.0.2.0/24", R"("headers":{"a":{"b":"c"}})", R"("proxy":{)", "}"},
              8) +
      "}";
  if (const auto policy = parse_json_object(text).and_then(parse_policy);
      policy && check_policy(*policy)) {
    const auto again = parse_policy(to_json(*policy));
    require(again && *again == *policy, "a policy reads back as it was");
    if (const auto host = parse_host(typed))
      judge_request({*policy}, {*host, https_port}, "GET", path);
  }
  return 0;
}

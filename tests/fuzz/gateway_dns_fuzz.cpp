// Whatever a guest asks gets a well-formed reply or none, and so does whatever a resolver answers.

#include "base/text.h"
#include "fuzz/fuzzing.h"
#include "gateway/dns/server.h"
#include "model/egress/rule_text.h"

using namespace airlock;
using namespace airlock::gateway;
using namespace std::string_view_literals;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  Shared shared{Fd()};
  shared.rights.policy.allow = {egress::parse_rule("*.test").value()};

  const std::string packet =
      std::string(input.ConsumeBool() ? "ID\1\0\0\1\0\0\0\0\0\0"sv : "") +
      compose(input, {"\1a", "\4TEST", "\3a.b", "\0\0\1\0\1"sv, "\0\0\20\0\1"sv, "\xc0\x0c"}, 8);
  const auto reply = run_loop(dns::answer(shared, packet, egress::Transport::udp));
  if (reply) {
    const auto query = dns::parse_query(packet).value();
    const auto read = dns::parse_reply(*reply, dns::make_reply(query, dns::Status::fine));
    require(read.has_value(), "a reply parses, and repeats its question");
    for (const auto& address : read->addresses) {
      const auto host = shared.destination_of({address, 1}, egress::Transport::tcp).host;
      const auto again = dns::make_query(0, std::get<egress::HostName>(host), query.type);
      require(dns::parse_query(again)->wire_name == to_lower(query.wire_name),
              "an address stands for the very labels that were asked for");
    }
  }

  const auto asked = dns::make_query(7, egress::HostName::parse("a.test").value(), dns::a);
  auto head = dns::make_reply(dns::parse_query(asked).value(), dns::Status::fine);
  head[7] = input.ConsumeIntegralInRange<char>(0, 4);
  const auto answer =
      dns::parse_reply(head + compose(input, {"\xc0\x0c\0\1\0\1\0\0\0\1\0\4"sv,
                                              "\xc0\x0c\0\x1c\0\1\0\0\0\1\0\x10"sv, "abcd"}),
                       asked);
  if (answer) {
    require(dns::readdress(*answer, dns::parse_query(asked).value()) == answer->packet,
            "a reply is passed on as it came");
  }
  return 0;
}

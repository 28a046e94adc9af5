#include <fcntl.h>

#include "gateway/dns/server.h"
#include "gateway/sockets.h"
#include "model/egress/rule_text.h"
#include "support/async_test.h"

namespace airlock::gateway {
namespace {

egress::HostName name(std::string_view text) { return must(egress::HostName::parse(text)); }

TEST(NameTable, GivesAnAddressOneNameAcrossRestartsAndForgetsTheOldest) {
  const TemporaryFolder folder;
  const auto open = [&] {
    return dns::NameTable(Shared::allowed_range, 4,
                          must(open_file(folder / "names", O_RDWR | O_CREAT)));
  };
  std::vector<egress::IpAddress> addresses;
  for (const auto* each : {"a", "b", "a", "c", "d", "e"}) {
    addresses.push_back(must(open().address_of(name(each))));
  }
  EXPECT_EQ(addresses[0], addresses[2]);
  auto table = open();
  EXPECT_EQ(table.name_at(addresses[0]), std::nullopt);
  EXPECT_EQ(table.name_at(addresses[1]), name("b"));
  EXPECT_EQ(table.name_at(addresses[5]), name("e"));
  EXPECT_EQ(table.name_at(egress::IpAddress::from_v4(addresses[5].v4() + (1 << 16))), std::nullopt);
  EXPECT_THAT(addresses, testing::Not(testing::Contains(must(table.address_of(name("a"))))));
}

ASYNC_TEST(Dns, RepeatsTheQuestionAndGivesAnAddressThatStandsForTheName) {
  Shared shared{Fd()};
  shared.rights.policy.allow = {must(egress::parse_rule("a.test"))};
  for (const auto* host : {"a.test", "b.test"}) {
    auto query = dns::make_query(7, name(host), dns::a);
    query.replace(query.find("test"), 4, "TeSt");
    const auto packet = co_await dns::answer(shared, query, egress::Transport::udp);
    const auto reply = must(dns::parse_reply(packet.value(), query));
    EXPECT_THAT(reply.packet, testing::HasSubstr("TeSt"));
    EXPECT_EQ(to_string(shared.destination_of({reply.addresses.at(0), 1}, {}).host), host);
    EXPECT_FALSE(dns::parse_reply(*packet, dns::make_query(8, name(host), dns::a)));
    EXPECT_FALSE(co_await dns::answer(shared, *packet, egress::Transport::udp));
  }
  const auto decisions = shared.log.take();
  EXPECT_TRUE(decisions.at(0).allowed);
  EXPECT_EQ(decisions.at(1).reason, "not-listed");
}

TEST(DecisionLog, FoldsRepeatsAndCountsWhatIsPastItsLimit) {
  DecisionLog log;
  for (size_t i = 0; i < max_allowed_decisions + 7; ++i)
    log.add({.allowed = true, .path = std::to_string(i)});
  log.add({.host = "b.test"});
  log.add({.host = "b.test"});
  const auto lines = log.take();
  ASSERT_EQ(lines.size(), max_allowed_decisions + 2);
  EXPECT_EQ(lines[max_allowed_decisions].reason, "not-logged");
  EXPECT_EQ(lines[max_allowed_decisions].count, 7);
  EXPECT_EQ(lines.back().count, 2);
  EXPECT_TRUE(log.take().empty());
}

TEST(Pace, AllowsABurstAndThenItsRate) {
  const Deadline now = steady_now();
  Pace pace(100);
  pace.spend(100, now);
  EXPECT_FALSE(pace.is_overdrawn(now));
  pace.spend(50, now);
  EXPECT_TRUE(pace.is_overdrawn(now + 499ms));
  EXPECT_FALSE(pace.is_overdrawn(now + 501ms));
}

TEST(Sockets, KnowThisHostsOwnAddresses) {
  EXPECT_TRUE(is_this_host(must(egress::IpAddress::parse("127.0.0.1"))));
  EXPECT_FALSE(is_this_host(egress::IpAddress::from_v4(Shared::refused_range + 1)));
}

TEST(Messages, WithAFieldThatIsNotKnownAreRefused) {
  auto message = enforce_message({{.open = true}, egress::Policy()});
  EXPECT_TRUE(must(parse_enforce(message)).ceiling);
  message["lease"] = 1;
  EXPECT_THAT(parse_enforce(message), FailsWith(Code::invalid_argument, "lease"));
}

}  // namespace
}  // namespace airlock::gateway

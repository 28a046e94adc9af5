#include "control/console_sessions.h"
#include "control/parts.h"
#include "unit/control/rig.h"

namespace airlock::control {
namespace {

ConsoleSessions sessions_of(const Rig& rig) {
  return {rig.control->parts().database, rig.options.now};
}

RIG_TEST(Console, ALinkAndItsSessionEachEndOnTime) {
  const auto sessions = sessions_of(rig);
  const auto early = must(co_await sessions.make_link(rig.keys.api_key, "default"));
  const auto late = must(co_await sessions.make_link(rig.keys.api_key, "default"));
  rig.now += console_link_time - 1s;
  const auto session = must(co_await sessions.sign_in(early.token));
  rig.now += 1s;
  EXPECT_EQ((co_await sessions.sign_in(late.token)).error().code, Code::unauthenticated);

  rig.now += console_session_time - 2s;
  EXPECT_EQ(must(co_await rig.accounts().authenticate(session.token)).project, rig.project);
  rig.now += 1s;
  EXPECT_EQ((co_await rig.accounts().authenticate(session.token)).error().code,
            Code::unauthenticated);
}

RIG_TEST(Console, ASessionDoesNotOutlastTheAdministratorsKey) {
  const auto sessions = sessions_of(rig);
  const auto link = must(co_await sessions.make_link(rig.keys.admin_key, "default"));
  const auto session = must(co_await sessions.sign_in(link.token));
  EXPECT_FALSE(must(co_await rig.accounts().authenticate(session.token)).is_admin());

  const BootstrapKeys without_admin{.api_key = rig.keys.api_key};
  must(co_await rig.accounts().bootstrap(without_admin));
  EXPECT_FALSE(co_await rig.accounts().authenticate(session.token));
}

RIG_TEST(Console, LinksAreBoundedAndThoseThatExpireMakeRoom) {
  const auto sessions = sessions_of(rig);
  for (int64_t count = 0; count < max_console_sessions; ++count)
    must(co_await sessions.make_link(rig.keys.api_key, "default"));
  EXPECT_EQ((co_await sessions.make_link(rig.keys.api_key, "default")).error().code,
            Code::exhausted);
  rig.now += console_link_time;
  EXPECT_TRUE(co_await sessions.make_link(rig.keys.api_key, "default"));
}

}  // namespace
}  // namespace airlock::control

#include "net/tls.h"

#include <sys/socket.h>

#include "net/certificates.h"
#include "support/async_test.h"

namespace airlock::net {
namespace {

struct Handshake {
  std::optional<Result<Secured>> client;
  std::optional<Result<Secured>> server;
};

Task<Handshake> shake(CertificateAuthority issuer, CertificateAuthority trusted,
                      std::string certified, std::string dialled) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const auto executor = co_await this_executor;
  const auto key = must(make_key_pair());
  const auto identity =
      must(TlsIdentity::from_pem(must(issuer.issue(certified, key.public_key)), key.private_key));
  const std::vector<std::string> protocols = {"h2", "http/1.1"};
  Handshake made;
  co_await both(
      store(connect_tls(socket_stream(executor, Fd(ends[0])),
                        must(TlsTrust::from_pem(trusted.certificate())), dialled, protocols),
            made.client),
      store(accept_tls(socket_stream(executor, Fd(ends[1])), identity, "http/1.1"), made.server));
  co_return made;
}

ASYNC_TEST(Tls, CarriesBytesAndAnEndForALongNameOrAnAddress) {
  const auto made = must(CertificateAuthority::create("Test"));
  const auto reloaded = must(CertificateAuthority::from_pem(made.to_pem()));
  for (const auto& host : {std::string(63, 'a') + ".example", std::string("192.0.2.1")}) {
    auto ends = co_await shake(reloaded, made, host, host);
    const auto client = must(std::move(*ends.client));
    const auto server = must(std::move(*ends.server));
    EXPECT_EQ(client.protocol, "http/1.1");

    const std::string sent(1 << 20, 'x');
    std::optional<Result<void>> written;
    std::optional<Result<std::string>> read;
    co_await both(store(client.stream->write_all(sent), written),
                  store(server.stream->read_exactly(sent.size()), read));
    EXPECT_TRUE(must(*read) == sent);
    must(co_await client.stream->finish());
    EXPECT_THAT(co_await server.stream->read_exactly(1), FailsWith(Code::unavailable, "closed"));
  }
}

ASYNC_TEST(Tls, RefusesAnotherNameOrAnotherAuthority) {
  const auto ours = must(CertificateAuthority::create("Ours"));
  const auto theirs = must(CertificateAuthority::create("Theirs"));
  EXPECT_THAT(*(co_await shake(ours, ours, "a.test", "b.test")).client,
              FailsWith(Code::unauthenticated, "mismatch"));
  EXPECT_THAT(*(co_await shake(theirs, ours, "a.test", "a.test")).client,
              FailsWith(Code::unauthenticated, "issuer"));
}

TEST(CertificateAuthority, IssuesForOnePlainNameOnly) {
  const auto authority = must(CertificateAuthority::create("Test"));
  const auto key = must(make_key_pair());
  for (const auto* host : {"", "*.test", "a.test,DNS:b.test", "1.2.3"}) {
    EXPECT_FALSE(authority.issue(host, key.public_key)) << host;
  }
  EXPECT_FALSE(authority.issue("a.test", "no key"));
  EXPECT_FALSE(CertificateAuthority::from_pem(key.private_key + authority.certificate()));
  EXPECT_FALSE(TlsTrust::from_pem(authority.certificate().substr(0, 200)));
}

}  // namespace
}  // namespace airlock::net

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "net/stream.h"

struct ssl_ctx_st;

// TLS 1.2 and 1.3 over any stream. Nothing here needs a file: net/roots.h reads the host's.
namespace airlock::net {

// The roots that servers are verified by.
struct TlsTrust {
  // Any number of certificates, but at least one.
  static Result<TlsTrust> from_pem(std::string_view roots);

  // Verifies nothing: for a transport that can lead only to one peer.
  static Result<TlsTrust> of_anyone();
  // The same as from_pem(), for a client that shows a certificate of its own.
  static Result<TlsTrust> mutual(std::string_view roots, std::string_view certificate,
                                 std::string_view private_key);

  std::shared_ptr<ssl_ctx_st> context;
};

// What a server shows.
struct TlsIdentity {
  // Any certificates after the first are its chain.
  static Result<TlsIdentity> from_pem(std::string_view certificate, std::string_view private_key);
  // Asks clients for a certificate from these roots. One that shows none is served, with no `peer`.
  static Result<TlsIdentity> mutual(std::string_view roots, std::string_view certificate,
                                    std::string_view private_key);

  std::shared_ptr<ssl_ctx_st> context;
};

// finish() sends close_notify. So many servers leave theirs out that a plain end counts as one.
struct Secured {
  StreamPtr stream;
  std::string protocol;  // What ALPN agreed on, or nothing.
  std::string peer;      // The common name of a client's verified certificate, or nothing.
};

// Neither handshake has a deadline of its own.

// Verifies the chain, and that it is for `host`: a name, which is also sent as SNI, or an address.
// A certificate that fails gives Code::unauthenticated, and says why.
Task<Result<Secured>> connect_tls(StreamPtr transport, TlsTrust trust, std::string host,
                                  std::vector<std::string> protocols = {});

// `already_read` is what the caller has taken from the transport, such as the ClientHello. A client
// that does not offer `protocol` is served without ALPN.
Task<Result<Secured>> accept_tls(StreamPtr transport, TlsIdentity identity, std::string protocol,
                                 std::string already_read = {});

}  // namespace airlock::net

#pragma once

#include "cluster/link.h"
#include "model/ids.h"
#include "net/certificates.h"

// How a node comes by its certificate. Neither side can verify the other's yet, so each proves that
// it has the cluster's token, which is never sent. Nothing in the exchange is a secret.
namespace airlock::cluster {

inline constexpr size_t min_token_length = 32;

struct Applicant {
  NodeId id;
  std::string name;
  std::string public_key;
};

// Code::unauthenticated if the two tokens differ.
Task<Result<Credentials>> join(net::Address replica, std::string token, NodeId id, std::string name,
                               net::KeyPair keys);

// Control's half. `admit` records the node.
using Admit = std::function<Task<Result<void>>(Applicant)>;
Task<void> welcome(net::Stream& connection, std::string token, net::CertificateAuthority authority,
                   Admit admit);

}  // namespace airlock::cluster

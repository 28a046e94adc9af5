#pragma once

#include <functional>
#include <memory>

#include "base/condition.h"
#include "channel/stream.h"
#include "net/address.h"
#include "net/tls.h"

// Calls between the processes of a cluster. A link is a connection with mutual TLS that carries the
// streams of the channel (docs/channel.md): whoever dials it opens them.
namespace airlock::cluster {

using StreamPtr = std::unique_ptr<channel::Stream>;

// The names in members' certificates.
inline constexpr std::string_view control_name = "control";
inline constexpr std::string_view node_suffix = ".node";

// What a member proves itself with. All three are PEM.
struct Credentials {
  std::string authority;
  std::string certificate;
  std::string private_key;
};

class Link;

// Opens calls to one member, on as many links as they need. Every failure is Code::unavailable.
class Dialer {
 public:
  using Locate = std::function<Task<Result<net::Address>>()>;

  Dialer(net::TlsTrust trust, std::string name, Locate locate)
      : trust_(std::move(trust)), name_(std::move(name)), locate_(std::move(locate)) {}
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  ~Dialer() { hang_up(); }

  Task<Result<StreamPtr>> open();
  // Cuts every call. The next one dials again.
  void hang_up();

 private:
  Task<Result<std::shared_ptr<Link>>> dial();

  net::TlsTrust trust_;
  std::string name_;
  Locate locate_;
  std::vector<std::shared_ptr<Link>> links_;
  Mutex dialing_;
  uint64_t failures_ = 0;
  Error last_failure_;
};

// Who has dialled.
struct Caller {
  std::string name;  // From its certificate.
  std::string host;
};

// Accepts links.
class Port {
 public:
  struct Handlers {
    // Is spawned for each call.
    std::function<Task<void>(Caller, StreamPtr)> call;
    // For a connection that shows no certificate. It is given a few seconds.
    std::function<Task<void>(net::Stream&)> stranger;
  };

  Port(const Executor& executor, Fd listener, net::TlsIdentity identity, Handlers handlers);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  // Cuts every link, and waits for the handlers. It must be called.
  Task<void> stop();

 private:
  void run(Task<void> task);
  Task<void> counted(Task<void> task);
  Task<void> until_stopped();
  Task<void> accept_all(Fd listener);
  Task<void> serve(Fd socket);
  Task<Result<net::Secured>> admit(Fd socket);

  Executor executor_;
  net::TlsIdentity identity_;
  Handlers handlers_;
  size_t tasks_ = 0;
  size_t strangers_ = 0;
  bool stopped_ = false;
  Condition stopping_;
  Condition ended_;
};

}  // namespace airlock::cluster

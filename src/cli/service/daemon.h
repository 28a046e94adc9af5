#pragma once

#include <functional>

#include "base/async_fd.h"
#include "base/condition.h"
#include "model/access.h"
#include "model/layout.h"
#include "net/address.h"
#include "net/server.h"

namespace airlock::cli {

// Where a server of any role is to be reached.
struct Front {
  Layout layout;
  net::Listener listener;
  std::string domain;
  std::optional<net::TlsIdentity> identity;
};

// What every role has: its HTTP server, its access file, and the ways to end it.
class Daemon {
 public:
  using Body = std::function<Task<Result<void>>(Daemon&)>;

  // Runs the event loop until the body ends, which must have called stop_serving() by then.
  static Result<void> run(Front front, Body body);

  const Layout& layout() const { return layout_; }
  const std::string& url() const { return url_; }
  const std::string& domain() const { return domain_; }

  // Until this is called, all but /livez is answered with 503.
  void serve_with(net::Handler handler) { handler_ = std::move(handler); }
  Task<void> stop_serving();

  // Writes the keys that `renew` makes of those in the file.
  using Renew = std::function<Task<Result<Access>>(Access known)>;
  Task<Result<void>> publish_access(Renew renew);

  // For `airlock stop`.
  void end();
  bool was_told_to_end() const { return told_to_end_; }
  // By that or by a signal.
  Task<void> until_ended();

 private:
  Daemon(const Executor& executor, Front front, Fd signals);
  static Task<Result<void>> host(Front front, Fd signals, Body body);
  Task<void> until_told_to_end();

  Layout layout_;
  AsyncFd signals_;
  std::string url_;
  std::string domain_;
  net::Handler handler_;
  net::Server server_;
  Mutex publishing_;
  Condition ending_;
  bool told_to_end_ = false;
};

Task<void> until_readable(AsyncFd& fd);

}  // namespace airlock::cli

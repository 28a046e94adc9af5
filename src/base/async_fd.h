#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "base/task.h"

namespace airlock {

// A socket, pipe, terminal or other pollable descriptor on the event loop. It is made non-blocking.
// The process must ignore SIGPIPE. Pending calls fail with Code::unavailable when it is closed.
class AsyncFd {
 public:
  AsyncFd(const Executor& executor, Fd fd);
  AsyncFd(AsyncFd&&) noexcept;
  AsyncFd& operator=(AsyncFd&&) noexcept;
  ~AsyncFd();

  // Gives 0 at the end of the stream.
  Task<Result<size_t>> read_some(std::span<char> buffer);
  Task<Result<size_t>> write_some(std::string_view bytes);
  Task<Result<void>> write_all(std::string_view bytes);

  Task<Result<void>> wait_readable();
  Task<Result<void>> wait_writable();

  int get() const;
  void close();

 private:
  struct Descriptor;
  std::unique_ptr<Descriptor> descriptor_;
};

}  // namespace airlock

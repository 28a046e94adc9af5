#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "base/file.h"
#include "base/result.h"

namespace airlock {

// The value of a step that the test cannot go on without. Unlike ASSERT_*, it works in a coroutine.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// EXPECT_THAT(result, FailsWith(Code::not_found, "part of the message"));
MATCHER_P2(FailsWith, code, text, "") {  // NOLINT: the macro's own code
  if (arg) return *result_listener << "which succeeded", false;
  *result_listener << "which has code " << static_cast<int>(arg.error().code)
                   << " and says: " << arg.error().message;
  return arg.error().code == code && arg.error().message.find(text) != std::string::npos;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make a folder in /tmp");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { EXPECT_TRUE(remove_tree(path_)); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/airlock-test-XXXXXX";
};

// As every one of our programs does.
inline const auto ignored_sigpipe = std::signal(SIGPIPE, SIG_IGN);

}  // namespace airlock

#pragma once

#include <memory>
#include <string>

#include "base/units.h"
#include "model/ids.h"
#include "net/message.h"

namespace airlock::control {

inline constexpr uint64_t max_upload_bytes = 16 * GiB;

// An archive for builds, under a key of its sender's choice. The host never looks into one.
struct UploadName {
  static Result<UploadName> parse(ProjectId project, std::string_view key);

  ProjectId project;
  std::string key;
};

class Uploads {
 public:
  explicit Uploads(std::string folder) : folder_(std::move(folder)) {}

  // Counts as a use.
  Task<bool> has(UploadName name) const;

  // Clients upload with no API key. This lets whoever has it put that one name, for some hours and
  // until the server is restarted.
  std::string permit(const UploadName& name, WallTime now) const;
  Result<void> check_permit(const UploadName& name, std::string_view permit, WallTime now) const;

  // Whole or not at all, and in place of any of that name.
  Task<Result<void>> put(UploadName name, net::BodyReader& contents) const;
  Task<Result<std::unique_ptr<net::BodyReader>>> open(UploadName name) const;

  // Removes those that have not been used for a week.
  Task<Result<void>> expire() const;
  Task<Result<void>> clear(ProjectId project) const;

 private:
  std::string path_of(const UploadName& name) const;
  std::string sign(const UploadName& name, int64_t expiry_ms) const;

  std::string folder_;
  std::string secret_ = random_bytes(32);
};

}  // namespace airlock::control

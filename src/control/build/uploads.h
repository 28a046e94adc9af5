#pragma once

#include <memory>
#include <string>

#include "base/units.h"
#include "model/ids.h"
#include "net/message.h"

namespace airlock::vault {
class Keyring;
}

namespace airlock::control {

struct Replica;

inline constexpr uint64_t max_upload_bytes = 16 * GiB;

// An archive for builds, under a key of its sender's choice. The host never looks into one.
struct UploadName {
  static Result<UploadName> parse(ProjectId project, std::string_view key);

  ProjectId project;
  std::string key;
};

class Uploads {
 public:
  // `secret` signs permits.
  explicit Uploads(std::string secret) : secret_(std::move(secret)) {}
  virtual ~Uploads() = default;

  // Counts as a use.
  virtual Task<bool> has(UploadName name) const = 0;

  // Clients upload with no API key. This lets whoever has it put that one name, for some hours.
  std::string permit(const UploadName& name, WallTime now) const;
  Result<void> check_permit(const UploadName& name, std::string_view permit, WallTime now) const;

  // Whole or not at all, and in place of any of that name.
  virtual Task<Result<void>> put(UploadName name, net::BodyReader& contents) const = 0;
  virtual Task<Result<std::unique_ptr<net::BodyReader>>> open(UploadName name) const = 0;

  // Removes those that have not been used for a week.
  virtual Task<Result<void>> expire() const = 0;
  virtual Task<Result<void>> clear(ProjectId project) const = 0;

 protected:
  static constexpr auto keep_unused = std::chrono::days(7);
  static constexpr auto keep_draft = std::chrono::days(1);

  static Result<void> check_size(uint64_t written, uint64_t coming);
  static Failure missing(const UploadName& name);

 private:
  std::string sign(const UploadName& name, int64_t expiry_ms) const;

  std::string secret_;
};

// For a single machine. Its permits end with the process.
std::shared_ptr<Uploads> uploads_in_folder(std::string folder);
// For replicas. They are encrypted under their project's key.
std::shared_ptr<Uploads> uploads_in_store(const Replica& replica,
                                          std::shared_ptr<vault::Keyring> keyring);

}  // namespace airlock::control

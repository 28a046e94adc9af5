#include "control/build/uploads.h"

#include "base/digest.h"
#include "base/text.h"

namespace airlock::control {
namespace {

constexpr size_t max_key_length = 128;
constexpr auto permit_lasts = 6h;

}  // namespace

Result<UploadName> UploadName::parse(ProjectId project, std::string_view key) {
  if (key.empty() || key.size() > max_key_length ||
      to_lower(key).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") !=
          std::string::npos) {
    return fail(Code::invalid_argument,
                "the hash of files must be 1 to {} letters, digits, _ and -", max_key_length);
  }
  return UploadName{std::move(project), std::string(key)};
}

std::string Uploads::sign(const UploadName& name, int64_t expiry_ms) const {
  const auto text = fmt::format("{} {} {}", name.project.str(), name.key, expiry_ms);
  return fmt::format("{}-{}", expiry_ms, to_hex(hmac_sha256(secret_, text)));
}

std::string Uploads::permit(const UploadName& name, WallTime now) const {
  return sign(name, unix_ms(now + permit_lasts));
}

Result<void> Uploads::check_permit(const UploadName& name, std::string_view permit,
                                   WallTime now) const {
  const int64_t expiry = parse_integer<int64_t>(split(permit, '-').front()).value_or(0);
  if (expiry > unix_ms(now) && secrets_equal(permit, sign(name, expiry))) return ok();
  return fail(Code::forbidden, "this upload URL is not valid, or no longer: ask for a new one");
}

Result<void> Uploads::check_size(uint64_t written, uint64_t coming) {
  if (coming <= max_upload_bytes - written) return ok();
  return fail(Code::too_large, "an upload can have {} at most", human_size(max_upload_bytes));
}

Failure Uploads::missing(const UploadName& name) {
  return fail(Code::not_found, "its files ({}) have not been uploaded", name.key);
}

}  // namespace airlock::control
